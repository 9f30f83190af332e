"""Queued to started, beside clpeak's "kernel launch latency", which is the mean of the same."""

import re
import shutil

import runner
from benchmarks import common
from benchmarks.common import measure, on, ratios, spread

TURNS = 6
GROUP = 256  # clpeak launches one work-group of this size for each compute unit


def _clpeak(*options):
    """Each platform that it ran on, in order, with its latency."""
    printed = common.output_of("clpeak", "--kernel-latency", *options)
    return re.findall(r"Platform: (.*)\n[\s\S]*?Kernel launch latency : ([\d.]+)", printed)


def side_by_side(device, platform_index):
    items = device.compute_units * GROUP
    common.title(f"Mean queued to started, {items} work-items, {TURNS} turns each", device)

    def product():
        sizes = f"kernel.items={items}", f"kernel.local_size=[{GROUP}]"
        cell = measure(on(device), *sizes, "queue.profiling=true", "rounds=1", "samples=5000")
        events = runner.load(cell.attrs["folder"], table="events")
        return events.queued_to_started_ns[~events.warmup].mean() / 1000

    def clpeak():
        return float(_clpeak("--platform", platform_index, "--device", 0)[0][1])

    ours, theirs = common.in_turn(TURNS, product, clpeak)
    print(
        f"ours {spread(ours, 2)} µs, clpeak {spread(theirs, 2)} µs: "
        f"{spread(ratios(ours, theirs), 2)}"
    )


def main():
    if not shutil.which("clpeak"):
        common.title("clpeak is not installed, so that comparison is skipped")
        return
    platforms = [name for name, _ in _clpeak()]
    for device in common.devices():
        if device.platform_name in platforms:
            side_by_side(device, platforms.index(device.platform_name))
        else:
            common.title("clpeak's OpenCL loader does not see this driver", device)
