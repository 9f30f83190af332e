"""Users' requests and loops, driven in each way, on real drivers."""

import re

import pytest

from tests.support import (
    ROOT,
    assert_verified,
    measure,
    own_kernel,
    patched,
    refusal,
    table_of,
    write,
)

EXAMPLES = "--config-dir", ROOT / "examples"
STAGES = *EXAMPLES, "kernel=stage", "protocol=sequence", "sequence=ten_stages"
EVERY_DISPATCH = "dispatch=enqueue,gated,recorded,fused,resident"
NO_GATES = "backend == 'sycl' and dispatch == 'gated'"
# Odd sizes, a struct, and numbers that any other rounding would change.
MIXED = """
    typedef struct { float gain; uchar shift; } Knobs;
    kernel void k(global const uchar *bytes, global const float *x, Knobs knobs,
                  global uchar *shifted, global float *y) {
        size_t i = get_global_id(0);
        shifted[i] = bytes[i] + knobs.shift;
        y[i] = x[i] * knobs.gain;
    }"""
MIXED_ARGS = """
    items: 7
    args:
      bytes: {type: uchar, access: read, init: random}
      x: {type: float, access: read, init: random}
      knobs: {fields: {gain: {type: float, value: 1.1}, shift: {type: uchar, value: 3}}}
      shifted: {type: uchar, access: write, expect: bytes + 3}
      y: {type: float, access: write, expect: x * knobs.gain}
    """
ADD = """
    kernel void k(global const int *x, global int *y) {
        y[get_global_id(0)] = x[get_global_id(0)] + 1;
    }"""
ADD_ARGS = """
    items: 8
    args:
      x: {type: int, access: read, init: random}
      y: {type: int, access: write, expect: x + 1}
    """


def test_a_loop_in_every_way(tmp_path, driver):
    summary = measure(tmp_path, *driver, *STAGES, EVERY_DISPATCH, "sync=finish,flush,poll,spin")
    ok = assert_verified(summary, NO_GATES)
    assert set(ok.launches_per_wait) == {10}
    assert ok.replies_differ[1:].all()


def test_a_request_in_every_way(tmp_path, driver):
    own = *own_kernel(tmp_path, MIXED, MIXED_ARGS), "protocol=pingpong"
    cases = (
        "{dispatch:[enqueue,recorded,fused,resident],sync:[callback,spin]}",
        "{access:[copy,direct],engine:python,reset:true}",
        "{dispatch:resident,reset:true}",
    )
    summary = measure(tmp_path, *driver, *own, f"sweep.cases=[{','.join(cases)}]")
    assert assert_verified(summary).replies_differ.all()


def test_maps_and_out_of_order_queues(tmp_path, intel):
    own = *own_kernel(tmp_path, MIXED, MIXED_ARGS), "protocol=pingpong"
    words = "access=glob(*)", "queue=glob(*)", "sync=finish,event"
    assert_verified(measure(tmp_path, *intel, *own, *words))


def test_graphs_and_batches(tmp_path, driver):
    graph = "protocol=graph", "kernel=vector_add", "graph.iterations=2"
    assert_verified(measure(tmp_path, *driver, *graph, EVERY_DISPATCH, "sync=event,spin"), NO_GATES)
    words = "dispatch=enqueue,gated", "sync=poll,spin", "queue.count=2"
    assert_verified(measure(tmp_path, *driver, *graph, *words), NO_GATES)
    fused = measure(tmp_path, *driver, "dispatch=fused", "batch=5", "kernel=increment")
    assert assert_verified(fused).launches_per_wait.tolist() == [5]


@pytest.mark.parametrize("name", ["elimination", "layers", "stencil"])
def test_loops_with_new_arguments_windows_and_swaps(tmp_path, driver, name):
    words = f"experiment={name}", "dispatch=recorded,fused,resident", "samples=2"
    summary = measure(tmp_path, *driver, *EXAMPLES, *words)
    is_large = summary.work_items > summary.max_work_group_size
    ok = assert_verified(summary.assign(large=is_large), "large and dispatch != 'recorded'")
    assert ok.replies_differ.all()


def test_a_loop_that_the_device_ends_keeps_the_hosts_part(tmp_path, device):
    words = "experiment=search", EVERY_DISPATCH, "sync=finish,spin", "samples=2"
    summary = measure(tmp_path, *device, *EXAMPLES, *words)
    assert_verified(summary, "dispatch in ('gated', 'resident')")
    assert table_of(summary, "samples").launches.nunique() == 1
    assert summary.reason.dropna().str.contains(r"step \d").all()


def test_kernels_of_several_files_share_one_wrapper(tmp_path, driver):
    source = """
        #define TWICE(v) (2 * (v))
        typedef struct { int n; } Box;
        enum { ONE = 1 };
        constant int table[2] = {ADDED, ONE};
        int helper(Box box) { return TWICE(box.n) + table[0]; }
        kernel void k(global const int x[], global int *restrict y, local int *row) {
            local int first;
            size_t i = get_local_id(0);
            Box box = {x[i]};
            row[i] = helper(box);
            if (i == 0) first = 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            y[i] = row[7 - i] + first;
        }"""
    description = """
        items: 8
        local_size: [8]
        defines: {ADDED: 1}
        args:
          x: {type: int, access: read, init: random}
          y: {type: int, access: write, expect: "2 * x[7 - i] + ADDED"}
          row: {kind: local, type: int}
        """
    steps = """
        steps:
          - write: x
          - {launch: k, bind: {y: between}}
          - {copy: between, to: y, length: 4}
          - {fill: y, offset: 4, value: 70000}
          - {launch: other, bind: {x: y, y: between}}
          - read: between
        """
    own = own_kernel(tmp_path, source, description, both=steps)
    text = (own[1] / "kernel/k.yaml").read_text().replace("ADDED: 1", "ADDED: 5")
    write(own[1], {"kernel/other.yaml": text})
    assert_verified(measure(tmp_path, *driver, *own, "dispatch=fused,resident"))


@pytest.mark.parametrize(
    ("value", "options"),
    [("__LINE__ + 40", ""), ("ADD(__LINE__, 40)", "options: -D'ADD(a,b)=((a) + (b))'")],
)
def test_a_wrapper_keeps_line_numbers_and_macros(tmp_path, intel, value, options):
    source = f"kernel void k(global int *y) {{\ny[get_global_id(0)] = {value}; }}"
    described = f"items: 8\nargs: {{y: {{type: int, access: write, expect: 42}}}}\n{options}"
    words = own_kernel(tmp_path, source, described)
    assert_verified(measure(tmp_path, *intel, *words, "dispatch=enqueue,fused"))


def test_a_kernel_that_keeps_state(tmp_path, intel):
    source = (
        "kernel void k(global const int *x, global int *sum) { sum[get_global_id(0)] += x[0]; }"
    )
    description = """
        items: 4
        args:
          x: {type: int, access: read, init: random}
          sum: {type: int, expect: "sum + x[0]"}
        """
    own = *own_kernel(tmp_path, source, description), "protocol=pingpong", "request.inputs=[x]"
    summary = measure(tmp_path, *intel, *own, "dispatch=enqueue,resident", "reset=false,true")
    assert assert_verified(summary).replies_differ.tolist() == summary.reset.tolist()
    assert "Did you mean sum?" in refusal(*own, "request.outputs=[sun]")


def test_a_users_resident_kernel_leaves_and_comes_back(tmp_path, device):
    words = "dispatch=resident", "idle_us=900000", "samples=2"
    assert assert_verified(measure(tmp_path, *device, *STAGES, *words)).relaunches[0] >= 1


def test_a_kernel_in_sycl_cpp(tmp_path, sycl):
    words = "--config-dir", ROOT / "benchmarks" / "configs", "kernel=sycl_add", "protocol=pingpong"
    assert_verified(measure(tmp_path, *sycl, *words, "dispatch=resident"))


STALE = """
from dataclasses import replace
from runner.protocols import PROTOCOLS
from runner.script.steps import *
def spoilt(config, target, honest=PROTOCOLS["pingpong"].script):
    script = honest(config, target)
    (lane,) = script.lanes
    steps = list(lane.timed)
    {change}
    return replace(script, lanes=[replace(lane, timed=steps)])
PROTOCOLS["pingpong"].script = spoilt
"""


@pytest.mark.parametrize(
    "change",
    [
        "steps.insert(0, steps.pop())",  # it reads the last request's reply
        "steps.append(steps.pop(0))",  # the kernel gets the last request
        "steps = [s for s in steps if not isinstance(s, Launch)]",
    ],
)
def test_a_stale_reply_is_caught_with_no_expect(tmp_path, intel, change):
    own = own_kernel(tmp_path, ADD, ADD_ARGS.replace(", expect: x + 1", ""))
    fault = patched(tmp_path, STALE.format(change=change))
    words = "protocol=pingpong", "access=direct", "engine=native,python"
    summary = measure(tmp_path, *intel, *own, *words, fault)
    assert set(summary.status) == {"wrong_result"}
    assert summary.reason.str.contains("stale or wrong: the host's copy of y").all()


def test_a_wrong_kernel_fails_in_every_way(tmp_path, intel):
    own = own_kernel(tmp_path, ADD, ADD_ARGS.replace("x + 1", "x + 2"))
    summary = measure(tmp_path, *intel, *own, "protocol=pingpong", "dispatch=enqueue,resident")
    assert set(summary.status) == {"wrong_result"}


def test_no_name_in_a_wrapper_hides_an_argument(tmp_path, intel):
    template = (ROOT / "runner/programs/wrapper.jinja").read_text()
    names = sorted({*re.findall(r"\bll_(\w+)", template), "pass", "i_t", "i"} - {"x", "y"})
    source = f"""
        kernel void k(global const int *x, global int *y, int {", int ".join(names)}) {{
            y[get_global_id(0)] = x[get_global_id(0)] + {" + ".join(names)};
        }}"""
    args = ADD_ARGS.replace("x + 1", f"x + {1000 * len(names)}").rstrip()
    args += "".join(f"\n      {name}: {{type: int, value: 1000}}" for name in names)
    loop = "protocol=sequence", "sequence.steps=[{write:x},{repeat:3,steps:[launch]},{read:y}]"
    words = *own_kernel(tmp_path, source, args), *loop, "dispatch=fused,resident", "sync=spin"
    assert_verified(measure(tmp_path, *intel, *words))


def test_a_copy_between_a_shared_buffer_and_an_inner_one(tmp_path, device):
    steps = "[{write:x},{launch:k,bind:{y:m}},{copy:m,to:x},{read:x}]"
    words = *own_kernel(tmp_path, ADD, ADD_ARGS), "protocol=sequence", f"sequence.steps={steps}"
    assert_verified(measure(tmp_path, *device, *words, "access=direct", "sync=finish,spin"))


def test_a_reply_that_is_only_partly_written_needs_a_reset(tmp_path, intel):
    source = ADD.replace("y[get", "if (x[get_global_id(0)] & 1) y[get")
    own = own_kernel(tmp_path, source, ADD_ARGS.replace(", expect: x + 1", ""))
    words = "protocol=pingpong", "reset=false,true", "dispatch=enqueue,resident"
    summary = measure(tmp_path, *intel, *own, *words)
    assert set(summary[summary.reset == True].status) == {"ok"}  # noqa: E712
    assert summary.reason.dropna().str.contains("use reset=true").tolist() == [True, True]
