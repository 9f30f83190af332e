"""Chooses the few charts that show something, the most telling first."""

import itertools
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib as mpl

from runner.analysis import commands, studies
from runner.analysis.contrasts import alike, varying
from runner.analysis.results import Results, by_protocol
from runner.analysis.rows import MeasuredRow, by_work, distinct, grouped
from runner.protocols.base import View
from runner.report.command_charts import breakdown_chart, gantt_chart
from runner.report.cost_charts import ranking_chart, tail_chart, trend_chart
from runner.report.drawing import MOST_LINES, STYLE, Chart, spread
from runner.report.part_charts import start_up_chart, timeline_chart

MOST_CHARTS, MOST_TRENDS, MOST_RANKINGS, MOST_GANTTS = 6, 2, 2, 3
WORTH_DRAWING = 1.1  # the slowest cell's time over the fastest's, past both intervals
LONG_TAIL = 1.5  # a p99 over its median
FEWEST_FOR_A_TAIL = 20  # samples
FEWEST_FOR_A_LINE = 3  # values of a key


class Trend(NamedTuple):
    """A numeric key, and the series of cells that differ in nothing else."""

    name: str
    series: list[list[MeasuredRow]]

    @property
    def effect(self) -> float:
        """In the series where it is greater, since a key may matter in only some of them."""
        effects = sorted(map(_difference, self.series))
        return statistics.median(effects[len(effects) // 2 :])


def _difference(rows: list[MeasuredRow]) -> float:
    """The factor between the slowest and the fastest that their intervals leave standing."""
    slowest = max(row.ci_low_us or row.median_us for row in rows)
    return slowest / min(row.ci_high_us or row.median_us for row in rows)


def _one_for_each_value(rows: list[MeasuredRow], name: str) -> list[list[MeasuredRow]]:
    """A work-group size may follow a define, or be swept beside it and need lines of its own."""
    if distinct(rows, [name]) == len(rows):
        return [rows]
    by_size = grouped(rows, lambda row: row.kernel_local_size)
    return [line for line in by_size.values() if distinct(line, [name]) == len(line)]


def _series(results: Results, rows: list[MeasuredRow], name: str) -> list[list[MeasuredRow]]:
    groups = [
        [r for r in group if r.value(name) is not None] for group in alike(results, rows, name)
    ]
    if name == "idle_us":  # the cell without a pause belongs to both kinds of pause
        groups = [
            [row for row in group if row.idle_mode in (None, mode)]
            for group in groups
            for mode in sorted({row.idle_mode for row in group if row.idle_mode})
        ]
    groups = [part for group in groups for part in _one_for_each_value(group, name)]
    return [group for group in groups if distinct(group, [name]) > 1]


def _trends(results: Results, rows: list[MeasuredRow], fewest_values: int) -> list[Trend]:
    trends = []
    for name in varying(results, rows):
        values = {row.value(name) for row in rows} - {None}
        if len(values) >= fewest_values and all(type(value) in (int, float) for value in values):
            series = _series(results, rows, name)
            if any(len(line) >= fewest_values for line in series):
                trends.append(Trend(name, series))
    telling = (trend for trend in trends if trend.effect >= WORTH_DRAWING)
    return sorted(telling, key=lambda trend: -trend.effect)[:MOST_TRENDS]


def _panels(trend: Trend) -> list[list[list[MeasuredRow]]]:
    """Lines that are too many for one chart get two, if they are of two kinds of work."""
    by_kind = grouped(trend.series, lambda rows: frozenset(row.work for row in rows))
    is_split = len(trend.series) > MOST_LINES and len(by_kind) == 2
    return list(by_kind.values()) if is_split else [trend.series]


def _cost_charts(results: Results, rows: list[MeasuredRow]) -> Iterator[Chart]:
    if rows[0].suits(View.START_UP):
        yield start_up_chart(results, rows)
        return
    amounts = by_work(rows)
    is_rankable = len(amounts) <= MOST_RANKINGS and len(amounts) < len(rows)
    trends = _trends(results, rows, FEWEST_FOR_A_LINE if is_rankable else 2)
    for trend in trends:
        for series in _panels(trend):
            yield trend_chart(results, trend.name, series, rows)
    if any(len(trend.series) == 1 and len(trend.series[0]) == len(rows) for trend in trends):
        return  # that one line has every cell
    for group in amounts if is_rankable else [] if trends else [rows]:
        if _difference(group) >= WORTH_DRAWING:
            yield ranking_chart(results, group, rows)


def _command_charts(results: Results) -> Iterator[Chart]:
    if timelines := studies.timelines(results):
        yield timeline_chart(results, timelines)
    profiled = [row for row in results.suiting(View.COMMANDS) if row.profiled_commands]
    rows, _ = spread(sorted(profiled, key=lambda row: row.median_us), MOST_GANTTS, "cells")
    yield from filter(None, (gantt_chart(results, row) for row in rows))
    if profiles := [(row, costs) for row, costs in commands.breakdowns(results) if costs[1:]]:
        yield breakdown_chart(results, *min(profiles, key=lambda pair: pair[0].median_us))


def _tail_charts(results: Results, others: int) -> Iterator[Chart]:
    """Where like cells mostly have long tails, or there is nothing else to show."""
    rows = [r for r in results.ok if r.samples >= FEWEST_FOR_A_TAIL]
    if not (rows := [row for row in rows if results.has(row, "samples")]):
        return
    tail = statistics.median((row.p99_us or 0) / row.sample_median_us for row in rows)
    is_telling = tail >= LONG_TAIL and len(by_work(rows)) <= MOST_RANKINGS
    if not others or (is_telling and others < MOST_CHARTS // 2):
        yield tail_chart(results, rows)


def chosen_charts(results: Results) -> list[Chart]:
    """Each source of charts has its first drawn before any has its second."""
    sources = [_cost_charts(results, rows) for rows in by_protocol(results.ok)]
    drawn: dict[Iterator[Chart], list[Chart]] = {
        s: [] for s in (*sources, _command_charts(results))
    }
    with mpl.rc_context(STYLE):
        for source in [*drawn] * MOST_CHARTS:
            if sum(map(len, drawn.values())) < MOST_CHARTS:
                drawn[source].extend(itertools.islice(source, 1))
        charts = [chart for of_source in drawn.values() for chart in of_source]
        return [*charts, *_tail_charts(results, len(charts))]
