"""Reads a plain struct's members from a source, which no driver tells of."""

import re
from collections.abc import Mapping

import numpy as np

from runner import formulas
from runner.arguments.data_types import STRUCT, Member, parts_of, shape_of
from runner.errors import BadKey
from runner.formulas.c_types import TYPES
from runner.keys.numerals import define_number
from runner.keys.trees import Tree

DECLARATOR = re.compile(r"(\w+)\s*(?:\[([^\[\]]+)\])?")
ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
HOLDS_A_HALF = {"float16", "int16"}
MOST_LEVELS, MOST_ELEMENTS = 16, 2**24


class _TooIntricate(Exception):
    """For what only a compiler could read, such as a union, a bit field or a condition."""


def members_in_source(
    code: str, name: str, defines: Mapping[str, str], size: int | None
) -> tuple[Member, ...]:
    """None if they cannot be read, or do not come to `size`. `code` has no comments."""
    macros = dict(re.findall(r"#\s*define\s+(\w+)[ \t]+(\w+)[ \t]*$", code, re.M))
    aliases = {new: old for old, new in re.findall(r"typedef\s+([\w ]+?)\s+(\w+)\s*;", code)}
    try:
        members = _members(ATTRIBUTE.sub("", code), name, {**aliases, **macros, **defines}, 0)
    except _TooIntricate:
        return ()
    return members if size in (None, shape_of(STRUCT, members).dtype.itemsize) else ()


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
    found = {}
    for part in parts_of(STRUCT, members):
        view = part.of(element)
        start = view.ctypes.data - element.ctypes.data
        for index in np.ndindex(view.shape):
            offset = start + int(np.dot(index, view.strides))
            found[offset] = ".".join(part.names), part.dtype.name.removeprefix("u")
    return found


def _meaning(word: str, names: Mapping[str, str]) -> str:
    for _ in range(MOST_LEVELS):
        word = names.get(word, word)
    return " ".join(word.split()).replace("unsigned ", "u").replace("unsigned", "uint")


def _members(code: str, name: str, names: Mapping[str, str], level: int) -> tuple[Member, ...]:
    tag = re.escape(_meaning(name, names).removeprefix("struct "))
    found = re.search(rf"struct\s+{tag}\s*\{{([^{{}}]*)\}}", code)
    found = found or re.search(rf"typedef\s+struct\s*\w*\s*\{{([^{{}}]*)\}}\s*{tag}\s*;", code)
    if not found or level > MOST_LEVELS:
        raise _TooIntricate
    members = []
    for declaration in filter(str.strip, re.sub(r"\b(const|volatile)\b", "", found[1]).split(";")):
        first, *more = declaration.split(",")
        if not (typed := re.fullmatch(rf"\s*([\w\s]+?)\s+({DECLARATOR.pattern})\s*", first)):
            raise _TooIntricate
        kind = _meaning(typed[1], names)
        fields = () if kind in TYPES else _members(code, kind, names, level + 1)
        for declarator in (typed[2], *more):
            own, length = _declared(declarator.strip(), names)
            members.append(Member(own, STRUCT if fields else kind, fields, length))
    return tuple(members)


def _declared(declarator: str, names: Mapping[str, str]) -> tuple[str, int | None]:
    if not (found := DECLARATOR.fullmatch(declarator)):
        raise _TooIntricate
    return found[1], _length(found[2], names) if found[2] else None


def _length(text: str, names: Mapping[str, str]) -> int:
    plain = re.sub(r"\w+", lambda word: str(define_number(_meaning(word[0], names))), text)
    try:
        length = formulas.evaluate_number(plain.replace("/", "//"), {}, "")
    except BadKey:
        raise _TooIntricate from None
    if not 1 <= length <= MOST_ELEMENTS:
        raise _TooIntricate
    return int(length)


def as_tree(members: tuple[Member, ...]) -> Tree:
    """As YAML has them."""
    tree: Tree = {}
    for member in members:
        own: Tree = {"fields": as_tree(member.fields)} if member.fields else {"type": member.type}
        tree[member.name] = own | ({"length": member.length} if member.length else {})
    return tree
