"""Axes, cases and zips to one assignment of values per cell."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import backends
from runner.errors import BadKey, suggest
from runner.planning.compose import origin_of
from runner.planning.conditions import Condition
from runner.planning.defaults_lists import Layer
from runner.planning.folders import Folders
from runner.planning.hydra_keys import PARAMS
from runner.planning.overrides import Assignment, Axis, first_choices, make_axis
from runner.settings.keys import trees
from runner.settings.keys.limits import MAX_CELLS
from runner.settings.keys.trees import Tree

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

    experiment: str | None
    grids: list[Grid]
    exclusions: list[Condition]
    where: list[tuple[str, Path | None]]  # formulas that each cell must meet, and their file
    notes: list[str]


Entry = tuple[Any, Path | None]  # an item under `sweep`, and the file that it stands in
Entries = dict[str, list[list[Entry]]]  # under each of SWEEP_KEYS, a list for each config group


def declares_sweep(layer: Layer) -> bool:
    return bool(layer.tree.get("sweep") or trees.get(layer.tree, PARAMS))


def read_sweep(
    experiment: str | None,
    command: list[Axis],
    folders: Folders,
    options: Mapping[str, str] | None = None,
) -> Sweep:
    """What the files declare, with the command line's axes in place of theirs."""
    try:
        layers = folders.layers({**first_choices(experiment, command, folders), **(options or {})})
    except BadKey as error:
        raise error.found_in(None) from None
    return sweep_of(experiment, command, folders, layers)


def sweep_of(
    experiment: str | None, command: list[Axis], folders: Folders, layers: list[Layer]
) -> Sweep:
    # The user may have a config group that is named sweep.
    commanded = {a.key: a for a in command if a.section != "sweep" or folders.is_group(a.key)}
    try:
        directives = [axis for axis in command if axis.key not in commanded]
        common, entries = _declarations(layers, directives, folders)
        grids = _grids(common, commanded, entries, layers, folders)
        excluded = itertools.chain(*entries["exclude"])
        exclusions = [_condition(*entry, folders, "sweep.exclude") for entry in excluded]
    except BadKey as error:
        assignment = [(axis, axis.values[0]) for axis in command]
        raise error.found_in(origin_of(error.key, layers, assignment)) from None
    where = [(str(formula), file) for formula, file in itertools.chain(*entries["where"])]
    notes = [*_overridden(common, grids, layers), *_swept_twice(common, commanded, layers)]
    return Sweep(experiment, grids, exclusions, where, notes)


def _declarations(
    layers: list[Layer], directives: list[Axis], folders: Folders
) -> tuple[dict[str, Axis], Entries]:
    """The axes that every case has, and the entries. A file replaces only its own group's."""
    declared: dict[str, dict[str, Entry]] = {}  # by key, and then by group
    common: dict[str, Axis] = {}
    for layer in layers:
        common |= _axes(trees.get(layer.tree, PARAMS) or {}, layer.file, folders, PARAMS)
        for name, value in _mapping(layer.tree.get("sweep") or {}, "sweep").items():
            declared.setdefault(f"sweep.{name}", {})[layer.group] = value, layer.file
    declared |= {axis.key: {"": (axis.values[0], None)} for axis in directives}
    entries: Entries = {name: [] for name in SWEEP_KEYS}
    for key, by_group in declared.items():
        name = key.partition(".")[2]
        if name not in SWEEP_KEYS:
            raise BadKey(key, f"unknown key. {suggest(name, SWEEP_KEYS)}")
        for value, file in by_group.values():
            if value not in (None, []):
                items = value if isinstance(value, list) else [value]
                entries[name].append([({} if item is None else item, file) for item in items])
    return common, entries


def _grids(
    common: dict[str, Axis],
    commanded: dict[str, Axis],
    entries: Entries,
    layers: list[Layer],
    folders: Folders,
) -> list[Grid]:
    if math.prod(map(len, entries["cases"])) > MAX_CELLS:
        raise BadKey("sweep.cases", f"multiply past the limit of {MAX_CELLS:,} cells. Use fewer.")
    zips = _zips(entries["zip"])
    grids, mentioned = [], {*common, *commanded}
    for cases in itertools.product(*entries["cases"]):
        condition: Condition = []
        in_files = list(common.values())
        for case, file in cases:
            when = _mapping(case, "sweep.cases").get("when") or {}
            condition += _condition(when, file, folders, "sweep.cases")
            in_files += _axes(trees.without(case, "when"), file, folders, "sweep.cases").values()
        mentioned.update(axis.key for axis in in_files)
        axes = {axis.key: axis for axis in in_files if not _is_superseded(axis, layers)}
        grids.append(Grid(_dimensions(axes | commanded, zips), condition))
    also_on = list(itertools.chain(*entries["also_on"]))
    grids += _on_other_backends(grids, also_on, folders)
    if strays := zips.keys() - mentioned:
        key = min(strays)
        raise BadKey("sweep.zip", f"{key} is not an axis of this sweep. {suggest(key, mentioned)}")
    return grids


def _on_other_backends(grids: list[Grid], also_on: list[Entry], folders: Folders) -> list[Grid]:
    open_grids = [grid for grid in grids if all(axis.key != "backend" for axis in grid.axes)]
    added = []
    for backend, file in also_on:
        if str(backend) not in backends.NAMES:
            problem = f"unknown backend {backend!r}. {suggest(str(backend), backends.NAMES)}"
            raise BadKey("sweep.also_on", problem).found_in(file)
        axis = make_axis("backend", backend, file, folders)
        added += [Grid([*grid.dimensions, [axis]], grid.when, True) for grid in open_grids]
    return added


def _overridden(common: dict[str, Axis], grids: list[Grid], layers: list[Layer]) -> Iterator[str]:
    """A note for each key that a file sets twice over, so that one of its values is never used."""
    used = [axis for grid in grids for axis in grid.axes]
    for key, axis in common.items():
        from_this_file = [other for other in used if (other.key, other.file) == (key, axis.file)]
        if not from_this_file:
            continue
        if not any(other is axis for other in from_this_file):
            yield f"{key} under {PARAMS} in {axis.file} gives way to each of sweep.cases"
        elif any(_sets(layer, key) for layer in layers if layer.file == axis.file):
            yield f"{key} in {axis.file} gives way to the same key under {PARAMS}"


def _swept_twice(
    common: dict[str, Axis], commanded: dict[str, Axis], layers: list[Layer]
) -> Iterator[str]:
    """A note for each axis that the files of two groups have."""
    for key in filter(lambda key: key not in commanded, common):
        files = {layer.group: layer.file for layer in layers if _sweeps(layer, key)}
        for file in files.values():
            if file != common[key].file:
                yield f"{key} under {PARAMS} in {file} gives way to that in {common[key].file}"


def _sets(layer: Layer, key: str) -> bool:
    return key in layer.chooses or not isinstance(trees.get(layer.tree, key, {}), dict)


def _sweeps(layer: Layer, key: str) -> bool:
    params = trees.get(layer.tree, PARAMS) or {}
    return any(name.lstrip("+") == key for name, _ in trees.leaves(params))


def _is_superseded(axis: Axis, layers: list[Layer]) -> bool:
    """A later file replaces the axes that it sweeps, and an experiment those that it sets too."""
    later = list(itertools.dropwhile(lambda layer: layer.file != axis.file, layers))[1:]
    return any(
        _sweeps(layer, axis.key) or (layer.group == "experiment" and _sets(layer, axis.key))
        for layer in later
    )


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


def _condition(entry: Any, file: Path | None, folders: Folders, where: str) -> Condition:
    return list(_axes(entry, file, folders, where).values())


def _zips(declared: list[list[Entry]]) -> dict[str, int]:
    """For each zipped key, the number of its group."""
    groups: list[list[Any]] = []
    for entries in declared:
        items = [item for item, _ in entries]
        groups += items if all(isinstance(item, list) for item in items) else [items]
    numbers: dict[str, int] = {}
    for number, group in enumerate(groups):
        for written in group:
            key = str(written).lstrip("+")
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
