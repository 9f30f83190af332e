"""The steps that scripts are made of. `OPS` in backends/steps.h has the same names.

A buffer has three places on the host. Its outgoing copy is what a write sends, its incoming copy is
where a read arrives, and its view is the buffer itself while it is mapped or reached directly.

The token is the number that a round trip carries. The host adds TOKEN_STEP and sends it, the kernel
adds 1, and the host checks the reply. So each request is new, and a stale reply cannot pass.

A request to the user's own kernels has no token. Its inputs come in a few versions, which take
turns, and each reply is compared with the one that is due for its version (requests.py).
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag

from runner.script.arithmetic import Term
from runner.script.buffers import Call
from runner.script.indexed import Formula

TOKEN_STEP = 1_000_003  # odd, and the kernel adds 1, so requests are always odd
WORD_MASK = 2**32 - 1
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


@dataclass(frozen=True)
class Word:
    """32 bits that the host loads or stores."""

    buffer: str
    index: int = 0
    place: Place = Place.VIEW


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
    """Enqueues launches that were recorded beforehand."""

    body: tuple[Step, ...]  # single launches, and loops of those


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


class NextRequest(Step):
    """Begins a request, which has the next version of the inputs and a tag of its own."""


@dataclass(frozen=True)
class Produce(Step):
    """Puts this request's version of a buffer into its outgoing copy."""

    buffer: str


@dataclass(frozen=True)
class CheckReply(Step):
    """Compares a buffer's incoming copy with what is due for this request."""

    buffer: str


@dataclass(frozen=True)
class WordStep(Step):
    """The host loads or stores one word."""

    word: Word


class Send(WordStep):
    """Advances the token and stores it."""


class Receive(WordStep):
    """Loads the reply, which must be the token plus one."""


@dataclass(frozen=True)
class Await(WordStep):
    """Spins until the word is the token plus one."""

    limit_ns: int = 0  # 0 waits for as long as it takes
    alive_index: int | None = None  # should this word of the buffer become 0, the sample restarts


@dataclass(frozen=True)
class Store(WordStep):
    """Stores a constant."""

    value: int


@dataclass(frozen=True)
class WhileEqual(WordStep):
    """Spins while the word has a value."""

    value: int
    limit_ns: int


@dataclass(frozen=True)
class SkipIfEqual(WordStep):
    """Passes over the next steps if the word has a value, and they ran within `limit_ns`.

    They end a resident kernel, should it still run, and start it again.
    """

    value: int
    skip: int
    limit_ns: int


@dataclass(frozen=True)
class Post(WordStep):
    """Stores 64-bit slots from the word on, each with 4 bytes of a write and the request's tag.

    A slot is read whole or not at all, so the kernel needs no flag and no fence to trust it.
    """

    write: Write | None = None  # None sends one slot with no data


@dataclass(frozen=True)
class Gather(WordStep):
    """Spins on such slots until each has the request's tag, and keeps their bytes for a read."""

    read: Read | None = None
    alive_index: int | None = None  # as in Await


@dataclass(frozen=True)
class PostTag(WordStep):
    """Stores `count` slots that have no data, and a constant for a tag."""

    count: int
    value: int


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
