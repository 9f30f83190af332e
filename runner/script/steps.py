"""The steps that scripts are made of. `OPS` in backends/steps.h has the same names.

Those of round trips are in round_trips.py.

A buffer has three places on the host. Its outgoing copy is what a write sends, its incoming copy is
where a read arrives, and its view is the buffer itself while it is mapped or reached directly.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag

from runner.script.arithmetic import Term
from runner.script.buffers import Call
from runner.script.indexed import Formula

STAMPS = ("queued", "submitted", "started", "ended")  # the timestamps that a command can have
SUBMITTED = "submitted"  # the mark after a lane's last non-blocking call

EventName = Hashable  # it stands for the latest step of the lane that has kept an event under it


class Place(IntEnum):
    """One of a buffer's places on the host."""

    OUTGOING = 0
    INCOMING = 1
    VIEW = 2


class MapFlags(IntFlag):
    """What a mapping is for, as OpenCL numbers it."""

    READ = 1
    WRITE = 2
    OVERWRITE = 4


class Renewal(IntEnum):
    """When a recording is made: the values of the key `recording`."""

    AHEAD = 0  # once, before any sample
    AGAIN = 1  # before each replay
    UPDATE = 2  # likewise, and the driver then changes only what differs from the last


@dataclass(frozen=True)
class Step:
    """One thing that an engine does."""

    position: str | None = field(default=None, kw_only=True)  # in the user's sequence
    formulas: tuple[Formula, ...] = field(default=(), kw_only=True)  # only inside a Loop


@dataclass(frozen=True)
class Loop(Step):
    """Repeats its body, with the index going through `passes`. loops.py works with these.

    A loop that the device ends has a JumpIfWithin in its body, and that jump's Label after it.
    Where `stop` has a formula, the field holds the least that the formula gives.
    """

    index: str  # the user's name for it, or else one that no formula can hold
    stop: int
    body: tuple[Step, ...]
    start: int = 0
    stride: int = 1

    @property
    def passes(self) -> range:
        return range(self.start, self.stop, self.stride)


class Batches(Loop):
    """Each of its passes holds several of a loop that the device ends, and then the host's look."""


@dataclass(frozen=True, kw_only=True)
class DriverStep(Step):
    """A step that the backend performs. The engine performs all others."""

    queue: int = 0
    event: EventName = None  # keeps the step's event under this name, until another takes it
    after: tuple[EventName, ...] = ()  # the events that it waits for, or acts on


@dataclass(frozen=True, kw_only=True)
class Command(DriverStep):
    """Work that goes into a queue, and can have timestamps."""

    name: str = ""  # for `events/`
    iteration: int | None = None


@dataclass(frozen=True)
class Launch(Command):
    """Enqueues a kernel `count` times. Its event is that of the last."""

    call: Call
    count: int = 1


@dataclass(frozen=True)
class Replay(Command):
    """Enqueues recorded commands as one.

    With `until`, the device runs them again and again: at most `rounds` times, and no more once
    the first word of that buffer is other than 0.
    """

    body: tuple[Step, ...]  # single launches, fills and copies, and loops of those
    until: str | None = None
    rounds: int = 1
    renewal: Renewal = Renewal.AHEAD
    renews: Hashable = None  # replays with the same value here renew one recording


@dataclass(frozen=True)
class Recording(DriverStep):
    """Between two of these, commands go into a replay's recording, and are not run."""

    replay: Replay
    flags: Renewal


class BeginRecording(Recording):
    """Starts with none."""


class EndRecording(Recording):
    """Puts them in the place of what the recording held."""


@dataclass(frozen=True)
class Transfer(Command):
    """A command that moves a buffer's contents, or the right to use them."""

    buffer: str
    blocking: bool = False


@dataclass(frozen=True, kw_only=True)
class Rows(Step):
    """Makes a rectangle of a step's `nbytes`, which are then those of one row."""

    rows: int = 1
    pitch: int = 0  # the bytes from one row to the next in `buffer`; 0 unless it is a rectangle
    other_pitch: int = 0  # the same in the host's copy, or in the target


@dataclass(frozen=True, kw_only=True)
class HostTransfer(Transfer, Rows):
    """Moves bytes between a buffer and a copy on the host."""

    offset: int = 0
    nbytes: int | None = None  # None stands for all
    host: str | None = None  # the buffer whose copy it is, if a swap or `data` makes that another
    host_start: int | None = None  # the first byte there, unless that is `offset`


class Write(HostTransfer):
    """Sends the outgoing copy to the buffer."""


class Read(HostTransfer):
    """Fetches the buffer into the incoming copy."""


@dataclass(frozen=True)
class Fill(Command):
    """Repeats a pattern, whose size is a power of two, over some bytes of a buffer."""

    buffer: str
    offset: int
    nbytes: int
    pattern: bytes


@dataclass(frozen=True)
class Copy(Command, Rows):
    """Copies bytes on the device."""

    buffer: str
    offset: int
    nbytes: int
    target: str
    target_offset: int


@dataclass(frozen=True)
class Map(Transfer):
    """Gives the buffer a view."""

    flags: MapFlags = MapFlags.READ | MapFlags.WRITE


class Unmap(Transfer):
    """Gives the view back to the device."""


@dataclass(frozen=True)
class Prefetch(Transfer):
    """Has the driver move a buffer's pages to the device before they are needed."""

    to_host: bool = False


@dataclass(frozen=True)
class HostTask(Command):
    """Has the driver call a function on the host in its turn, which spins for a time."""

    nanoseconds: int


@dataclass(frozen=True)
class Allocation(DriverStep):
    """Begins or ends the life of a buffer's memory. A pool does that in its queue's order."""

    buffer: str


class Alloc(Allocation):
    """Gives the buffer new memory, with any contents."""


class Free(Allocation):
    """Gives the memory back."""


@dataclass(frozen=True)
class SetArgument(DriverStep):
    """Tells a call's kernel object one of the call's arguments.

    Where the driver takes all the arguments with each launch, it only notes new memory's address.
    """

    call: Call
    index: int


class Barrier(DriverStep):
    """Holds the queue's later commands back until the events `after`, or all earlier ones, end."""


class Flush(DriverStep):
    """Has the driver submit what the queue holds."""


class Finish(DriverStep):
    """Waits until the queue is empty."""


class Wait(DriverStep):
    """Waits for the events `after`, in the driver's own way."""


class Poll(DriverStep):
    """Asks for the status of the events `after` until each is complete."""


class Callback(DriverStep):
    """Sleeps until the driver has called back for each of the events `after`."""


class Gate(DriverStep):
    """Makes an event that stays incomplete until `Open`.

    Launches that wait for a gate can be enqueued and flushed before the clock starts, so that a
    sample holds only their release:

        before: Gate(event="gate"), Launch(call, after=("gate",)), Flush()
        timed:  Open(after=("gate",)), Finish()

    Nothing may block on that queue while the gate is shut: no finish, no blocking read, and no
    launch past the number that the driver can hold. The host would wait for itself.
    """


class Open(DriverStep):
    """Completes the gate `after[0]`."""


@dataclass(frozen=True)
class Status(DriverStep):
    """Records whether the event `after[0]` is complete."""

    name: str


@dataclass(frozen=True)
class Collect(DriverStep):
    """Records the timestamps of the event `after[0]`. One that the driver lacks stays 0."""

    name: str


class Release(DriverStep):
    """Drops the events that the lane has kept."""


@dataclass(frozen=True)
class Mark(Step):
    """Records the clock."""

    name: str


class MarkIfAsked(Mark):
    """Records the clock in the samples whose row asks for it, by a number other than 0."""


@dataclass(frozen=True)
class Add(Step):
    """Adds to a count that each sample records, which starts from 0."""

    name: str
    value: int


@dataclass(frozen=True)
class AddRead(Add):
    """Adds `value` times a word of a buffer's incoming copy."""

    buffer: str
    index: int


@dataclass(frozen=True)
class Compute(Step):
    """Works out one of the host's scalars."""

    name: str
    term: Term


@dataclass(frozen=True)
class NoteIndex(Step):
    """Makes a scalar of a loop's index, for the Compute steps that follow it."""

    name: str
    value: int


@dataclass(frozen=True)
class Supply(Step):
    """Converts a scalar into the bytes of an argument that a call has as `computed`."""

    call: Call
    part: str


@dataclass(frozen=True)
class Label(Step):
    """A place that earlier steps can jump to."""

    name: Hashable


@dataclass(frozen=True)
class Jump(Step):
    """Goes on at a later label."""

    to: Hashable


@dataclass(frozen=True)
class JumpIfWithin(Step):
    """Goes on at a later label if the first number of a buffer's incoming copy is in a range."""

    to: Hashable
    buffer: str
    low: float
    high: float
    tests_scalar: bool = False  # whether `buffer` is the name of one of the host's scalars


class Meet(Step):
    """Spins until every lane has come this far."""


@dataclass(frozen=True)
class Sleep(Step):
    """Gives up the core for a time."""

    nanoseconds: int


@dataclass(frozen=True)
class Pause(Step):
    """Spins on the clock for a time."""

    nanoseconds: int


@dataclass(frozen=True)
class HostCopy(Step):
    """The host itself moves bytes. The fields mean what those of a HostTransfer do."""

    buffer: str
    offset: int = 0
    nbytes: int | None = None
    host: str | None = None
    host_start: int | None = None


class CopyToView(HostCopy):
    """Copies the outgoing copy into the view."""


class CopyFromView(HostCopy):
    """Copies the view into the incoming copy."""


def calls_of(step: Step) -> tuple[Call, ...]:
    """The calls in a step of a flat script, with a repeated launch's only once."""
    launches = step.body if isinstance(step, Replay) else (step,)
    return tuple(launch.call for launch in launches if isinstance(launch, Launch))


def users_calls(step: Step) -> list[Call]:
    """The same, without those of helpers."""
    return [call for call in calls_of(step) if not call.helper]


def launches_in(step: Step) -> int:
    """Without those of helpers."""
    repeats = step.count if isinstance(step, Launch) else 1
    return repeats * len(users_calls(step))
