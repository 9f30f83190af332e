"""Splits one series of runs into levels, and sets its odd runs aside.

PELT (Killick, Fearnhead and Eckley) proposes where the level changes, with a low penalty. A
proposal stands only if it passes a t-test that allows for all the places and series that were
searched. docs/history.md has the method, and what it achieves.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import ruptures

from runner.analysis.statistics import ALPHA, Ratio, from_log
from runner.script.buffers import Array

FEWEST_RUNS = 3  # of a level, unless something that we record changed at its ends
PRIOR_RUNS, PRIOR_FREEDOM = 2, 8  # how much the spread that one run shows counts beside the series'
LASTING_SHARE = 0.3  # of the spread between runs: the drift that more runs do not average away
# The correlation between the noise of a run and that of the next, and the weight of the usual one.
USUAL_LINGERING, MOST_LINGERING, PRIOR_PAIRS = 0.2, 0.8, 20
WILD = 3  # an odd run adds to the spread as if it lay only so many deviations out
PLAUSIBLE, LIKELIER_AT_AN_EDIT = 20, 5  # both are ratios of likelihoods
MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Measured:
    """A series' measured runs, in order."""

    logs: Array  # of their medians
    usual_spread: float  # between the logs of two like runs, as far as single runs tell
    edited: frozenset[int] = frozenset()  # the runs that differ from the last in what we record


@dataclass(frozen=True)
class Step:
    """A lasting change of level."""

    ratio: Ratio  # of the levels after and before
    starts: tuple[int, ...]  # the runs that may be the first of the new level, the likeliest first


@dataclass(frozen=True)
class Excursion:
    """One or two runs that are far from the level around them."""

    ratio: Ratio
    runs: tuple[int, ...]


@dataclass(frozen=True)
class Levels:
    """What a series comes to."""

    stretches: list[list[int]]  # the runs of each level, without the odd ones
    steps: list[Step]  # between those
    excursions: list[Excursion]


def levels_of(history: Sequence[Measured], threshold: float) -> list[Levels]:
    """For all the series of a history. `threshold` is the smallest change that matters."""
    fits = [_Fit(series, len(history), threshold) for series in history]
    for fit in fits:
        fit.merge_like_levels()
    # One series is too short to tell how much of a run's noise lingers into the next.
    residuals = [fit.residuals() for fit in fits]
    pairs = sum(len(part) - 1 for part in residuals)
    alike = sum(float(part[1:] @ part[:-1]) + 1 for part in residuals if len(part) > 1)
    lingering = (alike + PRIOR_PAIRS * USUAL_LINGERING) / (pairs + PRIOR_PAIRS)
    levels = []
    for fit in fits:
        fit.lingering = min(max(lingering, USUAL_LINGERING), MOST_LINGERING)
        fit.merge_like_levels()
        steps = [fit.step(place) for place in range(1, len(fit.stretches))]
        levels.append(Levels(fit.stretches, steps, fit.excursions()))
    return levels


class _Fit:
    """The levels of one series, as they are being narrowed down."""

    def __init__(self, series: Measured, searched: int, threshold: float) -> None:
        self.series = series
        self.logs = series.logs
        self.searched = searched
        self.least = math.log1p(threshold)
        self.lingering = USUAL_LINGERING
        self._rough = self._rough_spread()
        self.odd: list[list[int]] = []
        self.stretches = self._proposed(list(range(len(self.logs))))
        while short := self._short_stretches():
            self.odd += short
            self.stretches = self._proposed(
                [n for runs in self.stretches if runs not in short for n in runs]
            )

    def _rough_spread(self) -> float:
        """From the differences between neighbours, of which a step spoils only one."""
        gaps = np.abs(np.diff(self.logs))
        if len(gaps) < FEWEST_RUNS:
            return self.series.usual_spread
        deviation = MAD_TO_DEVIATION * float(np.median(gaps)) / math.sqrt(2)
        return self._with_prior(deviation**2 * len(gaps) / 2, len(gaps) / 2)

    def _with_prior(self, squares: float, freedom: float) -> float:
        prior = PRIOR_RUNS * self.series.usual_spread**2
        return math.sqrt((squares + prior) / (freedom + PRIOR_RUNS))

    def _proposed(self, runs: list[int]) -> list[list[int]]:
        if len(runs) < 2:
            return [runs]
        scaled = (self.logs[runs] - self.logs[runs].mean()) / self._rough
        search = ruptures.KernelCPD(kernel="linear", min_size=1).fit(scaled)
        ends = search.predict(pen=2 * math.log(len(runs)) + 2)
        return [runs[start:end] for start, end in itertools.pairwise([0, *ends])]

    def _short_stretches(self) -> list[list[int]]:
        """Those that are no levels. The longest is one in any case."""
        longest = max(self.stretches, key=len)
        return [
            runs
            for place, runs in enumerate(self.stretches)
            if len(runs) < FEWEST_RUNS and runs is not longest and not self._is_explained(place)
        ]

    def _is_explained(self, place: int) -> bool:
        """By an edit at each end. A single run that stands out from both sides is odd even so."""
        around = self.stretches[max(place - 1, 0) : place + 2]
        rises = np.diff([self.logs[runs].mean() for runs in around])
        is_spike = len(self.stretches[place]) == 1 and len(rises) == 2 and rises.prod() < 0
        return not is_spike and all(map(self._is_edited, around, around[1:]))

    def _is_edited(self, before: Sequence[int], after: Sequence[int]) -> bool:
        return not self.series.edited.isdisjoint(range(before[-1] + 1, after[0] + 1))

    def _spread(self) -> tuple[float, float]:
        """Of single runs about their levels, and its degrees of freedom."""
        squares = sum(float(self.logs[runs].var()) * len(runs) for runs in self.stretches)
        freedom = sum(map(len, self.stretches)) - len(self.stretches)
        spread = self._with_prior(squares, freedom)
        wild = (
            n
            for runs in self.odd
            for n in runs
            if self.stretches[0][0] < n < self.stretches[-1][-1]
        )
        count = sum(1 for _ in wild)
        spread = self._with_prior(squares + count * (WILD * spread) ** 2, freedom + count)
        return spread, freedom + PRIOR_FREEDOM

    def _ratio(
        self, top: Sequence[int], bottom: Sequence[int], spread: tuple[float, float]
    ) -> Ratio:
        deviation, freedom = spread
        error = deviation * math.sqrt(
            self._unsure(len(top)) + self._unsure(len(bottom)) + 2 * LASTING_SHARE**2
        )
        return from_log(float(self.logs[top].mean() - self.logs[bottom].mean()), error, freedom)

    def _unsure(self, runs: int) -> float:
        """The variance of the mean of so many runs in a row, over that of one."""
        apart = np.arange(1, runs)
        return (1 + 2 * float((1 - apart / runs) @ self.lingering**apart)) / runs

    def residuals(self) -> Array:
        """Of the runs about their levels, with a variance of 1."""
        parts = np.concatenate(
            [self.logs[runs] - self.logs[runs].mean() for runs in self.stretches]
        )
        scaled: Array = parts / (parts.std() or 1)
        return scaled

    def _stands(self, ratio: Ratio, places: float) -> bool:
        """`places` is how many in a series it could have been at."""
        return abs(math.log(ratio.value)) >= self.least and ratio.p * places * self.searched < ALPHA

    def _tested(self, place: int, spread: tuple[float, float]) -> Ratio:
        """Of a stretch over the one before it.

        Some hosts have two speeds, and take either at random. If the shorter stretch has a speed
        that runs around it have too, it is no less likely than so many such runs in a row.
        """
        before, after = self.stretches[place - 1 : place + 1]
        ratio = self._ratio(after, before, spread)
        short, long = sorted((before, after), key=len)
        start = self.stretches[place - 2][-1] + 1 if place > 1 else 0
        end = self.stretches[place + 1][0] if self.stretches[place + 1 :] else len(self.logs)
        toward = self.logs * np.sign(self.logs[short].mean() - self.logs[long].mean())
        others = np.setdiff1d(np.arange(start, end), short)
        share = float(np.mean(toward[others] >= toward[short].min()))
        return replace(ratio, p=max(ratio.p, share ** len(short)))

    def merge_like_levels(self) -> None:
        # Neighbouring places share most of their runs, so they are far from separate chances.
        places = 2 * math.sqrt(len(self.logs) - 1)
        while len(self.stretches) > 1:
            spread = self._spread()
            ratios = [self._tested(place, spread) for place in range(1, len(self.stretches))]
            doubtful = [i for i, ratio in enumerate(ratios) if not self._stands(ratio, places)]
            if not doubtful:
                return
            place = max(doubtful, key=lambda i: ratios[i].p)
            self.stretches[place : place + 2] = [self.stretches[place] + self.stretches[place + 1]]

    def step(self, place: int) -> Step:
        """Moves the border before a stretch to its likeliest run, which may be an odd one."""
        before, after = self.stretches[place - 1 : place + 1]
        runs, spread = list(range(before[0], after[-1] + 1)), self._spread()
        old, new = (self.logs[side].mean() for side in (before, after))
        # A run that is far from both levels speaks for neither.
        farthest = max(abs(new - old), WILD * spread[0])
        misfits = [np.minimum(abs(self.logs[runs] - level), farthest) ** 2 for level in (old, new)]
        # The logarithm of the likelihood that the new level starts at each run but the first.
        likelihoods = np.cumsum(misfits[1] - misfits[0])[:-1] / (2 * spread[0] ** 2)
        at_edit = [run in self.series.edited for run in runs[1:]]
        likelihoods += math.log(LIKELIER_AT_AN_EDIT) * np.array(at_edit)
        order = np.argsort(-likelihoods, kind="stable")
        least = likelihoods.max() - math.log(PLAUSIBLE)
        starts = tuple(runs[index + 1] for index in order if likelihoods[index] >= least)
        level_runs = before + after
        before = self.stretches[place - 1] = [run for run in level_runs if run < starts[0]]
        after = self.stretches[place] = [run for run in level_runs if run >= starts[0]]
        return Step(self._ratio(after, before, spread), starts)

    def excursions(self) -> list[Excursion]:
        """The latest run is asked about in any case, and so needs less evidence than another."""
        spread, last = self._spread(), len(self.logs) - 1
        odd, latest = list(self.odd), self.stretches[-1]
        if latest[-1] == last and len(latest) > 1:
            odd.append([last])
        standing = []
        for runs in sorted(odd):
            earlier = [level for level in self.stretches if level[0] < runs[0]]
            later = [level for level in self.stretches if level[-1] > runs[-1]]
            around = [[n for n in level if n not in runs] for level in (*earlier[-1:], *later[:1])]
            ratio = max((self._ratio(runs, level, spread) for level in around), key=lambda r: r.p)
            if self._stands(ratio, 1 if runs[-1] == last else len(self.logs)):
                standing.append(Excursion(ratio, tuple(runs)))
        return standing
