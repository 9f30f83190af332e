"""Builds and runs exported programs, with no Python on their path."""

import os
import re
import subprocess

import pytest

from runner.__main__ import main
from runner.backends.cuda.spec import SPEC as CUDA
from runner.backends.spec import DeviceInfo
from runner.export.program import Origin, write_program
from tests.cuda.test_building import LANGUAGE
from tests.strategies import controlled_loops
from tests.strategies.test_rewrites import ADD, ADD_ARGS, EXAMPLES, MIXED, MIXED_ARGS, STAGES
from tests.support import measure, own_kernel, plan, write

# Each protocol, and each way to dispatch, to wait and to reach the data.
PROTOCOLS = [
    "{sync:flush,sync.window:2,batch:2,threads:2,queue.count:2}",
    "{dispatch:[recorded,fused],kernel:increment,batch:3,sync:event}",
    "{protocol:pingpong,dispatch:[gated,resident],sync:spin}",
    "{protocol:transfer,transfer.direction:[to_host,to_device],host_memory:pinned}",
    "{protocol:graph,kernel:vector_add,queue.count:2}",
    "{protocol:coldstart}",
]
STRATEGIES = [
    "{}",
    "{dispatch:[enqueue,recorded,fused],sync:spin}",
    "{dispatch:gated,sync:poll}",
    "{dispatch:fused,sync:callback,idle_us:5}",
    "{dispatch:resident,reset:[false,true]}",
]


def cases(listed):
    return f"sweep.cases=[{','.join(listed)}]"


def export(summary, cell_id, folder):
    words = summary.attrs["folder"], "--where", f"cell_id={cell_id}", "-o", str(folder)
    assert main(["export", *words]) == 0
    return folder


def make(folder, *words):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = "make", "-s", "-C", folder, "CFLAGS=-Wall -Werror", "CXXFLAGS=-O0", *words
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def assert_each_runs(summary, tmp_path):
    assert set(summary.status) == {"ok"}, summary.reason.dropna().tolist()
    for cell_id in summary.cell_id:
        done = make(export(summary, cell_id, tmp_path / cell_id), "run")
        assert done.returncode == 0, done.stderr
        assert float(re.fullmatch(r"median_us (\S+)\n", done.stdout)[1]) > 0


def test_each_protocol(tmp_path, device):
    assert_each_runs(measure(tmp_path, *device, cases(PROTOCOLS)), tmp_path)


def test_each_strategy(tmp_path, device):
    assert_each_runs(measure(tmp_path, *device, *STAGES, cases(STRATEGIES)), tmp_path)


def test_images_windows_structs_and_loops_that_end(tmp_path, device):
    words = "experiment=blur,layers,particles,search", "samples=1"
    assert_each_runs(measure(tmp_path, *device, *EXAMPLES, *words), tmp_path)


CONTROL = [
    "{sequence:[counting_down,moving,converging],control:device,dispatch:recorded}",
    "{sequence:[feeding_back,folding],control:device}",
    "{sequence:[feeding_back,moving],dispatch:recorded,recording:again}",
]


def test_loops_with_less_of_the_host(tmp_path, driver):
    *words, _ = controlled_loops.loops(tmp_path, *controlled_loops.LOOPS)
    is_slow_to_build = "backend=sycl" in driver
    listed = [CONTROL[2].replace("feeding_back,", "")] if is_slow_to_build else CONTROL
    assert_each_runs(measure(tmp_path, *driver, *words, cases(listed)), tmp_path)


@pytest.mark.gpu
def test_early_launches_and_updated_graphs(tmp_path, cuda):
    *words, _ = controlled_loops.loops(tmp_path, *controlled_loops.LOOPS)
    ways = CONTROL[0], "{sequence:feeding_back,dispatch:recorded,recording:update}"
    assert_each_runs(measure(tmp_path, *cuda, *words, cases(ways), "early_launch=true"), tmp_path)


def test_maps_on_pocl(tmp_path, pocl):
    own = *own_kernel(tmp_path, MIXED, MIXED_ARGS), "protocol=pingpong", "access=map"
    words = "memory=host_ptr,shared", "queue=out_of_order"
    assert_each_runs(measure(tmp_path, *pocl, *own, *words), tmp_path)


@pytest.mark.parametrize(
    "case",
    [
        "{dispatch:recorded,sync:callback,kernel.via:spirv,queue.events:false}",
        "{memory:accessor,access:map,dispatch:fused}",
        "{dispatch:resident}",
        "{protocol:graph,queue:out_of_order,sync:poll}",
        "{protocol:transfer}",
        "{protocol:launch,sync:spin,batch:2}",
    ],
)
@pytest.mark.slow
def test_sycl(tmp_path, sycl, case):
    loop = () if "protocol" in case else STAGES
    assert_each_runs(measure(tmp_path, *sycl, *loop, cases([case])), tmp_path)


@pytest.mark.gpu
def test_nvidias_opencl_and_cudas_own_languages(tmp_path, cuda):
    ways = "{}", "{dispatch:[gated,fused,resident],sync:spin}"
    assert_each_runs(measure(tmp_path, "device=gpu", *STAGES, cases(ways)), tmp_path)
    ways = "{kernel:[reversed,doubled]}", "{kernel:reversed,protocol:pingpong,dispatch:resident}"
    assert_each_runs(measure(tmp_path, *cuda, "--config-dir", LANGUAGE, cases(ways)), tmp_path)


def test_cuda_programs_compile_with_no_card(tmp_path, nvrtc):
    card = DeviceInfo("NVIDIA CUDA", "card", "1", "gpu", "NVIDIA CUDA:0", "0")
    for words in ([cases(PROTOCOLS)], [*STAGES[2:], cases(STRATEGIES)], ["experiment=blur"]):
        planned = plan(f"backend={CUDA.name}", *words, folder=EXAMPLES[1])
        for task in planned.tasks:
            program = write_program(Origin(task, planned.inputs, card, "", True, 1, {}, []))
            done = make(write(tmp_path / task.cell_id, program.files), "main.o")
            assert done.returncode == 0, done.stderr


def test_a_program_fails_when_its_result_is_wrong_or_stale(tmp_path, intel):
    own = own_kernel(tmp_path, ADD, ADD_ARGS)
    summary = measure(tmp_path, *intel, *own, "protocol=pingpong", "access=direct")
    for number, (file, old, new, problem) in enumerate(
        [
            ("kernels/k.cl", "+ 1", "+ 2", "buffer y differs"),
            (
                "main.c",
                "memcpy(x_buffer.view",
                "if (requests < 9) memcpy(x_buffer.view",
                "reply in y",
            ),
        ]
    ):
        folder = export(summary, summary.cell_id[0], tmp_path / f"program{number}")
        (folder / file).write_text((folder / file).read_text().replace(old, new))
        done = make(folder, "run")
        assert done.returncode
        assert problem in done.stderr
        assert not done.stdout


def test_users_text_stays_text(tmp_path, intel):
    nasty = '*/ "); $(shell touch x) \\'
    steps = f"name: '{nasty}'\nsteps: [{{launch: k, bind: {{y: int}}}}, finish]"
    own = own_kernel(tmp_path, ADD, ADD_ARGS, loop=steps)
    words = "+env.NOTE='*/ \"%s'", "+env.MY_TOKEN=hunter2hunter2"
    summary = measure(tmp_path, *intel, *own, *words)
    assert_each_runs(summary, tmp_path)
    text = (tmp_path / summary.cell_id[0] / "main.c").read_text()
    assert "MY_TOKEN" in text
    assert "hunter2" not in text


def test_choosing_a_cell(tmp_path, intel, capsys):
    summary = measure(tmp_path, *intel, "kernel=busy", "kernel.loops=10,900000", "sync=finish,poll")

    def exported(*words, output="program"):
        status = main(["export", summary.attrs["folder"], *words, "-o", str(tmp_path / output)])
        return status, "".join(capsys.readouterr())

    assert "kernel.loops=10 " in exported(output="fastest")[1]
    assert (
        "kernel.loops=900000 sync=poll" in exported("--where", "kernel.loops=9e5", "sync=poll")[1]
    )
    for words, problem in (
        ([], "is not empty"),
        (["--where", "synk=poll"], "Did you mean sync?"),
        (["--where", "sync=spin"], "Choose from finish, poll"),
        (["--where", "sync"], "Write KEY=VALUE"),
    ):
        status, printed = exported(*words)
        assert (status, problem in printed) == (2, True), printed
