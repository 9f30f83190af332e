"""How long a round of some probes will take, by what earlier ones have taken."""

import itertools
from collections.abc import Sequence

from runner.analysis.advising.evidence import Evidence
from runner.analysis.advising.ways import REPLAY, WRITTEN, Aspect, Probe
from runner.analysis.rows import MeasuredRow, Row

BUILD_S = 0.5  # for a way's wrappers
REWRITE_OVER_WRITTEN = 2  # a rewrite's round also runs the work as it is written
CACHED_SHARE = 0.75  # of a build's time, which the drivers' caches save from then on


def elapsed_s(evidence: Evidence, row: Row | None) -> float | None:
    """In its latest round."""
    if not isinstance(row, MeasuredRow):
        return None
    rounds = evidence.results.rounds(row, "elapsed_ns")
    return rounds[max(rounds)] / 1e9


class Costs:
    """`worker_s` is what each API adds to a round: to start a worker, and to store its results."""

    def __init__(self, evidence: Evidence, worker_s: float) -> None:
        self._evidence, self._worker_s = evidence, worker_s

    def _again_s(self, probe: Probe) -> float | None:
        evidence = self._evidence
        if final_s := elapsed_s(evidence, evidence.finals.get(probe)):
            return final_s
        row = evidence.tried.get(probe)
        if row and (first_s := elapsed_s(evidence, row)):
            return first_s - CACHED_SHARE * (row.compile_us or 0) / 1e6
        return None

    def _one_s(self, probe: Probe) -> float:
        if known_s := self._again_s(probe):
            return known_s
        written_s = self._again_s(WRITTEN) or 0
        has_wrappers = any(map(probe.way.to, (Aspect.HOST, Aspect.EARLINESS)))
        if probe.is_whole:
            return REWRITE_OVER_WRITTEN * written_s + BUILD_S * has_wrappers
        return (self._again_s(REPLAY) or written_s / 3) + BUILD_S * has_wrappers / 2

    def round_s(self, probes: Sequence[Probe]) -> float:
        workers = len({probe.way.api for probe in probes})
        return workers * self._worker_s + sum(map(self._one_s, probes))

    def fitting(self, probes: Sequence[Probe], seconds: float) -> list[Probe]:
        """As many of the first as fit into a round."""
        counts = range(1, len(probes) + 1)
        fits = itertools.takewhile(lambda count: self.round_s(probes[:count]) <= seconds, counts)
        return list(probes[: max(fits, default=0)])
