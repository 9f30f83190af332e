"""`sweep.exclude` and a case's `when`. They see a cell before it is checked, so they can remove
combinations that would be refused."""

from typing import Any

from runner.cells.schema import find_field
from runner.errors import BadKey
from runner.keys import trees
from runner.keys.numerals import to_number
from runner.keys.reading import read_value
from runner.planning.compose import Draft
from runner.planning.folders import Folders
from runner.planning.interpolation import DEFAULTS
from runner.planning.overrides import Axis

Condition = list[Axis]


def check_condition(condition: Condition, folders: Folders, variables: set[str]) -> None:
    for axis in condition:
        field = find_field(axis.key)
        try:
            for value in (value for value in axis.values if value is not None):
                if folders.is_group(axis.key):
                    folders.check_option(axis.key, value)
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
        found = [trees.get(tree, key), trees.get(tree, f"{key}.name"), draft.choices.get(key)]
        present = [_comparable(key, value) for value in found if not isinstance(value, dict | None)]
        if not any(_comparable(key, wanted) in (present or [None]) for wanted in axis.values):
            return False
    return True


def _comparable(key: str, value: Any) -> Any:
    """So that 1e3 matches 1000, and `on` matches true."""
    field = find_field(key)
    if value is None or (field and field.is_section):
        return value
    try:
        return read_value(field, value, key) if field else to_number(value) or str(value)
    except BadKey:
        return str(value)
