"""Follows each cell through the runs, on each host and device."""

import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from runner.analysis.history.levels import Levels, Measured
from runner.analysis.history.runs import Archive, PastRun
from runner.analysis.rows import MeasuredRow, Row, grouped
from runner.analysis.statistics import usual_drift

MOST_RETURNS = 3  # a cell that an edit brings back more often is a variant beside the other
INTERVAL_IN_ERRORS = 4.5  # the width of a median's 95% interval, at about ten rounds


class Point(NamedTuple):
    """A cell on a device in one run."""

    run: PastRun
    row: Row

    @property
    def circumstances(self) -> tuple[object, ...]:
        """Equal for two points if nothing that could change a figure is known to differ."""
        hosts = {self.run.hosts.get(host) for host in self.row.host.split("+")}
        return self.row.cell_id, self.row.device_name, self.row.driver_version, hosts


@dataclass(eq=False)
class Series:
    """One cell in one place, from the oldest run to the latest."""

    cell: int  # equal for the same cell in other places
    points: list[Point]
    levels: Levels = field(default_factory=lambda: Levels([], [], []))  # of `measured`
    label: str = ""

    @functools.cached_property
    def measured(self) -> list[Point]:
        return [point for point in self.points if isinstance(point.row, MeasuredRow)]

    @functools.cached_property
    def rows(self) -> list[MeasuredRow]:
        return [point.row for point in self.points if isinstance(point.row, MeasuredRow)]

    @property
    def host(self) -> str:
        return self.points[-1].row.host

    @property
    def device(self) -> str:
        return next((p.row.device_name for p in reversed(self.points) if p.row.device_name), "")

    def level_us(self, runs: Iterable[int]) -> float:
        return statistics.geometric_mean(self.rows[number].median_us for number in runs)

    def as_measured(self) -> Measured:
        rows, pairs = self.rows, enumerate(itertools.pairwise(self.measured), 1)
        widths = [
            math.log(r.ci_high_us / r.ci_low_us) for r in rows if r.ci_low_us and r.ci_high_us
        ]
        error = statistics.median(widths or [0]) / INTERVAL_IN_ERRORS
        spread = math.hypot(usual_drift(rows[-1].device_type), error)
        edited = (n for n, (old, new) in pairs if old.circumstances != new.circumstances)
        return Measured(np.log([row.median_us for row in rows]), spread, frozenset(edited))


def series_in(archive: Archive, rows: Iterable[Row]) -> list[Series]:
    by_run = grouped(rows, lambda row: row.run_id)
    runs = ([Point(run, row) for row in by_run.get(key, [])] for key, run in archive.runs.items())
    cells = (variant for cell in _cells(runs) for variant in _variants(cell))
    return [Series(number, track) for number, cell in enumerate(cells) for track in _tracks(cell)]


def _cells(runs: Iterable[list[Point]]) -> list[list[Point]]:
    """A cell goes on under its id, or else under its series' id, which a new sweep can change."""
    cells: list[list[Point]] = []
    by_id: dict[object, int] = {}  # each cell's place, by both ids of its latest row
    for points in runs:
        versions = grouped(points, lambda point: point.row.cell_id)
        places = {cell_id: by_id[cell_id] for cell_id in versions if cell_id in by_id}
        taken = set(places.values())
        for cell_id, version in versions.items():
            place = places.get(cell_id, by_id.get(version[0].row.series_id))
            if place is None or (cell_id not in places and place in taken):
                place = len(cells)
                cells.append([])
            for last in cells[place][-1:]:
                by_id.pop(last.row.cell_id, None)
            taken.add(place)
            cells[place] += version
            by_id |= {cell_id: place, version[0].row.series_id: place}
    return cells


def _variants(cell: list[Point]) -> Iterable[list[Point]]:
    """Two commands that take turns, each with a variable or a define of its own, are no edits."""
    for points in grouped(cell, _place).values():
        ids = [cell_id for cell_id, _ in itertools.groupby(p.row.cell_id for p in points)]
        if len(ids) - len(set(ids)) > MOST_RETURNS:
            return grouped(cell, lambda point: point.row.cell_id).values()
    return [cell]


def _place(point: Point) -> tuple[str, str | None]:
    return point.row.host, point.row.device_slot


def _tracks(cell: Sequence[Point]) -> Iterator[list[Point]]:
    """A host that takes over from another with a like device goes on with its series."""
    tracks: dict[tuple[str, str | None], list[Point]] = {}
    for point in cell:
        host, slot = _place(point)
        # A host that has lost its device fails wherever it had one.
        places = [] if slot else [place for place in tracks if place[0] == host and place[1]]
        for place in places or [(host, slot)]:
            tracks.setdefault(place, []).append(point)
    joined: list[list[Point]] = []
    for track in tracks.values():
        earlier = [other for other in joined if _takes_over(track[0], other[-1])]
        if earlier:
            max(earlier, key=lambda other: other[-1].run.started).extend(track)
        else:
            joined.append(track)
    return iter(joined)


def _takes_over(first: Point, last: Point) -> bool:
    devices = {point.row.values(("device_name", "device_slot")) for point in (first, last)}
    is_same_host = first.row.host == last.row.host and not last.row.device_slot
    return last.run.started < first.run.started and (len(devices) == 1 or is_same_host)
