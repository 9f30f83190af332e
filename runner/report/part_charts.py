"""Charts of the parts that a cell's time adds up from."""

from collections.abc import Callable, Mapping

import numpy as np

from runner.analysis import studies
from runner.analysis.contrasts import figure, label, varying
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow
from runner.protocols.base import START_UP_PHASES
from runner.report.drawing import Chart, coloured, finished, labelled_rows, spans_decades, spread

MOST_BARS = 8
PartsOf = Callable[[MeasuredRow], Mapping[str, float | None]]  # in µs, by name


def _stacked(
    results: Results, rows: list[MeasuredRow], parts_of: PartsOf, title: str, about: str
) -> Chart:
    rows, caption = spread(sorted(rows, key=lambda row: row.median_us), MOST_BARS, "cells")
    names, legend = varying(results, rows), coloured(list(parts_of(rows[0])))
    parts = np.array([[us or 0 for us in parts_of(row).values()] for row in rows])
    totals, unit = parts.sum(axis=1), "µs"
    if spans_decades(totals.tolist()):  # parts cannot be stacked on a log scale
        parts, unit = 100 * parts / totals[:, None], "% of the cell's time"
    axes, places = labelled_rows(
        [f"{figure(row.median_us)} µs: {label(row, names)}".strip(": ") for row in rows]
    )
    starts = parts.cumsum(axis=1) - parts
    for index, series in enumerate(legend):
        axes.barh(places, parts[:, index], 0.8, starts[:, index], color=series.colour)
    axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set_xlabel(unit)
    return finished(axes, title, about + caption, legend)


def timeline_chart(results: Results, rows: list[MeasuredRow]) -> Chart:
    about = (
        "Medians of profiled cells. The host side is the call before the first stamp, and the "
        "wake-up."
    )
    return _stacked(results, rows, studies.timeline_parts, "Where one launch's time goes", about)


def start_up_chart(results: Results, rows: list[MeasuredRow]) -> Chart:
    def phases(row: MeasuredRow) -> dict[str, float | None]:
        return {name.replace("_", " "): row.value(f"{name}_us") for name in START_UP_PHASES}

    return _stacked(results, rows, phases, "The phases of start-up", "Each phase's median.")
