"""Do the verdicts of `compare --rerun` hold? Each comparison is a command of its own.

The slower side has a longer kernel, chosen so that a sample takes 10% longer.
BENCH_PAIRS sets how many comparisons each figure rests on.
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
LOOPS, FAR_OFF = 20_000, 0.015


def keys_of(kernel, steps=0):
    """Of a kernel that is so many steps longer than usual."""
    if kernel == "busy":
        return {"kernel.loops": LOOPS + steps}
    edited = {"kernel.file": f"'{common.HERE}/slow_add.cl'", "kernel.options": f"'-DDELAY={steps}'"}
    return edited if steps else {}


def stored_run(device, kernel, steps=0):
    words = (f"{key}={value}" for key, value in keys_of(kernel, steps).items())
    return measure(on(device), f"kernel={kernel}", *words, "rounds=1").attrs["folder"]


def new_over_old(folder):
    results = Results([Path(folder)])
    new, old = sorted(results.ok, key=lambda row: row["label"])
    return trimmed(results.rounds(new), results.rounds(old)).value


def planted_steps(device, kernel):
    """Each try scales the steps by how far its slowdown is from the one that is wanted."""
    steps = 500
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
    return found, new_over_old(folder), seconds


def rate(count, is_met, target):
    interval = binomtest(count, PAIRS).proportion_ci()
    bounds = f"[{interval.low:.0%}, {interval.high:.0%}]"
    return f"{count} of {PAIRS} {bounds} {verdict(is_met(count / PAIRS), target)}"


def calibrate(device, kernel):
    common.title(f"Verdicts on {kernel}, {PAIRS} comparisons of each kind", device)
    steps = planted_steps(device, kernel)
    # A rerun takes only the settings from these, so no comparison shares a figure with another.
    old, same, slower = (stored_run(device, kernel, own) for own in (0, 0, steps))

    def with_a_slowdown():
        """A shared host's speed wanders, so the next one is tuned anew if this one was far off."""
        nonlocal steps, slower
        _, ratio, _ = result = one_comparison(old, slower)
        if abs(ratio - PLANTED) > FAR_OFF:
            steps = (steps + rescaled(steps, ratio)) // 2
            slower = stored_run(device, kernel, steps)
        return result

    identical, planted = common.in_turn(PAIRS, lambda: one_comparison(old, same), with_a_slowdown)
    alike, apart = (Counter(found for found, _, _ in own) for own in (identical, planted))
    least_same = 0.9 if device.device_type == "gpu" else 0.7
    different = alike["faster"] + alike["slower"]
    print("identical, called different:", rate(different, lambda share: share <= 0.05, "5%"))
    print(
        "identical, called the same:",
        rate(alike["same"], lambda share: share >= least_same, f"{least_same:.0%}"),
    )
    actual = math.exp(statistics.mean(math.log(ratio) for _, ratio, _ in planted))
    print(
        f"{actual - 1:.1%} slower, found:",
        rate(apart["slower"], lambda share: share >= 0.9, "90%"),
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
        calibrate(device, kernel)
