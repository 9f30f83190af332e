"""The figures that the studies are about, for both their tables and their findings."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from runner.analysis.contrasts import alike, fastest
from runner.analysis.events import Event, first_samples
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, present
from runner.analysis.statistics import Ratio
from runner.protocols.base import HOST_COPY_KEYS, View
from runner.strategies import AS_WRITTEN

OVERLAP = 1.02  # below this, the stamps' resolution could explain it
SAMPLES_LOOKED_AT = 5


@dataclass(frozen=True)
class PingPong:
    """Round trips, and the plain launches of the same kernel that they are held against."""

    trips: list[MeasuredRow]
    references: list[MeasuredRow]
    overhead: Ratio  # best round trip over best reference

    @property
    def rows(self) -> list[MeasuredRow]:
        return [*self.trips, *self.references]

    @property
    def bests(self) -> tuple[MeasuredRow, MeasuredRow]:
        return fastest(self.trips), fastest(self.references)

    @property
    def reference_text(self) -> str:
        first = self.references[0]
        way = "" if first.dispatch == AS_WRITTEN.name else f"{first.dispatch} "
        return f"{way}launch + {first.sync}"

    @property
    def overhead_text(self) -> str:
        ratio = self.overhead
        if not (ratio.low and ratio.high and ratio.is_telling):
            return f"{ratio.shown - 1:.0%} ({ratio.doubt})"
        return f"{ratio.value - 1:.0%} [{ratio.low - 1:.0%}, {ratio.high - 1:.0%}]"


def ping_pongs(results: Results) -> list[PingPong]:
    """Round trips that have launch-and-finish references of the same kernel."""
    launches = [
        row
        for row in results.suiting(View.BATCHES)
        if row.launches_per_wait == row.queue_count == 1
    ]
    plain_trips = [
        row
        for row in results.suiting(View.ROUND_TRIPS)
        if row.host_memory != "pinned" and not row.host_offset
    ]
    free = "protocol", "memory", "access", "batch", "threads", "queue_count", *HOST_COPY_KEYS
    studies = []
    for group in alike(results, [*plain_trips, *launches] if plain_trips else [], *free):
        trips = [row for row in group if row.suits(View.ROUND_TRIPS)]
        references = [row for row in group if row.suits(View.BATCHES)]
        if trips and references:
            overhead = results.ratio(fastest(trips), fastest(references))
            studies.append(
                PingPong(trips, references, overhead.among(len(trips) * len(references)))
            )
    return studies


def outside_ping_pongs(results: Results) -> list[MeasuredRow]:
    """The cells that no ping-pong table shows."""
    covered = {row for study in ping_pongs(results) for row in study.rows}
    return [row for row in results.ok if row not in covered]


def overlap_verdict(results: Results, row: MeasuredRow) -> Finding:
    """Its words follow "The kernels"."""
    rounds = results.rounds(row, "concurrency").values()
    if not rounds:
        return Finding(Tag.OVERLAP_UNKNOWN, f"unknown: {_why_unknown(row)}", [row])
    if overlapping := sum(value > OVERLAP for value in rounds):
        when = "" if overlapping == len(rounds) else f" in {overlapping} of {len(rounds)} rounds"
        return Finding(Tag.OVERLAPPED, f"overlapped{when}", [row], rounds=overlapping)
    return Finding(Tag.NO_OVERLAP, _how_they_ran(row), [row])


def _why_unknown(row: MeasuredRow) -> str:
    if not row.queue_profiling:
        return "not profiled"
    if row.can_overlap is None:
        return "its commands are not the graph's kernels"
    return "no valid timestamps"


def _how_they_ran(row: MeasuredRow) -> str:
    if not row.can_overlap:
        return "ran in order, as their dependencies demand"
    if row.queue == "out_of_order":
        return "ran in order although out-of-order was asked for"
    has_several = present(row.queue_count) > 1
    return "ran one at a time, on several queues" if has_several else "ran in order"


def overlapping_pairs(results: Results, row: MeasuredRow) -> tuple[list[str], list[str]]:
    """Within one iteration and between iterations, in a few samples of a typical round."""
    within, between = set(), set()
    for sample in first_samples(results, row, SAMPLES_LOOKED_AT):
        events = sorted((e for e in sample if e.valid), key=lambda event: event.started_ns)
        for index, first in enumerate(events):
            end = first.ended_ns
            for second in itertools.takewhile(lambda e: e.started_ns < end, events[index + 1 :]):  # noqa: B023
                shared = min(end, second.ended_ns) - second.started_ns
                if shared <= (OVERLAP - 1) * min(first.execution_ns, second.execution_ns):
                    continue
                early, late = sorted((first, second), key=lambda event: event.command)
                if early.iteration == late.iteration:
                    within.add(f"{early.name} with {late.name}")
                else:
                    between.add(f"{early.name} with a later {late.name}")
    return sorted(within), sorted(between)


def timelines(results: Results) -> list[MeasuredRow]:
    """Profiled cells of a single launch, whose parts add up to the sample."""
    return [
        row
        for row in results.suiting(View.BATCHES)
        if row.execution_us is not None
        and row.launches_per_wait == 1
        and not row.strategy.enqueues_ahead
    ]


def timeline_parts(row: MeasuredRow) -> dict[str, float | None]:
    """The enqueue call runs beside the first of these, so it is not a part of its own."""
    return {
        "queued": row.queued_to_submitted_us,
        "submitted": row.submitted_to_started_us,
        "running": row.execution_us,
        "host side": row.wake_max_us,
    }


def lanes(events: list[Event]) -> list[tuple[int, int]]:
    """For each command its queue, and a lane in it in which nothing else runs at that time."""
    ends: defaultdict[int, list[int]] = defaultdict(list)
    places = {}
    for index, event in sorted(enumerate(events), key=lambda pair: pair[1].started_ns):
        busy_until = ends[event.queue_index]
        lane = next(
            (n for n, end in enumerate(busy_until) if end <= event.started_ns), len(busy_until)
        )
        busy_until[lane : lane + 1] = [event.ended_ns]
        places[index] = event.queue_index, lane
    return [places[index] for index in range(len(events))]
