"""Reads a plain struct's members from a source, which no driver tells of."""

import numpy as np

from runner.errors import BadKey
from runner.kernel_source.device_code import CUDA
from runner.kernel_source.pieces import Kind, Written
from runner.kernel_source.source import Source
from runner.kernel_source.words import Words, without_attributes
from runner.settings import formulas
from runner.settings.arguments.data_types import STRUCT, Member, parts_of, shape_of
from runner.settings.formulas.c_types import TYPES
from runner.settings.keys.numerals import define_number
from runner.settings.keys.trees import Tree

HOLDS_A_HALF = {"float16", "int16"}
MOST_LEVELS, MOST_ELEMENTS = 16, 2**24


class _TooIntricate(Exception):
    """For what only a compiler could read, such as a union or a bit field."""


def members_in_source(source: Source, name: str, size: int | None) -> tuple[Member, ...]:
    """None if they cannot be read for sure, or do not come to `size`."""
    try:
        members = _Types(source).members(name.split()[-1])
    except _TooIntricate:
        return ()
    return members if size in (None, shape_of(STRUCT, members).dtype.itemsize) else ()


class _Types:
    """A source's structs and typedefs, by their names."""

    def __init__(self, source: Source) -> None:
        self.doubtful = set(source.doubts.words)
        self.bodies: dict[str, list[str]] = {}
        self.aliases: dict[str, list[str]] = {}
        for declaration in (d for d in source.declarations if not d.function):
            words = declaration.words[:-1]
            if "{" in words and "}" in words and "struct" in words[: words.index("{")]:
                body = words[words.index("{") + 1 : words.index("}")]
                self.bodies |= dict.fromkeys(declaration.names(), body)
            elif words[:1] == ["typedef"] and words[1:]:
                *meaning, name = without_attributes(words[1:])
                self.aliases[name] = meaning
        if source.language == CUDA:  # whose structs may have functions too
            for piece in Written(source.words.text()).pieces:
                variables = (m for m in piece.members if m.kind is Kind.VARIABLE)
                body = [word for m in variables if "static" not in m.head for word in m.words]
                self.bodies |= dict.fromkeys(piece.names, body)

    def _meaning(self, kind: list[str]) -> str:
        for _ in range(MOST_LEVELS):
            kind = [word for word in kind if word not in ("const", "volatile", "struct", "signed")]
            kind = self.aliases.get(" ".join(kind), kind)
        return " ".join(kind).replace("unsigned ", "u").replace("unsigned", "uint")

    def members(self, name: str, level: int = 0) -> tuple[Member, ...]:
        body = self.bodies.get(self._meaning([name]))
        words, place, members = Words(" ".join(body or [])), 0, []
        outer = words.at(list(words.outer(0, ())))
        if not body or level > MOST_LEVELS or {"{", "(", "*"}.intersection(outer):
            raise _TooIntricate
        while words[place]:
            first, *more = words.listed(place, ";")
            named = [at for at in first if words[at] != "["]
            if len(named) < 2:
                raise _TooIntricate
            kind = self._meaning(words.at(named[:-1]))
            fields = () if kind in TYPES else self.members(kind, level + 1)
            for declarator in (first[len(named) - 1 :], *more):
                member_name, length = self._declared(words, declarator)
                members.append(Member(member_name, STRUCT if fields else kind, fields, length))
            place = words.partner(max(words.outer(place, ";"))) + 2
        return tuple(members)

    def _declared(self, words: Words, places: list[int]) -> tuple[str, int | None]:
        name, *rest = words.at(places) or [""]
        if not name.isidentifier() or name in self.doubtful or rest not in ([], ["["]):
            raise _TooIntricate
        return name, _length(words.read[places[1] + 1 : words.partner(places[1])]) if rest else None


def _length(words: list[str]) -> int:
    plain = (str(define_number(word)) if word[0].isalnum() else word for word in words)
    try:
        length = formulas.evaluate_number(" ".join(plain).replace("/", "//"), {}, "")
    except BadKey:
        raise _TooIntricate from None
    if not 1 <= length <= MOST_ELEMENTS:
        raise _TooIntricate
    return int(length)


def struct_difference(described: tuple[Member, ...], actual: tuple[Member, ...]) -> str | None:
    """Of two structs of one size. Members may be called otherwise, unless names are exchanged."""
    ours, theirs = _numbers_in(described), _numbers_in(actual)
    names = {name for name, _ in theirs.values()}
    for offset, (name, dtype) in ours.items():
        other, other_dtype = theirs.get(offset, ("", ""))
        is_alike = other_dtype == dtype or {dtype, other_dtype} == HOLDS_A_HALF
        if not is_alike or (name != other and name in names):
            return f"in which {name} has another type or place"
    return next((f"that also has {n}" for at, (n, _) in theirs.items() if at not in ours), None)


def _numbers_in(members: tuple[Member, ...]) -> dict[int, tuple[str, str]]:
    """By its offset, each number's member and its type, which is signed if it is an integer."""
    element = np.zeros(1, shape_of(STRUCT, members).dtype)
    by_offset = {}
    for part in parts_of(STRUCT, members):
        view = part.of(element)
        start = view.ctypes.data - element.ctypes.data
        for index in np.ndindex(view.shape):
            offset = start + int(np.dot(index, view.strides))
            by_offset[offset] = ".".join(part.names), part.dtype.name.removeprefix("u")
    return by_offset


def as_tree(members: tuple[Member, ...]) -> Tree:
    """As YAML has them."""
    tree: Tree = {}
    for member in members:
        element: Tree = (
            {"fields": as_tree(member.fields)} if member.fields else {"type": member.type}
        )
        tree[member.name] = element | ({"length": member.length} if member.length else {})
    return tree
