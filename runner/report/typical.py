"""Finds the profiled samples whose length is nearest to their cell's median."""

import functools
import operator
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from runner.analysis.results import Results, Values
from runner.analysis.rows import Row
from runner.store import columns

Sample = list[Values]  # its commands, in the order of their calls


def typical_samples(results: Results, row: Row, count: int) -> list[Sample]:
    """Of all rounds, the nearest first. A round's first samples are often its slowest."""
    if not results.has(row, "events"):
        return []
    files = results.runs[row["run_id"]].files("events")
    source = ds.dataset(files, pa.schema(columns.EVENTS), format="parquet")
    own = (ds.field("cell_id") == row["cell_id"]) & (ds.field("placement") == row["placement"])
    firsts = source.to_table(
        ["round", "sample", "known_ns", "valid"],
        filter=own & ~ds.field("warmup") & (ds.field("command") == 0),
        use_threads=False,
    )
    distances = np.abs(firsts["known_ns"].to_numpy() - 1000 * row["sample_median_us"])
    order = np.lexsort((distances, ~firsts["valid"].to_numpy()))
    nearest = [(r["round"], r["sample"]) for r in firsts.take(order[:count]).to_pylist()]
    if not nearest:
        return []
    each = ((ds.field("round") == r) & (ds.field("sample") == s) for r, s in nearest)
    events = source.to_table(filter=own & functools.reduce(operator.or_, each), use_threads=False)
    samples: defaultdict[tuple[int, int], Sample] = defaultdict(list)
    for event in events.to_pylist():
        samples[event["round"], event["sample"]].append(event)
    return [samples[place] for place in nearest]
