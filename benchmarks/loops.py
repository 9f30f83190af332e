"""A loop whose arguments change, and two threads, against the same in plain C."""

import itertools

from benchmarks import common
from benchmarks.exactness import PAIRS, SAMPLING_MS, WARMUP_MS, show_agreement

NAMES = "16 changing launches", "2 threads, 1 queue", "2 threads, 2 queues"


def side_by_side(device):
    common.title(f"Loops and threads over plain C, {PAIRS} alternating pairs of processes", device)
    seeds = itertools.count()

    def product():
        words = "--config-dir", str(common.HERE / "configs"), "experiment=loops", common.on(device)
        effort = "rounds=1", f"warmup_ms={WARMUP_MS}", f"budget_ms={SAMPLING_MS}"
        cells = common.measure(*words, *effort, f"seed={next(seeds)}")
        assert cells.verified.all()
        return cells.sample_median_us.tolist()

    def plain():
        words = common.plain_c("plain_loops"), device.platform_name, WARMUP_MS, SAMPLING_MS
        return [float(common.output_of(*words, case)) for case in range(len(NAMES))]

    show_agreement(device, NAMES, product, plain)


def main():
    for device in common.devices():
        side_by_side(device)
