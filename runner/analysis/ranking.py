"""The best cell for each amount of work, and how far the others are from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from runner.analysis.contrasts import fastest
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.statistics import Ratio
from runner.analysis.work import by_work


@dataclass(frozen=True)
class Standing:
    """A cell against the best that does the same work."""

    row: Row
    to_best: Ratio

    @property
    def is_slower(self) -> bool:
        return self.to_best.low is not None and self.to_best.low > 1

    @property
    def is_tied(self) -> bool:
        return not self.is_slower and self.to_best.is_telling


@dataclass(frozen=True)
class Ranking:
    """The cells that do one amount of work."""

    best: Row
    others: list[Standing]  # fastest first


def rankings(results: Results, rows: Iterable[Row]) -> list[Ranking]:
    """One for each amount of work that two cells or more do.

    The best is picked from the same data that the others are then judged by, so any pair of cells
    could have been the one compared. The intervals allow for all those pairs.
    """
    groups = [group for group in by_work(rows) if len(group) > 1]
    pairs = sum(math.comb(len(group), 2) for group in groups)
    found = []
    for group in groups:
        best = fastest(group)
        others = sorted((row for row in group if row is not best), key=lambda r: r["median_us"])
        standings = [Standing(row, results.ratio(row, best).among(pairs)) for row in others]
        found.append(Ranking(best, standings))
    return found
