"""Do the verdicts of `compare --rerun` hold? Each comparison is a command of its own.

The slower side launches the same kernel on more work, chosen so that a sample takes 10% longer.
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

PAIRS, PLANTED, TUNING_STEPS = int(os.environ.get("BENCH_PAIRS", "20")), 1.1, 3
# By kernel: the key that adds work, its usual value, and one that is surely over 10% slower.
KNOBS = {"vector_add": ("kernel.items", 1024, 2**18), "busy": ("kernel.loops", 20_000, 40_000)}


def ratio_in(folder, first):
    """Of the other cell of a run, over the one that `first` picks."""
    results = Results([Path(folder)])
    bottom, top = sorted(results.ok, key=lambda row: not first(row))
    return results.ratio(top, bottom).value


def slower_value(words, key, usual, high):
    """By the secant method, from cells that take turns."""
    column, tried = key.replace(".", "_"), [(usual, 1.0)]
    value = high
    for _ in range(TUNING_STEPS):
        folder = measure(*words, f"{key}={usual},{value}", "rounds=3").attrs["folder"]
        tried.append((value, ratio_in(folder, lambda row: row[column] == usual)))
        low, low_ratio = max(point for point in tried if point[1] < PLANTED)
        high, high_ratio = min((p for p in tried if p[1] >= PLANTED), default=(4 * value, 2))
        value = low + (high - low) * (PLANTED - low_ratio) / (high_ratio - low_ratio)
        value = round(value / 256) * 256 if key == "kernel.items" else round(value)
    return value


def one_comparison(old, new):
    """The verdict, the ratio and the seconds that it took."""
    folder, printed, began = common.new_folder(), io.StringIO(), time.perf_counter()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        launchlab(["compare", old, new, "--rerun", "-o", str(folder)])
    seconds = time.perf_counter() - began
    found = printed.getvalue().partition("At a threshold of 5%: 1 ")[2].split()[0]
    return found, ratio_in(folder, lambda row: row["label"] == "old"), seconds


def rate(count, is_met, target):
    interval = binomtest(count, PAIRS).proportion_ci()
    bounds = f"[{interval.low:.0%}, {interval.high:.0%}]"
    return f"{count} of {PAIRS} {bounds} {verdict(is_met(count / PAIRS), target)}"


def calibrate(device, kernel):
    common.title(f"Verdicts on {kernel}, {PAIRS} comparisons of each kind", device)
    words, (key, usual, high) = (on(device), f"kernel={kernel}"), KNOBS[kernel]
    slow = slower_value(words, key, usual, high)
    # A rerun takes only the settings from these, so no comparison shares a figure with another.
    old, same, slower = (
        measure(*words, f"{key}={value}", "rounds=1").attrs["folder"]
        for value in (usual, usual, slow)
    )
    identical, planted = common.in_turn(
        PAIRS, lambda: one_comparison(old, same), lambda: one_comparison(old, slower)
    )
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
        f"{key}={slow}, which came to {actual - 1:.1%} slower, found:",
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
    for kernel in ["vector_add"] if device.device_type == "gpu" else KNOBS:
        calibrate(device, kernel)
