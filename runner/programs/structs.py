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


def member_left_out(described: tuple[Member, ...], actual: tuple[Member, ...]) -> str | None:
    """One that lies where a description of the same size has padding."""
    covered = np.zeros(1, shape_of(STRUCT, described).dtype)
    for part in parts_of(STRUCT, described):
        part.of(covered).view(f"i{part.dtype.itemsize}")[...] = -1
    seen = covered.view(shape_of(STRUCT, actual).dtype)
    missed = (part for part in parts_of(STRUCT, actual) if not part.of(seen).all())
    return next((".".join(part.names) for part in missed), None)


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
