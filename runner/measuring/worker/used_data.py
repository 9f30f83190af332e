"""Finds out whether the timed samples ran on data that earlier ones had used up.

A graph search clears its frontier, and a sort leaves its input sorted. After warm-up such a kernel
does other work than its user means. So where a kernel has changed its own inputs, one pass is timed
in turn on the initial data and on what the samples left. Both follow the same upload, so that
caches and sleeping threads weigh on both alike.

A buffer that is described as an output may be read all the same, as a table of finished work is.
Nearly every kernel has outputs, so there the difference must show in every pair to be recorded.

On busy cores a few pairs can differ by chance. So the order within a pair is random, and what
looks like a difference gets more pairs.
"""

import random
import time
from dataclasses import dataclass

import numpy as np

from runner.backends.workspace import Workspace
from runner.measuring.engines.engine import Engine
from runner.script import state
from runner.script.buffers import Array
from runner.script.layout import lay_out
from runner.script.script import Script

FEWEST_OUTPUT_PAIRS, MOST_PAIRS, BUDGET_NS = 3, 9, 2 * 10**7
CONFIRMING_PAIRS, CONFIRMING_NS = 15, 10**9  # so many agree by chance once in 16,000 times
CLEAR_FACTOR = 1.25


@dataclass(frozen=True)
class Contrast:
    """One pass on the initial data, and one on what the samples left."""

    fresh_us: float
    used_us: float


def contrast(script: Script, workspace: Workspace, engine_type: type[Engine]) -> Contrast | None:
    """None if nothing suggests that the data was used up."""
    single = script.single_pass
    names = {name for name, _ in state.uses(single) if not workspace.buffers[name].carries_token}
    # Initial data for an output is a sign that the kernel reads it after all.
    inputs = state.read_first(single) | {n for n in names if workspace.buffers[n].argument.init}
    changed = [name for name in sorted(names) if not workspace.holds_initial_data(name)]
    if not changed:
        return None
    fresh = {name: workspace.initial(name) for name in changed}
    used = {name: workspace.read(name) for name in changed}
    engine = engine_type(workspace, lay_out(single))

    def time_on(data: dict[str, Array]) -> int:
        for name, values in data.items():
            workspace.write(name, values)
        return int(engine.times(1)[0])

    def is_enough(pairs: list[tuple[int, int]]) -> bool:
        if len(pairs) < (FEWEST_OUTPUT_PAIRS if only_outputs else 1):
            return False
        is_suspect = _are_all_apart([np.median(pairs, axis=0).tolist()])
        most, budget = (CONFIRMING_PAIRS, CONFIRMING_NS) if is_suspect else (MOST_PAIRS, BUDGET_NS)
        return len(pairs) >= most or time.perf_counter_ns() - began > budget

    began, only_outputs = time.perf_counter_ns(), inputs.isdisjoint(changed)
    pairs: list[tuple[int, int]] = []
    while not is_enough(pairs):
        if random.getrandbits(1):
            pairs.append((time_on(fresh), time_on(used)))
        else:
            pairs.append((time_on(used), time_on(fresh))[::-1])
        if only_outputs and not _are_all_apart(pairs):
            return None
    fresh_us, used_us = np.median(pairs, axis=0) / 1000
    return Contrast(float(fresh_us), float(used_us))


def _are_all_apart(pairs: list[tuple[int, int]]) -> bool:
    ratios = [fresh / used for fresh, used in pairs]
    return min(ratios) > CLEAR_FACTOR or max(ratios) < 1 / CLEAR_FACTOR
