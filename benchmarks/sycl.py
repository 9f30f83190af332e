"""SYCL cells against the same loops in plain SYCL C++, on Intel's CPU runtime."""

import itertools
import os
import shutil
import sys

from benchmarks import common
from benchmarks.exactness import PAIRS, SAMPLING_MS, WARMUP_MS, show_agreement
from runner.measuring.host.devices import list_devices

BATCHES = (1, 64)
WAYS = {
    "usm": ["memory=device"],
    "accessor": ["memory=accessor", "kernel.entry=with_accessors"],
    "graph": ["dispatch=recorded"],
}


def plain_program():
    program, libraries = common.SCRATCH / "plain_sycl", f"{sys.prefix}/lib"
    common.output_of(
        *("g++", "-std=c++17", "-O2", "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING"),
        *("-isystem", f"{sys.prefix}/include", common.HERE / "plain_sycl.cpp", "-o", program),
        *(f"-L{libraries}", "-lsycl", f"-Wl,-rpath,{libraries}"),
    )
    return program


def against_plain_sycl(device, program, way):
    seeds = itertools.count()

    def product():
        cells = common.measure(
            *("--config-dir", str(common.HERE / "configs"), "kernel=sycl_add", *WAYS[way]),
            *("backend=sycl", common.on(device), f"batch={','.join(map(str, BATCHES))}"),
            *("rounds=1", f"warmup_ms={WARMUP_MS}", f"budget_ms={SAMPLING_MS}"),
            f"seed={next(seeds)}",
        )
        assert cells.verified.all()
        return cells.sort_values("batch").median_us.tolist()

    def plain():
        printed = common.output_of(program, way, WARMUP_MS, SAMPLING_MS, *BATCHES)
        return list(map(float, printed.split()))

    show_agreement(device, [f"{way}, batch {batch}" for batch in BATCHES], product, plain)


def main():
    found = list_devices("sycl", {}).devices
    devices = [d for d in found if d.device_type == "cpu" and d.platform_name.startswith("Intel")]
    if not (devices and shutil.which("g++")):
        print("\nSYCL is left out: it needs the extras cpu and sycl, and g++")
        return
    common.title(f"Native engine over plain SYCL C++, {PAIRS} alternating pairs", devices[0])
    os.environ.setdefault("SYCL_CACHE_PERSISTENT", "1")
    program = plain_program()
    for way in WAYS:
        against_plain_sycl(devices[0], program, way)
