"""Keeps to the structs and attributes that NVRTC lays out as OpenCL C does."""

import re

import numpy as np

from runner.errors import Unsupported
from runner.kernel_source.declarations import NO_NAMES
from runner.kernel_source.words import Words
from runner.settings.formulas.c_types import DTYPES, TYPES

ATTRIBUTE = "__attribute__"
UNKNOWN_ATTRIBUTES = ("ext_vector_type", "vector_size", "mode")  # NVRTC would pass over them
PACKED, ALIGNED = {"packed", "__packed__"}, {"aligned", "__aligned__"}
PACKING_PRAGMA = re.compile(r"#\s*pragma\s+pack\b")
ALIGNMENTS = {
    name: np.dtype(DTYPES[scalar]).itemsize * (4 if lanes == 3 else lanes)
    for name, (scalar, lanes) in TYPES.items()
}
ALIGNMENTS |= dict.fromkeys(("unsigned", "signed", "enum"), 4)
ALIGNMENTS |= dict.fromkeys(("*", "size_t", "ptrdiff_t", "intptr_t", "uintptr_t"), 8)


class Layouts:
    """It is shown a source's declarations in order. Raises Unsupported."""

    def __init__(self, words: Words, vectors: set[str]) -> None:
        self.words = words
        self.vectors = vectors  # the types, to which the translator adds
        self.members: set[str] = set()  # of all structs
        self._vector_holders: set[str] = set()  # the structs that have one among their members
        self._alignments = dict(ALIGNMENTS)  # for a type of the source's own, an upper bound
        self._bodies: dict[int, int] = {}  # the same for each struct, by the place of its brace
        self._has_packing_pragma = bool(PACKING_PRAGMA.search(words.text()))

    def typedef(self, place: int) -> None:
        declaration = list(self.words.outer(place, ";"))
        alignment = max(self._asked_within(place, declaration[-1]), self._widest(declaration))
        self._name(declaration, alignment)

    def struct(self, place: int) -> None:
        words = self.words
        if (opening := self._body_of_struct(place)) is None:
            return
        inside, outside = range(opening + 1, words.partner(opening)), list(words.outer(place, ";"))
        whole = words.read[place : words.partner(outside[-1]) + 1]
        if not inside:
            raise Unsupported("an empty struct is not carried over to CUDA, where it takes a byte")
        self.members.update(words.at(inside))
        if not (self.vectors | self._vector_holders).isdisjoint(words.at(inside)):
            self._vector_holders |= set(filter(str.isidentifier, words.at(outside))) - NO_NAMES
            if self._has_packing_pragma or PACKED.intersection(whole):
                raise Unsupported("a packed struct with a vector in it is not carried over to CUDA")
        is_packed = bool(PACKED.intersection(whole) - set(words.at(inside)))
        natural = 1 if is_packed else self._widest(inside)
        self._bodies[opening] = max(self._asked_within(place, outside[-1]), natural)
        self._name(outside, self._bodies[opening])

    def attribute(self, place: int) -> None:
        """For a word inside one."""
        words = self.words
        if words[place].strip("_") in UNKNOWN_ATTRIBUTES:
            raise Unsupported(f"the attribute {words[place]} is not carried over to CUDA")
        if words[place] not in ALIGNED:
            return
        start = place
        while words[start - 1] not in ("", *";{}"):
            start -= 1
        if words[start - 1] == "}" and words[start] == ATTRIBUTE:  # it belongs to that struct
            start = words.start(start, ";{")
        declaration = list(words.outer(start, ";="))
        needed = max(self._widest(declaration), self._asked_within(start, max(declaration)))
        if self._has_packing_pragma or self._asked(place) < needed:
            raise Unsupported(
                f"aligned({self._asked(place)}) may lower an alignment in CUDA, where OpenCL C "
                "would keep it: remove the attribute"
            )

    def move_attributes(self, place: int) -> None:
        """NVRTC passes over those that follow a struct's brace, and heeds them before its name."""
        words = self.words
        if (opening := self._body_of_struct(place)) is None:
            return
        start = end = words.partner(opening) + 1
        while words[end] == ATTRIBUTE:
            end = words.partner(end + 1) + 1
        words.output[place] = " ".join([words.output[place], *words.output[start:end]])
        words.output[start:end] = [""] * (end - start)

    def _body_of_struct(self, place: int) -> int | None:
        """Its brace, if it is defined here, and is not what a function returns."""
        words = self.words
        opening = words.partner(max(words.outer(place, "{;),=*"))) + 1
        is_function = (
            words[opening - 1] == ")" and words[words.partner(opening - 1) - 1] != ATTRIBUTE
        )
        return opening if words[opening] == "{" and not is_function else None

    def _name(self, declaration: list[int], alignment: int) -> None:
        names = set(filter(str.isidentifier, self.words.at(declaration))) - NO_NAMES
        for name in names - {*ALIGNMENTS, ATTRIBUTE}:
            self._alignments[name] = max(alignment, self._alignments.get(name, 1))

    def _widest(self, places: list[int] | range) -> int:
        each = (self._bodies.get(at) or self._alignments.get(self.words[at], 1) for at in places)
        return max(each, default=1)

    def _asked_within(self, first: int, last: int) -> int:
        words = self.words
        places = range(first, words.partner(last))
        attributes = (place for place in places if words[place] == ATTRIBUTE)
        inner = (place for start in attributes for place in range(start, words.partner(start + 1)))
        return max((self._asked(place) for place in inner if words[place] in ALIGNED), default=1)

    def _asked(self, place: int) -> int:
        words = self.words
        given = words.read[place + 2 : words.partner(place + 1)]
        number = "".join(word for word in given if word not in "()").rstrip("uUlL")
        if not number.isdecimal():
            raise Unsupported("for CUDA, give the attribute `aligned` a plain number of bytes")
        return int(number)
