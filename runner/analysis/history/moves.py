"""What happened to single series, and which of them moved together."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.analysis.finding import Tag
from runner.analysis.history.runs import PastRun
from runner.analysis.history.series import Point, Series
from runner.analysis.rows import MeasuredRow
from runner.analysis.statistics import Ratio


@dataclass(frozen=True)
class Move:
    """Something that happened to one series, between two of its runs."""

    tag: Tag
    series: Series
    before: Point  # the last run as it was; for an odd first run, the one after it
    after: Point  # the first that differs
    runs: int  # how many differ
    ratio: Ratio | None = None  # of the levels; None where a cell fails or works again
    before_us: float | None = None
    after_us: float | None = None

    @property
    def is_edited(self) -> bool:
        return self.before.row.cell_id != self.after.row.cell_id

    @property
    def is_worse(self) -> bool:
        return self.ratio.value > 1 if self.ratio else self.tag is not Tag.WORKS_AGAIN


def moves_of(history: Sequence[Series]) -> list[Move]:
    # Noise can put a cell's step a run off, and the cells that moved with it know better.
    votes = Counter(
        (series.measured[step.starts[0]].run, step.ratio.value > 1)
        for series in history
        for step in series.levels.steps
    )
    return [
        move
        for series in history
        for move in (*_steps(series, votes), *_excursions(series), *_failures(series))
    ]


def _steps(series: Series, votes: Counter[tuple[PastRun, bool]]) -> Iterator[Move]:
    points, levels = series.measured, series.levels
    for step, (old, new) in zip(levels.steps, itertools.pairwise(levels.stretches), strict=True):
        start = max(step.starts, key=lambda run: votes[points[run].run, step.ratio.value > 1])
        tag = Tag.LATEST_DIFFERS if new == [len(points) - 1] else Tag.STEP
        sides, figures = points[start - 1 : start + 1], map(series.level_us, (old, new))
        yield Move(tag, series, sides[0], sides[1], len(new), step.ratio, *figures)


def _excursions(series: Series) -> Iterator[Move]:
    points = series.measured
    for odd in series.levels.excursions:
        first, last = odd.runs[0], odd.runs[-1]
        tag = Tag.LATEST_DIFFERS if last == len(points) - 1 else Tag.ODD_RUN
        usual, us = points[first - 1 if first else last + 1], series.level_us(odd.runs)
        yield Move(
            tag, series, usual, points[first], len(odd.runs), odd.ratio, us / odd.ratio.value, us
        )


def _failures(series: Series) -> Iterator[Move]:
    groups = itertools.groupby(series.points, lambda point: isinstance(point.row, MeasuredRow))
    stretches = [list(points) for _, points in groups]
    for old, new in itertools.pairwise(stretches):
        if isinstance(old[-1].row, MeasuredRow):
            is_odd = len(new) == 1 and new is not stretches[-1]
            tag = Tag.ODD_RUN if is_odd else Tag.BEGAN_TO_FAIL
            yield Move(tag, series, old[-1], new[0], len(new), before_us=old[-1].row.median_us)
        elif len(old) > 1 or old is stretches[0]:
            yield Move(
                Tag.WORKS_AGAIN, series, old[-1], new[0], len(new), after_us=new[0].row.median_us
            )
