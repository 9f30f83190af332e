"""Do the verdicts of `compare --rerun` hold? Each comparison is a command of its own.

The slower side has a longer kernel, chosen so that a sample takes 10% longer.
BENCH_PAIRS sets how many comparisons each figure rests on, and BENCH_VARIABLE_PAIRS does so for
sides that also differ in a variable, and therefore need a worker each.
"""

import contextlib
import io
import math
import os
import statistics
import time
from collections import Counter
from pathlib import Path

from scipy.stats import binomtest

from benchmarks import common
from benchmarks.common import measure, on, spread, verdict
from runner.__main__ import main as launchlab
from runner.analysis.results import Results
from runner.analysis.statistics import trimmed

PAIRS, PLANTED, TUNING_STEPS = int(os.environ.get("BENCH_PAIRS", "20")), 1.1, 4
LOOPS, FIRST_STEPS = 20_000, 100
VARIABLE_PAIRS = int(os.environ.get("BENCH_VARIABLE_PAIRS", "10"))


def keys_of(kernel, steps=0):
    """Of a kernel that is so many steps longer than usual."""
    if kernel == "busy":
        return {"kernel.loops": LOOPS + steps}
    edited = {"kernel.file": f"'{common.HERE}/slow_add.cl'", "kernel.options": f"'-DDELAY={steps}'"}
    return edited if steps else {}


def stored_run(device, kernel, steps, *further):
    words = (f"{key}={value}" for key, value in keys_of(kernel, steps).items())
    return measure(on(device), f"kernel={kernel}", *words, *further, "rounds=1").attrs["folder"]


def new_over_old(folder):
    results = Results([Path(folder)])
    new, old = sorted(results.ok, key=lambda row: row.label)
    return trimmed(results.rounds(new), results.rounds(old)).value


def planted_steps(device, kernel):
    """Each try scales the steps by how far its slowdown is from the one that is wanted."""
    steps = FIRST_STEPS
    for _ in range(TUNING_STEPS):
        cases = (
            ",".join(f"{key}:{value}" for key, value in (keys | {"label": label}).items())
            for label, keys in (("old", keys_of(kernel)), ("new", keys_of(kernel, steps)))
        )
        words = f"kernel={kernel}", "sweep.cases=[{" + "},{".join(cases) + "}]", "budget_ms=50"
        steps = rescaled(
            steps, new_over_old(measure(on(device), *words, "rounds=3").attrs["folder"])
        )
    return steps


def rescaled(steps, ratio):
    return math.ceil(steps * (PLANTED - 1) / max(ratio - 1, 0.02))


def one_comparison(old, new):
    """The verdict, the ratio and the seconds that it took."""
    folder, printed, began = common.new_folder(), io.StringIO(), time.perf_counter()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        launchlab(["compare", old, new, "--rerun", "-o", str(folder)])
    seconds = time.perf_counter() - began
    found = printed.getvalue().partition("At a threshold of 5%: 1 ")[2].split()[0]
    ratio = new_over_old(folder)
    print(f"  {found} at {ratio:.3f}, after {seconds:.0f} s", flush=True)
    return found, ratio, seconds


def rate(count, pairs, is_met, target):
    interval = binomtest(count, pairs).proportion_ci()
    bounds = f"[{interval.low:.0%}, {interval.high:.0%}]"
    return f"{count} of {pairs} {bounds} {verdict(is_met(count / pairs), target)}"


def calibrate(device, kernel, steps, pairs, *variable):
    workers = "in two workers" if variable else "in one worker"
    common.title(f"Verdicts on {kernel} {workers}, {pairs} comparisons of each kind", device)
    # A rerun takes only the settings from these, so no comparison shares a figure with another.
    old = stored_run(device, kernel, 0)
    same, slower = (stored_run(device, kernel, own, *variable) for own in (0, steps))
    identical, planted = common.in_turn(
        pairs, lambda: one_comparison(old, same), lambda: one_comparison(old, slower)
    )
    alike, apart = (Counter(found for found, _, _ in own) for own in (identical, planted))
    least_same = 0.9 if device.device_type == "gpu" else 0.7
    different = alike["faster"] + alike["slower"]
    print("identical, called different:", rate(different, pairs, lambda share: share <= 0.05, "5%"))
    print(
        "identical, called the same:",
        rate(alike["same"], pairs, lambda share: share >= least_same, f"{least_same:.0%}"),
    )
    found = sorted(ratio for _, ratio, _ in planted)
    actual = statistics.geometric_mean(found)
    print(
        f"{actual - 1:.1%} slower ({found[0] - 1:.1%} to {found[-1] - 1:.1%}), found:",
        rate(apart["slower"], pairs, lambda share: share >= 0.9, "90%"),
    )
    seconds = [own for _, _, own in identical + planted]
    print(
        f"seconds for each: {spread(seconds, 1)}, and at most {max(seconds):.1f}",
        verdict(max(seconds) <= 60, 60),
        flush=True,
    )


def main():
    device = common.devices()[0]
    for kernel in ["vector_add"] if device.device_type == "gpu" else ["vector_add", "busy"]:
        steps = planted_steps(device, kernel)
        calibrate(device, kernel, steps, PAIRS)
        if kernel == "vector_add" and VARIABLE_PAIRS:
            calibrate(device, kernel, steps, VARIABLE_PAIRS, "+env.EDITED=1")
