"""Charts of what cells cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter

from runner.analysis.contrasts import figure, heading, label, short_labels, varying
from runner.analysis.distributions import EDGES_US, histograms
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, distinct
from runner.analysis.wording import time_unit
from runner.report.drawing import (
    COLOURS,
    GREY,
    MOST_LINES,
    Chart,
    coloured,
    finished,
    labelled_rows,
    log_ticks,
    new_axes,
    short_number,
    spans_decades,
    spread,
    time_axis,
)

MOST_RANKED, ALWAYS_RANKED = 12, 4
MOST_TICKS, MOST_MARKERS, MOST_POINTS, MOST_TAILS = 7, 30, 100, 5


def _errors(rows: Sequence[MeasuredRow]) -> list[list[float]]:
    ends = ("ci_low_us", "ci_high_us")
    return [
        [abs((row.value(end) or row.median_us) - row.median_us) for row in rows] for end in ends
    ]


def _held(
    results: Results, rows: Sequence[MeasuredRow], among: Sequence[MeasuredRow], brief: bool = True
) -> str:
    """What these cells share, and others do not."""
    return label(rows[0], (n for n in varying(results, among) if distinct(rows, [n]) == 1), brief)


def trend_chart(
    results: Results, name: str, series: list[list[MeasuredRow]], among: list[MeasuredRow]
) -> Chart:
    """A line for each series of cells that differ only in the number `name`."""
    caption = ""
    if len(series) > MOST_LINES:  # else in the sweep's order, so that like charts have like colours
        series = sorted(series, key=lambda rows: np.median([row.median_us for row in rows]))
        series, caption = spread(series, MOST_LINES, "series")
    axes = new_axes()
    for rows, colour in zip(series, COLOURS, strict=False):
        points, _ = spread(sorted(rows, key=lambda row: row.value(name)), MOST_POINTS, "cells")
        is_dense = len(points) > MOST_MARKERS
        axes.errorbar(
            [row.value(name) for row in points],
            [row.median_us for row in points],
            _errors(points),
            fmt="-" if is_dense else "o-",
            color=colour,
            ms=4,
            lw=1.2,
            elinewidth=0.3 if is_dense else 0.8,
        )
    if max(map(len, series)) > MOST_POINTS:
        caption += f" Each line is drawn through {MOST_POINTS} of its cells."
    drawn = [row for rows in series for row in rows]
    _number_axis(axes, sorted({row.value(name) for row in drawn}), heading(name))
    time_axis(axes, "y", [row.median_us for row in drawn], time_unit(drawn[0]))
    lasts = [max(rows, key=lambda row: row.value(name)) for rows in series]
    others = [other for other in varying(results, lasts) if other != name]
    names, note = short_labels(lasts, others)
    legend = coloured([text or "the usual settings" for text in names]) if others else []
    title = f"{drawn[0].protocol.capitalize()} against {heading(name)}"
    if held := _held(results, drawn, among):
        title += f": {held}"
    return finished(axes, title, note + caption, legend)


def _number_axis(axes: Any, values: list[float], name: str) -> None:
    positive = [value for value in values if value > 0] or [1]
    is_log = spans_decades(positive) and np.median(positive) < positive[-1] / 3
    if is_log and values[0] > 0:
        axes.set_xscale("log")
    elif is_log:  # which has a place for 0
        axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
    if is_log or len(values) <= MOST_TICKS:
        along = axes.xaxis.get_transform().transform(np.array(values, float))
        ticks, last = [], -np.inf
        for value, place in zip(values, along, strict=True):
            if place - last >= np.ptp(along) / (MOST_TICKS + 1):  # else their labels would touch
                ticks.append(value)
                last = place
        axes.set_xticks(ticks, list(map(short_number, ticks)))
        axes.set_xticks([], minor=True)
    axes.set_xlabel(f"{name} (log scale)" if is_log else name)


def ranking_chart(results: Results, rows: list[MeasuredRow], among: list[MeasuredRow]) -> Chart:
    ranked, caption = sorted(rows, key=lambda row: row.median_us), ""
    if len(ranked) > MOST_RANKED:
        rest, _ = spread(ranked[ALWAYS_RANKED - 1 :], MOST_RANKED - ALWAYS_RANKED + 1, "cells")
        ranked = ranked[: ALWAYS_RANKED - 1] + rest
        caption = (
            f" {MOST_RANKED} of {len(rows):,} cells: the {ALWAYS_RANKED} fastest, and an even "
            "spread of the rest."
        )
    labels, note = short_labels(ranked, varying(results, ranked))
    medians = [row.median_us for row in ranked]
    axes, places = labelled_rows(
        [
            f"{figure(median)} µs: {text or 'the usual settings'}"
            for median, text in zip(medians, labels, strict=True)
        ]
    )
    if spans_decades(medians):  # a bar's length would mean nothing
        for place in places:
            axes.axhline(place, color=GREY, lw=0.5, ls=":")
    else:
        axes.barh(places, medians, 0.7, color=COLOURS[0], alpha=0.2)
    axes.errorbar(medians, places, xerr=_errors(ranked), fmt="o", color=COLOURS[0], ms=4, lw=1)
    time_axis(axes, "x", medians, time_unit(ranked[0]))
    title = f"{rows[0].protocol.capitalize()}, fastest first"
    if held := _held(results, rows, among, brief=False):
        title += f": {held}"
    if shared := _held(results, ranked, rows):
        note = f"All with {shared}. {note}"
    return finished(axes, title, note + caption)


def tail_chart(results: Results, rows: list[MeasuredRow]) -> Chart:
    rows, caption = spread(sorted(rows, key=lambda r: r.sample_median_us), MOST_TAILS, "cells")
    counts, axes, ends = histograms(results, rows), new_axes(), []
    for row, colour in zip(rows, COLOURS, strict=False):
        histogram = counts[row]
        first, *_, last = np.flatnonzero(histogram).repeat(2)
        slower = np.cumsum(histogram[::-1])[::-1][first : last + 1] / histogram.sum()
        axes.step(EDGES_US[first : last + 2], [*slower, slower[-1]], where="post", color=colour)
        ends += [EDGES_US[first], EDGES_US[last + 1]]
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="whole sample, µs (log scale)",
        ylabel="share of samples at least this slow",
    )
    log_ticks(axes.xaxis, min(ends), max(ends))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    labels, note = short_labels(rows, varying(results, rows))
    legend = coloured([text or "the usual settings" for text in labels]) if rows[1:] else []
    caption = f"A curve crosses 1% at its p99.{caption} {note}"
    return finished(axes, "Distributions and their tails", caption, legend)
