"""Keeps what a long simulation came to, for each later cell and round that has the same work.

The files lie in a folder of the host's, which lasts as long as one command.
"""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np

from runner.errors import BadKey
from runner.measuring import wire
from runner.measuring.records.gaps import Output
from runner.measuring.worker.evidence import Fault
from runner.measuring.worker.model import Model, Region
from runner.script.script import Script
from runner.script.steps import (
    Command,
    Compute,
    Jump,
    JumpIfWithin,
    Label,
    NoteIndex,
    calls_of,
)
from runner.settings.arguments.base import Argument
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.keys.reading import read, to_plain
from runner.settings.keys.trees import Tree

LONG_S, SAVED_BYTES_A_SECOND = 0.05, 10**9  # a quicker one is not worth its files
INDEX = "index.json"


@dataclass(frozen=True)
class Simulated:
    """The end of a simulation."""

    models: dict[str, Model]
    fetched: dict[str, Model] = field(default_factory=dict)
    outputs: set[str] = field(default_factory=set)
    # Of each output's last launch into each buffer, where a formula gives that.
    faults: dict[tuple[Output, str], Fault | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _SavedModel:
    """All of a model but its arrays."""

    name: str
    is_fetched: bool
    is_partly_known: bool
    regions: list[tuple[int, int, tuple[int, Tree] | None]]


@dataclass(frozen=True)
class _Index:
    """What one simulation's files hold."""

    models: list[_SavedModel]
    outputs: set[str]
    faults: list[tuple[Output, str, Fault | None]]


class Shelf:
    """Until it has a folder, it keeps nothing."""

    def __init__(self) -> None:
        self.folder: str | None = None

    def simulated(self, script: Script, purpose: str, make: Callable[[], Simulated]) -> Simulated:
        if self.folder is None:
            return make()
        folder = Path(self.folder)
        with contextlib.suppress(OSError, BadKey):  # it is not there, or cannot be read back
            if any(folder.iterdir()):  # most sweeps keep none, and are spared the hash
                return _load(folder / _digest(script, purpose))
        began, made = time.monotonic(), make()
        nbytes = sum(m.data.nbytes for m in (*made.models.values(), *made.fetched.values()))
        if time.monotonic() - began > LONG_S + nbytes / SAVED_BYTES_A_SECOND:
            with contextlib.suppress(OSError):  # on a full disk, the next one simulates again
                _save(made, folder / _digest(script, purpose))
        return made


SHELF = Shelf()  # this worker's


def _digest(script: Script, purpose: str) -> str:
    digest = hashlib.sha256(purpose.encode())
    for fact in _facts(script):
        digest.update(repr(fact).encode())
    return digest.hexdigest()


def _facts(script: Script) -> Iterator[object]:
    """All that a simulation can see. The names of data files are the hashes of their contents."""
    for name, buffer in (*script.buffers.items(), *script.finals.items()):
        yield name, buffer.argument, buffer.numbers, buffer.contents, buffer.passes
    numbers = {call: number for number, call in enumerate(script.calls())}
    yield list(numbers)
    for step in script.work():
        if calls := calls_of(step):
            yield [numbers[call] for call in calls]
        elif isinstance(step, Command):
            yield replace(step, event=None, after=())
        elif isinstance(step, Compute | NoteIndex | Jump | JumpIfWithin | Label):
            yield step


def _save(simulated: Simulated, place: Path) -> None:
    place.mkdir(exist_ok=True)
    saved: list[_SavedModel] = []
    for is_fetched, models in ((False, simulated.models), (True, simulated.fetched)):
        for name, model in models.items():
            np.save(place / f"data {len(saved)}.npy", model.data)
            if model.known is not None:
                np.save(place / f"known {len(saved)}.npy", model.known)
            regions = [
                (start, stop, (region.start, to_plain(region.argument)) if region else None)
                for (start, stop), region in model.regions.items()
            ]
            saved.append(_SavedModel(name, is_fetched, model.known is not None, regions))
    faults = [(output, name, fault) for (output, name), fault in simulated.faults.items()]
    (draft := place / "draft").write_bytes(wire.to_line(_Index(saved, simulated.outputs, faults)))
    draft.rename(place / INDEX)  # which says that all the rest is there


def _region(start: int, described: Tree) -> Region:
    return Region(start, read(cast(type[BufferArgument], Argument), described))


def _load(place: Path) -> Simulated:
    index = wire.decode(_Index, json.loads((place / INDEX).read_bytes()))
    faults = {(output, name): fault for output, name, fault in index.faults}
    simulated = Simulated({}, {}, index.outputs, faults)
    for number, saved in enumerate(index.models):
        model = Model(np.load(place / f"data {number}.npy"))
        if saved.is_partly_known:
            model.known = np.load(place / f"known {number}.npy")
        for start, stop, region in saved.regions:
            model.regions[start, stop] = _region(*region) if region else None
        (simulated.fetched if saved.is_fetched else simulated.models)[saved.name] = model
    return simulated
