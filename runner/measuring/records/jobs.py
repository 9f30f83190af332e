"""A host's share of a sweep, and the entries of the journal with which it answers."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from runner.backends.spec import DeviceInfo
from runner.measuring import wire
from runner.measuring.records.measurements import Measurement
from runner.measuring.records.requests import Selection
from runner.planning.cells.tasks import Task
from runner.settings.inputs.arrays import Content

Work = dict[int, list[int]]  # for each round, the numbers of the tasks to measure
CellOnDevice = tuple[str, str]  # a cell's id and a device's slot


@dataclass(frozen=True)
class Job:
    """One host's share of the rounds, with all that it needs to measure them."""

    version: str  # of the launchlab that made it, which the host must have too
    run_id: str
    host: str | None  # None where a scheduler picks the node
    seed: int
    tasks: dict[int, Task]  # by their position in the plan
    inputs: dict[str, Content]
    work: Work
    done: set[tuple[str, str, int]] = field(default_factory=set)  # cell, slot and round
    failed: set[CellOnDevice] = field(default_factory=set)  # left out of every round


@dataclass(frozen=True)
class HostFacts:
    """What a host's results depend on, beside their settings."""

    os_kernel: str | None = None
    cpu: str | None = None
    cpu_count: int | None = None
    cpu_governor: str | None = None
    versions: dict[str, str | None] = field(default_factory=dict)  # empty if it never answered
    env: dict[str, str] = field(default_factory=dict)  # the variables that a driver may read


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A line of a journal. Results come in groups, each of which ends in a commit or a discard."""

    kind: ClassVar[str]
    host: str = ""
    run_id: str | None = None


class Waiting(Entry):
    """Another run is timing on this host."""

    kind = "waiting"


@dataclass(frozen=True)
class Hello(Entry):
    """The host describes itself, before any result."""

    kind = "hello"
    provenance: HostFacts
    selections: dict[str, Selection]  # by `Task.selection`


@dataclass(frozen=True)
class Result(Entry):
    """One round of one cell on one device."""

    kind = "result"
    task: int
    round: int
    device: DeviceInfo
    finished: float  # seconds since 1970
    status: str = "ok"
    reason: str | None = None
    measurement: Measurement | None = None  # if it is ok
    elapsed_ns: int | None = None


class Commit(Entry):
    """The worker has exited cleanly, so the results since the last commit or discard hold."""

    kind = "commit"


class Discard(Entry):
    """The worker was lost, and those results with it."""

    kind = "discard"


@dataclass(frozen=True)
class Note(Entry):
    """An incident that is no cell's fault."""

    kind = "note"
    text: str


class Bye(Entry):
    """The job is complete."""

    kind = "bye"


ENTRY_KINDS = {kind.kind: kind for kind in Entry.__subclasses__()}


def read_entry(line: dict[str, Any]) -> Entry | None:
    """None for a kind that only another release writes."""
    if line["kind"] == Result.kind and "samples" in line:
        line = line | {"measurement": _nested(line)}
    return wire.decode(ENTRY_KINDS[line["kind"]], line) if line["kind"] in ENTRY_KINDS else None


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    """A result as release 1.0.0 wrote it to a journal, with all fields side by side."""
    costs = flat | {"cpu_us": flat["cpu_ns"] / 1000} if "cpu_ns" in flat else flat
    names = "verb", "name", "queue", "iteration"
    commands = [dict(zip(names, values, strict=True)) for values in flat.get("commands", [])]
    profile = flat | {"commands": commands} if commands else None
    return flat | {"costs": costs, "checks": flat, "device_state": flat, "profile": profile}
