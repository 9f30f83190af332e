"""An approved run's outputs as the reference of later runs."""

import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from runner.__main__ import main
from runner.measuring.host import devices
from runner.measuring.records.requests import Selection
from runner.planning.approvals import RECORD, Approval, ApprovedOutput
from runner.planning.cells.problem import problem_of
from runner.settings.inputs.files import stored_name
from tests.support import assert_verified, measure, own_kernel, patched, plan, refusal, write

SOURCE = """
kernel void k(global const float *x, global float *y, float gain) {
    size_t i = get_global_id(0);
    y[i] = gain * x[i] + x[(i + 1) % get_global_size(0)];
}
"""
DESCRIPTION = """
items: 64  # a comment
defines: {TILE: 4}
args:
  x: {type: float, access: read, init: random}
  y: {type: float, access: write}
  gain: {type: float, value: 0.25}
"""
SWAPPING = "steps: [write: x, {repeat: 3, steps: [launch, swap: [x, y]]}, read: x]"


@pytest.fixture
def approve(capsys):
    def run(summary, *words):
        capsys.readouterr()
        status = main(["approve", summary.attrs["folder"], *words])
        return status, "".join(capsys.readouterr())

    return run


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def planned(words, *more):
    return plan(*words[2:], *more, folder=words[1])


def approved_by_hand(words, output, for_any=()):
    """Returns the approval's folder."""
    (task,) = planned(words).tasks
    np.save(stream := io.BytesIO(), np.arange(64, dtype=np.float32))
    outputs = (ApprovedOutput(output, "float32", stored_name(stream.getvalue(), ".npy")),)
    approval = Approval("abc", "2026-01-01", "a card", outputs, for_any, problem_of(task.config))
    folder = Path(task.described_in).with_suffix(".approved") / "one"
    return write(folder, {RECORD: approval.as_text(), f"{output}.npy": stream.getvalue()})


def test_which_cells_of_a_kernel_are_held(tmp_path):
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION, loop=SWAPPING)[:3]
    approved_by_hand(words, "y", for_any=("kernel.defines.TILE",))
    held = "protocol=pingpong", "kernel.defines.TILE=8", "kernel.args.y.rtol=0.1"
    for word in (*held, "kernel.options=-cl-fast-relaxed-math"):
        (task,) = planned(words, word).tasks
        assert task.approved_run == "run abc of 2026-01-01, on a card", word
        assert task.config.kernel.buffers[1].expect in task.inputs
    for word, approved in {
        "kernel.items=32": "kernel.items=64",
        "kernel.args.x.init=i": "kernel.args.x.init=random",
        "kernel.args.gain.value=1": "kernel.args.gain.value=0.25",
        "kernel.options=-DSTEPS=2": "cells without kernel.defines.STEPS",
    }.items():
        other = planned(words, word)
        assert other.tasks[0].config.kernel.buffers[1].expect is None
        assert any(f"is for {approved}, and is not applied" in note for note in other.notes)
    (with_formula,) = planned(words, "+kernel.args.y.expect=x").tasks
    assert (with_formula.approved_run, with_formula.config.kernel.buffers[1].expect) == (None, "x")
    (in_a_loop,) = planned(words, "protocol=sequence", "sequence=loop").tasks
    assert in_a_loop.config.kernel.buffers[1].expect is None


def test_a_loop_is_held_across_its_waits_but_not_its_passes(tmp_path):
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION, loop=SWAPPING)
    approved_by_hand(words, "x")
    edit(file := tmp_path / "conf/sequence/loop.yaml", "[launch,", "[{launch: , event: e}, wait,")
    (task,) = planned(words).tasks
    assert task.config.sequence.expect["x"] in task.inputs
    edit(file, "repeat: 3", "repeat: 4")
    assert planned(words).tasks[0].config.sequence.expect == {}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("y.npy", b"version https://git-lfs", "is missing or damaged"),
        ("y.npy", None, "has changed since it was approved"),
        (RECORD, b"<<<<<<< HEAD", "cannot be read"),
        (RECORD, b"{}", "cannot be read"),
    ],
)
def test_a_damaged_approval_is_named(tmp_path, name, content, cause):
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION)
    folder = approved_by_hand(words, "y")
    np.save(folder / "y.npy", np.ones(64)) if content is None else write(folder, {name: content})
    assert f"{folder / name} {cause}" in refusal(*words)


def test_a_sequence_expects_a_data_file(tmp_path):
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION, loop=f"{SWAPPING}\nexpect: {{x: end.txt}}")
    write(tmp_path, {"conf/sequence/end.txt": "1.5 " * 64})
    made = planned(words)
    (name,) = made.tasks[0].inputs - {made.tasks[0].config.kernel.source}
    assert np.load(io.BytesIO(made.inputs[name])).tolist() == [1.5] * 64
    assert "end.txt has 64 numbers, but x has 8" in refusal(*words, "kernel.items=8")


def test_a_kernel_from_approval_to_replacement(tmp_path, intel, approve, monkeypatch):
    words = [*own_kernel(tmp_path, SOURCE, DESCRIPTION), *intel]
    kernel, home = tmp_path / "conf/kernel/k.yaml", tmp_path / "conf/kernel/k.approved"
    written = kernel.read_text()
    first = measure(tmp_path, *words, "kernel.items=64,32")
    assert "--where kernel.items=64" in approve(first)[1]
    with monkeypatch.context() as patch:
        patch.setattr(devices, "list_devices", lambda *_: Selection("unsupported", []))
        assert "this host does not have" in approve(first, "--where", "kernel.items=64")[1]
    assert approve(first, "--where", "kernel.items=64")[0] == 0
    assert kernel.read_text() == written
    (file,) = home.glob("*/y.npy")
    right = np.load(file)

    held = measure(tmp_path, *words, "protocol=launch,pingpong", "kernel.local_size=[8]")
    assert all(first.device_name[0] in run for run in assert_verified(held).approved_run)

    edit(kernel.with_suffix(".cl"), "gain *", "(i == 40 ? 2 : gain) *")
    failed = measure(tmp_path, *words)
    assert failed.status[0] == "wrong_result"
    assert "element 40 is" in failed.reason[0]
    assert f"approved run {first.run_id[0]}" in failed.reason[0]
    assert "add --replace" in approve(failed)[1]
    assert np.array_equal(np.load(file), right)
    assert approve(failed, "--replace")[0] == 0
    assert np.flatnonzero(np.load(file) != right).tolist() == [40]

    edit(kernel, "0.25", "0.5")
    assert "k.yaml was edited" in approve(failed, "--replace")[1]
    kernel.unlink()
    assert "is gone" in approve(failed, "--replace")[1]


def test_a_loop_that_swaps(tmp_path, intel, approve):
    words = [*own_kernel(tmp_path, SOURCE, DESCRIPTION, loop=SWAPPING), *intel]
    write(tmp_path, {"x.txt": " ".join(map(str, range(64)))})
    words.append(f"kernel.args.x.init={tmp_path / 'x.txt'}")
    assert approve(measure(tmp_path, *words))[0] == 0
    (file,) = tmp_path.glob("conf/sequence/loop.approved/*/*.npy")
    due = np.arange(64.0)
    for _ in range(3):
        due = 0.25 * due + np.roll(due, -1)
    assert file.name == "x.npy"
    assert np.allclose(np.load(file), due)
    assert_verified(measure(tmp_path, *words))


@pytest.mark.slow
def test_work_groups_count_if_the_kernel_can_tell_them(tmp_path, intel, approve):
    source = SOURCE.replace("gain *", "get_local_id(0) *")
    words = [*own_kernel(tmp_path, source, DESCRIPTION), *intel, "kernel.local_size=[8],[16]"]
    first = measure(tmp_path, *words)
    assert "computed different results" in approve(first, "--for-any", "kernel.local_size")[1]
    assert approve(first, "--where", "kernel.local_size=[8]")[0] == 0
    later = measure(tmp_path, *words).set_index("kernel_local_size")
    assert later.status.tolist() == ["ok", "ok"]
    assert later.verified.notna().to_dict() == {"8": True, "16": False}


UNFIT = {
    "if (i < 60) y[i] = x[i];": "not all written (4 of 64 elements differ; element 60",
    "y[i] = x[i] / 0.0f;": "y has overflowed",
    "y[i] = 0;": "y has vanished",
    "y[i] = gain;": "y has levelled out",
    "y[i] = x[i]; ((global float *)x)[i] = 1;": "changes x, which is described as only read",
}


@pytest.mark.slow
def test_outputs_that_are_no_reference(tmp_path, intel, approve):
    head = SOURCE.partition("    y[i]")[0]
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION)
    write(tmp_path, {f"{n}.cl": f"{head}{body}}}" for n, body in enumerate(UNFIT)})
    files = ",".join(str(tmp_path / f"{number}.cl") for number in range(len(UNFIT)))
    summary = measure(tmp_path, *words, *intel, f"kernel.file={files}")
    for number, cause in enumerate(UNFIT.values()):
        status, said = approve(summary, "--where", f"kernel.file={number}.cl")
        assert (status, cause in said) == (1, True), said
    assert not list(tmp_path.glob("conf/kernel/*.approved"))


DRIFTING = """
import itertools, os
from runner.backends.workspace import Workspace
read, counter = Workspace.read, itertools.count()
Workspace.read = lambda self, name: read(self, name) + (name == "y") * {}
"""


@pytest.mark.parametrize(
    ("drift", "cause"),
    [
        pytest.param("next(counter)", "y differs from one run to the next", marks=pytest.mark.slow),
        ("(os.getpid() % 1000)", "y is not what the run computed"),
    ],
)
def test_unsteady_results_are_refused(tmp_path, intel, approve, drift, cause):
    words = own_kernel(tmp_path, SOURCE, DESCRIPTION)
    summary = measure(tmp_path, *words, *intel, patched(tmp_path, DRIFTING.format(drift)))
    status, said = approve(summary)
    assert (status, cause in said) == (1, True), said


@pytest.mark.slow
def test_a_graph_and_its_exported_program(tmp_path, intel, pocl, approve):
    words = [*own_kernel(tmp_path, SOURCE, DESCRIPTION), "protocol=graph", "graph=two"]
    nodes = "nodes: [{name: a, bind: {y: between}}, {name: b, bind: {x: between}}]"
    write(tmp_path, {"conf/graph/two.yaml": nodes})
    assert approve(measure(tmp_path, *words, *intel), "--buffers", "y")[0] == 0
    (record,) = tmp_path.glob(f"conf/graph/two.approved/*/{RECORD}")
    assert [output["name"] for output in json.loads(record.read_text())["outputs"]] == ["y"]
    held = assert_verified(measure(tmp_path, *words, *pocl))
    shutil.rmtree(record.parent)
    program = tmp_path / "program"
    assert main(["export", held.attrs["folder"], "-o", str(program)]) == 0
    assert subprocess.run(["make", "-C", program, "run"], capture_output=True).returncode == 0
    (source,) = program.rglob("*.cl")
    edit(source, "gain *", "2 *")
    assert subprocess.run(["make", "-C", program, "run"], capture_output=True).returncode != 0
