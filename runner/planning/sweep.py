"""Axes, cases and zips to one assignment of values per cell."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import backends
from runner.errors import BadKey, suggest
from runner.keys import trees
from runner.keys.trees import Tree
from runner.planning.conditions import Condition
from runner.planning.defaults_lists import Layer
from runner.planning.folders import Folders
from runner.planning.overrides import Assignment, Axis, make_axis

PARAMS = "hydra.sweeper.params"
SWEEP_KEYS = ("cases", "zip", "exclude", "where", "also_on")


@dataclass(frozen=True)
class Grid:
    """The product of some dimensions. The axes of one dimension move in step."""

    dimensions: list[list[Axis]]
    when: Condition
    is_optional: bool = False  # whether a host with no device for its cells leaves them out

    @property
    def axes(self) -> list[Axis]:
        return [axis for dimension in self.dimensions for axis in dimension]

    @property
    def lengths(self) -> list[int]:
        return [len(dimension[0].values) for dimension in self.dimensions]

    @property
    def size(self) -> int:
        return math.prod(self.lengths)

    def assignments(self) -> Iterator[Assignment]:
        return map(self._at, itertools.product(*map(range, self.lengths)))

    def spot_checks(self) -> Iterator[Assignment]:
        """A few cells from all over the grid, with which most mistakes show at once."""
        for step in range(20):
            yield self._at([step % length for length in self.lengths])
            yield self._at([-1 - step % length for length in self.lengths])

    def _at(self, places: Sequence[int]) -> Assignment:
        pairs = zip(self.dimensions, places, strict=True)
        return [(axis, axis.values[place]) for dimension, place in pairs for axis in dimension]


@dataclass(frozen=True)
class Sweep:
    """One experiment's cells: a grid for each case, less the exclusions."""

    grids: list[Grid]
    exclusions: list[Condition]
    where: list[tuple[str, Path | None]]  # formulas that each cell must meet, and their file
    notes: list[str]


def read_sweep(layers: list[Layer], command: list[Axis], folders: Folders) -> Sweep:
    """What the files declare, with the command line's axes in place of theirs."""
    declared: dict[str, tuple[Any, Path | None]] = {}
    common: dict[str, Axis] = {}
    for layer in layers:
        _check_hydra_section(layer.tree.get("hydra"))
        common |= _axes(trees.get(layer.tree, PARAMS) or {}, layer.file, folders, PARAMS)
        for name, value in _mapping(layer.tree.get("sweep") or {}, "sweep").items():
            declared[f"sweep.{name}"] = value, layer.file
    commanded = {axis.key: axis for axis in command if not trees.within(axis.key, "sweep")}
    declared |= {axis.key: (axis.values[0], None) for axis in command if axis.key not in commanded}
    for key in declared.keys() - {f"sweep.{name}" for name in SWEEP_KEYS}:
        raise BadKey(key, f"unknown key. {suggest(key[6:], SWEEP_KEYS)}")

    def entries(key: str) -> list[tuple[Any, Path | None]]:
        value, file = declared.get(key, (None, None))
        listed = value if isinstance(value, list) else [] if value is None else [value]
        return [({} if item is None else item, file) for item in listed]

    zips = _zips([entry for entry, _ in entries("sweep.zip")])
    grids, mentioned = [], {*common, *commanded}
    for case, file in entries("sweep.cases") or [({}, None)]:
        when = _axes(_mapping(case, "sweep.cases").get("when") or {}, file, folders, "sweep.cases")
        own = _axes(trees.without(case, "when"), file, folders, "sweep.cases")
        mentioned.update(own)
        axes = {
            a.key: a for a in (*common.values(), *own.values()) if not _is_superseded(a, layers)
        }
        grids.append(Grid(_dimensions(axes | commanded, zips), list(when.values())))
    open_grids = [grid for grid in grids if all(axis.key != "backend" for axis in grid.axes)]
    for backend, file in entries("sweep.also_on"):
        if str(backend) not in backends.NAMES:
            problem = f"unknown backend {backend!r}. {suggest(str(backend), backends.NAMES)}"
            raise BadKey("sweep.also_on", problem).found_in(file)
        axis = make_axis("backend", backend, file, folders)
        grids += [Grid([*grid.dimensions, [axis]], grid.when, True) for grid in open_grids]
    for key in zips.keys() - mentioned:
        raise BadKey("sweep.zip", f"{key} is not an axis of this sweep. {suggest(key, mentioned)}")
    exclusions = (_axes(*entry, folders, "sweep.exclude") for entry in entries("sweep.exclude"))
    conditions = [list(condition.values()) for condition in exclusions]
    where = [(str(formula), file) for formula, file in entries("sweep.where")]
    return Sweep(grids, conditions, where, list(_overridden(common, grids, layers)))


def _overridden(common: dict[str, Axis], grids: list[Grid], layers: list[Layer]) -> Iterator[str]:
    """A note for each key that a file sets twice over, so that one of its values is never used."""
    used = [axis for grid in grids for axis in grid.axes]
    for key, axis in common.items():
        from_this_file = [other for other in used if (other.key, other.file) == (key, axis.file)]
        own = [layer for layer in layers if layer.file == axis.file]
        if from_this_file and not any(other is axis for other in from_this_file):
            yield f"{key} under {PARAMS} in {axis.file} gives way to each of sweep.cases"
        elif from_this_file and any(
            key in layer.chooses or not isinstance(trees.get(layer.tree, key, {}), dict)
            for layer in own
        ):
            yield f"{key} in {axis.file} gives way to the same key under {PARAMS}"


def _is_superseded(axis: Axis, layers: list[Layer]) -> bool:
    """An experiment that extends another replaces the axes that it sets itself."""
    later = list(itertools.dropwhile(lambda layer: layer.file != axis.file, layers))[1:]
    return any(
        axis.key in layer.chooses
        or not isinstance(trees.get(layer.tree, axis.key, {}), dict)
        or any(
            key.lstrip("+") == axis.key
            for key, _ in trees.leaves(trees.get(layer.tree, PARAMS) or {})
        )
        for layer in later
        if layer.group == "experiment"
    )


def _check_hydra_section(section: Any) -> None:
    for key, _ in trees.leaves({"hydra": section} if section else {}):
        if key != "hydra.mode" and not trees.within(key, PARAMS):
            raise unused_hydra_key(key)


def unused_hydra_key(key: str) -> BadKey:
    remedy = "Use output= for the folder, launcher= for hosts, and hydra.sweeper.params for axes."
    return BadKey(key, f"would have no effect. {remedy}")


def _mapping(value: Any, key: str) -> Tree:
    if not isinstance(value, dict):
        raise BadKey(key, f"{value!r} stands where `key: value` pairs belong.")
    return value


def _axes(entry: Any, file: Path | None, folders: Folders, where: str) -> dict[str, Axis]:
    try:
        pairs = trees.leaves(_mapping(entry, where))
        axes = [make_axis(key, value, file, folders) for key, value in pairs]
    except BadKey as error:
        raise error.found_in(file) from None
    return {axis.key: axis for axis in axes}


def _zips(entries: list[Any]) -> dict[str, int]:
    """For each zipped key, the number of its group."""
    groups = entries if all(isinstance(entry, list) for entry in entries) else [entries]
    numbers: dict[str, int] = {}
    for number, group in enumerate(groups):
        for key in (str(key).lstrip("+") for key in group):
            if numbers.setdefault(key, number) != number:
                raise BadKey("sweep.zip", f"{key} is in two groups. Join them into one.")
    return numbers


def _dimensions(axes: dict[str, Axis], zips: dict[str, int]) -> list[list[Axis]]:
    dimensions: dict[str | int, list[Axis]] = {}
    for key, axis in axes.items():
        # An axis that was narrowed to one value no longer moves.
        dimension = dimensions.setdefault(zips.get(key, key) if len(axis.values) > 1 else key, [])
        if dimension and len((first := dimension[0]).values) != len(axis.values):
            counts = f"{first.key} has {len(first.values)} values and {key} has {len(axis.values)}"
            raise BadKey("sweep.zip", f"{counts}. Give them the same number.")
        dimension.append(axis)
    return list(dimensions.values())
