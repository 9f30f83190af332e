"""What a worker reports of one round of one cell.

Each field of `Costs`, `Checks`, `DeviceState` and `Occupancy` is stored in the column of its name,
but for the gaps.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from runner.measuring.records.gaps import Gap
from runner.measuring.wire import Packed

STAMP_PROBLEMS = (None, "zero", "reversed", "impossible", "not run")
NOT_RUN = STAMP_PROBLEMS.index("not run")  # a jump passed over the command, so it gets no row


@dataclass(frozen=True)
class Costs:
    """What the samples took beside their own time."""

    floor_ns: float | None = None  # what a sample with no work in it measures
    setup_ns: int | None = None  # creating queues, buffers and kernels
    compile_us: float | None = None  # the part of that in which programs were built
    sampling_ns: int | None = None  # warm-up and samples
    cpu_us: float | None = None  # the process's CPU time for each sample
    cpu_percent: float | None = None  # that over wall time
    thread_cpu_percent: float | None = None  # the same for the timing thread alone
    slices: int | None = None  # the turns in which they were taken, unless all in one go
    relaunches: int | None = None  # of a resident kernel that had left
    allocation: str | None = None  # what the memory kinds became
    cache_bytes: int | None = None
    build_options: str | None = None  # as the compiler got them


@dataclass(frozen=True)
class Checks:
    """What the untimed checks found, short of a wrong result."""

    verified: bool | None = None  # None if there was nothing to check
    unchecked: str | None = None  # the buffers that were written, and not put to the test
    why_unchecked: str | None = None  # a line for each gap
    gaps: list[Gap] = field(default_factory=list)
    fingerprints: str | None = None  # of the outputs that no `expect` gives
    footprint: str | None = None  # of a loop: what it takes in, and what it leaves
    replies_differ: bool | None = None  # whether a stale one would have shown in any timed sample
    why_replies_alike: str | None = None
    foreknowledge: str | None = None  # what a strategy knew that the user's program may not
    fresh_us: float | None = None  # one pass on the initial data
    used_us: float | None = None  # one pass on what the samples left
    unended_percent: float | None = None  # of the samples, those in which an `until` was never met

    def with_gaps(self, is_verified: bool, gaps: list[Gap]) -> Self:
        names = (name for gap in gaps for name in gap.name.split(", "))
        return replace(
            self,
            verified=is_verified or None,
            unchecked=", ".join(dict.fromkeys(names)) or None,
            why_unchecked="\n".join(dict.fromkeys(gap.problem for gap in gaps)) or None,
            gaps=gaps,
        )


@dataclass(frozen=True)
class DeviceState:
    """The device's clock and power, around the samples."""

    clock_before_mhz: float | None = None
    clock_mhz: float | None = None
    power_state: str | None = None
    power_w: float | None = None
    rc6_percent: float | None = None  # the share of the time that an Intel GPU slept


@dataclass(frozen=True)
class ProfiledCommand:
    """One of the commands that each sample has."""

    verb: str  # as the column `kind` has it
    name: str
    queue: int
    iteration: int | None
    position: str | None = None  # in the user's sequence


@dataclass(frozen=True)
class Occupancy:
    """How a sample's commands lie in time. Each is the median over the round's samples."""

    device_idle_percent: float | None = None  # of the sample, with no command running
    copy_overlap_percent: float | None = None  # of the copies' or the kernels' time, the shorter
    enqueue_trend: float | None = None  # the last quarter's launch calls over the first quarter's
    two_copies_percent: float | None = None  # of the shorter queue's copies, beside the other's


@dataclass(frozen=True)
class Profile:
    """The timestamps of every command of every sample."""

    commands: list[ProfiledCommand]
    # By column of `events/`, sample after sample. `problem` is a position in STAMP_PROBLEMS.
    events: dict[str, Packed]
    can_overlap: bool | None = None  # whether a graph's dependencies leave any two kernels free to
    concurrency: float | None = None  # summed kernel time over the time in which any kernel ran
    occupancy: Occupancy = field(default_factory=Occupancy)


@dataclass(frozen=True)
class Measurement:
    """A round that was measured, and passed its checks."""

    launches: int  # in a usual sample
    warmup: int  # how many of the samples, from the first
    samples: dict[str, Packed]  # each duration, by its column of `samples/`
    costs: Costs = field(default_factory=Costs)
    checks: Checks = field(default_factory=Checks)
    device_state: DeviceState = field(default_factory=DeviceState)
    profile: Profile | None = None
    launch_counts: Packed | None = None  # each sample's, where the device can end a loop

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        events = self.profile.events if self.profile else {}
        return sum(map(len, [*self.samples.values(), *events.values()]))
