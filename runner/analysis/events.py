"""The profiled commands of a cell, read from `events/` a few samples at a time."""

import functools
import operator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, grouped
from runner.runs.store import columns


class Event(NamedTuple):
    """One command of one sample. Each field is the column of its name."""

    round: int
    sample: int
    command: int
    kind: str
    name: str
    queue_index: int
    iteration: int | None
    step: str | None
    queued_ns: int | None
    submitted_ns: int | None
    started_ns: int
    ended_ns: int
    valid: bool
    problem: str | None
    call_ns: int
    return_ns: int
    known_ns: int
    enqueue_ns: int

    @property
    def execution_ns(self) -> int:
        """It means nothing unless the stamps are valid."""
        return self.ended_ns - self.started_ns


Sample = list[Event]  # in the order of their calls


def _steady(results: Results, row: MeasuredRow) -> ds.Dataset:
    of_row = (ds.field("cell_id") == row.cell_id) & (ds.field("placement") == row.placement)
    events = ds.dataset(results.runs[row.run_id].files("events"), pa.schema(columns.EVENTS))
    return events.filter(of_row & ~ds.field("warmup"))


def _samples(source: ds.Dataset, wanted: ds.Expression) -> dict[tuple[int, int], Sample]:
    """By their round, and their position in it."""
    table = source.to_table(list(Event._fields), filter=wanted, use_threads=False)
    events = map(Event._make, zip(*table.to_pydict().values(), strict=True))
    return grouped(events, lambda event: (event.round, event.sample))


def first_samples(results: Results, row: MeasuredRow, count: int, rounds: int = 1) -> list[Sample]:
    """The first few steady samples of each of the cell's most typical rounds."""
    if not results.has(row, "events"):
        return []
    figures = results.rounds(row, "concurrency") or results.rounds(row)
    ordered = sorted(figures, key=figures.__getitem__)
    first = max(len(ordered) // 2 - rounds // 2, 0)
    source = _steady(results, row)
    samples: list[Sample] = []
    for number in ordered[first : first + rounds]:
        in_round = ds.field("round") == number
        # A loop that the device ends has more commands in some samples than in others.
        start = source.scanner(["sample"], in_round, use_threads=False).head(1)["sample"][0].as_py()
        samples += _samples(source, in_round & (ds.field("sample") < start + count)).values()
    return samples


def typical_samples(results: Results, row: MeasuredRow, count: int) -> list[Sample]:
    """Of all rounds, the nearest to the median first. A round's first are often its slowest."""
    if not results.has(row, "events"):
        return []
    source = _steady(results, row)
    firsts = source.to_table(
        ["round", "sample", "known_ns", "valid"], filter=ds.field("command") == 0, use_threads=False
    )
    distances = np.abs(firsts["known_ns"].to_numpy() - 1000 * row.sample_median_us)
    order = np.lexsort((distances, ~firsts["valid"].to_numpy()))
    nearest = [(r["round"], r["sample"]) for r in firsts.take(order[:count]).to_pylist()]
    if not nearest:
        return []
    each = ((ds.field("round") == r) & (ds.field("sample") == s) for r, s in nearest)
    samples = _samples(source, functools.reduce(operator.or_, each))
    return [samples[place] for place in nearest]
