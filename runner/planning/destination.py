"""Chooses the run's folder from `output`, `hydra.run.dir` and `hydra.sweep.dir`."""

import contextlib
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from runner.errors import BadKey
from runner.planning.hydra_keys import RUN_DIR, SWEEP_DIR, HydraKeys
from runner.planning.interpolation import escaped
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

OUTPUT_DIR = "hydra.runtime.output_dir"
FOLDER_KEYS = {OUTPUT_DIR, RUN_DIR, SWEEP_DIR}


@dataclass(frozen=True)
class Destination:
    """A folder, and the key that named it: None if none did."""

    folder: str
    key: str | None
    replaces_output: bool = False

    def shown_in(self, values: Tree) -> Tree:
        """Hydra's values, with those that tell the folder."""
        whole = str(Path(os.path.expanduser(self.folder)).absolute())
        for key, folder in ((OUTPUT_DIR, whole), (RUN_DIR, self.folder), (SWEEP_DIR, self.folder)):
            values = trees.put(values, key, escaped(folder))
        return values


class Destinations:
    """Hydra writes over what its folder holds. Here a run gets a folder to itself."""

    def __init__(self, notes: set[str]) -> None:
        self._notes = notes
        self._started = f"{datetime.now():%Y%m%d-%H%M%S}"
        self._default = _numbered(f"results/{self._started}")
        self._free: dict[str, str] = {}  # by the folder that was asked for

    def choose(
        self, key: str, keys: HydraKeys, is_output_commanded: bool, resolved: Callable[[str], Any]
    ) -> Destination:
        """The command line beats the files, and within either `output` beats Hydra's `key`."""
        replaces_output = keys.is_commanded(key) and not is_output_commanded
        # It fails if it refers to the folder. Any other fault shows again with the whole cell.
        with contextlib.suppress(BadKey):
            if not replaces_output and (output := resolved("output")):
                return Destination(str(output), "output")
        self._note_other_key(key, keys)
        if not (asked := resolved(key)):
            return Destination(self._default, None)
        return Destination(self._free_folder(str(asked), key, keys), key, replaces_output)

    def _note_other_key(self, key: str, keys: HydraKeys) -> None:
        other, kind = (RUN_DIR, "a sweep") if key == SWEEP_DIR else (SWEEP_DIR, "a single cell")
        is_only_one = keys.value(other) and not keys.value(key)
        if is_only_one or (keys.is_commanded(other) and not keys.is_commanded(key)):
            self._notes.add(f"{keys.named(other)} has no effect on {kind}. Set {key}")

    def _free_folder(self, asked: str, key: str, keys: HydraKeys) -> str:
        if asked in self._free:
            return self._free[asked]
        if self._free:
            remedy = "Take what is swept out of it, or set output= on the command line."
            raise BadKey(key, f"differs between cells, and a run has one folder. {remedy}")
        try:
            free = self._free[asked] = self._beside_or_within(asked)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise BadKey(key, f"cannot use {asked!r} ({cause}). Choose another folder.") from None
        if free != asked:
            self._notes.add(f"{asked} is in use, so the run goes to {free} ({keys.named(key)})")
        return free

    def _beside_or_within(self, asked: str) -> str:
        path = Path(os.path.expanduser(asked))
        try:
            names = {entry.name for entry in path.iterdir()}
        except FileNotFoundError:
            return asked
        holds_other_files = names and "plan.json" not in names
        if holds_other_files or Path.cwd().is_relative_to(path.resolve()):
            return _numbered(str(path / self._started))
        return _numbered(str(path)) if names else asked


def _numbered(folder: str) -> str:
    names = itertools.chain([folder], (f"{folder}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))
