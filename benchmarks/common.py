"""What the benchmarks share."""

import contextlib
import functools
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyopencl

import runner
from runner.__main__ import main as launchlab
from runner.measuring.host.devices import choose, list_devices
from runner.runs.store.median import median_interval
from runner.settings.schema import Device

HERE = Path(__file__).parent
_scratch = tempfile.TemporaryDirectory(prefix="launchlab-bench-")
SCRATCH = Path(_scratch.name)
EMBEDDED = Path(sys.prefix, "lib", "libintelocl.so")


def new_folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


def devices():
    """The first device of each platform, or those that BENCH_DEVICE matches."""
    choice = Device("all", os.environ.get("BENCH_DEVICE"))
    found = choose(list_devices("opencl", {}).devices, choice)
    return [device for device in found if device.device_slot.endswith(":0")]


def on(device):
    return f"device.match={device.platform_name}"


def title(text, device=None):
    where = f": {device.device_name}, {device.platform_name}" if device else ""
    print(f"\n== {text}{where}", flush=True)


def sweep(*overrides):
    """Its cells may be refused."""
    with contextlib.redirect_stderr(io.StringIO()):
        return runner.run([*overrides, f"output={new_folder()}"])


def measure(*overrides):
    summary = sweep(*overrides)
    assert (summary.status == "ok").all(), summary.reason.dropna().tolist()
    return summary


def output_of(*command):
    env = dict(os.environ)
    if EMBEDDED.exists():
        drivers = [env.get("OCL_ICD_FILENAMES"), str(EMBEDDED)]
        env["OCL_ICD_FILENAMES"] = ":".join(filter(None, drivers))
    words = list(map(str, command))
    return subprocess.run(words, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def plain_c(name="plain_launch"):
    """Built against pyopencl's loader, so that both sides see the same drivers."""
    program = SCRATCH / name
    bundled = next(Path(pyopencl.__file__).parent.glob(".libs/libOpenCL*"), None)
    link = [bundled, f"-Wl,-rpath,{bundled.parent}"] if bundled else ["-lOpenCL"]
    output_of("cc", "-O2", "-pthread", HERE / f"{name}.c", "-o", program, *link, "-lm")
    return program


def cuda_program(name):
    program = SCRATCH / f"{name}_cuda"
    output_of("nvcc", "-O2", "-arch=native", HERE / f"{name}.cu", "-o", program, "-lcuda")
    return program


def exported(run, cell_id):
    """The folder of that cell's program, built."""
    folder = new_folder()
    with contextlib.redirect_stdout(io.StringIO()):
        assert (
            launchlab(["export", str(run), "--where", f"cell_id={cell_id}", "-o", str(folder)]) == 0
        )
    output_of("make", "-s", "-C", folder, "program")
    return folder


def median_us_of(program):
    return float(output_of(program / "program").split()[-1])


def in_turn(count, *contenders):
    """Each contender's results. They take turns, and who goes first changes every time."""
    results = [[] for _ in contenders]
    for turn in range(count):
        for offset in range(len(contenders)):
            index = (turn + offset) % len(contenders)
            results[index].append(contenders[index]())
    return results


def spread(values, digits=3):
    low, high = median_interval(values)
    bounds = "" if low is None else f" [{low:.{digits}f}, {high:.{digits}f}]"
    return f"{statistics.median(values):.{digits}f}{bounds}"


def ratios(tops, bottoms):
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def verdict(is_met, target):
    return f"(target {target}: {'met' if is_met else 'MISSED'})"


def command_cost(*overrides):
    """Seconds, the parent's peak MB, the largest worker's peak MB, and the folder."""
    folder = new_folder()
    program = (
        "import re, resource, sys; from runner.__main__ import main; status = main(sys.argv[1:]);"
        "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1],"
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    )
    began = time.perf_counter()
    command = [sys.executable, "-c", program, *map(str, overrides)]
    command += [] if overrides[0] in ("report", "history", "capture") else [f"output={folder}"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    parent, worker = (int(kib) * 1024 / 1e6 for kib in printed.split()[-2:])
    return time.perf_counter() - began, parent, worker, folder
