"""The cells of a run that `advise` has steered, each known by its probe.

The search goes in stages of one round, and a cell's label names its stage. The finalists come last,
and have the user's own label. So none of their samples has had a part in picking them.
"""

import functools
import re
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runner.analysis.advising.ways import WRITTEN, Probe
from runner.analysis.advising.work import work_with
from runner.analysis.commands import command_costs
from runner.analysis.results import ADVISED, Results
from runner.analysis.rows import MeasuredRow, Row, grouped
from runner.planning.cells.identity import settings_with
from runner.settings.keys.trees import Tree

STAGE = re.compile(r"search (\d+)(?:: (.*))?", re.S)


def in_stage(settings: Tree, stage: int) -> Tree:
    label = settings.get("label")
    return settings | {"label": f"search {stage}" + ("" if label is None else f": {label}")}


def is_advised(results: Results) -> bool:
    """Whether they are those of one such run, whose first cell has a figure."""
    is_steered = len(results.runs) == 1 and any(f.key == ADVISED for f in results.provenance)
    return is_steered and any(_label(results, row).startswith("search 0") for row in results.ok)


def evidence_in(results: Results) -> "Evidence | None":
    """None for any other run, and if the work as it is written has failed in any round."""
    if not is_advised(results):
        return None
    evidence = Evidence(results)
    rows = (stage.get(WRITTEN) for stage in (*evidence.stages, evidence.finals))
    return evidence if all(row.status == "ok" for row in rows if row) else None


def _label(results: Results, row: Row) -> str:
    """With no secret masked."""
    return str(results.settings_of(row).get("label", ""))


@dataclass(frozen=True)
class Figure:
    """What a probe's sample takes."""

    row: MeasuredRow
    us: float
    good_us: float  # in its better rounds
    span_us: float = 0  # between its best round and its worst

    def scaled(self, factor: float) -> "Figure":
        return Figure(self.row, self.us * factor, self.good_us * factor, self.span_us * factor)


Figures = Mapping[Probe, Figure]


class Evidence:
    """For results of which `is_advised` holds."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.first = next(row for row in results.ok if _label(results, row).startswith("search 0"))
        named = STAGE.fullmatch(_label(results, self.first))
        assert named
        self.work = work_with(settings_with(results.settings_of(self.first), {"label": named[2]}))
        self.command_costs = functools.cache(functools.partial(command_costs, results))
        self.stages: list[dict[Probe, Row]] = []
        self.finals: dict[Probe, Row] = {}
        for row in results.rows:
            self._rows_beside(row)[self.work.probe_in(results.settings_of(row))] = row

    def _rows_beside(self, row: Row) -> dict[Probe, Row]:
        named = STAGE.fullmatch(_label(self.results, row))
        if not named or named[0] == self.work.config.label:
            return self.finals
        self.stages += [{} for _ in range(len(self.stages), int(named[1]) + 1)]
        return self.stages[int(named[1])]

    @functools.cached_property
    def tried(self) -> dict[Probe, Row]:
        """In the search, whatever came of it."""
        return {probe: row for stage in self.stages for probe, row in stage.items()}

    @functools.cached_property
    def searched(self) -> Figures:
        """The host's speed drifts, so the probes that stages share put them on one scale.

        Each API has a worker of its own, whose luck says little of another's.
        """
        figures: dict[Probe, Figure] = {}
        for stage in self.stages:
            raw = self._figures(stage)
            for probes in grouped(raw, lambda probe: probe.way.api).values():
                shared = [figures[p].us / raw[p].us for p in probes if p in figures]
                scale = statistics.geometric_mean(shared or [1])
                for probe in probes:
                    figures.setdefault(probe, raw[probe].scaled(scale))
        return {p: f for p, f in figures.items() if self.tried[p].status == "ok"}

    @functools.cached_property
    def final(self) -> Figures:
        figures = self._figures(self.finals)
        if not (written := figures.get(WRITTEN)):
            return {}
        return {
            probe: figure if self._leads(probe, figure) else self._beside(written, figure.row)
            for probe, figure in figures.items()
        }

    def _leads(self, probe: Probe, figure: Figure) -> bool:
        return probe.is_whole and figure.row.rounds >= self.finals[WRITTEN].rounds

    @functools.cached_property
    def leading(self) -> Figures:
        """The whole ways that have had all the rounds. Other finalists only explain these."""
        return {probe: figure for probe, figure in self.final.items() if self._leads(probe, figure)}

    def _figures(self, rows: Mapping[Probe, Row]) -> dict[Probe, Figure]:
        """Another API may have found another device."""
        return {
            probe: Figure(row, row.sample_median_us, row.sample_median_us)
            for probe, row in rows.items()
            if isinstance(row, MeasuredRow) and row.device_id == self.first.device_id
        }

    def _beside(self, written: Figure, row: MeasuredRow) -> Figure:
        """From its own times or from its shares of the whole, whichever are steadier.

        Shares cancel a drift that both feel. But what the device binds does not feel the host's,
        and its shares would only take on the whole's noise. In a few rounds those can be steadier
        by chance, so a recording and another API's worker keep their own times.
        """
        part, whole = (self.results.rounds(r, "sample_median_us") for r in (row, written.row))
        own = list(part.values())
        as_shares = [written.us * part[n] / whole[n] for n in part.keys() & whole.keys()] or own
        may_drift_alike = row.backend == written.row.backend and (
            row.strategy.records == written.row.strategy.records
        )
        times = min(as_shares, own, key=np.ptp) if may_drift_alike else own
        usual, good = np.quantile(times, [0.5, 0.25]).tolist()
        return Figure(row, usual, good, max(times) - min(times))
