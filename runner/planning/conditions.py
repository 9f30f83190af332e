"""`sweep.where`, `sweep.exclude` and a case's `when`. They see a cell before it is checked, so they
can remove combinations that would be refused."""

import difflib
from typing import Any

from runner.errors import BadKey
from runner.planning.cells.schema import FIELDS, YIELDING, find_field
from runner.planning.compose import Draft
from runner.planning.folders import Folders
from runner.planning.interpolation import DEFAULTS
from runner.planning.overrides import WHERE, Axis
from runner.settings import formulas
from runner.settings.keys import trees
from runner.settings.keys.numerals import define_number, to_number
from runner.settings.keys.reading import read_value

Condition = list[Axis]


def check_condition(condition: Condition, folders: Folders, variables: set[str]) -> None:
    for axis in condition:
        field = find_field(axis.key)
        try:
            for value in axis.values:
                if value is None:
                    continue
                if folders.is_group(axis.key):
                    folders.check_option(axis.key, value)
                elif axis.section in YIELDING and axis.key in variables:
                    continue
                elif field and not field.rules.get("formula"):
                    read_value(field, value, axis.key)
                elif not field and axis.key not in variables:
                    raise BadKey(
                        axis.key, "is no key, so no cell can match it. Check its spelling."
                    )
        except BadKey as error:
            raise error.found_in(axis.file) from None


def matches(condition: Condition, draft: Draft) -> bool:
    tree = trees.merge(DEFAULTS, draft.tree) | draft.variables if condition else {}
    for axis in condition:
        key = axis.key
        held = [trees.get(tree, key), trees.get(tree, f"{key}.name"), draft.choices.get(key)]
        key = _unless_a_variable(key, draft)
        present = [_comparable(key, value) for value in held if not isinstance(value, dict | None)]
        if not any(_comparable(key, wanted) in (present or [None]) for wanted in axis.values):
            return False
    return True


def _unless_a_variable(key: str, draft: Draft) -> str:
    """A variable's value has no type, even if a key has its name."""
    return "" if key.partition(".")[0] in draft.variables else key


def _comparable(key: str, value: Any) -> Any:
    """So that 1e3 matches 1000, and `on` matches true."""
    field = find_field(key)
    if value is None or (field and field.is_section):
        return value
    try:
        return read_value(field, value, key) if field else to_number(value) or str(value)
    except BadKey:
        return str(value)


def satisfies(formula: str, draft: Draft) -> bool:
    """For `sweep.where`, whose names are keys, or else those that the kernel's formulas have."""
    tree = trees.merge(DEFAULTS, draft.tree) | draft.variables
    defines = trees.get(tree, "kernel.defines")
    written = {name: trees.get(tree, f"kernel.{name}") for name in ("items", "loops")}
    written |= defines if isinstance(defines, dict) else {}
    numbers = {k: n for k, text in written.items() if (n := define_number(str(text))) is not None}

    def value_of(name: str) -> Any:
        for key in (name, f"kernel.defines.{name}", f"kernel.{name}"):
            value = trees.get(tree, key)
            value = value.get("name") if isinstance(value, dict) else value
            if value is not None or key in FIELDS:
                return _operand(_unless_a_variable(key, draft), value, numbers)
        if name in ("true", "false", "null"):
            return {"true": True, "false": False}.get(name)
        known = [*FIELDS, *(key for key, _ in trees.leaves(tree))]
        close = difflib.get_close_matches(name, known, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"If it is text, write '{name}'."
        raise BadKey(WHERE, f"{name} in {formula!r} is no key of this cell. {remedy}")

    return formulas.evaluate_condition(formula, value_of, WHERE)


def _operand(key: str, value: Any, numbers: dict[str, float]) -> Any:
    field = find_field(key)
    if isinstance(value, list):
        return tuple(_operand(key, item, numbers) for item in value)
    if value is None or (field and field.kind is bool):
        return _comparable(key, value)
    if (number := (define_number if ".defines." in key else to_number)(str(value))) is not None:
        return number
    if field and field.rules.get("formula") and field.kind is not str:  # such as a size
        return formulas.evaluate_number(value, numbers, key)
    return value
