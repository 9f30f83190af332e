"""Refuses axes that are too long, that may not be swept, or that have a bad value."""

from runner.errors import BadKey
from runner.planning.cells.schema import (
    EFFORT_KEYS,
    OUTSIDE_SETTINGS,
    RUN_KEYS,
    YIELDING,
    find_field,
)
from runner.planning.compose import Draft
from runner.planning.folders import Folders
from runner.planning.overrides import Axis
from runner.planning.sweep import Grid
from runner.settings.keys.limits import MAX_CELLS
from runner.settings.keys.reading import read_value

NOT_SWEPT = "is not part of a cell and cannot be swept. Give one value."


def check_axes(grids: list[Grid], may_sweep: bool, folders: Folders) -> None:
    """Everything that can be refused without making a cell."""
    swept = [axis for grid in grids for axis in grid.axes if len(axis.values) > 1]
    size = sum(grid.size for grid in grids)
    if size > MAX_CELLS:
        widest = max(swept, key=lambda axis: len(axis.values))
        problem = f"the sweep has {size:,} cells, past the limit of {MAX_CELLS:,}. Narrow it."
        raise BadKey(widest.key, problem).found_in(widest.file)
    for axis in swept:
        try:
            _check_may_be_swept(axis, may_sweep)
            if axis.section not in YIELDING:  # or else it may turn out to be a variable
                _check_values(axis, folders)
        except BadKey as error:
            raise error.found_in(axis.file) from None


def _check_may_be_swept(axis: Axis, may_sweep: bool) -> None:
    if axis.key == "tags":  # a run has those of all its cells
        return
    may_be_variable = axis.section in YIELDING and (may_sweep or axis.adds)
    if axis.section in (*EFFORT_KEYS, *RUN_KEYS) and not may_be_variable:
        raise BadKey(axis.key, NOT_SWEPT)
    if not may_sweep:
        raise BadKey(axis.key, "has several values. Add -m to sweep them, or quote text.")


def _check_values(axis: Axis, folders: Folders) -> None:
    field = find_field(axis.key)
    if folders.is_group(axis.key):
        for value in axis.values:
            if not isinstance(value, dict | None):
                folders.check_option(axis.key, value)
    elif field and not field.is_section and not field.rules.get("formula"):
        for value in (axis.values[-1], *axis.values):  # a range mostly fails at its end
            if value is not None and "${" not in str(value):
                read_value(field, value, axis.key)


def check_yielding_axes(draft: Draft) -> None:
    """Only a draft shows whether such a name is a variable. A limit may be swept by sweep.zip."""
    fixed = YIELDING.intersection(OUTSIDE_SETTINGS).difference(draft.variables, ["tags"])
    for axis, _ in draft.assignment:
        if len(axis.values) > 1 and axis.key in fixed:
            raise BadKey(axis.key, NOT_SWEPT).found_in(axis.file)
