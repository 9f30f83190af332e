"""The declarations at the top level of a source, and in its namespaces."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from runner.kernel_source.words import CLOSING, Words

KERNEL_WORDS = {"kernel", "__kernel", "__global__", "nd_range_kernel", "single_task_kernel"}
ATTRIBUTES = {"__attribute__", "__attribute", "__launch_bounds__", "__align__", "__cluster_dims__"}
ATTRIBUTES |= {"alignas", "noexcept", "decltype", "SYCL_EXT_ONEAPI_FUNCTION_PROPERTY"}
TAGGED = {"struct", "union", "enum", "class"}
NO_NAMES = {*TAGGED, "namespace", "static_assert", "operator", *ATTRIBUTES}
NO_VARIABLES = {"typedef", "using", "namespace", "static_assert", "_Static_assert"}
NO_STATE = {"constant", "__constant", "__constant__", "constexpr", "sampler_t", "__shared__"}


@dataclass(frozen=True)
class Declaration:
    """A function, with its body if it has one, or anything else up to its semicolon."""

    words: list[str]
    function: str | None  # its name, unless it is an operator or no function
    head: list[str]  # of a function: the words before its name
    parameters: list[list[str]]  # of a function: each one's words

    @property
    def has_body(self) -> bool:
        return self.words[-1] == "}"

    @property
    def is_kernel(self) -> bool:
        return self.has_body and not KERNEL_WORDS.isdisjoint(self.head)

    @property
    def keeps_state(self) -> bool:
        """Whether it has a variable that outlives a launch, and that a kernel could change."""
        words = self.words
        body = words[words.index("{") :] if "{" in words else []
        statics = (body[place:] for place, word in enumerate(body) if word == "static")
        if any(_may_change(rest[: (*rest, ";").index(";")]) for rest in statics):
            return True
        if self.function or words[-1] != ";" or words[0] in NO_VARIABLES:
            return False
        outer = Words(" ".join(words))
        outside = outer.at(list(outer.outer(0, ";")))
        tags = {word for before, word in itertools.pairwise(outside) if before in TAGGED}
        return bool(self.names().intersection(outside) - tags) and _may_change(words)

    def names(self) -> set[str]:
        """The functions, types, variables and enumerators that it declares."""
        names: set[str] = set()
        words, depth, in_enum, is_value = self.words, 0, False, False
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            depth += (word in CLOSING) - (word in CLOSING.values())
            if depth == 0:
                in_enum = word == "enum" or (in_enum and word not in {*";}("})
                is_value = word == "=" or (is_value and word not in {*";,"})
            is_declared = depth == 0 and not is_value and after in {*"(;=[{,", "__attribute__"}
            is_enumerator = in_enum and depth == 1 and before in {*"{,"}
            if word.isidentifier() and (is_enumerator or (is_declared and word not in self.head)):
                names.add(word)
        return {name for name in names - NO_NAMES if not name.startswith("__")}


def _may_change(variable: list[str]) -> bool:
    typed = set(variable[: (*variable, "=").index("=")])
    is_fixed = NO_STATE & typed or ("const" in typed and "*" not in typed)
    return not is_fixed or bool(typed & {"global", "__global"} and "*" in typed)


def declarations_in(words: Words) -> Iterator[Declaration]:
    start = 0
    while words[start]:
        head = list(words.outer(start, {*";{}"}))
        end = words.partner(head[-1]) + 1 if head else start
        is_scope = words[end] == "{" and ("namespace" in words.at(head) or '"' in words[end - 1])
        if is_scope or not head:
            start = end + 1
            continue
        opening = _parameters_start(words, head)
        if words[end] == "{" and opening is not None:
            end = words.partner(end)
        else:
            end = words.partner(max(words.outer(start, ";"))) + 1
        yield _declaration(words, start, end, opening)
        start = max(end, start) + 1


def _parameters_start(words: Words, head: list[int]) -> int | None:
    """The bracket, if this is the head of a function."""
    openings = [p for p in head if words[p] == "(" and words[p - 1] not in ATTRIBUTES]
    outer = words.at(head)
    if "operator" not in outer and "template" not in outer and {"=", "typedef"} & set(outer):
        return None
    return openings[-1] if openings else None


def _declaration(words: Words, start: int, end: int, opening: int | None) -> Declaration:
    declared = words.read[start : end + 1]
    head = [] if opening is None else words.read[start : opening - 1]
    name = "" if opening is None else words[opening - 1]
    if opening is None or "operator" in (*head, name) or not name.isidentifier():
        return Declaration(declared, None, [], [])
    listed = (part for part in words.listed(opening + 1, ")") if part)
    parameters = [words.read[part[0] : words.partner(part[-1]) + 1] for part in listed]
    return Declaration(declared, name, head, [p for p in parameters if p != ["void"]])
