"""Charts of what cells cost."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter

from runner.analysis.contrasts import (
    PLACE,
    alike,
    heading,
    label,
    short_labels,
    shown,
    varying,
)
from runner.analysis.distributions import EDGES_US, histograms
from runner.analysis.results import Results, by_protocol, key_of
from runner.analysis.rows import Row
from runner.analysis.tables import time_unit
from runner.analysis.work import by_work
from runner.report.drawing import (
    MOST_LINES,
    Chart,
    add_legend,
    finished,
    log_ticks,
    new_axes,
    spread,
    time_axis,
    wrapped,
)

MOST_BARS, MOST_CHARTS, MOST_TICKS, MOST_LEVEL_TICKS = 30, 12, 12, 6
FEWEST_FOR_A_TAIL = 20  # samples


def _errors(rows: Sequence[Row]) -> list[list[float]]:
    ends = ("ci_low_us", "ci_high_us")
    return [
        [abs((row[end] or row["median_us"]) - row["median_us"]) for row in rows] for end in ends
    ]


def _against(results: Results, rows: list[Row], name: str, unit: str) -> Iterator[Chart]:
    groups = [
        [row for row in group if row[name] is not None] for group in alike(results, rows, name)
    ]
    if name == "idle_us":  # the cell without a pause belongs to both kinds of pause
        groups = [
            [row for row in group if row["idle_mode"] in (None, mode)]
            for group in groups
            for mode in sorted({row["idle_mode"] for row in group} - {None})
        ]
    groups = sorted(
        (g for g in groups if len(g) > 1), key=lambda g: np.median([r["median_us"] for r in g])
    )
    if not groups:
        return
    groups, caption = spread(groups, MOST_LINES, "series")
    values = list(dict.fromkeys(row[name] for group in groups for row in group))
    is_numeric = all(type(value) in (int, float) for value in values)
    if not is_numeric and len(values) > MOST_BARS:
        return  # the ranking shows these
    axes, lines = new_axes(), []
    for index, group in enumerate(groups):
        group.sort(key=lambda row: row[name] if is_numeric else values.index(row[name]))
        shift = 0.5 * (index - (len(groups) - 1) / 2) / len(groups)
        places = [row[name] if is_numeric else values.index(row[name]) + shift for row in group]
        medians, style = [row["median_us"] for row in group], "o-" if is_numeric else "o"
        is_dense = len(group) > MOST_BARS
        lines.append(
            axes.errorbar(
                places,
                medians,
                _errors(group),
                fmt=style,
                ms=1 if is_dense else 4,
                lw=1,
                elinewidth=0.3 if is_dense else 1,
            )
        )
    positive = [value for value in values if is_numeric and value > 0]
    if not is_numeric:
        slant = {"rotation": 40, "ha": "right"} if len(values) > MOST_LEVEL_TICKS else {}
        axes.set_xticks(
            range(len(values)), [wrapped(shown(value), 24) for value in values], **slant
        )
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif len(values) <= MOST_TICKS:
        if max(positive) >= 16 * min(positive):
            axes.set_xscale("symlog", linthresh=min(positive))
        axes.set_xticks(values, [f"{value:,.10g}" for value in values])
        axes.set_xticks([], minor=True)
    elif np.median(positive) < max(positive) / 10:
        axes.set_xscale("symlog", linthresh=min(positive))
        log_ticks(axes.xaxis, min(positive), max(positive))
    time_axis(axes, "y", [row["median_us"] for group in groups for row in group])
    axes.set(xlabel=heading(name), ylabel=unit)
    others = [other for other in varying(results, [group[-1] for group in groups]) if other != name]
    if others:
        add_legend(axes, lines, [label(group[-1], others) for group in groups])
    fixed = [
        n
        for n in varying(results, rows)
        if n not in (name, *others) and len({r[n] for g in groups for r in g}) == 1
    ]
    if held := label(groups[0][-1], fixed, brief=True):
        caption = f"With {held}.{caption}"
    yield finished(
        axes,
        f"{rows[0]['protocol'].capitalize()} against {heading(name)}",
        caption,
    )


def _ranking(results: Results, rows: list[Row], unit: str) -> Chart:
    names = varying(results, rows)
    groups = by_work(rows)
    ordered = [row for group in groups for row in sorted(group, key=lambda r: r["median_us"])]
    ranked, caption = spread(ordered, MOST_BARS, "cells")
    texts, note = short_labels(ranked, names)
    labels = [wrapped(text, 70) for text in texts]
    axes = new_axes(
        0.8 + (0.12 + 0.13 * max(text.count("\n") + 1 for text in labels)) * len(ranked)
    )
    medians = [row["median_us"] for row in ranked]
    axes.errorbar(medians, range(len(ranked)), xerr=_errors(ranked), fmt="o", ms=4, lw=1)
    axes.set_yticks(range(len(ranked)), labels)
    axes.set(xlabel=unit, ylim=(len(ranked) - 0.5, -0.5))
    time_axis(axes, "x", medians)
    order = "fastest first" if len(groups) == 1 else "fastest first within each amount of work"
    return finished(axes, f"{rows[0]['protocol'].capitalize()}: {order}", note + caption)


def latency_charts(results: Results) -> Iterator[Chart]:
    for rows in by_protocol(results.ok):
        unit = time_unit(rows[0])
        names = sorted(varying(results, rows), key=lambda name: name in PLACE)[:MOST_CHARTS]
        charts = [chart for name in names for chart in _against(results, rows, name, unit)]
        if len(rows) > 1 and (len(by_work(rows)) == 1 or not charts):
            yield _ranking(results, rows, unit)
        yield from charts


def tail_charts(results: Results) -> Iterator[Chart]:
    ranked = sorted(
        (
            row
            for row in results.ok
            if row["samples"] >= FEWEST_FOR_A_TAIL and results.has(row, "samples")
        ),
        key=lambda row: row["sample_median_us"],
    )
    rows, caption = spread(ranked, MOST_LINES, "cells")
    if not rows:
        return
    counts, axes, lines, ends = histograms(results, rows), new_axes(4), [], []
    for row in rows:
        histogram = counts[key_of(row)]
        first, *_, last = np.flatnonzero(histogram).repeat(2)
        slower = np.cumsum(histogram[::-1])[::-1][first : last + 1] / histogram.sum()
        lines += axes.step(EDGES_US[first : last + 2], [*slower, slower[-1]], where="post")
        ends += [EDGES_US[first], EDGES_US[last + 1]]
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="whole sample, µs",
        ylabel="share of samples at least this slow",
    )
    log_ticks(axes.xaxis, min(ends), max(ends))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    add_legend(axes, lines, [label(row, varying(results, rows)) for row in rows])
    yield finished(
        axes, "Distributions and their tails", f"A curve crosses 1% at its p99.{caption}"
    )
