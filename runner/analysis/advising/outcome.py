"""What the finalists' rounds come to: the ways to advise, and what each change adds."""

import functools
from dataclasses import dataclass

from runner.analysis.advising.diagnosis import Diagnosis
from runner.analysis.advising.evidence import Evidence, Figure
from runner.analysis.advising.finalists import CLEARLY_BETTER, best_through_another_api
from runner.analysis.advising.search import WORTH_TRYING, ranked
from runner.analysis.advising.ways import WRITTEN, Change, Probe
from runner.analysis.statistics import Ratio

PAST_ANY_NOISE = 2  # a gain that counts although its rounds are too few for an interval


@dataclass(frozen=True)
class Stride:
    """Changes that were measured together, and the time that they save beyond the earlier ones."""

    changes: tuple[Change, ...]
    saved_us: float


@dataclass(frozen=True)
class Pick:
    """The best way through one API, other than the one as written."""

    probe: Probe
    figure: Figure
    gain: Ratio  # over the work as it is written
    is_clear: bool  # whether it is known to beat that and, for another API, the user's best
    strides: list[Stride]


def _is_clear(gain: Ratio) -> bool:
    return gain.value >= PAST_ANY_NOISE if gain.low is None else gain.is_clearly_above_one


class Outcome:
    """For a run that has measured the work as it is written."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.is_afresh = WRITTEN in evidence.final  # or else there was no time for that
        self.figures = evidence.final if self.is_afresh else evidence.searched
        self.leading = evidence.leading if self.is_afresh else evidence.searched
        self.written = self.figures[WRITTEN]

    @functools.cached_property
    def diagnosis(self) -> Diagnosis:
        """If the finalists lack a kind of part, the search's parts stand in, on their scale."""
        scale = self.written.us / self.evidence.searched[WRITTEN].us
        parts = {
            probe: figure if probe.way.api else figure.scaled(scale)
            for probe, figure in self.evidence.searched.items()
            if not probe.is_whole
        }
        kinds = {(probe.part, probe.is_profiled) for probe in self.figures}
        has_all = all((probe.part, probe.is_profiled) in kinds for probe in parts)
        earlier = {} if has_all else parts
        return Diagnosis(self.evidence, earlier | dict(self.figures))

    @functools.cached_property
    def own(self) -> Pick | None:
        best = ranked(self.leading, None)[0]
        return None if best == WRITTEN else self._pick(best, WRITTEN)

    @functools.cached_property
    def other(self) -> Pick | None:
        rival = self.own.probe if self.own and self.own.is_clear else WRITTEN
        best = best_through_another_api(self.leading, rival)
        return self._pick(best, rival) if best else None

    @property
    def picks(self) -> list[Pick]:
        return [pick for pick in (self.own, self.other) if pick]

    @property
    def best(self) -> Probe:
        """The way to take."""
        return next((pick.probe for pick in reversed(self.picks) if pick.is_clear), WRITTEN)

    @property
    def is_settled(self) -> bool:
        """Whether no gain of any size is still in doubt."""
        return all(pick.is_clear or pick.gain.shown < CLEARLY_BETTER for pick in self.picks)

    def _gain(self, slower: Probe, faster: Probe) -> Ratio:
        """Its interval allows for all the finalists from which that one was picked."""
        if not self.is_afresh:
            return Ratio(self.figures[slower].us / self.figures[faster].us)
        ways = sum(probe.is_whole and probe.way.api == faster.way.api for probe in self.leading)
        rows = self.figures[slower].row, self.figures[faster].row
        return self.evidence.results.ratio(*rows).among(ways - (faster.way.api is None))

    def _pick(self, probe: Probe, rival: Probe) -> Pick:
        gain = self._gain(WRITTEN, probe)
        is_clear = _is_clear(gain) and _is_clear(self._gain(rival, probe))
        return Pick(probe, self.figures[probe], gain, is_clear, self._strides(probe))

    def _strides(self, probe: Probe) -> list[Stride]:
        """A change that gains nothing by itself, or was not measured so, joins the next one."""
        strides: list[Stride] = []
        done, last_us, end_us = 0, self.written.us, self.figures[probe].us
        for way in probe.way.beginnings():
            figure = self.figures.get(Probe(way))
            if way == probe.way or (figure and end_us < figure.us < last_us * (1 - WORTH_TRYING)):
                assert figure
                strides.append(Stride(way.changes[done:], last_us - figure.us))
                done, last_us = len(way.changes), figure.us
        return strides
