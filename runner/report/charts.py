"""The report's figures, drawn by matplotlib as SVG."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from runner.analysis import studies
from runner.analysis.contrasts import (
    PLACE,
    alike,
    cost,
    heading,
    label,
    short_labels,
    shown,
    varying,
)
from runner.analysis.distributions import EDGES_US, histograms
from runner.analysis.results import Results, Row, key_of
from runner.analysis.sizes import is_same_work
from runner.analysis.tables import UNITS
from runner.config.schema import PROTOCOLS

MOST_LINES, MOST_BARS, MOST_GANTTS, MOST_COMMANDS = 8, 30, 6, 300
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555", "#8c6d31")
STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # labels are the user's text
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=COLOURS),
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str


def _axes(height: float = 3.4) -> Any:
    return Figure((9.5, height), layout="constrained").subplots()


def _chart(axes: Any, title: str, caption: str = "") -> Chart:
    stream = io.StringIO()
    with warnings.catch_warnings(action="ignore"):  # a missing glyph is the browser's to find
        axes.figure.savefig(
            stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = stream.getvalue()
    return Chart(title, caption.strip(), svg[svg.index("<svg") :])


def _wrapped(text: str, width: int = 44) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" …") or "the cell"


def _legend(axes: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    axes.figure.legend(lines, list(map(_wrapped, names)), loc="outside right upper")


def _log_ticks(axis: Any, low: float, high: float) -> None:
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else tuple(range(1, 10))
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _time_axis(axes: Any, which: str, values: Sequence[float]) -> None:
    """From zero where the range allows it, since that shows ratios truly."""
    if max(values) > 30 * min(values):
        axes.set(**{f"{which}scale": "log"})
        _log_ticks(getattr(axes, f"{which}axis"), min(values), max(values))
    else:
        getattr(axes, f"set_{which}lim")(0, 1.05 * getattr(axes, f"get_{which}lim")()[1])


def _errors(rows: Sequence[Row]) -> list[list[float]]:
    ends = ("ci_low_us", "ci_high_us")
    return [
        [abs((row[end] or row["median_us"]) - row["median_us"]) for row in rows] for end in ends
    ]


def _spread(items: Sequence[Any], most: int, what: str) -> tuple[list[Any], str]:
    if len(items) <= most:
        return list(items), ""
    chosen = [items[round(place)] for place in np.linspace(0, len(items) - 1, most)]
    return chosen, f" {most} of {len(items):,} {what}, evenly spread from fastest to slowest."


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
    groups, caption = _spread(groups, MOST_LINES, "series")
    values = list(dict.fromkeys(row[name] for group in groups for row in group))
    is_numeric = all(type(value) in (int, float) for value in values)
    if not is_numeric and len(values) > MOST_BARS:
        return  # the ranking shows these
    axes, lines = _axes(), []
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
        slant = {"rotation": 40, "ha": "right"} if len(values) > 6 else {}
        axes.set_xticks(
            range(len(values)), [_wrapped(shown(value), 24) for value in values], **slant
        )
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif len(values) <= 12:
        if max(positive) >= 16 * min(positive):
            axes.set_xscale("symlog", linthresh=min(positive))
        axes.set_xticks(values, [f"{value:,.10g}" for value in values])
        axes.set_xticks([], minor=True)
    elif np.median(positive) < max(positive) / 10:
        axes.set_xscale("symlog", linthresh=min(positive))
        _log_ticks(axes.xaxis, min(positive), max(positive))
    _time_axis(axes, "y", [row["median_us"] for group in groups for row in group])
    axes.set(xlabel=heading(name), ylabel=unit)
    others = [other for other in varying(results, [group[-1] for group in groups]) if other != name]
    if others:
        _legend(axes, lines, [label(group[-1], others) for group in groups])
    fixed = [
        n
        for n in varying(results, rows)
        if n not in (name, *others) and len({r[n] for g in groups for r in g}) == 1
    ]
    if held := label(groups[0][-1], fixed, brief=True):
        caption = f"With {held}.{caption}"
    yield _chart(
        axes,
        f"{rows[0]['protocol'].capitalize()} against {heading(name)}",
        caption,
    )


def _ranking(results: Results, rows: list[Row], unit: str) -> Chart:
    names = varying(results, rows)
    ranked, caption = _spread(sorted(rows, key=lambda row: row["median_us"]), MOST_BARS, "cells")
    texts, note = short_labels(ranked, names)
    labels = [_wrapped(text, 70) for text in texts]
    axes = _axes(0.8 + (0.12 + 0.13 * max(text.count("\n") + 1 for text in labels)) * len(ranked))
    medians = [row["median_us"] for row in ranked]
    axes.errorbar(medians, range(len(ranked)), xerr=_errors(ranked), fmt="o", ms=4, lw=1)
    axes.set_yticks(range(len(ranked)), labels)
    axes.set(xlabel=unit, ylim=(len(ranked) - 0.5, -0.5))
    _time_axis(axes, "x", medians)
    return _chart(axes, f"{rows[0]['protocol'].capitalize()}: fastest first", note + caption)


def latency_charts(results: Results) -> Iterator[Chart]:
    for protocol in PROTOCOLS:
        rows, unit = results.of(protocol), f"µs per {UNITS.get(protocol, 'sample')}"
        names = sorted(varying(results, rows), key=lambda name: name in PLACE)[:12]
        charts = [chart for name in names for chart in _against(results, rows, name, unit)]
        if len(rows) > 1 and (is_same_work(rows) or not charts):
            yield _ranking(results, rows, unit)
        yield from charts


def tail_charts(results: Results) -> Iterator[Chart]:
    ranked = sorted(
        (row for row in results.ok if row["samples"] >= 20), key=lambda row: row["sample_median_us"]
    )
    rows, caption = _spread(ranked, MOST_LINES, "cells")
    if not rows:
        return
    counts, axes, lines, ends = histograms(results, rows), _axes(4), [], []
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
    _log_ticks(axes.xaxis, min(ends), max(ends))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    _legend(axes, lines, [label(row, varying(results, rows)) for row in rows])
    yield _chart(axes, "Distributions and their tails", f"A curve crosses 1% at its p99.{caption}")


def timeline_charts(results: Results) -> Iterator[Chart]:
    rows, caption = _spread(
        sorted(studies.timelines(results), key=lambda r: r["median_us"]), 12, "cells"
    )
    if not rows:
        return
    axes, left, bars = _axes(1.3 + 0.4 * len(rows)), np.zeros(len(rows)), []
    parts = list(studies.timeline_parts(rows[0]))
    for part in parts:
        widths = [studies.timeline_parts(row)[part] or 0 for row in rows]
        bars.append(axes.barh(range(len(rows)), widths, 0.6, left))
        left = left + widths
    axes.set_yticks(
        range(len(rows)), [_wrapped(label(row, varying(results, rows))) for row in rows]
    )
    axes.set(xlabel="µs", ylim=(len(rows) - 0.5, -0.5))
    _legend(axes, bars, parts)
    about = (
        "Medians of profiled cells. The host side is the call before the first stamp, and the "
        "wake-up."
    )
    yield _chart(axes, "Where one launch's time goes", about + caption)


def gantt_charts(results: Results) -> Iterator[Chart]:
    rows = [
        row
        for row in results.ok
        if row["profiled_commands"] and row["protocol"] in ("graph", "sequence")
    ]
    for row in rows[:MOST_GANTTS]:
        events = [event for event in results.events(row, 1)[:MOST_COMMANDS] if event["valid"]]
        if not events:
            continue
        lanes, zero = studies.lanes(events), min(event["started_ns"] for event in events)
        tracks, names = sorted(set(lanes)), list(dict.fromkeys(event["name"] for event in events))
        axes, bars = _axes(1.1 + 0.4 * len(tracks)), {}
        for event, lane in zip(events, lanes, strict=True):
            start, length = (event["started_ns"] - zero) / 1000, event["execution_ns"] / 1000
            colour = COLOURS[names.index(event["name"]) % len(COLOURS)]
            bars[event["name"]] = axes.barh(
                tracks.index(lane), length, 0.7, start, color=colour, ec="white"
            )
            if event["iteration"] is not None and len(events) <= 40:
                axes.text(
                    start + length / 2,
                    tracks.index(lane),
                    event["iteration"],
                    ha="center",
                    va="center",
                    color="white",
                )
        axes.set_yticks(
            range(len(tracks)), ["" if lane else f"queue {queue}" for queue, lane in tracks]
        )
        axes.set(xlabel="µs on the device's clock", ylim=(len(tracks) - 0.5, -0.5))
        axes.grid(False, axis="y")
        _legend(axes, list(bars.values())[:MOST_LINES], list(map(shown, bars))[:MOST_LINES])
        caption = f"One sample of a typical round; the cell takes {cost(row)}."
        if row["protocol"] == "graph":
            caption += (
                f" Numbers are iterations. The kernels {studies.overlap_verdict(results, row)}."
            )
        yield _chart(
            axes, f"Commands by queue: {label(row, varying(results, rows))}".strip(": "), caption
        )


def all_charts(results: Results) -> list[Chart]:
    with mpl.rc_context(STYLE):
        kinds = timeline_charts, gantt_charts, latency_charts, tail_charts
        return [chart for kind in kinds for chart in kind(results)]
