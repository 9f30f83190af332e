"""Runs that take further rounds until they can answer their question, or their time is spent."""

import math
import time
from dataclasses import replace
from typing import Protocol

from runner.planning.cells.tasks import Precision, Task
from runner.runs.store.folder import RunFolder
from runner.runs.store.stored import resume_command
from runner.settings.keys.limits import MAX_ROUNDS

GROWTH = 1.6  # of the rounds, from one look at the results to the next
FEWEST_FOR_AN_INTERVAL = 6


class Allowance:
    """A command's time, and what its latest rounds have cost of that."""

    def __init__(self, seconds: float, rounds_before: int) -> None:
        self._since, self._rounds = time.monotonic(), rounds_before
        self._deadline = self._since + seconds

    def excuse(self, seconds: float) -> None:
        """For time in which the host was another run's."""
        self._since += seconds
        self._deadline += seconds

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def affordable(self, rounds: int, wanted: int) -> int:
        """Given that there are `rounds` now, how many there can be in the end, up to `wanted`."""
        now = time.monotonic()
        spent, measured = now - self._since, rounds - self._rounds
        self._since, self._rounds = now, rounds
        left = self._deadline - now
        # With none measured yet, one round tells what the others will take.
        more = math.floor(left * measured / spent) if measured > 0 else int(left > 0)
        return min(rounds + max(more, 0), wanted, MAX_ROUNDS)


class Steering(Protocol):
    """Looks at a run whenever its planned rounds are in."""

    max_time_s: float

    def more_rounds(self, folder: RunFolder, allowance: Allowance) -> list[Task]:
        """New tasks, and old ones with more rounds. An empty answer ends the run."""


def next_look(rounds: int) -> int:
    return max(math.ceil(rounds * GROWTH), FEWEST_FOR_AN_INTERVAL)


def looseness(median: float, low: float | None, high: float | None) -> float:
    """The farther end of an interval, as a share of the median."""
    if low is None or high is None:
        return math.inf
    return max(median - low, high - median) / median


class TowardsPrecision:
    """Adds rounds to all cells, so that they stay paired, until each interval is tight enough."""

    def __init__(self, precision: Precision) -> None:
        self.precision, self.max_time_s = precision, precision.max_time_s
        self.outcome: str | None = None  # once it has stopped, why

    def more_rounds(self, folder: RunFolder, allowance: Allowance) -> list[Task]:
        names = ["median_us", "ci_low_us", "ci_high_us"]
        figures = folder.summary().select(names).to_pylist()
        spreads = [looseness(*row.values()) for row in figures if row["median_us"]]
        loose = [spread for spread in spreads if spread > self.precision.share]
        tasks, asked = folder.plan.tasks, f"{self.precision.share * 100:g}%"
        rounds = max(task.rounds for task in tasks)
        if not loose:
            reached = f"After {rounds} rounds, each interval is within {asked} of its median."
            self.outcome = reached if spreads else None
            return []
        if (total := allowance.affordable(rounds, next_look(rounds))) > rounds:
            return [replace(task, rounds=total) for task in tasks]
        cause = f"max_time_s={self.max_time_s:g} allows no more than {rounds} rounds"
        widest = f"reaches {max(loose):.1%}" if max(loose) < math.inf else "needs 6 rounds"
        self.outcome = (
            f"The precision of {asked} was not reached in {len(loose)} of {len(spreads)} cells: "
            f"{cause if rounds < MAX_ROUNDS else 'no run takes more rounds'}. The widest interval "
            f"{widest}. To go on: {resume_command(folder.path)}"
        )
        return []
