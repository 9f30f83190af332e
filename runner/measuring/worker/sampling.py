"""How long to warm up, how many samples to take, and the CPU time that they cost."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runner.errors import Unsupported
from runner.measuring.engines.engine import Engine
from runner.measuring.worker.clocks import Spent, Stopwatch
from runner.planning.cells.tasks import Task
from runner.script.buffers import Array
from runner.settings.keys.limits import MAX_SAMPLES

FEWEST_SAMPLES, SLOW_NS = 5, 10**8  # fewer, if those would take longer than this
IDLE_LIMIT_S, IDLE_POLL_S = 1, 0.0005
WARM_UP_GROWTH, WARM_UP_SHARE = 8, 4  # each block over the last; the most samples over its most
LEAD_IN_NS, LEAD_IN_SAMPLES = 10**6, 100


@dataclass(frozen=True)
class Block:
    """A round's samples, and the time that they cost."""

    rows: Array
    lead_in: int  # how many of the first are warm-up
    spent: Spent
    slices: int | None = None  # unless they were taken in one go
    discarded: int = 0  # the lead-ins of those, which are not among the rows
    rehearsed_ns: int = 0  # further warm-up, in turns, which is not in `spent`


@dataclass(frozen=True)
class WarmUp:
    """The first samples. The very first, which may compile, is not in the times."""

    rows: Array
    period_ns: float  # a sample's wall time
    least_period_ns: float  # the same in its quickest block, which a hiccup has not lengthened
    spent: Spent


def await_idle_threads() -> bool:
    """NVIDIA's driver spins on after a callback or a gate, which slows the next cell by a tenth."""
    deadline = time.monotonic() + IDLE_LIMIT_S
    while _running_threads() > 1:
        if time.monotonic() > deadline:
            return False
        time.sleep(IDLE_POLL_S)
    return True


def _running_threads() -> int:
    count = 0
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            count += (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return count


def warm_up(engine: Engine, task: Task) -> WarmUp:
    blocks, spent, count = [engine.run(1)], 0, 1
    most, periods, watch = _most_samples(engine) // WARM_UP_SHARE, [], Stopwatch()
    watch.start()
    while True:
        began = time.perf_counter_ns()
        blocks.append(rows := engine.run(count))
        elapsed = time.perf_counter_ns() - began
        spent += elapsed
        starts = rows[:, engine.layout.columns["start"]]
        period = float(np.diff(starts).mean()) if count > 1 else elapsed
        periods.append(period)
        left = task.warmup_ms * 1e6 - spent
        # One stall would make a quick cell seem slow, and cost it its turns and most samples.
        may_be_stall = task.warmup_ms > 0 and len(periods) == 1 and period < SLOW_NS
        if (left < period and not may_be_stall) or engine.samples >= most:
            return WarmUp(np.concatenate(blocks), period, min(periods), watch.stop())
        count = max(int(min(WARM_UP_GROWTH * count, left // period, most)), 1)


def _most_samples(engine: Engine) -> int:
    return max(MAX_SAMPLES // max(len(engine.layout.profiled), 1), 1)


def sample_count(engine: Engine, task: Task, period_ns: float) -> int:
    fewest = min(FEWEST_SAMPLES, math.ceil(SLOW_NS / period_ns))
    budgeted = max(int(task.budget_ms * 1e6 / period_ns), fewest)
    return task.samples or min(budgeted, _most_samples(engine))


def sample(engine: Engine, task: Task, period_ns: float, affinity: int | None) -> Block:
    # Poisoning and telemetry have just disturbed the caches, so a few more samples are warm-up.
    lead_in = min(int(LEAD_IN_NS / period_ns), LEAD_IN_SAMPLES)
    rows = engine.layout.blank_rows(lead_in + sample_count(engine, task, period_ns))
    watch = Stopwatch()
    with pinned(affinity):
        watch.start()
        engine.fill(rows)
        return Block(rows, lead_in, watch.stop())


@contextlib.contextmanager
def pinned(cpu: int | None) -> Iterator[None]:
    """Pins this thread alone. The driver's threads exist by now, and stay free."""
    if cpu is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    if cpu not in allowed:
        raise Unsupported(f"CPU {cpu} is not among those allowed here: {sorted(allowed)}")
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
