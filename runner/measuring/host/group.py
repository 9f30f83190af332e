"""The cells that wait in a shift's workers until they take turns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from runner.measuring.host.units import Unit
from runner.measuring.records.measurements import Measurement
from runner.measuring.records.requests import Hold, TakeTurns

MOST_CELLS, MOST_SECONDS, MOST_BYTES = 32, 5, 32 * 2**20
PART_SLICES = 4


@dataclass(frozen=True)
class Member:
    """A unit that is set up and warmed up in its worker."""

    unit: Unit
    hold: Hold
    set_up_ns: int

    @property
    def time_left_s(self) -> float:
        """Of its time limit, once it has had its turns."""
        return max(self.unit.task.timeout_s - self.set_up_ns / 1e9 - self.hold.seconds, 0)

    def spent_ns(self, measured: Measurement) -> int:
        """On its set-up and its own turns."""
        return self.set_up_ns + (measured.costs.sampling_ns or 0) - self.hold.warm_up_ns


class Group:
    """Drift cancels only between the members of one group."""

    def __init__(self) -> None:
        self.members: list[Member] = []

    @property
    def units(self) -> list[Unit]:
        return [member.unit for member in self.members]

    @property
    def seconds(self) -> float:
        """Of sampling."""
        return sum(member.hold.seconds for member in self.members)

    @property
    def is_full(self) -> bool:
        return (
            len(self.members) >= MOST_CELLS
            or self.seconds >= MOST_SECONDS
            or sum(member.hold.nbytes for member in self.members) >= MOST_BYTES
        )

    @property
    def limit_s(self) -> float:
        """For one request to take turns."""
        warmup_s = max(unit.task.warmup_ms for unit in self.units) / 1000
        return min(unit.task.timeout_s for unit in self.units) + 2 * self.seconds + warmup_s

    def turns(self) -> Iterator[tuple[Unit, TakeTurns]]:
        """Each request, with a unit of the worker that gets it. Two workers alternate in parts."""
        leads = list({unit.process: unit for unit in self.units}.values())
        # Another process's turn disturbs more than another cell's, so parts are longer than slices.
        part_s = PART_SLICES * sum(unit.task.slice_ms for unit in self.units) / 1000
        parts = 2 * math.ceil(self.seconds / part_s / 2) if len(leads) > 1 else 1
        for part in range(parts):
            for lead in leads[::-1] if part % 2 else leads:
                yield lead, TakeTurns(lead.round, part, parts)
