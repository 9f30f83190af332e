"""Steps and scripts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.config.schema import DTYPES, Argument, Kernel

Array = NDArray[Any]

# The host's move in a round trip. It is odd and the kernel adds 1, so requests are always odd.
HOST_MOVE = 1_000_003
WORD_MASK = 2**32 - 1
MAP_READ, MAP_WRITE, MAP_OVERWRITE = 1, 2, 4


class Op(IntEnum):
    """In the order of `enum op` in loop.h."""

    LAUNCH = 0  # `calls[0]`, `value` times
    REPLAY = auto()  # `calls`, recorded once
    WRITE = auto()  # the buffer's source to the buffer
    READ = auto()  # the buffer to its landing
    MAP = auto()  # with flags `value`; sets the buffer's view
    UNMAP = auto()
    FLUSH = auto()
    FINISH = auto()
    WAIT = auto()  # these three wait for the events in `after`
    POLL = auto()
    CALLBACK = auto()
    GATE = auto()  # a user event
    OPEN = auto()  # completes the gate `after[0]`
    STATUS = auto()  # records whether `after[0]` is complete
    COLLECT = auto()  # records the timestamps of `after[0]`
    RELEASE = auto()  # drops the sample's events
    MARK = auto()  # records the clock
    SLEEP = auto()  # these two take `value` nanoseconds
    PAUSE = auto()
    FILL = auto()  # the source to the view
    DRAIN = auto()  # the view to the landing
    SEND = auto()  # advances the turn by HOST_MOVE and stores it
    RECEIVE = auto()  # loads the reply, which must be the turn plus one
    AWAIT = auto()  # spins for that reply; starts the sample again if word `other` becomes 0
    STORE = auto()
    WHILE_EQUAL = auto()  # spins while the word is `value`
    SKIP_IF_EQUAL = auto()  # skips `other` steps if the word is `value`


COMMANDS = (Op.LAUNCH, Op.REPLAY, Op.WRITE, Op.READ, Op.MAP, Op.UNMAP)
PLACES = ("source", "landing", "view")


@dataclass(frozen=True)
class Buffer:
    argument: Argument
    memory: str
    direct: bool = False
    numbers: dict[str, float] = field(default_factory=dict)  # for the `init` formula
    mirrored: bool = False  # whether steps use its source or landing
    carries_turns: bool = False  # host and kernel pass a value through it, so it is never reset

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(DTYPES[self.argument.type])

    @property
    def nbytes(self) -> int:
        return self.argument.length * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Call:
    """A kernel with its buffers. Each call gets a kernel object with the arguments already set."""

    kernel: Kernel
    buffers: dict[str, str]
    helper: bool = False  # part of the mechanism, not of the work that is counted


@dataclass(frozen=True)
class Step:
    op: Op
    queue: int = 0
    calls: tuple[Call, ...] = ()
    buffer: str = ""
    place: str = "view"
    word: int = 0
    value: int = 1
    other: int = -1
    limit_ns: int = 0  # how long a spin may last; 0 for as long as it takes
    blocking: bool = False
    event: Hashable = None
    after: tuple[Hashable, ...] = ()
    name: str = ""
    iteration: int | None = None


@dataclass(frozen=True)
class Outcome:
    """What a protocol's own check may look at."""

    samples: int
    turn: int
    read: Callable[[str], Array]
    landing: Callable[[str], Array]


@dataclass(frozen=True)
class Script:
    buffers: dict[str, Buffer]
    timed: Sequence[Step]
    queues: int = 1
    before: Sequence[Step] = ()  # these two belong to each sample, outside its timed part
    after: Sequence[Step] = ()
    reset: Sequence[Step] = ()  # restores the buffers before each sample and its pause
    prologue: Sequence[Step] = ()  # these two surround a block of samples
    epilogue: Sequence[Step] = ()
    needs_coherence: bool = False
    # Without a check of its own, a script is held to its kernels' `expect` and to a launch count.
    check: Callable[[Outcome], None] | None = None
    outputs: Sequence[str] = ()  # buffers to poison for that check
    once: "Script | None" = None  # one launch and a wait, where a sample repeats or serves it
    dependencies: Sequence[tuple[int, int]] = ()  # (earlier, later) commands of a graph

    @property
    def single_pass(self) -> "Script":
        """The user's work once, which the checks run on data of their choosing."""
        return self.once or replace(self, reset=())

    @property
    def launches(self) -> int:
        steps = [*self.before, *self.timed]
        return sum(step.value for step in steps for call in step.calls if not call.helper)


def mark(name: str) -> Step:
    return Step(Op.MARK, name=name)
