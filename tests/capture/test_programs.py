"""What `capture` writes for programs of each shape, on real drivers."""

import shutil
import sys

import numpy as np
import pytest

from runner.programs import spirv
from tests.capture.conftest import EXAMPLES, INTELS_RUNTIME, PROGRAMS, VERIFIED
from tests.conftest import require
from tests.export.test_programs import assert_each_runs
from tests.support import measure

SWAP = {"swap": ["now", "next"]}
WHOLE = "--passes", "100"  # however slow the host is


def verified(capture, *command):
    captured = capture(*command, flags=WHOLE)
    assert (captured.status, VERIFIED in captured.told) == (0, True), captured.told
    return captured


def test_nested_loops_with_counters_swaps_and_uploads(capture, on_each, loops, tmp_path):
    captured = verified(capture, *on_each, loops, "nested")
    (outer,) = captured.steps
    upload, inner, download, _ = outer["steps"]
    assert (outer["repeat"], upload["write"], download) == (4, "now", {"read": "now"})
    assert inner["steps"] == [{"launch": "smooth", "args": {"step": "10 * t + u"}}, SWAP]
    assert np.load(captured.folder / "data/now.sent.npy").shape == (4, 4096)
    source = captured.folder / "kernel/smooth.cl"
    source.write_text(source.read_text().replace("0.25f", "0.26f"))
    assert measure(tmp_path, *captured.words).status[0] == "wrong_result"


def test_a_value_that_follows_a_read_is_never_known_ahead(capture, on_each, loops, tmp_path):
    captured = verified(capture, *on_each, loops, "feedback")
    *first, scale = captured.steps[0]["steps"]
    assert first == [{"alloc": "sums"}, {"launch": "total"}, {"read": "sums"}, {"free": "sums"}]
    assert (scale["depends_on"], scale["args"]["factor"].count(",")) == ("sums", 11)
    assert "`compute` formula of sums" in (captured.folder / "sequence/captured.yaml").read_text()
    one_pass = capture(flags=["--replace", "--passes", "1"])  # in which the factor is a constant
    assert one_pass.steps[-2]["depends_on"] == "sums"


def test_every_kind_of_argument_and_a_header_that_is_gone(capture, on_each, loops, tmp_path):
    captured = verified(capture, *on_each, loops, "kinds")
    (tmp_path / "gain.h").unlink()
    assert measure(tmp_path, *captured.words).verified.all()
    kernel = captured.file("kernel/mixed")
    assert (kernel["options"], kernel["global_offset"]) == ("-D SCALE=2.5f", [8])
    assert list(kernel["args"]) == [
        "how",
        "pair",
        "big",
        "picture",
        "by",
        "absent",
        "atoms",
        "part",
    ]
    assert kernel["args"]["big"] == {"type": "ulong", "value": 2**64 - 3}
    launch = captured.steps[0]["steps"][1]
    assert launch["bind"] == {"part": {"buffer": "part", "offset": "256 * t"}}
    assert launch["args"] == {"how.shift": "t", "how.gain": [1, 2, 3, "0.5 * t"]}


def test_two_queues_keep_their_events(capture, on_each, loops):
    steps = verified(capture, *on_each, loops, "queues").steps[0]["steps"]
    launch = next(step for step in steps if "launch" in step)
    assert (launch["queue"], launch["after"]) == ("queue_2", [steps[0]["event"]])


def test_buffers_that_each_pass_creates_get_roles(capture, on_intel, loops, tmp_path):
    captured = verified(capture, *on_intel, loops, "renewing")
    swap = {"swap": ["next", "now"]}
    a_pass = [{"alloc": "next"}, {"launch": "smooth"}, "finish", {"free": "now"}, swap]
    assert captured.steps == [{"repeat": 12, "steps": a_pass}, {"free": "now"}]
    assert captured.file("sequence/captured")["before"] == [{"alloc": "now"}, {"write": "now"}]
    assert measure(tmp_path, *captured.words, "allocate=once", "waits=needed").verified.all()
    source = captured.folder / "kernel/smooth.cl"
    source.write_text(source.read_text().replace("0.25f", "0.26f"))
    assert measure(tmp_path, *captured.words).status[0] == "wrong_result"


def test_new_buffers_that_are_written_only_in_part_still_give_a_cell(capture, on_intel, loops):
    captured = capture(*on_intel, loops, "unwritten", 6)
    assert "A pass takes" in captured.told
    assert "A sample is 2 passes" not in captured.told  # as for a loop whose passes differ


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("mapping", {"memory": "host", "access": "map"}),
        ("svm", {"memory": "shared"}),
        ("in_place", {"memory": "usm_shared", "access": "direct"}),
    ],
)
def test_the_cell_reaches_memory_as_the_program_does(capture, on_intel, loops, name, keys):
    captured = verified(capture, *on_intel, loops, name)
    assert keys.items() <= captured.file("experiment/captured").items()


def test_a_binary_is_traced_to_its_source_or_else_timed_as_it_is(capture, on_each, loops, tmp_path):
    assert verified(capture, *on_each, loops, "cached").file("kernel/smooth")["file"] == "smooth.cl"
    captured = capture(*on_each, loops, "cached", folder="again")
    assert VERIFIED in captured.told
    assert captured.file("kernel/smooth")["file"] == "smooth.clbin"
    assert_each_runs(measure(tmp_path, *captured.words), tmp_path)


def test_with_no_loop_the_calls_are_written_as_they_came(capture, on_intel, loops):
    steps = verified(capture, *on_intel, loops, "straight").steps
    assert [next(iter(step.values())) for step in steps] == ["now", "smooth", "scale", "next"]


def test_the_longest_loop_is_taken_and_another_can_be_chosen(capture, on_intel, loops):
    captured = capture(*on_intel, loops, "two_loops", 200, flags=["--passes", "4"])
    assert captured.steps == [{"repeat": 4, "steps": [{"launch": "scale"}, "finish"]}]
    assert capture(flags=["--loop", "2"]).status == 2  # which would lose any edits
    captured = capture(flags=["--loop", "2", "--replace", "--no-host-time", "--passes", "200"])
    assert captured.file("sequence/captured")["steps"] == [
        {
            "repeat": 200,
            "index": "t",
            "steps": [{"launch": "smooth", "args": {"step": "3 * t + 1"}}, SWAP],
        },
        "finish",
    ]
    assert "the cell leaves that out" in captured.told
    assert not (captured.folder / "kernel/scale.yaml").exists()


def test_results_that_vary_leave_the_rest_to_be_checked(capture, on_intel, loops):
    captured = capture(*on_intel, loops, "atomics")
    assert "atomics" in captured.told
    assert {"count", "twice"} <= captured.file("sequence/captured")["expect"].keys()


@pytest.mark.parametrize(
    ("name", "call"),
    [("migrating", "clEnqueueMigrateMemObjects"), ("gated", "clSetUserEventStatus")],
)
def test_what_no_step_can_do_is_named(capture, on_intel, loops, name, call):
    captured = verified(capture, *on_intel, loops, name)
    assert f"Left out: {call}" in captured.told
    assert f"# Left out: {call}" in (captured.folder / "sequence/captured.yaml").read_text()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["nested", "feedback", "kinds", "queues", "renewing", "mapping", "svm", "cached"]
)
def test_each_shape_on_a_card(capture, loops, name):
    captured = verified(capture, loops, name)
    assert "NVIDIA" in captured.file("experiment/captured")["device"]["match"]


@pytest.mark.slow
def test_a_sycl_program_comes_through_as_spirv(capture, sycl, compiler, tmp_path):
    source = b"kernel void stage(global const int *x, global int *y, int by) {"
    source += b" y[get_global_id(0)] = x[get_global_id(0)] + by; }"
    (module := tmp_path / "stage.spv").write_bytes(spirv.compile_source(source, "", "stage.cl"))
    program = sys.executable, PROGRAMS / "through_sycl.py", module
    captured = verified(capture, "env", f"OCL_ICD_FILENAMES={INTELS_RUNTIME}", *program)
    assert (captured.folder / "kernel/stage.spv").read_bytes() == module.read_bytes()
    assert captured.file("experiment/captured")["memory"] == "usm_device"


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["on_intel", "on_pocl"])
@pytest.mark.parametrize("name", ["clpeak", "clFFT", "CLBlast", "pyopencl"])
def test_public_programs(capture, built, request, driver, name):
    command = {
        "clpeak": lambda: ["clpeak", "--kernel-latency"],
        "clFFT": lambda: ["clFFT-client", "-c", "-x", 64, "-y", 64, "-o", "-p", 20],
        "CLBlast": lambda: [built(EXAMPLES / "power.c", "-lclblast"), 256, 12],
        "pyopencl": lambda: [sys.executable, EXAMPLES / "arrays.py", 65536, 8],
    }[name]()
    require(None if shutil.which(command[0]) else f"{name} is not installed")
    captured = capture(*request.getfixturevalue(driver), *command)
    assert captured.status == 0, captured.told
    assert "verified against" in captured.told
    assert any("repeat" in step for step in captured.steps)
