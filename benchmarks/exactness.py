"""The native engine against an independent C loop, and the cost of the headline command."""

import statistics

from benchmarks import common
from benchmarks.common import measure, on, ratios, spread, verdict

PAIRS, BATCHES, WARMUP_MS, SAMPLING_MS = 20, (1, 8, 64), 30, 100


def show_agreement(device, names, product, plain, pairs=PAIRS):
    """`product` and `plain` each run a process, and give a time for each name."""
    ours, theirs = (list(zip(*side, strict=True)) for side in common.in_turn(pairs, product, plain))
    allowed = 0.03 if device.device_type == "gpu" else 0.10
    for name, native, baseline in zip(names, ours, theirs, strict=True):
        each = ratios(native, baseline)
        is_met = abs(statistics.median(each) - 1) <= allowed
        print(
            f"{name}: {spread(each)} {verdict(is_met, f'within {allowed:.0%}')};"
            f" native {spread(native, 2)} µs, plain {spread(baseline, 2)} µs"
        )


def against_plain_c(device):
    common.title(f"Native engine over plain C, {PAIRS} alternating pairs of processes", device)
    floors = []

    def product():
        effort = "rounds=1", f"warmup_ms={WARMUP_MS}", f"budget_ms={SAMPLING_MS}"
        cells = measure(on(device), "batch=1,8,64", *effort, f"seed={len(floors)}")
        floors.append(cells.floor_ns.max())
        return cells.sort_values("batch").median_us.tolist()

    def plain():
        words = device.platform_name, WARMUP_MS, SAMPLING_MS, *BATCHES
        return [float(line) for line in common.output_of(common.plain_c(), *words).split()]

    show_agreement(device, [f"batch {batch:2}" for batch in BATCHES], product, plain)
    floor = statistics.median(floors)
    print(f"empty script: {floor:.0f} ns a sample {verdict(floor <= 100, '100 ns')}")


def headline_command():
    common.title("python -m runner -m sync=finish,flush batch=1,8,64 device=cpu, three times")
    costs = [
        common.command_cost("-m", "sync=finish,flush", "batch=1,8,64", "device=cpu")
        for _ in range(3)
    ]
    seconds, peak = statistics.median(c[0] for c in costs), max(max(c[1:3]) for c in costs)
    print(f"{seconds:.1f} s {verdict(seconds <= 15, '15 s')}")
    print(f"largest process {peak:.0f} MB {verdict(peak < 400, '400 MB')}")


def main():
    for device in common.devices():
        against_plain_c(device)
    if common.EMBEDDED.exists():
        headline_command()
