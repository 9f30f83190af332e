"""Do the verdicts hold on real measurements? False alarms, and a planted 20% slowdown.

Each of RUNS runs has GROUPS groups of three cells: two identical ones, and a slow one whose kernel
runs for longer. Pairs share their runs, so the binomial intervals are somewhat too narrow.
"""

import itertools
import math
import statistics
from collections import Counter
from pathlib import Path

from scipy.stats import binomtest

from benchmarks import common
from benchmarks.common import measure, on
from runner.analysis.results import Results
from runner.analysis.statistics import holm, usual_drift, verdicts, welch

RUNS, GROUPS, LOOPS, PLANTED = 21, 10, 20_000, 1.2
EFFORT = "budget_ms=5", "warmup_ms=2"


def slow_loops(device):
    """The kernel length at which a whole sample takes 20% longer."""
    cells = measure(
        on(device), "kernel=busy", f"kernel.loops={LOOPS},{2 * LOOPS}", "label=range(10)", *EFFORT
    )
    short, long = cells.groupby("kernel_loops").median_us.median()
    return round(LOOPS * (1 + (PLANTED - 1) * short / (long - short)))


def one_run(device, loops, seed):
    labels = ",".join(f"{kind}{group}" for kind in ("a", "b", "slow") for group in range(GROUPS))
    lengths = ",".join(map(str, [LOOPS] * 2 * GROUPS + [loops] * GROUPS))
    sweep = f"label={labels}", f"kernel.loops={lengths}", "sweep.zip=[label,kernel.loops]"
    results = Results(
        [Path(measure(on(device), "kernel=busy", *sweep, *EFFORT, f"seed={seed}").attrs["folder"])]
    )
    return results, {row["label"]: row for row in results.ok}


def rate(count, total):
    interval = binomtest(count, total).proportion_ci()
    return f"{count / total:.1%} [{interval.low:.1%}, {interval.high:.1%}]"


def show(title, identical, planted):
    print(f"{title}, {len(identical)} pairs:")
    for name, pairs, wanted in (
        ("identical", identical, ("faster", "slower")),
        ("planted", planted, ("slower",)),
    ):
        found = Counter(verdicts([ratio])[0] for ratio in pairs)
        differing = sum(
            holm([ratio])[0] and (name == "identical" or ratio.value > 1) for ratio in pairs
        )
        print(
            f"  {name}: not tied {rate(differing, len(pairs))};"
            f" called {' or '.join(wanted)} {rate(sum(found[v] for v in wanted), len(pairs))};"
            f" inconclusive {found['inconclusive'] / len(pairs):.1%}"
        )


def calibrate(device):
    common.title(
        f"Verdicts over {RUNS} runs of 10 rounds (targets: 5% or less, and 90% or more)", device
    )
    loops = slow_loops(device)
    runs = [one_run(device, loops, seed) for seed in range(RUNS)]
    within, between, drift = {}, {}, usual_drift(device.device_type)
    for kind in ("b", "slow"):
        within[kind] = [
            r.ratio(c[f"{kind}{g}"], c[f"a{g}"]) for r, c in runs for g in range(GROUPS)
        ]
        pairs = zip(itertools.combinations(runs, 2), itertools.cycle(range(GROUPS)))
        between[kind] = [
            welch(new.rounds(new_cells[f"{kind}{g}"]), old.rounds(old_cells[f"a{g}"]), drift)
            for ((old, old_cells), (new, new_cells)), g in pairs
        ]
    actual = math.exp(statistics.mean(math.log(ratio.value) for ratio in within["slow"]))
    print(f"the planted slowdown came to {actual - 1:.1%}")
    show("within a run", within["b"], within["slow"])
    show("between runs, as compare judges", between["b"], between["slow"])
    return runs


def main():
    calibrate(common.devices()[0])
