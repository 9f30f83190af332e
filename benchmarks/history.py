"""Does `launchlab history` find a step, and only a step? And how long does a year take it?

The noise comes from real runs, one after another. A made-up series takes them in blocks, which
keeps how a run resembles the next, and how the cells of one run move together.
"""

import math
import os

import numpy as np

from benchmarks import common
from benchmarks.common import verdict
from runner.analysis.history.levels import Measured, levels_of
from runner.analysis.statistics import THRESHOLD, usual_drift
from tests.synthetic import made_up_nights

REAL_RUNS = int(os.environ.get("BENCH_RUNS", "40"))
SWEEP = "protocol=launch,pingpong", "sync=finish,poll", "batch=1,8,64", "rounds=3"
RUNS, BLOCK, STEP, SPREAD = 30, 5, 1.1, 0.02
HISTORIES = {1: 1000, 100: 200}  # by their number of series
NIGHTS, CELLS = 365, 100


def real_noise(device):
    """For each cell, the logarithms of its runs over their median."""
    runs = (common.measure(*SWEEP, common.on(device), f"seed={n}") for n in range(REAL_RUNS))
    logs = np.log([run.sort_values("cell_id").median_us for run in runs]).T
    return logs - np.median(logs, axis=1, keepdims=True)


def made_up(noise, count, generator):
    def all_cells():
        starts = generator.integers(noise.shape[1] - BLOCK + 1, size=RUNS // BLOCK)
        return generator.permutation(noise[:, (starts[:, None] + np.arange(BLOCK)).ravel()])

    return np.concatenate([all_cells() for _ in range(math.ceil(count / len(noise)))])[:count]


def steps_in(history, usual):
    return [one.steps for one in levels_of([Measured(logs, usual) for logs in history], THRESHOLD)]


def finds_a_step(history, usual, generator):
    """In the first series, with at least three runs on either side."""
    start = generator.integers(3, RUNS - 2)
    history[0, start:] += math.log(STEP)
    return any(abs(step.starts[0] - start) <= 1 for step in steps_in(history, usual)[0])


def show_rates(noise, usual):
    generator, spreads = np.random.default_rng(0), noise.std(axis=1, keepdims=True)
    print(f"  real runs differ by {spreads.min():.1%} to {spreads.max():.1%}, by cell")
    scaled = noise * SPREAD / spreads
    for count, tries in HISTORIES.items():
        found = np.mean(
            [
                finds_a_step(made_up(scaled, count, generator), usual, generator)
                for _ in range(tries)
            ]
        )
        print(f"  {count} series: a step is found in {found:.1%} {verdict(found >= 0.9, '90%')}")
        for name, source in (("2%", scaled), ("their real spread", noise)):
            histories = (made_up(source, count, generator) for _ in range(tries))
            false = np.mean([any(steps_in(history, usual)) for history in histories])
            met = verdict(false <= 0.05, "5%")
            print(f"    with no step, at {name}, {false:.1%} report one {met}")


def a_year():
    """Made-up runs of ten rounds, stored as real ones are. Ten cells change twice."""

    def cost(night, config):
        return 10 * (1.2 if config.batch <= 10 and 100 <= night < 250 else 1)

    common.title(f"A year of nightly runs, of {CELLS} cells each")
    folder = common.new_folder()
    made_up_nights(folder, NIGHTS, [f"batch=range(1,{CELLS + 1})"], cost)
    seconds, parent_mb, _, _ = common.command_cost("history", folder)
    print(f"  {seconds:.1f} s {verdict(seconds <= 15, '15 s')}")
    print(f"  {parent_mb:.0f} MB {verdict(parent_mb <= 500, '500 MB')}")


def main():
    for device in common.devices():
        common.title(f"Histories of {RUNS} runs, from the noise of {REAL_RUNS} real ones", device)
        show_rates(real_noise(device), usual_drift(device.device_type))
    a_year()
