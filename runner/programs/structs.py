"""Reads a plain struct's members from a source, which no driver tells of."""

import re
from collections.abc import Mapping

from runner.arguments.data_types import STRUCT, Member, shape_of
from runner.formulas.c_types import TYPES
from runner.keys.numerals import define_number
from runner.keys.trees import Tree

DECLARATOR = re.compile(r"(\w+)\s*(?:\[\s*(\w+)\s*\])?")
MOST_LEVELS = 16


class _TooIntricate(Exception):
    """For what only a compiler could read, such as a union, a bit field or a condition."""


def fields_in_source(code: str, name: str, defines: Mapping[str, str], size: int | None) -> Tree:
    """As YAML has them, or none if they do not come to `size`. `code` has no comments."""
    macros = dict(re.findall(r"#\s*define\s+(\w+)[ \t]+(\w+)[ \t]*$", code, re.M))
    aliases = {new: old for old, new in re.findall(r"typedef\s+([\w ]+?)\s+(\w+)\s*;", code)}
    try:
        members = _members(code, name, {**aliases, **macros, **defines}, 0)
    except _TooIntricate:
        return {}
    return _as_tree(members) if size in (None, shape_of(STRUCT, members).dtype.itemsize) else {}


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
    length = define_number(_meaning(found[2], names)) if found[2] else None
    if found[2] and not length:
        raise _TooIntricate
    return found[1], int(length) if length else None


def _as_tree(members: tuple[Member, ...]) -> Tree:
    tree: Tree = {}
    for member in members:
        own: Tree = {"fields": _as_tree(member.fields)} if member.fields else {"type": member.type}
        tree[member.name] = own | ({"length": member.length} if member.length else {})
    return tree
