"""Axes, cases, zips and exclusions to one assignment of values per cell."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config import trees
from runner.config.folders import Folders, Layer
from runner.config.overrides import Axis, make_axis
from runner.config.typed import Tree, find_field, read_value
from runner.errors import BadKey, suggest

Assignment = list[tuple[Axis, Any]]
Condition = list[Axis]
PARAMS = "hydra.sweeper.params"


@dataclass(frozen=True)
class Grid:
    """The product of some dimensions. The axes of one dimension move in step."""

    dimensions: list[list[Axis]]
    when: Condition

    @property
    def axes(self) -> list[Axis]:
        return [axis for dimension in self.dimensions for axis in dimension]

    @property
    def size(self) -> int:
        return math.prod(len(dimension[0].values) for dimension in self.dimensions)

    def assignments(self) -> Iterator[Assignment]:
        counts = (range(len(dimension[0].values)) for dimension in self.dimensions)
        for places in itertools.product(*counts):
            yield self.at(places)

    def at(self, places: tuple[int, ...]) -> Assignment:
        pairs = zip(self.dimensions, places, strict=True)
        return [(axis, axis.values[place]) for dimension, place in pairs for axis in dimension]


@dataclass(frozen=True)
class Sweep:
    grids: list[Grid]
    exclusions: list[Condition]


def read_sweep(layers: list[Layer], command: list[Axis], folders: Folders) -> Sweep:
    """What the files declare, with the command line's axes in place of theirs."""
    declared: dict[str, tuple[Any, Path | None]] = {}
    common: dict[str, Axis] = {}
    for layer in layers:
        _check_hydra_section(layer.tree.get("hydra"))
        common |= _axes(trees.get(layer.tree, PARAMS) or {}, layer.file, folders, PARAMS)
        for name, value in _mapping(layer.tree.get("sweep") or {}, "sweep").items():
            declared[f"sweep.{name}"] = value, layer.file
    declared |= {axis.key: (axis.values[0], None) for axis in command if is_sweep_key(axis.key)}
    for key in declared.keys() - {"sweep.cases", "sweep.zip", "sweep.exclude"}:
        raise BadKey(key, f"unknown key. {suggest(key[6:], ['cases', 'zip', 'exclude'])}")

    def entries(key: str) -> list[tuple[Any, Path | None]]:
        value, file = declared.get(key, (None, None))
        return [(item, file) for item in (value if isinstance(value, list) else [value]) if item]

    zips = [entry for entry, _ in entries("sweep.zip")]
    zips = zips if all(isinstance(entry, list) for entry in zips) else [zips]
    typed = {axis.key: axis for axis in command if not is_sweep_key(axis.key)}
    grids = []
    for case, file in entries("sweep.cases") or [({}, None)]:
        when = _condition(_mapping(case, "sweep.cases").get("when") or {}, file, folders)
        axes = common | _axes(trees.without(case, "when"), file, folders, "sweep.cases")
        axes = {key: axis for key, axis in axes.items() if not _replaced(key, typed)}
        grids.append(Grid(_dimensions(axes | typed, zips), when))
    known = {axis.key for grid in grids for axis in grid.axes}
    for key in {str(key) for keys in zips for key in keys} - known:
        raise BadKey("sweep.zip", f"{key} is not an axis of this sweep. {suggest(key, known)}")
    return Sweep(grids, [_condition(*entry, folders) for entry in entries("sweep.exclude")])


def is_sweep_key(key: str) -> bool:
    return trees.within(key, "sweep")


def _replaced(key: str, typed: dict[str, Axis]) -> bool:
    """A file's `sync.name` axis must not undo `sync=...` on the command line."""
    return key.endswith(".name") and key.removesuffix(".name") in typed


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


def _condition(entry: Any, file: Path | None, folders: Folders) -> Condition:
    """Its values get the types that a cell's have, so that 1e3 matches 1000."""
    condition = []
    for axis in _axes(entry, file, folders, "sweep.exclude").values():
        key = f"{axis.key}.name" if folders.is_group(axis.key) else axis.key
        field = find_field(key)
        if field is None:
            problem = "is no key, so no cell can match it. Check its spelling."
            raise BadKey(key, problem).found_in(file)
        try:
            values = [v if v is None else read_value(field, v, axis.key) for v in axis.values]
        except BadKey as error:
            raise error.found_in(file) from None
        condition.append(Axis(key, [list(v) if isinstance(v, tuple) else v for v in values]))
    return condition


def matches(condition: Condition, config: Tree) -> bool:
    return all(_value(config, axis.key) in axis.values for axis in condition)


def _value(config: Tree, key: str) -> Any:
    if key.startswith("kernel.args."):
        arguments = {argument["name"]: argument for argument in config["kernel"].get("args", [])}
        return trees.get(arguments, key.removeprefix("kernel.args."))
    return trees.get(config, key)


def _dimensions(axes: dict[str, Axis], zips: list[list[Any]]) -> list[list[Axis]]:
    dimensions: dict[str, list[Axis]] = {}
    for key, axis in axes.items():
        # An axis that was narrowed to one value no longer moves.
        partners = next((keys for keys in zips if key in keys and len(axis.values) > 1), [key])
        dimension = dimensions.setdefault(str(partners), [])
        if dimension and len(dimension[0].values) != len(axis.values):
            first = dimension[0]
            raise BadKey(
                "sweep.zip",
                f"{first.key} has {len(first.values)} values and {key} has {len(axis.values)}. "
                "Give them the same number.",
            )
        dimension.append(axis)
    return list(dimensions.values())
