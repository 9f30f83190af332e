"""What a host asks of a worker, and the worker's replies."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from runner.backends.spec import DeviceInfo
from runner.measuring.records.gaps import Output, Trial
from runner.measuring.records.measurements import Measurement
from runner.planning.cells.tasks import Task
from runner.settings.arguments.base import Signature
from runner.settings.inputs.arrays import Content
from runner.settings.keys.trees import Tree


@dataclass(frozen=True)
class Start:
    """Asks only for a reply, so that the process's own start is in no time limit."""

    kind: ClassVar[str] = "start"


@dataclass(frozen=True)
class ListDevices:
    """Asks which devices a backend has."""

    kind: ClassVar[str] = "list"
    backend: str


@dataclass(frozen=True)
class OpenDevice:
    """Opens the device for the cells that follow."""

    kind: ClassVar[str] = "open"
    backend: str
    slot: str
    simulations: str | None = None  # a folder in which the host's workers keep the long ones


@dataclass(frozen=True)
class Handshake:
    """Whether a device passed the test of one way to use shared memory."""

    allocation: str
    polling: str  # a value of script.buffers.Polling
    passed: bool


@dataclass(frozen=True)
class Measure:
    """Asks for one round of a cell."""

    kind: ClassVar[str] = "measure"
    task: Task
    slot: str
    inputs: dict[str, Content]  # the files that this worker has not been sent yet
    check_signatures: bool  # which takes a build, and is needed only once
    handshakes: list[Handshake] = field(default_factory=list)  # those of earlier workers
    may_hold: bool = False  # whether it may be only warmed up, to take turns with others later


@dataclass(frozen=True)
class TakeTurns:
    """Samples the cells that are held. Several workers take turns by doing so in parts."""

    kind: ClassVar[str] = "turns"
    seed: int
    part: int = 0
    parts: int = 1


@dataclass(frozen=True)
class Conclude:
    """Asks for the round of a held cell, once all have had their turns."""

    kind: ClassVar[str] = "conclude"
    cell_id: str


@dataclass(frozen=True)
class Describe:
    """Asks for the signatures of the kernels in a source."""

    kind: ClassVar[str] = "describe"
    backend: str
    slot: str
    kernel: Tree  # its source and build options, as settings hold them
    inputs: dict[str, bytes]


@dataclass(frozen=True)
class Try:
    """Asks whether a cell's check fails without one of its outputs. A worker tries one cell."""

    kind: ClassVar[str] = "try"
    task: Task
    without: Output | None
    inputs: dict[str, Content] = field(default_factory=dict)  # with the first request


@dataclass(frozen=True)
class Nudge:
    """Asks what NumPy makes of a small mistake in an output of the cell that is being tried."""

    kind: ClassVar[str] = "nudge"
    output: Output


@dataclass(frozen=True)
class SaveOutputs:
    """Asks for files with what a cell's work leaves, if that is fit to be a reference."""

    kind: ClassVar[str] = "save"
    settings: Tree
    inputs: dict[str, Content]
    buffers: list[str]  # by default all that hold results
    folder: str


@dataclass(frozen=True)
class SaveEndings:
    """Asks for files with the bytes that a loop leaves, in each of some runs, right or wrong."""

    kind: ClassVar[str] = "endings"
    settings: Tree
    inputs: dict[str, Content]
    buffers: list[str]  # by the names that they end with
    runs: int
    folder: str

    def path(self, buffer: str, run: int) -> Path:
        return Path(self.folder, f"{self.buffers.index(buffer)}-{run}.bin")


Request = (
    Start
    | ListDevices
    | OpenDevice
    | Measure
    | TakeTurns
    | Conclude
    | Describe
    | Try
    | Nudge
    | SaveOutputs
    | SaveEndings
)


@dataclass(frozen=True)
class SavedOutputs:
    """What a worker has written to the folder."""

    dtypes: dict[str, str]  # by the name of a buffer, or of a field of its structs
    fingerprints: str | None  # as a run stores them
    left_out: list[str]  # for each buffer that would show no mistake, why


@dataclass(frozen=True)
class Selection:
    """The devices that a backend has, or that a cell picks from those; or why there is none."""

    status: str
    devices: list[DeviceInfo]
    reason: str | None = None
    skipped: list[str] = field(default_factory=list)  # each device that raised, and what


@dataclass(frozen=True)
class Hold:
    """What a cell takes that waits for its turns."""

    seconds: float  # of sampling, by its warm-up
    nbytes: int
    warm_up_ns: int  # which it has had so far


@dataclass(frozen=True)
class Reply:
    """How a request went."""

    status: str = "ok"  # as the column has it
    reason: str | None = None
    measurement: Measurement | None = None
    hold: Hold | None = None  # in the place of the measurement
    selection: Selection | None = None
    trial: Trial | None = None
    saved: SavedOutputs | None = None
    signatures: list[Signature] = field(default_factory=list)
    handshakes: list[Handshake] = field(default_factory=list)  # all that the worker knows
    is_tainted: bool = False  # the process should measure nothing more
    is_overrun: bool = False  # and what it has measured may have been harmed
