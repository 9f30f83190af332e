"""Where the time of a profiled graph or sequence goes, command by command."""

import functools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runner.analysis.contrasts import fastest, figure, shown
from runner.analysis.events import Sample, first_samples
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, grouped, present
from runner.analysis.steps import steps_of
from runner.analysis.wording import Narrator, estimate
from runner.protocols.base import View
from runner.runs.store.median import median_interval

MOST_CELLS, MOST_ROUNDS, MOST_SAMPLES, MOST_EVENTS = 8, 5, 20, 5000  # that are looked at
OVERLAP_PERCENT = 2  # below this, the stamps' resolution could explain it
SLOWER = 1.2  # late enqueue calls over early ones


class CommandName(NamedTuple):
    """What the passes of one step, or the iterations of one node, have in common."""

    step: str | None
    kind: str
    name: str

    def __str__(self) -> str:
        return shown(f"{self.kind} {self.name}" + (f" (step {self.step})" if self.step else ""))


@dataclass(frozen=True)
class CommandCost:
    """One command's part in a sample. Each figure is a median over samples."""

    command: CommandName
    count: float
    device_us: float  # of all its passes together
    gap_us: float | None  # likewise: the time before each in which the device ran nothing
    share: float  # `device_us` over the sample's length
    queue: int
    start_us: float  # of its first pass, from the start of the sample's first command
    end_us: float  # of its last pass, likewise


@functools.lru_cache(maxsize=1)  # the tables, the findings and the charts all ask
def breakdowns(results: Results) -> list[tuple[MeasuredRow, list[CommandCost]]]:
    rows = [row for row in results.suiting(View.COMMANDS) if row.profiled_commands]
    by_row = ((row, command_costs(results, row)) for row in rows[:MOST_CELLS])
    return [(row, costs) for row, costs in by_row if costs]


def command_costs(results: Results, row: MeasuredRow) -> list[CommandCost]:
    wanted = MOST_EVENTS * row.samples // present(row.profiled_commands)  # samples
    rounds = min(max(wanted, 1), MOST_ROUNDS)
    samples = first_samples(results, row, min(max(wanted // rounds, 1), MOST_SAMPLES), rounds)
    valid = (sample for sample in samples if all(event.valid for event in sample))
    costs = (cost for sample in valid for cost in _costs_in(sample))
    return list(map(_median, grouped(costs, lambda cost: cost.command).values()))


def _costs_in(sample: Sample) -> Iterator[CommandCost]:
    gaps: dict[int, int] = {}  # the first command has none that one clock could tell
    first, *rest = sorted(sample, key=lambda event: event.started_ns)
    busy_until = first.ended_ns
    for event in rest:
        gaps[event.command] = max(event.started_ns - busy_until, 0)
        busy_until = max(busy_until, event.ended_ns)
    passes = grouped(sample, lambda event: CommandName(event.step, event.kind, event.name))
    for command, events in passes.items():
        device_ns = sum(event.execution_ns for event in events)
        known = [gaps[event.command] for event in events if event.command in gaps]
        gap_us = sum(known) / 1000 if known else None
        yield CommandCost(
            command=command,
            count=len(events),
            device_us=device_ns / 1000,
            gap_us=gap_us,
            share=device_ns / first.known_ns,
            queue=events[0].queue_index,
            start_us=(min(event.started_ns for event in events) - first.started_ns) / 1000,
            end_us=(max(event.ended_ns for event in events) - first.started_ns) / 1000,
        )


def _median(costs: list[CommandCost]) -> CommandCost:
    gaps = [cost.gap_us for cost in costs if cost.gap_us is not None]
    return CommandCost(
        command=costs[0].command,
        count=statistics.median_low(cost.count for cost in costs),
        device_us=statistics.median(cost.device_us for cost in costs),
        gap_us=statistics.median(gaps) if gaps else None,
        share=statistics.median(cost.share for cost in costs),
        queue=costs[0].queue,
        start_us=statistics.median(cost.start_us for cost in costs),
        end_us=statistics.median(cost.end_us for cost in costs),
    )


def queue_name(results: Results, row: MeasuredRow, step: str | None, index: int) -> str:
    """As the step at that position has it. A graph's queues have only numbers."""
    given = steps_of(results.settings_of(row)).get(step or "")
    return shown(given.get("queue", "main") if given else index)


def _percent(results: Results, row: MeasuredRow, column: str) -> str:
    return estimate(results.rounds(row, column).values(), "%") or f"{figure(row.value(column))}%"


def _idle(results: Results, row: MeasuredRow) -> Finding | None:
    if row.device_idle_percent is None:
        return None
    text = f"The device sat idle for {_percent(results, row, 'device_idle_percent')} of a sample."
    return Finding(Tag.DEVICE_IDLE, text, [row], idle_percent=row.device_idle_percent)


def _copy_overlap(results: Results, row: MeasuredRow, at: str = "") -> Finding | None:
    if row.copy_overlap_percent is None:
        return None
    text = "Copies and kernels did not overlap"
    if row.copy_overlap_percent >= OVERLAP_PERCENT:
        share = _percent(results, row, "copy_overlap_percent")
        text = f"Copies and kernels overlapped for {share} of the shorter one's time"
    return Finding(Tag.COPY_OVERLAP, f"{text}{at}.", [row], percent=row.copy_overlap_percent)


def _two_copies(results: Results, row: MeasuredRow, at: str = "") -> Finding | None:
    if (percent := row.two_copies_percent) is None:
        return None
    rounds = results.rounds(row, "two_copies_percent").values()
    low, high = median_interval(rounds)
    share = f"{_percent(results, row, 'two_copies_percent')} of the shorter one's time"
    if low is None or high is None:  # then all the rounds must agree
        low, high = min(rounds), max(rounds)
        share += ", in too few rounds for an interval"
    if low >= OVERLAP_PERCENT:
        tag, text = Tag.COPIES_AT_ONCE, f"Copies on different queues overlapped{at}, for {share}."
    elif high < OVERLAP_PERCENT:
        tag = Tag.COPIES_IN_TURN
        text = f"Copies on different queues did not overlap{at}: they shared {share}."
    else:
        count = sum(value >= OVERLAP_PERCENT for value in rounds)
        tag = Tag.COPIES_UNCLEAR
        text = (
            f"Copies on different queues overlapped in only {count} of {len(rounds)} rounds{at}, "
            f"so it is unclear whether they do: they shared {share}."
        )
    return Finding(tag, text, [row], percent=percent, low_percent=low, high_percent=high)


def two_copies(narrator: Narrator) -> Iterator[Finding]:
    """The cell with the most overlap first, and then the one with the least."""
    rows = [row for row in narrator.suiting(View.COMMANDS) if row.two_copies_percent is not None]
    rows.sort(key=lambda row: present(row.two_copies_percent))
    for row in (*rows[-1:], *rows[:-1]):
        yield present(_two_copies(narrator.results, row, narrator.at(row)))


def _trend(results: Results, row: MeasuredRow, at: str = "") -> Finding | None:
    if row.enqueue_trend is None:
        return None
    trends = results.rounds(row, "enqueue_trend").values()
    low, high = median_interval(trends)
    verdict = "It is unclear whether submission slows"
    if low and low > 1 and row.enqueue_trend > SLOWER:
        verdict = "Submission slows"
    elif high and high < SLOWER:
        verdict = "Submission does not slow"
    ratio = estimate(trends, "×") or f"{figure(row.enqueue_trend)}×"
    text = f"{verdict} along the loop: the last quarter's calls take {ratio} the first quarter's"
    return Finding(Tag.ENQUEUE_TREND, f"{text}{at}.", [row], factor=row.enqueue_trend)


def occupancy_notes(results: Results, row: MeasuredRow) -> list[Finding]:
    """For the table of one cell's commands."""
    kinds = _idle, _copy_overlap, _two_copies, _trend
    return [note for kind in kinds if (note := kind(results, row))]


def where_the_time_goes(narrator: Narrator) -> Iterator[Finding]:
    """Of the fastest cell. Each of the others has its table."""
    by_row = {row: costs for row, costs in breakdowns(narrator.results) if row in narrator.rows}
    if not by_row:
        return
    row = fastest(by_row)
    longest = max(by_row[row], key=lambda cost: cost.device_us)
    widest = max(by_row[row], key=lambda cost: cost.gap_us or 0)
    text = (
        f"The device spends longest on {longest.command}{narrator.at(row)}: "
        f"{figure(longest.device_us)} µs, or {longest.share:.0%} of a sample."
    )
    if idle := _idle(narrator.results, row):
        text += f" {idle}"
    if widest.gap_us:
        text += f" It waits longest before {widest.command}: {figure(widest.gap_us)} µs in all."
    figures = {"device_us": longest.device_us, "share": longest.share, "gap_us": widest.gap_us}
    yield Finding(Tag.LONGEST_COMMAND, text, [row], **figures)


def copy_overlaps(narrator: Narrator) -> Iterator[Finding]:
    """If none overlapped, the tables have said so."""
    rows = narrator.suiting(View.COMMANDS)
    if any((row.copy_overlap_percent or 0) >= OVERLAP_PERCENT for row in rows):
        yield from filter(None, (_copy_overlap(narrator.results, r, narrator.at(r)) for r in rows))


def trends(narrator: Narrator) -> Iterator[Finding]:
    """Of the cell in which submission slows most. If it does not, its table may have said so."""
    row = max(narrator.rows, key=lambda row: row.enqueue_trend or 0, default=None)
    if row and row.enqueue_trend and (row.enqueue_trend > SLOWER or not row.suits(View.COMMANDS)):
        yield present(_trend(narrator.results, row, narrator.at(row)))
