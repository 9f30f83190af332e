"""Profiled commands: their stamps, whether those can be true, and what they say of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.errors import WrongResult
from runner.script.layout import STAMPS, Layout
from runner.script.steps import Array

PROBLEMS = (None, "zero", "reversed", "impossible")
RATE_TOLERANCE = 0.01  # two clocks never tick at quite the same rate


@dataclass(frozen=True)
class Timeline:
    """Each array has a row per sample and a column per command."""

    called: Array  # host clock
    returned: Array
    stamps: Array  # device clock, with a last axis for the stamps that the API has
    problem: Array  # an index into PROBLEMS


def read_timeline(rows: Array, layout: Layout, has_queued: bool, resolution_ns: int) -> Timeline:
    def columns(prefix: str) -> Array:
        return np.array([layout.columns[f"{prefix} {n}"] for n in range(len(layout.profiled))])

    called, returned = rows[:, columns("call")], rows[:, columns("return")]
    stamps = rows[:, columns("stamps")[:, None] + np.arange(0 if has_queued else 1, STAMPS)]
    window = rows[:, [layout.columns["drained"]]] - called
    return Timeline(called, returned, stamps, classify(stamps, window, resolution_ns))


def classify(stamps: Array, window_ns: Array, resolution_ns: int) -> Array:
    """`window_ns` is the host's time from the enqueue call until it knew the command complete."""
    raw = stamps.view(np.uint64)
    unfilled = ((stamps == 0) | (stamps == -1)).any(axis=-1)
    backwards = (raw[..., 1:] < raw[..., :-1]).any(axis=-1)
    longest = window_ns * (1 + RATE_TOLERANCE) + 2 * resolution_ns
    return np.select([unfilled, backwards, raw[..., -1] - raw[..., 0] > longest], [1, 2, 3], 0)


def concurrency(started: Array, ended: Array) -> Array:
    """For each sample, the summed kernel time over the time in which any kernel ran."""
    order = np.argsort(started, axis=1)
    started, ended = (np.take_along_axis(stamps, order, 1) for stamps in (started, ended))
    covered = np.maximum.accumulate(ended, axis=1)
    begins = np.concatenate([started[:, :1], np.maximum(started[:, 1:], covered[:, :-1])], axis=1)
    busy = (covered - begins).sum(axis=1)
    ratios: Array = (ended - started).sum(axis=1)[busy > 0] / busy[busy > 0]
    return ratios


def assess_graph(
    timeline: Timeline,
    layout: Layout,
    dependencies: Sequence[tuple[int, int]],
    warmup: int,
    resolution_ns: int,
) -> float | None:
    """Checks the order in each pass with valid stamps, and gives the steady ones' concurrency."""
    valid = (timeline.problem == 0).all(axis=1)
    started, ended = timeline.stamps[..., -2], timeline.stamps[..., -1]
    for earlier, later in dependencies:
        early = (ended[valid, earlier] - started[valid, later]).max(initial=0)
        if early > resolution_ns:
            first, second = (
                f"{s.name}[{s.iteration}]"
                for s in (layout.profiled[earlier], layout.profiled[later])
            )
            raise WrongResult(
                f"{second} started {early} ns before {first}, which it depends on, ended"
            )
    valid[:warmup] = False
    ratios = concurrency(started[valid], ended[valid])
    return float(np.median(ratios)) if len(ratios) else None
