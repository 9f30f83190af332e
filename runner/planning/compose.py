"""One assignment of values, over the files that it selects, to one tree."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import protocols
from runner.errors import BadKey, suggest
from runner.planning.cells.schema import FIRST_KEYS, GROUPS
from runner.planning.command import Command
from runner.planning.defaults_lists import Layer
from runner.planning.folders import Folders
from runner.planning.hydra_job import CellAsJob, Job
from runner.planning.hydra_keys import HydraKeys
from runner.planning.interpolation import Interpolator, references
from runner.planning.loop_keys import with_shared_keys
from runner.planning.overrides import Assignment, Axis
from runner.planning.variables import ambiguity_notes, meant_as_keys
from runner.settings.keys import trees
from runner.settings.keys.numerals import leading_zero_notes
from runner.settings.keys.trees import Tree

# Keys whose text is taken as it stands.
VERBATIM = re.compile(r"(label|question)$|env\.|device\.match$")
NAMED_PART = re.compile(r"(kernel\.(?:defines|args))\.([^.]+)")
ABSENT = object()
MOST_CACHED_SELECTIONS = 4096


@dataclass(frozen=True)
class Draft:
    """A cell before it is checked, which is when exclusions look at it."""

    tree: Tree
    variables: Tree  # the user's own top-level keys, which interpolations refer to
    choices: dict[str, str]
    layers: list[Layer]
    assignment: Assignment
    unknown: BadKey | None  # a define or argument that the kernel does not have
    keys: frozenset[str]  # those that could give way to a variable, and do not
    hydra_values: Callable[[], Tree]  # what ${hydra:...} reads

    def origin(self, key: str) -> Path | None:
        return origin_of(key, self.layers, self.assignment)


@dataclass(frozen=True)
class _Picks:
    """The choices that can overrule what a file says about a key."""

    commanded: Tree  # what the options that the command line picks set
    has_other_kernel: bool  # whether it is in the user's folder, or other than the study's


@dataclass(frozen=True)
class _Selection:
    """The files that some choices of options select, merged."""

    layers: list[Layer]
    tree: Tree
    picks: _Picks
    hydra: HydraKeys


class Composer:
    """Drafts cells. The command line beats an experiment, and that beats a group's option."""

    def __init__(self, folders: Folders, command: str, job: Job | None = None) -> None:
        self.folders = folders
        self.job = job or Job(folders, Command([None]), is_sweep=False)
        self.notes = self.job.notes
        self.referenced = references(command)
        self.select = functools.lru_cache(maxsize=MOST_CACHED_SELECTIONS)(self._select)
        self.kernel_layers = functools.cache(self._kernel_layers)
        self.interpolator = Interpolator()

    def compose(self, experiment: str | None, assignment: Assignment) -> Draft:
        choices = {"experiment": experiment} if experiment else {}
        options = [(axis, value) for axis, value in assignment if self._is_option(axis, value)]
        values = [(axis, value) for axis, value in assignment if not self._is_option(axis, value)]
        commanded_groups = []
        for axis, option in options:
            if option is None:
                continue
            choices[axis.choice_key] = option
            if axis.file is None:
                commanded_groups.append(axis.key)
        layers: list[Layer] = []
        try:
            selection = self.select(tuple(choices.items()), tuple(commanded_groups))
            layers = selection.layers
            tree, unknown = self._with_values(selection, values)
            tree = with_shared_keys(tree, layers, values)
            literal = [a.key for a, _ in values if a.file is None and VERBATIM.match(a.key)]
            cell = CellAsJob(self.job, selection.hydra, choices, assignment, self.referenced)
            tree = _with_dependent_defaults(cell.resolved(tree, literal, self.interpolator))
        except BadKey as error:
            if error.key in self.job.command.hydra:
                raise error.found_in(None) from None
            raise error.found_in(origin_of(error.key, layers, assignment)) from None
        keys = meant_as_keys(layers, values, self.folders)
        tree, variables = self.split_variables(tree, keys)
        return Draft(tree, variables, choices, layers, assignment, unknown, keys, cell.values)

    def _is_option(self, axis: Axis, value: Any) -> bool:
        """Whether it picks a file, as sync=flush does, and not a key's value."""
        return self.folders.is_group(axis.key) and not isinstance(value, dict)

    def _with_values(self, selection: _Selection, values: Assignment) -> tuple[Tree, BadKey | None]:
        """The tree, and the first key among the values that the kernel has no place for."""
        tree, unknown = selection.tree, None
        for axis, value in values:
            may_give_way = None if axis.adds else axis.file
            if may_give_way and self._is_overruled(axis.key, may_give_way, selection.picks):
                continue
            unknown = unknown or _unknown_part(axis, tree)
            if value is None:
                tree = trees.without(tree, axis.key)
            else:
                tree = trees.put(tree, axis.key, value)
        return tree, unknown

    def _kernel_layers(self, name: str) -> list[Layer]:
        """The files of a kernel other than the cell's own."""
        selected = self.folders.layers({"kernel": name})
        layers = [layer for layer in selected if layer.group == "kernel"]
        self.referenced |= references(str([layer.tree for layer in layers]))
        for layer in layers:
            for key, value in trees.leaves(layer.tree):
                self.note_numerals(key, value)
        return layers

    def split_variables(self, tree: Tree, keys: frozenset[str]) -> tuple[Tree, Tree]:
        """The settings, and the user's own top-level keys, which interpolations refer to."""
        referenced = {key.partition(".")[0] for key in self.referenced} & tree.keys()
        self.notes.update(ambiguity_notes(referenced, keys))
        names = referenced - FIRST_KEYS - keys
        variables = {name: value for name, value in tree.items() if name in names}
        return {name: value for name, value in tree.items() if name not in names}, variables

    def note_numerals(self, key: str, value: Any) -> None:
        if not VERBATIM.match(key):
            self.notes.update(leading_zero_notes(key, value))

    def _select(
        self, choices: tuple[tuple[str, str], ...], commanded_groups: tuple[str, ...]
    ) -> _Selection:
        layers = self.folders.layers(dict(choices))
        self.folders.check_mandatory(dict(choices), layers)
        self.referenced |= references(str([layer.tree for layer in layers]))
        picks = self._picks(layers, commanded_groups, dict(choices).get("experiment"))
        tree: Tree = {}
        for layer in layers:
            tree = trees.merge(tree, self._settings_of(layer, picks))
        for group in ("sync", "protocol"):
            if trees.get(tree, f"{group}.name") is None:
                file = next((layer.file for layer in layers[::-1] if _decides(layer, group)), None)
                raise BadKey(f"{group}.name", "is missing. Say which kind this is.").found_in(file)
        return _Selection(layers, tree, picks, self.job.checked_keys(layers))

    def _picks(
        self, layers: list[Layer], commanded_groups: tuple[str, ...], experiment: str | None
    ) -> _Picks:
        commanded: Tree = {}
        for layer in layers:
            if layer.group in commanded_groups and layer.group in layer.tree:
                commanded = trees.merge(commanded, {layer.group: layer.tree[layer.group]})
        files = _kernel_files(layers)
        is_other = not all(map(self.folders.is_built_in, files))
        if experiment and commanded_groups and not is_other:
            is_other = files != _kernel_files(self.folders.layers({"experiment": experiment}))
        return _Picks(commanded, is_other)

    def _settings_of(self, layer: Layer, picks: _Picks) -> Tree:
        """What a file sets, less its sweep and the keys that give way."""
        settings = {k: v for k, v in layer.tree.items() if k not in ("hydra", "sweep")}
        if layer.group not in GROUPS:
            _check_no_inline_kernel(layer)
        for key, _ in trees.leaves(trees.without(settings, layer.group)):
            if self._is_overruled(key, layer.file, picks):
                settings = trees.without(settings, key)
        for key, value in trees.leaves(settings):
            self.note_numerals(key, value)
        return settings

    def _is_overruled(self, key: str, file: Path, picks: _Picks) -> bool:
        """Whether what a file says about a key of another group gives way to the user's choice."""
        if key == "kernel.local_size" and picks.has_other_kernel and self.folders.is_built_in(file):
            return True  # a built-in study's work-group size is meant for its own kernel
        commanded = picks.commanded
        if not key.startswith("kernel.") or "kernel" not in commanded:
            overruled = trees.get(commanded, key) is not None
        elif part := NAMED_PART.match(key):
            overruled = trees.get(commanded, part[0]) is None
        else:
            # An experiment's sizes suit any kernel. Its source belongs to one.
            overruled = key in ("kernel.name", "kernel.file", "kernel.entry")
        if overruled and not key.endswith(".name"):
            self.notes.add(
                f"{key} in {file} gives way to {key.partition('.')[0]}= on the command line"
            )
        return overruled


def _decides(layer: Layer, group: str) -> bool:
    return layer.group == group or group in layer.chooses


def _kernel_files(layers: list[Layer]) -> list[Path]:
    return [layer.file for layer in layers if layer.group == "kernel"]


def _check_no_inline_kernel(layer: Layer) -> None:
    if trees.get(layer.tree, "kernel.file") and trees.get(layer.tree, "kernel.args") is not None:
        problem = (
            "describes a whole kernel. Move that to kernel/NAME.yaml, and write `kernel: NAME`."
        )
        raise BadKey("kernel", problem).found_in(layer.file)


def origin_of(key: str, layers: list[Layer], assignment: Assignment) -> Path | None:
    """The file that set a key, or the nearest thing to it; None for the command line."""
    for axis, value in reversed(assignment):
        if key == axis.key or trees.get(trees.nest(axis.key, value), key, ABSENT) is not ABSENT:
            return axis.file
    while key:
        for layer in reversed(layers):
            if trees.get(layer.tree, key, ABSENT) is not ABSENT:
                return layer.file
        for axis, _ in assignment:
            if trees.within(axis.key, key):
                return axis.file
        key = key.rpartition(".")[0]
    return None


def _unknown_part(axis: Axis, tree: Tree) -> BadKey | None:
    part = NAMED_PART.match(axis.key)
    if not part or axis.adds or part[2] in (known := trees.get(tree, part[1]) or {}):
        return None
    remedy = f"{suggest(part[2], known)} To add it, write +{axis.key}."
    return BadKey(axis.key, f"this kernel has no {part[2]}. {remedy}")


def _with_dependent_defaults(tree: Tree) -> Tree:
    return protocols.named(str(trees.get(tree, "protocol.name"))).with_defaults(tree)
