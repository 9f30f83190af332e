"""The calls that each step becomes, against a fake driver that runs no kernel."""

import json
import os
import subprocess
import sys
from collections import defaultdict

import pytest

from runner.backends.cuda.spec import SPEC
from runner.measuring.host.units import process_key
from tests.support import ROOT, cli, measure, plan

LAUNCH = "launch 10064"  # one block of 64
STAGE = "protocol=sequence kernel=stage sequence="
CALLS = {
    "kernel.items=1 sync.wait=block queue.priority=high": ["launch 10001", "finish 0"],
    "batch=2": [LAUNCH, LAUNCH, "finish 0"],
    "batch=2 sync=event": [LAUNCH, LAUNCH, "record 0", "await_event 0"],
    "sync=poll": [LAUNCH, "record 0", "query 0"],
    "sync=callback": [LAUNCH, "host_function 0"],
    "batch=2 dispatch=gated": ["wait_value 1", LAUNCH, LAUNCH, "finish 0"],
    "batch=9 dispatch=recorded": ["replay 0", "finish 0"],
    "queue.profiling=true": ["record 0", LAUNCH, "record 0", "finish 0"],
    "kernel.items=771": ["launch 10771", "finish 0"],
    "kernel.items=4096": ["launch 160256", "finish 0"],
    "protocol=sequence": ["copy 256", "copy 256", LAUNCH, "copy 256", "finish 0"],
    f"{STAGE}allocating memory=device,pool": 8
    * ["alloc 256", LAUNCH, LAUNCH, "finish 0", "free 0"],
    f"{STAGE}prefetched,host_tasks,tile_as_rectangle memory=shared": None,
    f"{STAGE}one_stage early_launch=true": ["copy 256", "early 10064", "copy 256", "finish 0"],
    "experiment=poisson control=host,device early_launch=true": None,
    "experiment=cooling control=device dispatch=recorded": None,
    "experiment=search dispatch=recorded recording=ahead,again,update": None,
    "experiment=cooling part=commands dispatch=enqueue,recorded early_launch=false,true": None,
    f"{STAGE}one_stage part=transfers": ["copy 256", "copy 256", "finish 0"],
    f"{STAGE}one_stage part=round_trip dispatch=recorded": ["replay 0", "finish 0"],
    f"{STAGE}one_stage part=round_trip": ["launch 10001", "finish 0"],
    f"{STAGE}tile_as_rectangle dispatch=gated memory=shared": None,
    "experiment=blur reset=true": None,
    "experiment=layers,particles,stencil,elimination,search": None,
    f"memory={','.join(SPEC.memories)} protocol=transfer access=copy host_memory=pinned": None,
    "protocol=graph graph.iterations=2 queue.count=3": None,
}
REFUSED = {
    "queue=out_of_order": "a CUDA stream keeps its order",
    "dispatch=gated batch=257": "at most 256 launches",
    f"{STAGE}tile_as_rectangle dispatch=gated memory=host": "hold the copy from grid to tile",
    "protocol=transfer access=map": "CUDA maps nothing",
    "kernel.global_offset=[1]": "no global offset",
    f"{STAGE}prefetched": "prefetches only managed memory",
    "kernel.via=spirv": "no SPIR-V",
    "kernel=empty kernel.global_size=[1,65537]": "past CUDA's",
    "kernel.options=-cl-opt-disable": "no counterpart",
    "memory=shared kernel.items=100000000": "of managed memory are more than",
}


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory, nvrtc):
    folder = tmp_path_factory.mktemp("fake")
    source = ROOT / "tests" / "fixtures" / "fake_cuda.c"
    build = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source]
    subprocess.run([*build, "-o", folder / "libcuda.so.1"], check=True)
    return {"LD_LIBRARY_PATH": str(folder), "FAKE_CUDA_LOG": str(folder / "log")}


@pytest.fixture(scope="module")
def replayed(fake_driver):
    command = [sys.executable, "-m", "tests.cuda.replaying", *CALLS, *REFUSED]
    printed = subprocess.check_output(command, env=os.environ | fake_driver, cwd=ROOT)
    found = defaultdict(list)
    for sweep, cell in map(json.loads, printed.splitlines()):
        found[sweep].append(cell)
    return found


@pytest.mark.parametrize("sweep", CALLS)
def test_both_engines_make_the_calls_that_a_program_would(replayed, sweep):
    assert replayed[sweep]
    for native, python in replayed[sweep]:
        assert native == python == (CALLS[sweep] or python)
        assert native


@pytest.mark.parametrize("sweep", REFUSED)
def test_what_cuda_lacks_is_unsupported(replayed, sweep):
    assert REFUSED[sweep] in replayed[sweep][0]


def test_a_card_that_runs_nothing_is_found_out(tmp_path, fake_driver, monkeypatch, intel):
    for name, value in fake_driver.items():
        monkeypatch.setenv(name, value)
    summary = measure(tmp_path, "experiment=cross_device", "kernel=ray_angles", "kernel.items=16")
    assert set(summary[summary.backend == "cuda"].status) == {"wrong_result"}


@pytest.mark.parametrize("lack", ["card", "extra"])
def test_without_cuda_its_cells_say_why_and_studies_leave_it_out(
    tmp_path, monkeypatch, intel, lack
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if lack == "extra":
        (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['cuda'] = None")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    study = "experiment=cross_device", "kernel=ray_angles", "kernel.items=16", "device=cpu"
    assert set(measure(tmp_path, *study).backend) == {"opencl", "numpy"}
    summary = measure(tmp_path, *study, "backend=cuda")
    assert set(summary.status) == {"unsupported"}
    assert {"card": "NVIDIA GPU", "extra": '".[cuda]"'}[lack] in summary.reason[0]


def test_cells_that_need_another_stream_do_not_share_a_worker():
    tasks = plan(
        "backend=cuda", "batch=1,2", "queue.priority=null,high", "sync.wait=null,block"
    ).tasks
    assert len(set(map(process_key, tasks))) == 4


def test_a_card_that_nvrtc_cannot_build_for_says_so(fake_driver):
    printed = cli("devices", env=fake_driver | {"FAKE_CUDA_IS_OLD": "1"}).stdout
    assert "has compute capability 7.0, and this NVRTC starts at compute capability 7.5" in printed
