"""An exported program makes the driver calls that its cell does, with the same values."""

import itertools
import os
import re
import subprocess
import sys

import pytest

from runner import backends
from runner.backends.spec import DeviceInfo
from runner.backends.writing import MeasuredCell
from runner.errors import Unsupported
from runner.export.functions import Functions
from runner.script.steps import DriverStep, Step
from tests.cuda.test_calls import fake_driver  # noqa: F401
from tests.export.logging_calls import SAMPLE
from tests.export.test_programs import make
from tests.sequences import hosts_steps, random_loops
from tests.support import ROOT, own_kernel, plan, script

SEEDS = range(8)
LOOPS = "protocol=sequence kernel=k sequence=" + ",".join(f"s{seed}" for seed in SEEDS)
FEW = "protocol=sequence kernel=k sequence=s1,s2,work"
HOSTS = "protocol=sequence kernel=k sequence=computing,settling,rectangles,tiles,tasks,prepared"
HOSTS += ",feeding"
CONTROLLED = "protocol=sequence kernel=k sequence=computing,settling control=device"
ON_A_CARD = [
    "protocol=sequence kernel=k sequence=allocating memory=device,pool,shared",
    "protocol=sequence kernel=k sequence=prefetching memory=shared",
    "protocol=sequence kernel=k sequence=settling control=device dispatch=recorded look_every=4",
    "protocol=sequence kernel=k sequence=computing early_launch=true control=host,device",
    "protocol=sequence kernel=k sequence=computing dispatch=recorded recording=again,update",
]
SWEEPS = [
    LOOPS,
    f"{FEW} sync=poll,event",
    f"{FEW} dispatch=fused",
    "protocol=sequence kernel=k sequence=work dispatch=gated",
    "protocol=sequence kernel=k sequence=s1 queue.profiling=true",
    "protocol=graph kernel=vector_add graph.iterations=4 queue.count=2 queue.profiling=false",
    "sync=flush sync.window=3 batch=2",
    "protocol=transfer",
]


def logged(tmp_path, env, words, sweeps, hosts_sweeps):
    """Each cell's folder, which has its calls and its program."""
    loops = {f"s{seed}": random_loops.random_loop(seed) for seed in SEEDS}
    loops["work"] = random_loops.random_loop(3, random_loops.WORK)
    _, configs, *_ = own_kernel(tmp_path, random_loops.SOURCE, random_loops.DESCRIPTION, **loops)
    _, hosts, *_ = hosts_steps.loops(tmp_path / "hosts", *hosts_steps.LOOPS)
    command = sys.executable, "-m", "tests.export.logging_calls", tmp_path / "cells"
    for folder, listed in ((configs, sweeps), (hosts, hosts_sweeps)):
        whole = (f"{' '.join(words)} {sweep}" for sweep in listed)
        subprocess.run([*command, folder, *whole], env=env, cwd=ROOT, check=True)
    return sorted((tmp_path / "cells").iterdir())


def calls_of_program(folder, env):
    (log := folder / "its calls").write_text("")
    names = {"CALL_LOG": str(log), "FAKE_CUDA_LOG": str(log)}
    subprocess.run(folder / "program", env=env | names, cwd=folder, check=True, timeout=60)
    return log.read_text()


def of_the_sample(log):
    """A launch has its kernel's arguments, and objects are numbered in order of their use."""
    arguments, windows, lines = {}, {}, []
    for line in log.splitlines():
        verb, *words = (windows.get(word, word) for word in line.split())
        if verb == "window":
            windows[line.split()[1]] = words[1]
        elif verb == "set":
            arguments.setdefault(words[0], {})[words[1]] = words[2]
        given = sorted(arguments.get(words[0], {}).items()) if verb == "launch" else ""
        lines = [] if line == SAMPLE else [*lines, f"{verb} {words} {given}"]
    numbers = {}
    text = re.sub(
        r"@\w+", lambda at: f"@{numbers.setdefault(at[0], len(numbers))}", "\n".join(lines)
    )
    groups = itertools.groupby(text.splitlines())
    return [call for line, same in groups for call in ([line] if line.startswith("poll") else same)]


@pytest.mark.slow
def test_through_opencl(tmp_path, intel):
    layer, source = tmp_path / "layer.so", ROOT / "tests/fixtures/call_log.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{sys.prefix}/include", source, "-o", layer], check=True
    )
    env = os.environ | {"OPENCL_LAYERS": str(layer), "CALL_LOG": str(tmp_path / "log")}
    folders = logged(tmp_path, env, intel, [*SWEEPS, f"{FEW} access=map"], [HOSTS, CONTROLLED])
    assert len(folders) > 20
    for folder in folders:
        done = make(folder, "CFLAGS=-Wall -Werror -Wno-unused", "program")
        assert done.returncode == 0, done.stderr
        cells = of_the_sample((folder / "calls").read_text())
        assert any(call.startswith("launch") for call in cells)
        assert of_the_sample(calls_of_program(folder, env)) == cells, (folder / "sweep").read_text()


FORWARD = """
    int {0}(long a, long b, long c, long d, long e, long f, long g, long h) {{
        int (*function)(long, long, long, long, long, long, long, long);
        cuGetProcAddress_v2("{0}", (void **)&function, 0, 0, 0);
        return function(a, b, c, d, e, f, g, h);
    }}"""


@pytest.mark.slow
def test_through_cuda_with_a_fake_driver(tmp_path, fake_driver):  # noqa: F811
    env = os.environ | fake_driver | {"CALL_LOG": fake_driver["FAKE_CUDA_LOG"]}
    sweeps = [*SWEEPS[:-1], f"{FEW} dispatch=recorded"]
    folders = logged(tmp_path, env, ["backend=cuda"], sweeps, [HOSTS, *ON_A_CARD])
    assert len(folders) > 20
    for folder in folders:
        done = make(folder, "CFLAGS=-Wall -Werror -Wno-unused", "main.o")
        assert done.returncode == 0, done.stderr
        needed = subprocess.check_output(["nm", "-u", folder / "main.o"], text=True)
        forwards = "".join(map(FORWARD.format, re.findall(r"\bcu[A-Z]\w+", needed)))
        fake = (ROOT / "tests/fixtures/fake_cuda.c").read_text()
        (folder / "driver.c").write_text(fake + forwards)
        assert make(folder, "DRIVER=driver.c", "program").returncode == 0
        cells, programs = (
            [line for line in log.partition(SAMPLE)[2].splitlines() if line]
            for log in ((folder / "calls").read_text(), calls_of_program(folder, env))
        )
        assert cells
        assert programs == cells, (folder / "sweep").read_text()


class HostsNewStep(Step):
    pass


class DriversNewStep(DriverStep):
    pass


@pytest.mark.parametrize("backend", [name for name in backends.NAMES if backends.writer(name)])
@pytest.mark.parametrize("step", [HostsNewStep(), DriversNewStep()])
def test_a_step_that_has_no_code_is_an_error(backend, step):
    planned, device = (
        plan(f"backend={backend}"),
        DeviceInfo("made up", "card", "1", "gpu", ":0", "0"),
    )
    cell = MeasuredCell(planned.tasks[0].config, script(), planned.inputs, device, "")
    with pytest.raises(Unsupported, match=f"no code for the step {type(step).__name__}"):
        Functions(backends.writer(backend)(cell), {}).body([step])
