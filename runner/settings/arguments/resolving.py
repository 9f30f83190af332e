"""From the arguments that YAML describes to checked ones."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from runner.errors import BadKey, suggest
from runner.settings import formulas
from runner.settings.arguments.base import Argument, Scope
from runner.settings.keys import trees
from runner.settings.keys.fields import fields_of
from runner.settings.keys.reading import read, read_value, unknown_key
from runner.settings.keys.trees import Tree


def by_name(arguments: Any, key: str) -> Tree:
    if isinstance(arguments, dict | None):
        return arguments or {}
    raise BadKey(key, "takes `name: {type: ...}` pairs, in the kernel's order, not a list.")


def resolve_arguments(arguments: Any, key: str, scope: Scope) -> list[Tree]:
    named = by_name(arguments, key)
    readable = [name for name, given in named.items() if trees.get(given, "access") != "write"]
    inner = replace(scope, readable=[*scope.readable, *readable])
    resolved = [_resolved(name, given, f"{key}.{name}", inner) for name, given in named.items()]
    _check_parts([read(Argument.kinds[tree["kind"]], tree) for tree in resolved], key)
    return resolved


def _check_parts(arguments: list[Argument], key: str) -> None:
    """Refuses a formula that names a field or a lane which its argument lacks."""
    known = {argument.name: argument.names() for argument in arguments}
    for argument in arguments:
        for rest, formula in argument.formulas().items():
            check_parts(formula, known, f"{key}.{argument.name}{rest}")


def check_parts(formula: str, known: Mapping[str, Collection[str]], key: str) -> None:
    for name in sorted(formulas.names_in(formula)):
        if name not in (options := known.get(name.partition(".")[0], [name])):
            raise BadKey(key, f"{name} in {formula!r} is no number. {suggest(name, options)}")


def _resolved(name: str, given: Any, where: str, scope: Scope) -> Tree:
    if not isinstance(given, dict):
        raise BadKey(where, f"is {given!r}. Give it keys, or set a scalar with {where}.value.")
    tree = {"name": name} | {field: value for field, value in given.items() if value is not None}
    if tree["name"] != name:
        raise BadKey(f"{where}.name", "is the argument's own key. Remove it.")
    tree["kind"] = _kind_of(tree, where)
    kind = Argument.kinds[tree["kind"]]
    if strays := [field for field in tree if field not in fields_of(kind)]:
        field = strays[0]
        if field not in fields_of(Argument):
            raise unknown_key(Argument, f"{where}.", field)
        raise BadKey(f"{where}.{field}", f"does not apply to a {tree['kind']}. Remove it.")
    tree = kind.resolve(tree, where, scope)
    read(kind, tree, f"{where}.").check(where)
    return tree


def _kind_of(tree: Tree, where: str) -> str:
    field = fields_of(Argument)["kind"]
    implied = (name for name, kind in Argument.kinds.items() if kind.is_implied_by(tree))
    return str(read_value(field, tree.get("kind", next(implied, field.default)), f"{where}.kind"))
