"""Rewrites preprocessed OpenCL C as CUDA C++, word by word and on the same lines.

The headers in include/ supply the types and functions. Here is only what C++ cannot be taught:
address spaces, vector literals, swizzles, and names that hold their own parameters.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.errors import Unsupported
from runner.formulas.c_types import TYPES

NAMESPACE = "opencl::source"  # the user's names may hide the headers' own
TOKEN = re.compile(
    r"""(?P<space>^[ \t]*\#.*|\s)
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \.?\d(?:[eEpP][+-]|[\w.])* | \w+ | -> | .""",
    re.X | re.M,
)
DOUBLE = re.compile(r"(?i)(\d*\.\d*|\d+(?=e))(e[+-]?\d+)?|0x[\da-f.]+p[+-]?\d+")
CONVERSION = re.compile(r"convert_([a-z]+\d*)(_sat)?(?:_rt([ezpn]))?")
LOAD_OR_STORE = re.compile(r"(vload|vstore)(?:(a?)_(half))?(2|3|4|8|16)?(?:_rte)?")
LETTERS = re.compile(r"[xyzw]{1,4}|[sS][0-9a-fA-F]{1,16}")
HALVES = {"lo": "0, 1", "hi": "1, 1", "even": "0, 2", "odd": "1, 2"}
LANE_NAMES = ("x", "y", "z", "w", *(f"s{lane:x}" for lane in range(4, 16)))
SPACES = ("global", "local", "constant", "private", "generic")
IMAGE_ACCESSES = {"read_only": "read", "write_only": "write", "read_write": "read_write"}
CPP_WORDS = """
    alignas alignof and and_eq bitand bitor catch class compl concept const_cast constexpr decltype
    delete dynamic_cast explicit export friend mutable namespace new noexcept not not_eq operator or
    or_eq protected public reinterpret_cast requires static_cast template this throw try typeid
    typename using virtual wchar_t xor xor_eq
"""
RENAMED = {word: f"{word}_" for word in CPP_WORDS.split()}
RENAMED |= {"restrict": "__restrict__", "_Bool": "bool", "_Static_assert": "static_assert"}
OFFSET = "_offset_"  # ends the name of a local argument's parameter
CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass
class Entry:
    """A kernel, as its source declares it."""

    parameters: list[list[str]]  # each one's words
    group: str = ""  # the three sizes of reqd_work_group_size, as C++


@dataclass
class Translation:
    """CUDA C++ for the namespace NAMESPACE, and its kernels by their names in OpenCL C."""

    code: str
    entries: dict[str, Entry] = field(default_factory=dict)


def cpp_name(name: str) -> str:
    return RENAMED.get(name, name)


def cpp_type(name: str) -> str:
    """On some hosts C++'s char has no sign."""
    return "signed char" if name == "char" else name


def translate(preprocessed: str, has_single_constants: bool = False) -> Translation:
    return _Translator(preprocessed, has_single_constants).run()


class _Translator:
    """Reads `words`, which stay as they are, and changes `output`, which has a text for each."""

    def __init__(self, text: str, has_single_constants: bool) -> None:
        self.has_single_constants = has_single_constants
        self.words: list[str] = []
        self.spaces = [""]  # before each word, and after the last
        for token in TOKEN.finditer(text):
            if token["space"]:
                self.spaces[-1] += token[0]
            else:
                self.words.append(token[0])
                self.spaces.append("")
        self.output = list(self.words)
        self.entries: dict[str, Entry] = {}
        self.vectors = {name for name, (_, lanes) in TYPES.items() if lanes > 1}
        self.members: set[str] = set()  # of structs; no such name is taken for a swizzle
        self._open: list[str] = []  # the brackets around the word in hand
        self._kernels: list[int] = []

    def run(self) -> Translation:
        for place, word in enumerate(self.words):
            if word in CLOSING:
                self._open.append(word)
            elif word in CLOSING.values():
                del self._open[-1:]
            else:
                self.output[place] = self._rewritten(place, word)
        for place in self._kernels:
            self._kernel(place)
        pieces = zip(self.spaces, [*self.output, ""], strict=True)
        return Translation("".join(space + text for space, text in pieces), self.entries)

    def _word(self, place: int) -> str:
        return self.words[place] if 0 <= place < len(self.words) else ""

    def _closing(self, place: int) -> int:
        depth = 0
        for end in range(place, len(self.words)):
            depth += (self.words[end] in CLOSING) - (self.words[end] in CLOSING.values())
            if depth == 0:
                return end
        return len(self.words)

    def _outer_words(self, place: int, ends: str) -> Iterator[int]:
        """The places from here up to one of `ends`, without what brackets enclose."""
        while (word := self._word(place)) and word not in ends:
            yield place
            place = (self._closing(place) if word in CLOSING else place) + 1

    def _listed(self, place: int, ends: str) -> list[list[int]]:
        """Those places, split at the commas."""
        parts: list[list[int]] = [[]]
        for own in self._outer_words(place, ends):
            if self.words[own] == ",":
                parts.append([])
            else:
                parts[-1].append(own)
        return parts

    def _rewritten(self, place: int, word: str) -> str:
        if self._word(place - 1) in (".", "->"):
            return self._member(place, word)
        self._learn(place, word)
        if (bare := word.removeprefix("__")) in SPACES:
            return self._address_space(place, bare)
        if bare in IMAGE_ACCESSES:
            return ""
        if bare == "kernel":
            return "__global__"
        if word == "char" and self._word(place - 1) not in ("signed", "unsigned"):
            return cpp_type(word)
        is_cast = (self._word(place - 1), self._word(place + 1)) == ("(", ")")
        if word in self.vectors and is_cast and self._word(place + 2) == "(":
            self.output[place - 1], self.output[place + 1] = "::opencl::literal<", ">"
        if self.has_single_constants and DOUBLE.fullmatch(word) and word != ".":
            return f"{word}f"
        return (self._word(place + 1) == "(" and _function(word)) or cpp_name(word)

    def _learn(self, place: int, word: str) -> None:
        if word.removeprefix("__") == "kernel":
            self._kernels.append(place)
        elif word == "typedef":
            words = [self.words[own] for own in self._outer_words(place, ";")]
            if not self.vectors.isdisjoint(words) and not {"*", "["} & set(words):
                self.vectors.update(set(words[2:]) - {",", "const", "volatile", "("})
        elif word in ("struct", "union"):
            start = next(reversed(list(self._outer_words(place, "{;),=*")))) + 1
            if self._word(start) == "{" and self._word(start - 1) != ")":
                self.members.update(self.words[start : self._closing(start)])

    def _member(self, place: int, word: str) -> str:
        if word in self.members:
            return cpp_name(word)
        if word in HALVES:
            call = f"half_from<{HALVES[word]}>()"
        elif LETTERS.fullmatch(word):
            is_numbered = word[0] in "sS"
            lanes = [int(n, 16) for n in word[1:]] if is_numbered else map("xyzw".index, word)
            if len(lanes := list(lanes)) == 1:
                return LANE_NAMES[lanes[0]]
            call = f"pick<{', '.join(map(str, lanes))}>()"
        else:
            return cpp_name(word)
        self._refuse_lost_write(place)
        return call

    def _refuse_lost_write(self, place: int) -> None:
        """Several lanes are a copy, so what is assigned to a part of them would be lost."""
        end = place + 1
        while self._word(end) == ".":
            end += 2
        following = "".join(self.words[end : end + 3])
        if end > place + 1 and re.match(r"([-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--", following):
            swizzle = "".join(self.words[place - 1 : end])
            raise Unsupported(f"an assignment to {swizzle} is not carried over to CUDA")

    def _address_space(self, place: int, space: str) -> str:
        """CUDA's pointers have none, and its variables have another word."""
        ends = ";)" if self._open[-1:] == ["{"] else ";),{"
        pointers = [self._declares_pointer(part) for part in self._listed(place, ends)]
        is_variable = self._open[-1:] != ["("] and not pointers[0]
        if space == "constant":
            is_const = "const" in (self._word(place - 1), self._word(place + 1))
            memory = "__constant__" if is_variable and not self._open else ""
            return f"{memory} {'' if is_const else 'const'}"
        if space == "local" and self._open[-1:] == ["{"] and len(set(pointers)) > 1:
            raise Unsupported("for CUDA, declare local variables apart from pointers to them")
        if space == "local" and is_variable:
            return "__shared__"
        return "__device__" if space == "global" and is_variable and not self._open else ""

    def _declares_pointer(self, places: list[int]) -> bool:
        before_value = itertools.takewhile(lambda own: self.words[own] != "=", places)
        # In `local float (*rows)[4]` the star follows a bracket.
        return any(
            self.words[own] == "*" or self.words[own : own + 2] == ["(", "*"]
            for own in before_value
        )

    def _kernel(self, place: int) -> None:
        """Notes its parameters, and gives its local arguments and attributes CUDA's form."""
        start = place
        while self._word(start - 1) not in ("", ";", "}"):
            start -= 1
        head = list(self._outer_words(start, "{;"))
        entry, body = Entry([]), self._closing(head[-1]) + 1
        for own in (own for own in head if self.words[own] == "("):
            if self.words[own - 1] == "__attribute__":
                entry.group = self._attribute(own) or entry.group
            elif self._word(body) == "{":
                self.entries[self.words[own - 1]] = entry
                self._parameters(own, body, entry)
        if entry.group:
            self.output[place] += f" __launch_bounds__(::launchlab::product({entry.group}))"

    def _attribute(self, opening: int) -> str:
        """Drops it, and returns the sizes if it demands some."""
        end, group = self._closing(opening), ""
        for place in range(opening, end):
            if self.words[place] == "reqd_work_group_size":
                sizes = range(place + 2, self._closing(place + 1))
                group = "".join(
                    self.spaces[own].replace("\n", " ") + self.output[own] for own in sizes
                )
        self.output[opening - 1 : end + 1] = [""] * (end - opening + 2)
        return group

    def _parameters(self, opening: int, body: int, entry: Entry) -> None:
        for places in self._listed(opening + 1, ")"):
            words = [self.words[own] for own in places]
            if words not in ([], ["void"]):
                entry.parameters.append(words)
            if {"local", "__local"} & set(words):
                at = [own for own in places if self.words[own].isidentifier()][-1]
                name = self.output[at]
                self.output[at] += OFFSET
                self.output[body] += f" auto {name} = ::opencl::local_pointer({name}{OFFSET});"


def _function(name: str) -> str | None:
    """The template that stands for a family of built-in functions."""
    if name.startswith("as_") and name[3:] in TYPES:
        return f"::opencl::as<{cpp_type(name[3:])}>"
    if (found := CONVERSION.fullmatch(name)) and found[1] in TYPES:
        saturates, rounding = "true" if found[2] else "false", f"'{found[3]}'" if found[3] else "0"
        return f"::opencl::convert<{cpp_type(found[1])}, {saturates}, {rounding}>"
    if (found := LOAD_OR_STORE.fullmatch(name)) and found[3]:
        lanes = int(found[4] or 1)
        return f"::opencl::{found[1]}_halves<{lanes}, {4 if found[2] and lanes == 3 else lanes}>"
    return f"::opencl::{found[1]}<{found[4]}>" if found and found[4] else None
