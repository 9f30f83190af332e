"""Charts of profiled commands."""

from collections.abc import Iterator

import numpy as np

from runner.analysis import commands, studies
from runner.analysis.contrasts import (
    cost,
    label,
    shown,
    varying,
)
from runner.analysis.results import Results
from runner.protocols.base import View
from runner.report.drawing import (
    COLOURS,
    MOST_LINES,
    Chart,
    add_legend,
    finished,
    new_axes,
    spread,
    wrapped,
)

MOST_TIMELINES, MOST_GANTTS, MOST_COMMANDS, MOST_NUMBERED = 12, 6, 300, 40
MOST_BARS = 30


def timeline_charts(results: Results) -> Iterator[Chart]:
    rows, caption = spread(
        sorted(studies.timelines(results), key=lambda r: r["median_us"]), MOST_TIMELINES, "cells"
    )
    if not rows:
        return
    axes, left, bars = new_axes(1.3 + 0.4 * len(rows)), np.zeros(len(rows)), []
    parts = list(studies.timeline_parts(rows[0]))
    for part in parts:
        widths = [studies.timeline_parts(row)[part] or 0 for row in rows]
        bars.append(axes.barh(range(len(rows)), widths, 0.6, left))
        left = left + widths
    axes.set_yticks(range(len(rows)), [wrapped(label(row, varying(results, rows))) for row in rows])
    axes.set(xlabel="µs", ylim=(len(rows) - 0.5, -0.5))
    add_legend(axes, bars, parts)
    about = (
        "Medians of profiled cells. The host side is the call before the first stamp, and the "
        "wake-up."
    )
    yield finished(axes, "Where one launch's time goes", about + caption)


def breakdown_charts(results: Results) -> Iterator[Chart]:
    names = varying(results, results.suiting(View.COMMANDS))
    for row, costs in commands.breakdowns(results):
        longest = sorted(costs, key=lambda found: -found.device_us - (found.gap_us or 0))
        drawn = [found for found in costs if found in longest[:MOST_BARS]]
        axes, places = new_axes(1.2 + 0.3 * len(drawn)), range(len(drawn))
        gaps = [found.gap_us or 0 for found in drawn]
        bars = [
            axes.barh(places, gaps, 0.6, color=COLOURS[1]),
            axes.barh(places, [found.device_us for found in drawn], 0.6, gaps, color=COLOURS[0]),
        ]
        axes.set_yticks(places, [wrapped(f"{found.count} × {found.command}") for found in drawn])
        axes.set(xlabel="µs in a sample, all passes together", ylim=(len(drawn) - 0.5, -0.5))
        add_legend(axes, bars, ["idle before it", "running"])
        caption = f"The cell takes {cost(row)}."
        caption += f" The {MOST_BARS} longest of {len(costs):,} commands." * (
            len(costs) > MOST_BARS
        )
        yield finished(axes, f"Time by command: {label(row, names)}".strip(": "), caption)


def gantt_charts(results: Results) -> Iterator[Chart]:
    rows = [row for row in results.ok if row["profiled_commands"] and row.suits(View.COMMANDS)]
    for row in rows[:MOST_GANTTS]:
        events = [event for event in results.events(row, 1)[:MOST_COMMANDS] if event["valid"]]
        if not events:
            continue
        lanes, zero = studies.lanes(events), min(event["started_ns"] for event in events)
        tracks, names = sorted(set(lanes)), list(dict.fromkeys(event["name"] for event in events))
        axes, bars = new_axes(1.1 + 0.4 * len(tracks)), {}
        for event, lane in zip(events, lanes, strict=True):
            start, length = (event["started_ns"] - zero) / 1000, event["execution_ns"] / 1000
            colour = COLOURS[names.index(event["name"]) % len(COLOURS)]
            bars[event["name"]] = axes.barh(
                tracks.index(lane), length, 0.7, start, color=colour, ec="white"
            )
            if event["iteration"] is not None and len(events) <= MOST_NUMBERED:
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
        add_legend(axes, list(bars.values())[:MOST_LINES], list(map(shown, bars))[:MOST_LINES])
        caption = f"One sample of a typical round; the cell takes {cost(row)}."
        if row.suits(View.OVERLAP):
            caption += (
                f" Numbers are iterations. The kernels {studies.overlap_verdict(results, row)}."
            )
        yield finished(
            axes, f"Commands by queue: {label(row, varying(results, rows))}".strip(": "), caption
        )
