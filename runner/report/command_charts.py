"""Charts of profiled commands."""

import numpy as np

from runner.analysis import studies
from runner.analysis.commands import CommandCost, queue_name
from runner.analysis.contrasts import cost, figure, label, shown, varying
from runner.analysis.events import Event, typical_samples
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow
from runner.protocols.base import View
from runner.report.drawing import (
    COLOURS,
    GREY,
    Chart,
    Series,
    coloured,
    finished,
    labelled_rows,
    new_axes,
)

MOST_BARS = 10
MOST_COMMANDS, MOST_NAMES, MOST_LANES, NAME_LETTERS = 300, 24, 4, 20
CANDIDATES = 5  # of the nearest samples, so that one of them has only valid stamps
SHORT, NUMBERED_FROM = 0.006, 0.025  # a bar's share of the chart's width


def _titled(title: str, results: Results, row: MeasuredRow) -> str:
    names = varying(results, results.suiting(View.COMMANDS))
    return f"{title}: {label(row, names)}".strip(": ")


def breakdown_chart(results: Results, row: MeasuredRow, costs: list[CommandCost]) -> Chart:
    longest = sorted(costs, key=lambda part: -part.device_us - (part.gap_us or 0))
    drawn = [part for part in costs if part in longest[:MOST_BARS]]
    axes, places = labelled_rows([f"{part.count:g} × {part.command}" for part in drawn])
    running, idle = legend = coloured(["running", "idle before it"])
    gaps = [part.gap_us or 0 for part in drawn]
    axes.barh(places, gaps, 0.8, color=idle.colour)
    axes.barh(places, [part.device_us for part in drawn], 0.8, gaps, color=running.colour)
    axes.set_xlabel("µs in a sample, all passes together")
    caption = f"The cell takes {cost(row)}."
    if len(costs) > MOST_BARS:
        caption += f" The {MOST_BARS} longest of {len(costs):,} commands."
    return finished(axes, _titled("Time by command", results, row), caption, legend)


def _tracks(events: list[Event]) -> tuple[list[str], list[int]]:
    """A label for each track, and each command's track. Those of one name that overlap get more."""
    titles = [e.name if e.kind == "launch" else f"{e.kind} {e.name}" for e in events]
    names = list(dict.fromkeys(titles))
    numbers = [min(names.index(name), MOST_NAMES) for name in titles]
    if others := names[MOST_NAMES + 1 :]:
        names[MOST_NAMES] = f"{len(others) + 1} others"
    by_name = [e._replace(queue_index=number) for e, number in zip(events, numbers, strict=True)]
    lanes = [(number, min(lane, MOST_LANES - 1)) for number, lane in studies.lanes(by_name)]
    tracks = sorted(set(lanes))
    labels = ["" if lane else _shortened(shown(names[number])) for number, lane in tracks]
    return labels, list(map(tracks.index, lanes))


def _shortened(name: str) -> str:
    """In the middle, since names often differ only at their ends."""
    half = NAME_LETTERS // 2
    return f"{name[: half - 1]}…{name[-half:]}" if len(name) > NAME_LETTERS else name


def gantt_chart(results: Results, row: MeasuredRow) -> Chart | None:
    samples = typical_samples(results, row, CANDIDATES)
    sample = min(samples, key=lambda commands: sum(not c.valid for c in commands), default=[])
    events = [event for event in sample[:MOST_COMMANDS] if event.valid]
    if len(events) < 2:
        return None
    labels, tracks = _tracks(events)
    queues = sorted({event.queue_index for event in events})
    colours = dict(zip(queues, COLOURS, strict=False))
    zero = min(event.started_ns for event in events)
    starts = [(event.started_ns - zero) / 1000 for event in events]
    lengths = [event.execution_ns / 1000 for event in events]
    fills = [colours.get(event.queue_index, GREY) for event in events]
    axes = new_axes(0.9 + 0.22 * len(labels))
    span = max(start + length for start, length in zip(starts, lengths, strict=True))
    # An outline parts a long command from the next, and keeps a very short one visible.
    edges = ["white" if n > SHORT * span else fill for n, fill in zip(lengths, fills, strict=True)]
    axes.barh(tracks, lengths, 0.7, starts, color=fills, ec=edges, lw=0.5)
    has_room = np.median(lengths) > NUMBERED_FROM * span
    is_numbered = bool(has_room) and any(event.iteration for event in events)
    for event, track, start, length in zip(events, tracks, starts, lengths, strict=True):
        if is_numbered and length > NUMBERED_FROM * span:
            centred = {"ha": "center", "va": "center", "color": "white", "size": 8}
            axes.text(start + length / 2, track, event.iteration, **centred)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="µs on the device's clock", ylim=(len(labels) - 0.5, -0.5))
    axes.grid(False, axis="y")
    steps = {event.queue_index: event.step for event in events}
    legend = [
        Series(colour, f"queue {queue_name(results, row, steps[queue], queue)}")
        for queue, colour in colours.items()
    ]
    if len(queues) > len(colours):
        legend.append(Series(GREY, "other queues"))
    caption = (
        f"This sample took {figure(sample[0].known_ns / 1000)} µs on the host's clock, and the "
        f"cell's median is {figure(row.sample_median_us)} µs."
    )
    if len(events) < len(sample):
        caption += f" It has {len(sample):,} commands, of which {len(events)} are drawn."
    if is_numbered:
        caption += " Numbers are iterations."
    if row.suits(View.OVERLAP):
        caption += f" The kernels {studies.overlap_verdict(results, row)}."
    title = _titled("A typical sample", results, row)
    return finished(axes, title, caption, legend if queues[1:] else [])
