"""Where a sample's time goes, and what its kernels and transfers need at best.

Profiling slows a loop, and a short command's timestamps span more than its work. So the parts come
from the differences between unprofiled cells, and timestamps only narrow them down.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis.advising.evidence import Evidence, Figures
from runner.analysis.advising.ways import (
    REPLAY,
    STAMPED,
    STAMPED_ROUND_TRIP,
    TRANSFERS,
    WRITTEN,
    Aspect,
    Overhead,
    Probe,
    Way,
    round_trip,
)
from runner.analysis.rows import grouped

ROUGH_SPAN = 0.1
TRIPS_FOR_A_COMMAND = 2  # the most that it can cost to launch one, in bare round trips
KERNEL_KINDS = ("launch", "replay", "fill", "copy", "signal")
TRANSFER_KINDS = ("write", "read", "map", "unmap", "prefetch")


@dataclass(frozen=True)
class Expense:
    """The commands of one kind and name in a sample, by their timestamps."""

    kind: str
    name: str
    count: float
    us: float


@dataclass(frozen=True)
class Floor:
    """The least time for a sample, and the probes that it follows from."""

    us: float
    commands: Probe  # a replay; if that is profiled, only its kernels' stamps count
    transfers: Probe | None = None  # which is added to such stamps

    @property
    def transfers_inside(self) -> Probe:
        """The transfers alone, in the manner in which this floor has them."""
        access = self.commands.way.to(Aspect.ACCESS)
        return self.transfers or Probe(Way().plus(access), TRANSFERS.part)


@dataclass(frozen=True)
class Parts:
    """They add up to the sample as it is written."""

    kernels_us: float
    transfers_us: float
    launching_us: float
    waiting_us: float


class Diagnosis:
    """For figures that have the work as it is written. Any other probe may be missing."""

    def __init__(self, evidence: Evidence, figures: Figures) -> None:
        self.evidence = evidence
        self.figures = figures
        self.written_us = figures[WRITTEN].us
        self._expenses = functools.cache(self._read_expenses)

    def round_trip_us(self, way: Way = WRITTEN.way) -> float:
        """That way's own, or else the nearest to it that was measured."""
        nearest = map(round_trip, (way, Way().plus(way.api), Way()))
        probes = (probe for probe in nearest if probe in self.figures)
        return next((self.figures[probe].us for probe in probes), 0)

    def _read_expenses(self, stamped: Probe) -> list[Expense]:
        if not (figure := self.figures.get(stamped)):
            return []
        scale = figure.us / figure.row.sample_median_us
        costs = self.evidence.command_costs(figure.row)
        return [
            Expense(*named, sum(c.count for c in alike), scale * sum(c.device_us for c in alike))
            for named, alike in grouped(costs, lambda c: (c.command.kind, c.command.name)).items()
        ]

    def expenses(self, kinds: tuple[str, ...], stamped: Probe = STAMPED) -> list[Expense]:
        """There are none if the stamps are missing, or cannot be true."""
        return [expense for expense in self._expenses(stamped) if expense.kind in kinds]

    def _stamped_us(self, kinds: tuple[str, ...], stamped: Probe = STAMPED) -> float:
        return sum(expense.us for expense in self.expenses(kinds, stamped))

    @property
    def _empty_stamps_us(self) -> float:
        return self._stamped_us(KERNEL_KINDS, STAMPED_ROUND_TRIP)

    def net_us(self, expense: Expense) -> float:
        """A kernel's time, less what the stamps give one that does next to nothing."""
        empty_us = self._empty_stamps_us if expense.kind in KERNEL_KINDS else 0
        return max(expense.us - expense.count * empty_us, 0)

    @property
    def _net_kernels_us(self) -> float:
        return sum(map(self.net_us, self.expenses(KERNEL_KINDS)))

    def _beyond_a_round_trip_us(self, probe: Probe) -> float:
        return max(self.figures[probe].good_us - self.round_trip_us(probe.way), 0)

    @functools.cached_property
    def _best_transfers(self) -> tuple[float, Probe | None]:
        probes = (probe for probe in self.figures if probe.part == TRANSFERS.part)
        best = min(probes, key=self._beyond_a_round_trip_us, default=None)
        return self._beyond_a_round_trip_us(best) if best else 0, best

    @functools.cached_property
    def floor(self) -> Floor | None:
        """A replay and a sum of stamps both hold more than the work, so the lowest is nearest."""
        return min(self._floors(), key=lambda floor: floor.us, default=None)

    def _floors(self) -> Iterator[Floor]:
        transfers_us, transfers = self._best_transfers
        joined = max if self.evidence.work.may_overlap else sum
        for probe, figure in self.figures.items():
            if probe.part == REPLAY.part and not probe.is_profiled:
                yield Floor(self._beyond_a_round_trip_us(probe), probe)
            elif probe.part == REPLAY.part and (us := self._stamped_us(KERNEL_KINDS, probe)):
                kernels_us = max(us * figure.good_us / figure.us - self._empty_stamps_us, 0)
                yield Floor(joined([kernels_us, transfers_us]), probe, transfers)

    @functools.cached_property
    def parts(self) -> Parts | None:
        """Where two parts overlap, the time counts for the one that is named first."""
        if REPLAY not in self.figures or not self.floor:
            return None
        commands_us = self.written_us
        if self.evidence.work.has_hosts_part:
            commands_us = min(self.figures[REPLAY].us, self.written_us)
        scale = commands_us / self.figures[REPLAY].us
        kernels_us = min(self._kernels_us(self.floor) * scale, commands_us)
        transfers_us = min(self._transfers_us * scale, commands_us - kernels_us)
        launching_us = commands_us - kernels_us - transfers_us
        return Parts(kernels_us, transfers_us, launching_us, self.written_us - commands_us)

    def _kernels_us(self, floor: Floor) -> float:
        """What the floor leaves for them, as far as their stamps allow."""
        by_the_floor = max(floor.us - self._transfers_in_us(floor), 0)
        if not self._expenses(STAMPED):
            return by_the_floor
        # Another API may build faster kernels, and a floor may have them behind the transfers.
        own = min((f for f in self._floors() if not f.commands.way.api), key=lambda f: f.us)
        beside_us = 0 if self.evidence.work.may_overlap else self._transfers_in_us(own)
        least_us = min(self._net_kernels_us, own.us - beside_us)
        return min(max(by_the_floor, least_us), self._stamped_us(KERNEL_KINDS))

    def _transfers_in_us(self, floor: Floor) -> float:
        if floor.transfers_inside in self.figures:
            return self._beyond_a_round_trip_us(floor.transfers_inside)
        return self._best_transfers[0]

    @property
    def _transfers_alone_us(self) -> float:
        return self.figures[TRANSFERS].us if TRANSFERS in self.figures else 0

    @property
    def _transfers_us(self) -> float:
        """Small ones take less by themselves than a kernel's round trip, so their stamps tell."""
        alone_us = self._transfers_alone_us
        return max(alone_us - self.round_trip_us(), min(self._stamped_us(TRANSFER_KINDS), alone_us))

    @property
    def span(self) -> float:
        """How far the rounds of any one part differ, as a share of the whole.

        A profiled one counts only by its stamps, and its own time is mostly the profiling's.
        """
        parts = (probe for probe in self.figures if not (probe.is_whole or probe.is_profiled))
        return max((self.figures[probe].span_us for probe in parts), default=0) / self.written_us

    @property
    def is_rough(self) -> bool:
        return self.span > ROUGH_SPAN

    def most_to_save_us(self, overhead: Overhead) -> float:
        if not (parts := self.parts):
            return self.written_us
        # Until a tighter replay shows otherwise, a short kernel's stamps may all be launching.
        doubtful_us = max(parts.kernels_us - self._net_kernels_us, 0)
        launching_us = parts.launching_us + doubtful_us
        if (commands := sum(e.count for e in self._expenses(STAMPED))) and self.round_trip_us():
            # Where kernels are long, the rest of that is their noise.
            launching_us = min(launching_us, TRIPS_FOR_A_COMMAND * commands * self.round_trip_us())
        return {
            Overhead.KERNELS: parts.kernels_us,
            Overhead.TRANSFERS: self._transfers_alone_us,
            Overhead.LAUNCHING: launching_us,
            Overhead.WAITING: parts.waiting_us,
            Overhead.LAST_WAIT: self.round_trip_us(),
        }[overhead]
