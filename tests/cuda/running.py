"""Runs one kernel once, through a backend or as translated C++ on the host."""

import ctypes
import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from runner import backends
from runner.backends.cuda import translation, units
from runner.backends.workspace import Workspace
from runner.measuring.engines import engine_for
from runner.measuring.host.devices import choose
from runner.measuring.worker.measure import prepare_script, target_of
from runner.programs.sources import with_macros
from runner.script.data import initial_data
from runner.script.parts import bind
from tests.support import ROOT, own_kernel, plan


def _planned(words):
    planned = plan(*words[2:], folder=words[1])
    (task,) = planned.tasks
    return task, planned.inputs


def _on_a_device(words):
    task, inputs = _planned(words)
    driver = backends.load(task.config.backend)
    (device,) = choose([info for info, _ in driver.find_devices().usable], task.choice)
    backend = driver.open(device.device_slot, inputs)
    script, layout = prepare_script(task.config, target_of(backend))
    workspace = Workspace(backend, script, task.config.queue, check_signatures=False)
    engine_for(backend.spec, "native")(workspace, layout).run(1)
    return {name: workspace.read(name) for name in script.buffers}


class Device:
    """It has a process of its own, as a worker does."""

    def __init__(self, *words):
        self.words = words
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def start(self, words):
        """Returns a function that waits for each buffer's contents."""
        return self._process.submit(_on_a_device, [*words, *self.words]).result

    def close(self):
        self._process.shutdown()


class Host:
    """For a kernel that takes only buffers, and whose work-items do not meet."""

    def start(self, words):
        task, inputs = _planned(words)
        kernel, library = task.config.kernel, words[1] / "translated.so"
        unit = units.unit_of(kernel, with_macros(kernel, inputs[kernel.source]))
        passed = ", ".join(f"buffers[{number}]" for number in range(len(kernel.buffers)))
        caller = f"""namespace {translation.NAMESPACE} {{ extern "C" void run(void **buffers) {{
            for (blockIdx.x = 0; blockIdx.x < {kernel.global_size[0]}; blockIdx.x++) k({passed});
        }} }}"""
        shim = ROOT / "tests" / "fixtures" / "cuda_on_the_host.h"
        flags = ["-std=c++20", "-w", "-fpermissive", "-fwrapv", "-ffp-contract=off"]
        flags += [flag for flag in unit.all_flags if flag.startswith("-D")]
        command = ["g++", *flags, "-include", shim, "-shared", "-fPIC", "-xc++", "-", "-o", library]
        done = subprocess.run(
            command, input=f"{unit.code}\n{caller}", text=True, capture_output=True
        )
        assert not done.returncode, done.stderr[:3000]
        buffers = {}
        bind(task.config.kernel, {}, "device", buffers)
        arrays = {name: initial_data(buffer, inputs) for name, buffer in buffers.items()}
        addresses = (ctypes.c_void_p * len(arrays))(*(own.ctypes.data for own in arrays.values()))
        ctypes.CDLL(library).run(addresses)
        return lambda: arrays

    def close(self):
        pass


def outputs_of(sides, folder, source, inputs, rows, items):
    """Each side's `out`: `rows` rows of a ulong for each work-item. `inputs` are (type, array)."""
    args = {
        name: {"type": kind, "access": "read", "length": len(array), "init": f"{name}.npy"}
        for name, (kind, array) in inputs.items()
    }
    args["out"] = {"type": "ulong", "length": rows * items}
    words = own_kernel(folder, source, f"items: {items}\nargs: {args}")
    for name, (_, array) in inputs.items():
        np.save(words[1] / "kernel" / f"{name}.npy", array)
    waits = [side.start(words) for side in sides]
    return [wait()["out"].reshape(rows, items) for wait in waits]
