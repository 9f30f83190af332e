"""A solver and a loop that allocates against the same by hand, and what a cold cache changes."""

import itertools
import shutil

from benchmarks import common
from benchmarks.exactness import WARMUP_MS, show_agreement
from runner.measuring.host.devices import list_devices

EXAMPLES = common.HERE.parent / "examples"
PAIRS, SAMPLING_MS = 12, 200  # a sample takes milliseconds, and each cell has a process
ALLOCATING = "protocol:sequence,sequence:allocating,kernel:stage,kernel.items:1048576"
CELLS = {
    "solver": "{protocol:sequence,sequence:poisson,kernel:laplace}",
    "allocating": f"{{{ALLOCATING}}}",
    "from a pool": f"{{{ALLOCATING},memory:pool}}",
}


def side_by_side(device, backend, names, plain):
    """`plain` times the case of a number by hand."""
    common.title(f"backend={backend} over the same by hand, {PAIRS} alternating pairs", device)
    seeds = itertools.count()

    def product():
        words = "--config-dir", str(EXAMPLES), f"backend={backend}", common.on(device)
        effort = "rounds=1", f"warmup_ms={WARMUP_MS}", f"budget_ms={SAMPLING_MS}"
        cases = f"sweep.cases=[{','.join(map(CELLS.get, names))}]"
        cells = common.measure(*words, cases, *effort, f"seed={next(seeds)}")
        assert cells.verified.all()
        return cells.sample_median_us.tolist()

    def by_hand():
        return [float(plain(case)) for case in range(len(names))]

    show_agreement(device, names, product, by_hand, PAIRS)


def cold_over_warm(device, backend):
    common.title(f"backend={backend}: a cold cache over a warm one", device)
    kernels = "{kernel:empty},{kernel:vector_add,kernel.items:2097152}"
    words = f"backend={backend}", common.on(device), f"sweep.cases=[{kernels}]", "cache=warm,cold"
    cells = common.measure(*words, "rounds=6")
    for (kernel, items), pair in cells.groupby(["kernel", "work_items"]):
        warm, cold = (pair[pair.cache == state].iloc[0] for state in ("warm", "cold"))
        print(
            f"{kernel}, {items:,} items: {cold.median_us / warm.median_us:.3f};"
            f" warm {warm.median_us:.2f} µs [{warm.ci_low_us:.2f}, {warm.ci_high_us:.2f}],"
            f" cold {cold.median_us:.2f} [{cold.ci_low_us:.2f}, {cold.ci_high_us:.2f}]"
        )


def through_opencl(device):
    words = common.plain_c("plain_host"), device.platform_name, WARMUP_MS, SAMPLING_MS
    names = list(CELLS)[:2]
    side_by_side(
        device, "opencl", names, lambda n: common.output_of(*words, EXAMPLES / "kernel", n)
    )


def through_cuda(device):
    words = common.cuda_program("plain_host"), WARMUP_MS, SAMPLING_MS
    side_by_side(device, "cuda", list(CELLS), lambda case: common.output_of(*words, case))


def main():
    for device in common.devices():
        through_opencl(device)
        if device.is_gpu:
            cold_over_warm(device, "opencl")
    for device in list_devices("cuda", {}).devices[:1] if shutil.which("nvcc") else ():
        through_cuda(device)
        cold_over_warm(device, "cuda")
