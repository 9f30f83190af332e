"""The CUDA backend against a plain CUDA C++ loop, and its graph against OpenCL's best."""

import itertools
import shutil
import statistics

import runner
from benchmarks import common
from benchmarks.common import ratios, spread, verdict
from benchmarks.exactness import PAIRS, SAMPLING_MS, WARMUP_MS, show_agreement
from runner.measuring.host.devices import list_devices

NAMES = "batch  1", "batch  8", "batch 64", "graph of 64"
CELLS = "sweep.cases=[{batch:[1,8,64]},{batch:64,dispatch:recorded}]"
LEAST_GAIN = 4


def against_plain_cuda(device):
    common.title(
        f"CUDA backend over plain CUDA C++, {PAIRS} alternating pairs of processes", device
    )
    program, seeds = common.cuda_program("plain_cuda"), itertools.count()

    def product():
        effort = "rounds=1", f"warmup_ms={WARMUP_MS}", f"budget_ms={SAMPLING_MS}"
        cells = common.measure("backend=cuda", CELLS, *effort, f"seed={next(seeds)}")
        assert cells.verified.all()
        return cells.median_us.tolist()

    def plain():
        *times, chevrons = map(float, common.output_of(program, WARMUP_MS, SAMPLING_MS).split())
        runtime_over_driver.append(chevrons / times[NAMES.index("batch 64")])
        return times

    runtime_over_driver = []
    show_agreement(device, NAMES, product, plain)
    print(f"in that program, <<<>>> over cuLaunchKernel at batch 64: {spread(runtime_over_driver)}")


def graph_against_opencl(device):
    common.title("OpenCL's best cost for a launch, over that in a CUDA graph of 64", device)
    ways = "{backend:opencl,batch:[64,1024],sync:[finish,poll],kernel.local_size:64}"
    cases = f"sweep.cases=[{ways},{{backend:cuda,batch:64,dispatch:recorded}}]"
    cells = common.measure(common.on(device), cases, "rounds=6")
    best = cells.loc[cells.groupby("backend").median_us.idxmin()].set_index("backend")
    rounds = runner.load(cells.attrs["folder"], table="rounds").sort_values("round")
    opencl, graph = (
        (own.sample_median_us / own.launches).tolist()
        for own in (rounds[rounds.cell_id == best.cell_id[name]] for name in ("opencl", "cuda"))
    )
    gain = ratios(opencl, graph)
    print(
        f"{spread(gain, 2)} {verdict(statistics.median(gain) >= LEAST_GAIN, LEAST_GAIN)};"
        f" OpenCL {spread(opencl, 2)} µs at batch {best.batch['opencl']},"
        f" graph {spread(graph, 2)} µs"
    )


def main():
    found = list_devices("cuda", {})
    if not (found.devices and shutil.which("nvcc")):
        print(f"\nCUDA is left out: {found.reason or 'its baseline needs nvcc'}")
    for device in found.devices[:1] if shutil.which("nvcc") else ():
        against_plain_cuda(device)
        graph_against_opencl(device)
