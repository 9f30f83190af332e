"""Splits a sweep by the options of each group whose files declare sweeps of their own."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import UsageError
from runner.planning.folders import Folders
from runner.planning.overrides import Axis, first_choices
from runner.planning.sweep import Grid, Sweep, declares_sweep, read_sweep

Picked = dict[str, str | None]  # by Axis.choice_key; None leaves the group as the files have it


def read_sweeps(
    experiment: str | None, command: list[Axis], folders: Folders, picked: Picked
) -> Iterator[Sweep]:
    """One for each combination of such options, with the axes that these options bring."""
    options = {key: option for key, option in picked.items() if option}
    sweep = read_sweep(experiment, command, folders, options)
    grids = sweep.grids
    for key, option in picked.items():
        grids = [narrow for grid in grids if (narrow := _narrowed(grid, key, option))]
    choices = first_choices(experiment, command, folders) | options
    axes = [axis for grid in grids for axis in grid.axes if axis.choice_key not in picked]
    axes.sort(key=lambda axis: axis.file is not None)  # the command's options decide the files'
    key_to_split = next((a.choice_key for a in axes if _brings_sweeps(a, choices, folders)), None)
    if key_to_split is None:
        yield replace(sweep, grids=grids)
        return
    for option in dict.fromkeys(o for grid in grids for o in _options_in(grid, key_to_split)):
        yield from read_sweeps(experiment, command, folders, picked | {key_to_split: option})


def _brings_sweeps(axis: Axis, choices: dict[str, str], folders: Folders) -> bool:
    def declaring(picks: dict[str, str]) -> list[Path]:
        return [layer.file for layer in folders.layers(picks) if declares_sweep(layer)]

    if not folders.is_group(axis.key):
        return False
    for option in filter(None, map(_as_option, axis.values)):
        with contextlib.suppress(UsageError):  # the cell that has this option reports it
            if declaring(choices | {axis.choice_key: option}) != declaring(choices):
                return True
    return False


def _as_option(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _options_in(grid: Grid, key: str) -> list[str | None]:
    values = next((axis.values for axis in grid.axes if axis.choice_key == key), [None])
    return list(map(_as_option, values))


def _narrowed(grid: Grid, key: str, option: str | None) -> Grid | None:
    """The part of a grid that has this option, with what is zipped to it."""
    places = [place for place, other in enumerate(_options_in(grid, key)) if other == option]
    if not places:
        return None

    def narrowed(dimension: list[Axis]) -> list[Axis]:
        if all(axis.choice_key != key for axis in dimension):
            return dimension
        return [replace(a, values=[a.values[place] for place in places]) for a in dimension]

    return replace(grid, dimensions=list(map(narrowed, grid.dimensions)))
