"""What steps work on: buffers, and kernels that are bound to them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.script.indexed import Formula, Indices
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.schema import Kernel

Array = NDArray[Any]
ACCESSOR = "accessor"  # a value of `memory`


class Polling(StrEnum):
    """Who watches a buffer for the other side's writes, with no driver call in between."""

    NONE = "none"
    BY_HOST = "by the host"
    BY_BOTH = "by both"


class Life(StrEnum):
    """When a buffer has memory on the device. Its copies on the host always last."""

    LASTING = "lasting"
    IN_SAMPLE = "in the sample"  # from each Alloc to the next Free
    NEVER = "never"  # it only holds data for writes to send


class Change(StrEnum):
    """How an input's later versions are made from its initial data."""

    REDRAWN = "redrawn"  # `random` gives other numbers
    ROTATED = "rotated"  # the elements move on by one place
    COUNTED = "counted"  # zeros become the version's number


@dataclass(frozen=True)
class Variation:
    """The bytes of a buffer that differ from one request to the next, and how."""

    change: Change
    part: slice


@dataclass(frozen=True)
class Buffer:
    """Memory that a script needs, and how the host will reach it."""

    argument: BufferArgument  # its type, length and initial data
    memory: str  # a value of the key `memory`
    direct: bool = False  # whether the host reads and writes it in place, with no map
    numbers: Mapping[str, float] = field(default_factory=dict)  # for the `init` formula
    has_host_copies: bool = False  # whether steps use its outgoing or incoming copy
    carries_token: bool = False  # whether it counts on from sample to sample, and is never reset
    variation: Variation | None = None
    flags: str | None = None  # the kernels' access to it, if the driver is to be told
    polling: Polling = Polling.NONE
    # Whether it, or a buffer that a step could copy it to, is mapped or has flags that restrict it.
    needs_map_or_flags: bool = False
    host_memory: str = "pageable"  # these two are for its outgoing and incoming copies
    host_offset: int = 0
    contents: bytes | None = None  # in the place of the argument's initial data
    passes: tuple[Indices, ...] = ()  # if its `init` gives a row for each of these, in turn
    seed: str = "data"  # of those rows' random numbers
    life: Life = Life.LASTING
    freed_in_use: str | None = None  # the position of a Free that does not follow a wait

    @property
    def lasts(self) -> bool:
        return self.life == Life.LASTING

    @property
    def has_accessors(self) -> bool:
        """Whether the runtime orders its commands by itself, and the host maps it with none."""
        return self.memory == ACCESSOR

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.argument.dtype

    @property
    def nbytes(self) -> int:
        return self.argument.nbytes


@dataclass(frozen=True, eq=False)
class Call:
    """A kernel with its buffers. Its kernel object has the arguments set before any sample."""

    kernel: Kernel
    buffers: Mapping[str, str]  # from each buffer argument's name to its buffer's
    helper: bool = False  # part of the mechanism, not of the work that is counted
    # For each argument that gets a window into its buffer, the byte at which that starts.
    windows: Mapping[str, int] = field(default_factory=dict)
    # Calls with the same text here share one kernel object, as the passes of a program's loop do.
    # SetArgument steps then tell the driver what differs.
    shares: str | None = None
    formulas: tuple[Formula, ...] = ()  # for its arguments, sizes and windows
    # For each argument, or field as in `params.n`, that the host works out: the scalar it gets.
    computed: Mapping[str, str] = field(default_factory=dict)
    # What it becomes in each pass. Calls are told apart by identity, so each is made only once.
    variants: dict[Hashable, "Call"] = field(default_factory=dict, init=False, repr=False)
