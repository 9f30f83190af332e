"""A script: all that one sample does, as plain data."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runner.script.buffers import Array, Buffer, Call, Life, Polling
from runner.script.loops import Flattener
from runner.script.paths import without_jumps
from runner.script.steps import JumpIfWithin, Step, calls_of, launches_in
from runner.settings.schema import Queue


@dataclass(frozen=True)
class Lane:
    """What one host thread does in a sample. Only `timed` lies between the clock's readings."""

    timed: Sequence[Step]
    before: Sequence[Step] = ()
    after: Sequence[Step] = ()

    @functools.cached_property
    def flat(self) -> "Lane":
        """The same with no Loop, as an engine runs it and as the checks follow it."""
        before, timed, after = map(Flattener().flat, (self.before, self.timed, self.after))
        return Lane(timed, before, after)


@dataclass(frozen=True)
class Outcome:
    """What a protocol's own check may look at, once the samples are taken."""

    samples: int
    token: int
    read: Callable[[str], Array]  # a buffer's contents
    incoming: Callable[[str], Array]  # its incoming copy


@dataclass(frozen=True)
class Script:
    """What a protocol asks an engine to time.

    The lanes start their timed steps together, and the sample ends when all have ended theirs. The
    first lane also runs the steps that are in none.
    """

    buffers: Mapping[str, Buffer]
    lanes: Sequence[Lane]
    queues: int = 1
    reset: Sequence[Step] = ()  # restores the buffers before each sample and its pause
    # The user's untimed steps, which follow the reset. No strategy changes how they are driven.
    before: Sequence[Step] = ()
    eviction: Sequence[Step] = ()  # then empties the device's cache
    priorities: Mapping[int, str] = field(default_factory=dict)  # of queues that have their own
    prologue: Sequence[Step] = ()  # these two surround a block of samples
    epilogue: Sequence[Step] = ()
    wait: str | None = None  # how a thread spends a blocking wait, unless as the driver likes
    # Without a check of its own, a script is held to its kernels' `expect` and to a launch count.
    check: Callable[[Outcome], None] | None = None
    outputs: Sequence[str] = ()  # buffers to poison for that check
    halt: Sequence[Step] = ()  # ends a kernel that stays, which would hold untimed steps back
    # The user's loop, if a strategy has rewritten it into this. The checks hold one to the other.
    as_written: "Script | None" = None
    unread: frozenset[str] = frozenset()  # what that loop reads in the end, and this one does not
    foreknowledge: str | None = None  # what the strategy knew, and the user's program may not
    # By a step's position, the buffer from whose contents the host gets that step's values.
    unforeseen: Mapping[str, str] = field(default_factory=dict)
    once: "Script | None" = None  # one launch and a wait, where a sample repeats or serves it
    # (earlier, later) commands whose order the timestamps must show; None asks nothing of them.
    dependencies: Sequence[tuple[int, int]] | None = None
    # By name, the buffers whose `expect` says what they hold after one sample from initial data.
    finals: Mapping[str, Buffer] = field(default_factory=dict)
    # For each way in which a sample can end: the buffers that swaps have left under other names.
    endings: Sequence[Mapping[str, str]] = ({},)

    @functools.cached_property
    def flat_before(self) -> list[Step]:
        return Flattener().flat(self.before)

    def work(self) -> Iterator[Step]:
        """The steps that lead to a sample's results, lane by lane and pass by pass."""
        yield from self.flat_before
        yield from self.work_in_lanes()

    def work_in_lanes(self) -> Iterator[Step]:
        for lane in self.lanes:
            yield from (*lane.flat.before, *lane.flat.timed)

    def calls(self) -> list[Call]:
        """Each different one in `work`, once."""
        return list(dict.fromkeys(call for step in self.work() for call in calls_of(step)))

    @property
    def single_pass(self) -> "Script":
        """The user's work once, which the checks run on data of their choosing."""
        if self.once:
            return replace(self.once, buffers=self.buffers)
        return replace(self, reset=(), eviction=())

    @property
    def launches(self) -> int:
        """In a sample in which no loop ends early."""
        return sum(map(launches_in, without_jumps(self.work_in_lanes())))

    @property
    def polls(self) -> bool:
        return any(buffer.polling != Polling.NONE for buffer in self.buffers.values())

    @property
    def has_accessors(self) -> bool:
        return any(buffer.has_accessors for buffer in self.buffers.values())

    @property
    def allocates(self) -> bool:
        return any(buffer.life == Life.IN_SAMPLE for buffer in self.buffers.values())

    def queue_settings(self, shared: Queue) -> tuple[Queue, ...]:
        priorities = (self.priorities.get(number, shared.priority) for number in range(self.queues))
        return tuple(replace(shared, priority=priority) for priority in priorities)

    def may_overlap(self, shared: Queue) -> bool:
        """Whether two of its commands can be under way at once."""
        return self.queues > 1 or shared.name != "in_order"

    @property
    def is_steered(self) -> bool:
        """Whether the host works out an argument, or a loop's end."""
        return self.has_jumps or any(call.computed for call in self.calls())

    @property
    def has_jumps(self) -> bool:
        return any(isinstance(step, JumpIfWithin) for step in self.work())
