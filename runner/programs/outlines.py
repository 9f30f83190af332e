"""What a wrapper must know of a source, as far as its text tells with no compiler."""

import re

from runner.inputs.sources import without_comments

DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.M)
WORD = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|\S""")
STAND_IN = re.compile(r"#\s*(?:ifndef\s|if\s*!\s*defined)[\s(]*((?:M|FLT|DBL|U?INT|CLK?)_\w+)")
ALIAS = re.compile(r"\btypedef\b([^;]*?)(\w+)\s*;|#\s*define\s+(\w+)((?:.*\\\n)*.*)")
NOT_DECLARED = {"struct", "union", "enum", "namespace", "static_assert", "alignas", "operator"}


class Outline:
    """One source. Its macros are not expanded, so what they make goes unseen."""

    def __init__(self, text: str) -> None:
        self.code = without_comments(text)
        self.macros = list(dict.fromkeys(re.findall(r"^[ \t]*#\s*define\s+(\w+)", self.code, re.M)))
        # Macros of the language that it defines only in case the compiler lacks them.
        self.stand_ins = set(STAND_IN.findall(self.code))
        self._words = WORD.findall(DIRECTIVE.sub("", self.code))

    def is_constant(self, parameter: list[str]) -> bool:
        """Whether it points to the constant address space, also through typedefs and macros."""
        spellings = {"constant", "__constant"}
        for aliased, type_name, macro, expansion in ALIAS.findall(self.code):
            if spellings & {*WORD.findall(aliased + expansion)}:
                spellings.add(type_name or macro)
        return bool(spellings & {*parameter})

    def names(self) -> set[str]:
        """The functions, types, variables and enumerators that it declares at its top level."""
        found: set[str] = set()
        words, depth, in_enum, is_value = self._words, 0, False, False
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            depth += (word in "({[") - (word in ")}]")
            if depth == 0:
                in_enum = word == "enum" or (in_enum and word not in ";}(")
                is_value = word == "=" or (is_value and word not in ";,")
            is_own = depth == 0 and not is_value and after and after in "(;=[{,"
            if word.isidentifier() and (is_own or (in_enum and depth == 1 and before in "{,")):
                found.add(word)
        builtin = {name for name in found if name.startswith(("__", "SYCL_"))}
        return found - builtin - NOT_DECLARED - set(self.macros)

    def parameters(self, entry: str) -> list[list[str]] | None:
        """Each one's words, in OpenCL C. None unless the kernel is defined in just one way."""
        words, depth, found = self._words, 0, []
        for place, word in enumerate(words):
            depth += (word in "({") - (word in ")}")
            if depth == 0 and word == entry and words[place + 1 : place + 2] == ["("]:
                listed, following = _listed(words[place + 2 :])
                if following != ";" and listed not in found:
                    found.append(listed)
        return [own for own in found[0] if own not in ([], ["void"])] if len(found) == 1 else None


def _listed(words: list[str]) -> tuple[list[list[str]], str]:
    """What stands between commas up to the closing bracket, and the word after that."""
    parts: list[list[str]] = [[]]
    depth = 0
    for word, following in zip(words, [*words[1:], ""], strict=True):
        depth += (word in "([") - (word in ")]")
        if depth < 0:
            return parts, following
        if depth == 0 and word == ",":
            parts.append([])
        else:
            parts[-1].append(word)
    return parts, ""


def as_typedef(parameter: list[str], name: str) -> str:
    """Gives a parameter's type a name. One that is written as an array is a pointer."""
    words = list(parameter)
    while "__attribute__" in words:
        start = words.index("__attribute__")
        inner, _ = _listed(words[start + 2 :])
        del words[start : start + 3 + sum(len(part) + 1 for part in inner) - 1]
    if "(" in words:  # as in `global float (*rows)[4]`
        words[words.index(")") - 1] = name
    elif "[" in words:
        first, last = words.index("["), words.index("]")
        words[first - 1 : last + 1] = ["(*", name, ")"] if words[last + 1 :] else ["*", name]
    else:
        words[-1] = name
    return f"typedef {' '.join(words)};".replace("* ", "*")
