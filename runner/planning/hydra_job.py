"""The run as a Hydra job, and what `${hydra:...}` tells each cell of it."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra

from runner.errors import BadKey
from runner.planning.cells.schema import OUTSIDE_SETTINGS
from runner.planning.command import Command
from runner.planning.defaults_lists import Layer
from runner.planning.destination import FOLDER_KEYS, Destination, Destinations
from runner.planning.folders import Folders
from runner.planning.hydra_keys import (
    DIRNAME,
    MODE,
    MULTIRUN,
    RUN_DIR,
    SINGLE_RUN,
    SWEEP_DIR,
    TEXTS,
    HydraKeys,
)
from runner.planning.interpolation import Interpolator, escaped
from runner.planning.overrides import Assignment
from runner.planning.primary import CONFIG
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree


class Job:
    """Hydra makes a job of each cell. Here the whole run is one, and has one folder."""

    def __init__(self, folders: Folders, command: Command, is_sweep: bool) -> None:
        self.folders = folders
        self.command = command
        self.is_sweep = is_sweep
        self.notes: set[str] = set()
        self.destinations = Destinations(self.notes)

    def checked_keys(self, layers: list[Layer]) -> HydraKeys:
        keys = self.command.hydra_keys(layers)
        keys.check()
        self.notes.update(keys.notes())
        has_experiment = any(self.command.experiments)
        if keys.mode not in (None, MULTIRUN, SINGLE_RUN) and not has_experiment:
            problem = f"unknown value {keys.value(MODE)!r}. Write RUN or MULTIRUN."
            raise BadKey(MODE, problem).found_in(keys.given[MODE].file)
        if keys.mode not in (None, MULTIRUN) and self.is_sweep:
            cause = "an experiment is measured whole" if has_experiment else "a sweep was asked for"
            self.notes.add(f"{keys.named(MODE)} has no effect, since {cause}")
        return keys


@dataclass
class CellAsJob:
    """One cell's view of the job. Its values are worked out only if a config refers to them."""

    job: Job
    keys: HydraKeys
    choices: dict[str, str]
    assignment: Assignment
    referenced: Collection[str]
    destination: Destination | None = None

    def resolved(self, tree: Tree, literal: list[str], interpolator: Interpolator) -> Tree:
        """The cell with its interpolations resolved, and with the run's folder as its `output`."""
        is_folder_read = not FOLDER_KEYS.isdisjoint(self.referenced)
        if is_folder_read or self.keys.value(RUN_DIR) or self.keys.value(SWEEP_DIR):
            self.destination = self._destination(tree, literal, interpolator)
        values = self.values()
        tree = interpolator.resolve(tree | values, literal)
        tree = trees.without(tree, "hydra") if values else tree
        self.keys.check_env_copy(trees.get(tree, "launcher.name"))
        if self.destination is None or not (self.destination.key or is_folder_read):
            return tree
        keeps_output = tree.get("output") and not self.destination.replaces_output
        return tree if keeps_output else tree | {"output": self.destination.folder}

    def values(self) -> Tree:
        if not self._refers_to("hydra"):
            return {}
        values = self._values(self._words())
        return self.destination.shown_in(values) if self.destination else values

    def _refers_to(self, section: str) -> bool:
        return any(trees.within(key, section) for key in self.referenced)

    @property
    def _is_multirun(self) -> bool:
        return self.job.is_sweep or self.keys.mode == MULTIRUN

    def _destination(
        self, tree: Tree, literal: list[str], interpolator: Interpolator
    ) -> Destination:
        tree = tree | self._values(self.job.command.words)

        def resolved(key: str) -> Any:
            # An output that is made from Hydra's folder has to wait until that is chosen.
            hidden = (RUN_DIR, SWEEP_DIR) if key == "output" else ()
            known = functools.reduce(trees.without, hidden, tree)
            return trees.get(interpolator.resolve(known, literal, only=key), key)

        key = SWEEP_DIR if self._is_multirun else RUN_DIR
        is_commanded = any(axis.key == "output" for axis in self.job.command.axes)
        return self.job.destinations.choose(key, self.keys, is_commanded, resolved)

    def _values(self, words: list[str]) -> Tree:
        """All but the folder. `words` are the overrides: the cell's, or those of the whole run."""
        folders = self.job.folders
        needs_choices = self._refers_to("hydra.runtime.choices")  # which take Hydra some time
        facts = {
            "mode": MULTIRUN if self._is_multirun else SINGLE_RUN,
            "job": {
                "name": "launchlab",
                "config_name": folders.primary.name if folders.primary else CONFIG,
                "override_dirname": self._dirname(words),
            },
            "overrides": {"task": words},
            "runtime": {
                "cwd": str(Path.cwd()),
                "version": hydra.__version__,
                "version_base": "1.3",
                "choices": folders.chosen(self.choices) if needs_choices else {},
            },
        }
        values = {"hydra": escaped(facts)}
        for key in TEXTS:
            if (text := self.keys.value(key)) is not None:
                values = trees.put(values, key, str(text))
        return values

    def _words(self) -> list[str]:
        """The cell's overrides, less those that must not reach its id."""
        experiment = self.choices.get("experiment")
        words = [f"experiment={experiment}"] if experiment else []
        for axis, value in self.assignment:
            if axis.section not in OUTSIDE_SETTINGS:
                text = str(value).lower() if isinstance(value, bool) else value
                words.append(f"{'+' * axis.adds}{axis.key}={'null' if value is None else text}")
        return words

    def _dirname(self, words: list[str]) -> str:
        excluded = self.keys.value(f"{DIRNAME}.exclude_keys") or []
        kept = sorted(word for word in words if word.partition("=")[0].lstrip("+~") not in excluded)
        comma, equals = (self.keys.value(f"{DIRNAME}.{name}") for name in ("item_sep", "kv_sep"))
        text = str("," if comma is None else comma).join(kept)
        return text if equals is None else text.replace("=", str(equals))
