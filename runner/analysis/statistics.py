"""Ratios between cells, from the logarithms of their rounds' medians."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.special import stdtr, stdtrit

Rounds = Mapping[int, float]  # each round's median
ALPHA = 0.05
THRESHOLD = 0.05
# How far two runs of one cell differ as wholes, which more rounds cannot average away: a floor,
# and a share of the spread between rounds. docs/method.md shows what these achieve.
GPU_DRIFT, CPU_DRIFT, DRIFT_SHARE = 0.01, 0.04, 0.6
FEWEST_ROUNDS = 3  # with two, an interval spans orders of magnitude
WIDEST_TELLING = 4  # an interval that includes 1 and spans more than this factor shows no tie
# A run that stops once its intervals are tight tends to stop when they are too tight by chance.
STOPPING_ALLOWANCE = 1.05
TRIMMED_SHARE = 0.2  # of the rounds, at each end
ENOUGH_ROUNDS = 6  # from here on, an interval that tells nothing is the fault of the noise
TOO_FEW, TOO_NOISY = "too few rounds to tell", "the rounds are too noisy to tell"


class Verdict(StrEnum):
    """What has become of a cell. The first four follow from a ratio."""

    SAME = "same"
    SLOWER = "slower"
    FASTER = "faster"
    INCONCLUSIVE = "inconclusive"
    MISSING = "missing"
    NEW = "new"
    NEWLY_WORKS = "newly works"
    NEWLY_FAILS = "newly fails"
    STILL_FAILS = "still fails"


@dataclass(frozen=True)
class Ratio:
    """One cell's time over another's, with its 95% interval if the rounds give one."""

    value: float
    low: float | None = None
    high: float | None = None
    p: float = 1.0  # of a difference this large between equal cells
    error: float = 0.0  # the standard error of the ratio's logarithm
    freedom: float = 0.0
    quotient: float | None = None  # of the two cells' medians

    @property
    def is_telling(self) -> bool:
        if self.low is None or self.high is None:
            return False
        return not self.low <= 1 <= self.high or self.high <= WIDEST_TELLING * self.low

    @property
    def is_clearly_above_one(self) -> bool:
        return self.low is not None and self.low > 1

    @property
    def shown(self) -> float:
        """A mean over wild rounds may be far from both cells' figures, so those stand for it."""
        return self.value if self.is_telling else self.quotient or self.value

    @property
    def doubt(self) -> str:
        """Why one that is not telling is so. It ends with "to tell"."""
        return TOO_NOISY if self.freedom >= ENOUGH_ROUNDS - 1 else f"there are {TOO_FEW}"

    def among(self, count: int) -> "Ratio":
        """Widened so that it holds although it was picked from `count` comparisons."""
        if not self.error:
            return self
        widened = from_log(math.log(self.value), self.error, self.freedom, count)
        return replace(widened, quotient=self.quotient)

    def __str__(self) -> str:
        digits = max(2 - math.floor(math.log10(self.shown)), 0) - (self.shown < 1)
        if not self.is_telling:
            return f"{self.shown:.{digits}f}×"
        return f"{self.value:.{digits}f}× [{self.low:.{digits}f}, {self.high:.{digits}f}]"


def from_log(mean: float, error: float, freedom: float, count: int = 1) -> Ratio:
    """From the mean and the standard error of its logarithm. `count` is as for `Ratio.among`."""
    if error == 0:  # a coarse clock: nothing is known of the spread
        return Ratio(math.exp(mean))
    reach = min(float(stdtrit(freedom, 1 - ALPHA / 2 / count)) * error, 100)
    p = min(2 * count * float(stdtr(freedom, -abs(mean) / error)), 1)
    return Ratio(math.exp(mean), math.exp(mean - reach), math.exp(mean + reach), p, error, freedom)


def paired(top: Rounds, bottom: Rounds, *, allowance: float = 1) -> Ratio:
    """For two cells of one run, whose rounds share their noise. `allowance` widens its interval."""
    shared = sorted(top.keys() & bottom.keys())
    if len(shared) < FEWEST_ROUNDS:
        return welch(top, bottom)
    logs = np.log([top[number] / bottom[number] for number in shared])
    error = allowance * logs.std(ddof=1) / math.sqrt(len(logs))
    return from_log(logs.mean(), error, len(logs) - 1)


def trimmed(top: Rounds, bottom: Rounds) -> Ratio:
    """As `paired`, but a few wild rounds do not spoil it. The method is Tukey and McLaughlin's."""
    logs = np.sort([math.log(top[n] / bottom[n]) for n in top.keys() & bottom.keys()])
    if not (cut := int(TRIMMED_SHARE * len(logs))):
        return paired(top, bottom)
    kept = logs[cut:-cut]
    squares = np.clip(logs, kept[0], kept[-1]).var() * len(logs)
    return from_log(kept.mean(), math.sqrt(squares / len(kept) / (len(kept) - 1)), len(kept) - 1)


def usual_drift(*device_types: str) -> float:
    return CPU_DRIFT if "cpu" in device_types else GPU_DRIFT


def welch(top: Rounds, bottom: Rounds, drift: float | None = None) -> Ratio:
    """For cells whose rounds have nothing in common. `drift` is the floor for separate runs."""
    logs = [np.log(list(rounds.values())) for rounds in (top, bottom)]
    mean = logs[0].mean() - logs[1].mean()
    if min(map(len, logs)) < FEWEST_ROUNDS:
        return Ratio(math.exp(mean))
    share, floor = (0, 0) if drift is None else (DRIFT_SHARE, drift)
    variances = [x.var(ddof=1) * (1 / len(x) + share**2) for x in logs]
    total = sum(variances) + 2 * floor**2
    weights = sum(v**2 / (len(x) - 1) for v, x in zip(variances, logs, strict=True))
    return from_log(mean, math.sqrt(total), total**2 / weights if weights else math.inf)


def holm(ratios: Sequence[Ratio]) -> list[bool]:
    """Which differ from 1, with at most a 5% chance that any of those is a false alarm."""
    differs = [False] * len(ratios)
    for rank, index in enumerate(sorted(range(len(ratios)), key=lambda i: ratios[i].p)):
        if ratios[index].p > ALPHA / (len(ratios) - rank):
            break
        differs[index] = True
    return differs


def verdicts(ratios: Sequence[Ratio], threshold: float = THRESHOLD) -> list[Verdict]:
    def verdict(ratio: Ratio, differs: bool) -> Verdict:
        limit = 1 + threshold
        if ratio.low and ratio.high and ratio.low >= 1 / limit and ratio.high <= limit:
            return Verdict.SAME
        if differs and not 1 / limit <= ratio.value <= limit:
            return Verdict.SLOWER if ratio.value > 1 else Verdict.FASTER
        return Verdict.INCONCLUSIVE

    return [verdict(ratio, differs) for ratio, differs in zip(ratios, holm(ratios), strict=True)]
