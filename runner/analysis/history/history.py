"""A history: its series, and their changes with what differed at each."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from runner.analysis.contrasts import PLACE, short_labels, varying
from runner.analysis.finding import Tag
from runner.analysis.history.causes import Cause, cause_of
from runner.analysis.history.levels import levels_of
from runner.analysis.history.moves import Move, moves_of
from runner.analysis.history.runs import Archive, PastRun
from runner.analysis.history.series import series_in
from runner.analysis.rows import Row, grouped

MOST_EXPLAINED = 40  # changes, of which each takes two runs' files to be read again
NAMING = ("protocol", "kernel", "sequence", "graph")  # for a history that has only one cell


@dataclass(frozen=True)
class Change:
    """Cells that moved together, with the one that moved most first."""

    moves: list[Move]
    cause: Cause | None  # None past MOST_EXPLAINED
    number: int = 0  # from 1, in order of time

    @property
    def lead(self) -> Move:
        return self.moves[0]


class History:
    """Of the rows that are picked from an archive. A cell that one run alone has is left out."""

    def __init__(self, archive: Archive, rows: Sequence[Row], threshold: float) -> None:
        self.archive = archive
        self.threshold = threshold
        picked = {row.run_id for row in rows}
        self.runs: list[PastRun] = [run for key, run in archive.runs.items() if key in picked]
        everything = series_in(archive, rows)
        self.series = [one for one in everything if len(one.points) > 1 and one.measured]
        self.unfollowed = len(everything) - len(self.series)
        measured = [series.as_measured() for series in self.series]
        for series, levels in zip(self.series, levels_of(measured, threshold), strict=True):
            series.levels = levels
        self.usual_settings = self._label()
        self.changes = self._changes(moves_of(self.series))

    def _label(self) -> str:
        """Names each series as its latest run has it, and returns a note on what is left out."""
        latest = {series.cell: series.points[-1].row for series in self.series}
        if not latest:
            return ""
        results = self.archive.results_of(latest.values())
        whole = {row.key: row for row in results.rows}
        rows = [whole[row.key] for row in latest.values()]
        names = [name for name in varying(results, rows) if name not in (*PLACE, "cell_id")]
        labels, note = short_labels(rows, names or NAMING)
        repeats = Counter(labels)
        by_cell = {
            cell: f"{text} cell_id={row.cell_id}" if repeats[text] > 1 else text
            for cell, row, text in zip(latest, rows, labels, strict=True)
        }
        for series in self.series:
            series.label = by_cell[series.cell].strip() or "the usual cell"
        return note

    def _changes(self, moves: Iterable[Move]) -> list[Change]:
        def occasion(move: Move) -> tuple[object, ...]:
            return move.tag, move.before.run, move.after.run, move.is_worse, move.ratio is None

        def urgency(group: list[Move]) -> tuple[bool, float]:
            return group[0].tag is Tag.ODD_RUN, -group[0].after.run.started.timestamp()

        changes: list[Change] = []
        for rank, group in enumerate(sorted(grouped(moves, occasion).values(), key=urgency)):
            changes += self._by_cause(group) if rank < MOST_EXPLAINED else [Change(group, None)]
        changes.sort(key=lambda change: change.lead.after.run.started)
        return [
            replace(change, moves=sorted(change.moves, key=_size, reverse=True), number=number)
            for number, change in enumerate(changes, 1)
        ]

    def _by_cause(self, moves: list[Move]) -> list[Change]:
        """Hosts on which the same things differed share a change."""

        def place(move: Move) -> tuple[object, ...]:
            return move.before.row.placement, move.after.row.placement

        parts = grouped(moves, place).values()
        by_cause = grouped(parts, lambda part: cause_of(part, self.archive))
        return [Change([m for part in alike for m in part], why) for why, alike in by_cause.items()]

    @property
    def regressions(self) -> list[Change]:
        """Those with which the latest run is clearly slower than the level before it, or fails."""

        def is_new(move: Move) -> bool:
            is_first = move.tag is Tag.BEGAN_TO_FAIL and move.runs == 1
            is_latest = move.series.points[-1].run.started == self.runs[-1].started
            is_slower = move.tag is Tag.LATEST_DIFFERS and move.series.points[-1].row.status == "ok"
            return is_latest and (is_first or is_slower) and move.is_worse

        return [change for change in self.changes if any(map(is_new, change.moves))]


def _size(move: Move) -> float:
    return abs(math.log(move.ratio.value)) if move.ratio else 0
