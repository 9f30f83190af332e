"""A figure must belong to the work that the user described, or the output must say what differs."""

import pytest

from runner.__main__ import main
from runner.script import mailbox
from tests.strategies.test_rewrites import ADD, ADD_ARGS, STAGES
from tests.support import assert_verified, measure, own_kernel, patched, warnings_about

TABLE = """global int known[8];
    kernel void k(int a, global int *y) {
        size_t i = get_global_id(0);
        if (!known[i]) known[i] = a * (i + 1);
        y[i] = known[i];
    }"""
TABLE_ARGS = """
    items: 8
    options: -cl-std=CL2.0
    args:
      a: {type: int, value: 2}
      y: {type: int, access: write, expect: a * (i + 1)}
    """


@pytest.mark.parametrize("slice_ms", [0, 1])
def test_cells_share_no_variables_of_a_program(tmp_path, device, slice_ms):
    words = "kernel.args.a.value=2,3,4", "dispatch=enqueue,fused", f"slice_ms={slice_ms}"
    assert_verified(measure(tmp_path, *device, *own_kernel(tmp_path, TABLE, TABLE_ARGS), *words))


def test_a_programs_own_counter_is_no_wrong_result(tmp_path, intel):
    source = TABLE.replace("if (!known[i]) known[i] =", "known[i] +=")
    words = "protocol=pingpong", "kernel.args.y.expect=null", "reset=false,true"
    summary = measure(tmp_path, *intel, *own_kernel(tmp_path, source, TABLE_ARGS), *words)
    assert summary.reason.str.contains("variables that no reset restores").tolist() == [True, True]


def test_values_that_are_built_in_beforehand_are_pointed_out(tmp_path, intel):
    source = "kernel void k(global int *x, int t) { x[get_global_id(0)] += t; }"
    args = "x: {type: int, init: random, expect: x + t}, t: {type: int, value: 1}"
    steps = (
        "steps: [{write: x}, {repeat: 4, index: t, steps: [{launch: k, args: {t: %s}}, read: x]}]"
    )
    own = own_kernel(
        tmp_path, source, f"items: 8\nargs: {{{args}}}", new=steps % "t", same=steps % 3
    )
    summary = assert_verified(measure(tmp_path, *intel, *own, "dispatch=enqueue,recorded,fused"))
    told = summary[summary.foreknowledge.notna()]
    assert told[["sequence", "dispatch"]].values.tolist() == [["new", "recorded"], ["new", "fused"]]
    first, _ = warnings_about(summary, "built in before the sample")
    assert "step 2.1 (launch k) gets another t" in first
    assert "in 4 recordings" in first


def test_a_request_past_the_limit_runs_with_inputs_that_do_not_vary(tmp_path, intel):
    small_limit = patched(tmp_path, "import runner.strategies as s; s.MOST_REQUEST_BYTES = 63")
    own = own_kernel(tmp_path, ADD, ADD_ARGS, loop="steps: [{write: x}, launch, {read: y}]")
    summary = assert_verified(measure(tmp_path, *intel, *own, "dispatch=recorded", small_limit))
    (warning,) = warnings_about(summary, "stale reply")
    assert "so the inputs do not vary" in warning


@pytest.mark.parametrize("work", [("protocol=pingpong",), STAGES])
def test_a_resident_kernel_is_ended_by_the_clock(tmp_path, device, work):
    life_ns = mailbox.LIFE_NS // 5
    short_life = patched(tmp_path, f"import runner.script.mailbox as m; m.LIFE_NS = {life_ns}")
    seconds = 3.5 * life_ns / 1e9  # of requests that come too often for it to leave
    words = "dispatch=resident", "idle_us=1000", "idle_mode=spin", f"samples={seconds * 1000:.0f}"
    assert assert_verified(measure(tmp_path, *device, *work, *words, short_life)).relaunches[0] >= 3


def test_a_timeout_names_the_slow_phase(tmp_path, intel):
    fault = """
        import time
        from runner.measuring.worker.simulation import Simulation
        Simulation._take = lambda *_: time.sleep(30)
        """
    (reason,) = measure(tmp_path, *intel, "timeout_s=4", patched(tmp_path, fault)).reason
    assert "within 4 s, while NumPy worked out what the kernels should give" in reason


def test_writing_past_a_buffer_points_to_the_work_groups(tmp_path, intel):
    source = (
        "kernel void k(global int *y) { y[get_group_id(0) + 8 * (get_local_size(0) < 7)] = 1; }"
    )
    own = own_kernel(tmp_path, source, "items: 7\nargs: {y: {type: int, length: 8}}")
    summary = measure(tmp_path, *intel, *own, "kernel.local_size=null,[7]")
    assert summary.status.tolist() == ["wrong_result", "ok"]
    assert "wrote past" in summary.reason[0]
    assert (
        "uses get_group_id, and the driver chose its work-groups: set kernel.local"
        in summary.reason[0]
    )


def test_a_drafts_guess_at_the_work_groups_is_named(tmp_path, intel):
    source = tmp_path / "rows.cl"
    # 16 groups end 180 bytes past y, within its guard band. Any further could crash the worker.
    source.write_text("kernel void rows(global int *y) { y[get_group_id(0) * 20] = 1; }")
    assert main(["new", str(source), "--device", "Intel"]) == 0
    draft = f"kernel={source.with_suffix('.yaml')}"
    summary = measure(tmp_path, *intel, draft, "kernel.local_size=[16],[64]")
    assert summary.status.tolist() == ["wrong_result", "ok"]
    assert "`length` against `global_size`" in summary.reason[0]
    assert "see that kernel.local_size, [16], is your program's" in summary.reason[0]
