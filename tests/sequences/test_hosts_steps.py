"""`compute`, allocations, rectangles, prefetches, host tasks, priorities and untimed steps."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.analysis.finding import Tag
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.backends.cache_sizes import hosts_cache_bytes
from runner.errors import Unsupported
from runner.measuring.host.units import process_key
from runner.measuring.worker.simulation import Simulation
from runner.script.layout import lay_out
from runner.script.paths import rows_touched
from runner.script.steps import Allocation, Fill, Finish, Launch, Mark, Pause
from runner.settings.schema import Queue
from tests.export.test_programs import assert_each_runs, cases
from tests.sequences.hosts_steps import FRAMES, LOOPS, SOURCE, loops
from tests.support import (
    assert_verified,
    measure,
    patched,
    plan,
    refusal,
    script,
    table_of,
    write,
)

ON_ANY_MEMORY = [name for name in LOOPS if name != "prefetching"]
FED = "{write: x, data: random}"
BEYOND_DPCTL = "sequence in ('fields', 'rectangles', 'tasks') and engine == 'python'"
NOT_IN_SYCL = f"backend == 'sycl' and (sequence == 'tiles' or {BEYOND_DPCTL})"


def test_each_step_in_both_engines(tmp_path, driver):
    summary = measure(tmp_path, *loops(tmp_path, *ON_ANY_MEMORY), *driver, "engine=native,python")
    ok = assert_verified(summary, NOT_IN_SYCL).set_index("sequence")
    assert set(ok.launches_per_wait["settling"]) == {4}
    assert set(ok.launches_per_wait["prepared"]) == {1}
    assert min(np.ravel(ok.median_us["tasks"])) > 400 + 800


def test_each_step_in_an_exported_program(tmp_path, device):
    assert_each_runs(measure(tmp_path, *loops(tmp_path, *ON_ANY_MEMORY), *device), tmp_path)


@pytest.mark.slow
def test_each_step_in_an_exported_program_in_sycl(tmp_path, sycl):
    names = "fields", "allocating", "rectangles", "prefetching", "tasks"
    assert_each_runs(measure(tmp_path, *loops(tmp_path, *names), *sycl, "memory=shared"), tmp_path)


MEMORIES = {
    "opencl": "host,host_ptr,shared,usm_device,usm_host,usm_shared",
    "sycl": "host,shared,accessor",
    "cuda": "pool,host,host_ptr,shared,coherent",
}


def test_each_kind_of_memory_is_allocated(tmp_path, driver):
    memories = f"memory={MEMORIES[driver[0].removeprefix('backend=')]}"
    words = *loops(tmp_path, "allocating"), *driver, memories, "engine=native,python"
    lacking = "(platform_name.str.contains('Portable') and memory.str.contains('usm'))"
    ok = assert_verified(
        measure(tmp_path, *words, "samples=40"),
        f"{lacking} or (memory == 'accessor' and engine == 'python')",
    )
    assert (ok[["first_alloc_us", "alloc_us", "free_us"]] > 0).all(axis=None)
    samples = table_of(ok, "samples").query(
        "cell_id == @ok.query('engine == \"native\"').cell_id.iloc[0]"
    )
    assert 0 < samples.alloc_ns.count() < len(samples) / 4


def test_allocations_and_prefetches_are_exported(tmp_path, device):
    is_cuda = "backend=cuda" in device
    memories = "pool,host,host_ptr,shared" if is_cuda else "host_ptr,shared,usm_shared"
    ways = f"{{sequence:allocating,memory:[{memories}]}}", "{sequence:prefetching,memory:shared}"
    words = loops(tmp_path, "allocating", "prefetching")[:-1]
    assert_each_runs(measure(tmp_path, *words, *device, cases(ways), "host_offset=64"), tmp_path)


def test_a_prefetch_keeps_its_place_under_each_access(tmp_path, driver):
    words = *loops(tmp_path, "prefetching"), *driver, "memory=shared", "engine=native,python"
    assert_verified(measure(tmp_path, *words, "access=copy,direct"))


def test_strategies_keep_each_steps_meaning(tmp_path, device):
    ways = "{sync:poll},{access:direct},{queue.profiling:true}"
    ways += ",{dispatch:[recorded,fused,gated,resident]}"
    names = "computing", "settling", "allocating", "tiles", "tasks", "prepared", "feeding"
    summary = measure(tmp_path, *loops(tmp_path, *names), *device, f"sweep.cases=[{ways}]")
    refused = summary[summary.status != "ok"]
    assert set(refused.status) == {"unsupported"}, refused.reason.tolist()
    assert refused.reason.str.contains(r"step \d|allocates").all()
    ok = assert_verified(summary[summary.status == "ok"])
    assert len(ok.query("sync == 'poll'")) == len(ok.query("queue_profiling")) == len(names)
    assert set(ok.query("dispatch == 'recorded'").sequence) == {
        "settling",
        "tiles",
        "tasks",
        "feeding",
    }


@pytest.mark.parametrize(
    ("name", "way", "reason"),
    [
        ("computing", "dispatch=recorded", r"step 2.3 \(launch k\) gets gain from the host's"),
        ("computing", "dispatch=fused", "fixes each argument before the sample"),
        ("prepared", "dispatch=resident", "gets gain from the host's arithmetic"),
        ("allocating", "dispatch=recorded", "gets x from an `alloc`"),
        ("allocating", "dispatch=gated", r"step 1 \(alloc x\) gives it one"),
        ("allocating", "access=map", "a step allocates x"),
        ("rectangles", "access=direct", r"step 2 \(write x\) moves a rectangle"),
        ("tiles", "dispatch=fused", r"no rectangles, and step 1.1 \(copy wide\)"),
        ("tasks", "dispatch=resident", r"and not step 1.2 \(host_task\)"),
        ("prefetching", "dispatch=gated", r"and not step 2 \(prefetch x\)"),
    ],
)
def test_a_strategy_names_the_step_in_its_way(tmp_path, name, way, reason):
    with pytest.raises(Unsupported, match=reason):
        script(*loops(tmp_path, name), way)


@pytest.mark.parametrize("name", ["computing", "allocating", "prepared"])
def test_a_wrong_kernel_is_caught(tmp_path, intel, name):
    words = loops(tmp_path, name)
    write(words[1], {"kernel/k.cl": SOURCE.replace("gain *", "gain * 1.01f *")})
    assert measure(tmp_path, *words, *intel).status.tolist() == ["wrong_result"]


def test_a_kernel_that_writes_past_what_a_step_allocated_is_caught(tmp_path, intel):
    words = loops(tmp_path, "allocating")
    write(words[1], {"kernel/k.cl": SOURCE.replace("y[i] =", "y[64] = y[i] =")})
    (status,) = measure(tmp_path, *words, *intel).status
    assert status in ("wrong_result", "crashed")


def test_memory_that_goes_at_once_is_not_freed_in_use(tmp_path, intel):
    words = loops(tmp_path, early="steps: [alloc: x, write: x, launch, free: x, read: y]")
    summary = measure(tmp_path, *words, *intel, "memory=device,shared")
    assert_verified(summary, "memory == 'shared'")
    assert "at step 4 it may be in use" in summary.reason[1]


def test_buffers_that_are_allocated_once_suit_every_way(tmp_path, device):
    early = "steps: [alloc: x, write: x, launch, free: x, read: y]"
    words = *loops(tmp_path, "allocating", "handing_on", early=early), *device, "allocate=once"
    summary = measure(tmp_path, *words, cases(["{dispatch:[enqueue,recorded]}", "{memory:shared}"]))
    assert "alloc_us" not in assert_verified(summary)
    assert_each_runs(summary.query("dispatch == 'recorded'"), tmp_path)


def test_once_leaves_no_allocation_and_no_wait_for_one(tmp_path):
    once = script(*loops(tmp_path, "handing_on"), "allocate=once", "waits=needed")
    assert not [step for step in once.work_in_lanes() if isinstance(step, Allocation | Finish)]
    assert not once.allocates


def test_the_shipped_solver(tmp_path, device):
    words = "--config-dir", "examples", "experiment=poisson", "sequence.items=4096", "samples=1"
    (launches,) = assert_verified(measure(tmp_path, *words, *device)).launches_per_wait
    assert 30 < launches < 3 * 100


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ("[alloc: y, launch, finish, free: y, read: y]", "step 5: y was freed at step 4"),
        (
            "[{repeat: 2, steps: [launch, finish, free: y]}, alloc: y]",
            "step 1.1: y is not allocated",
        ),
        ("[free: y]", "step 1: y is not allocated"),
        ("[{repeat: 2, steps: [alloc: y]}]", "step 1.1: y is still allocated"),
        ("[alloc: y, launch, finish]", "step 1: y stays allocated"),
        ("[alloc: x, launch, finish, free: x]", "step 2: reads x, which holds nothing"),
        ("[alloc: y, map: y, free: y]", "step 3: y is mapped"),
        ("[alloc: z]", "step 1: unknown buffer 'z'"),
        ("[compute: {s: sum(y)}]", "step 1: uses element 0 of y, which the host has not read"),
        ("[{read: y, length: 9}, compute: {s: sum(y)}]", "uses element 9 of y"),
        (
            "[{read: y, blocking: false}, compute: {s: sum(y)}]",
            "nothing waits for its read at step 1",
        ),
        ("[compute: {s: t, t: 1}]", "step 1: t has no value yet"),
        ("[{launch: k, args: {gain: s}}, compute: {s: 1}]", "step 1: s has no value yet"),
        ("[read: y, compute: {s: y * 2}]", r"step 2: s: y \* 2 is 64 numbers"),
        ("[read: y, compute: {s: 'y[64]'}]", "none at 64"),
        ("[read: y, {repeat: 70, index: t, steps: [compute: {s: 'y[t]'}]}]", "none at 64"),
        ("[read: y, compute: {s: 'sum(y[:3] * y)'}]", "joins 3 numbers with 64"),
        ("[read: y, compute: {s: sort(y)}]", "no function sort"),
        ("[compute: {s: 1 << 2}]", "cannot work out 1 << 2"),
        ("[compute: {s: max(1, 2)}]", "in quotes"),
        ("[compute: {s: summ}]", "summ is unknown"),
        ("[compute: {y: 1}]", "y: is the name of a buffer"),
        ("[compute: 1]", "compute takes names with formulas"),
        (f"[compute: {{s: {'+'.join('1' * 200)}}}]", "past the limit of 256 terms"),
        ("[compute: {s: 8}, {read: y, length: s}]", "s is known only as the sample runs"),
        ("[compute: {s: 8}, {launch: k, global_size: [s]}]", "s is known only as the sample runs"),
        ("[{repeat: 2, until: {below: 1}, steps: [finish]}]", "either `buffer` or `value`"),
        ("[{read: y, rows: 2, pitch: 8}]", "a rectangle needs"),
        ("[{read: y, rows: 9, length: 4, pitch: 8}]", "rows: reach element 67 of y"),
        ("[{read: y, rows: 2, length: 4, pitch: 3}]", "pitch: is 3. Give a whole number from 4"),
        ("[{copy: y, to: y, to_offset: 2, rows: 2, length: 4, pitch: 8}, finish]", "overlaps"),
        ("[{repeat: 7, steps: [{write: x, data: frames.npy}]}, finish]", "6 rows, and there are 7"),
        (
            "[{write: x, length: 32, data: frames.npy}, finish]",
            "6 × 64 numbers, and a pass writes 32",
        ),
        ("[{launch: k, depends_on: z}, finish]", "depends_on: unknown buffer 'z'"),
        ("[busy: -1]", "cannot be busy"),
        ("[alloc]", "names no buffer"),
        ("[{write: x, rows: 1, pitch: 2**70, length: 1}, finish]", "pitch: is past the limit"),
        ("[{write: x, data: gone.npy}, finish]", "step 1: data: there is no file"),
        ("[{write: x, data: y + 1}, finish]", "data: y in 'y \\+ 1' is unknown"),
        (
            "[{repeat: 2, index: t, steps: [{write: x, length: t + 1, data: 1}]}]",
            "the same `length`",
        ),
        (
            f"[{{repeat: 3, index: t, steps: [{{repeat: t + 1, steps: [{FED}]}}]}}]",
            "counts have no",
        ),
        (f"[{{repeat: 9999, steps: [{FED}]}}]\nitems: 99999", "past the limit of 2 GiB"),
        ("[{prefetch: y, to: x}, finish]", "`device` or to `host`"),
        ("[host_task: 1e7, finish]", "up to 1e6"),
        (
            "[finish]\nbefore: [swap: [x, y]]",
            "sequence.before .*: step 1: `swap` cannot be untimed",
        ),
        ("[finish]\nbefore: [read: z]", "sequence.before .*: step 1: unknown buffer"),
        ("[launch, finish]\nqueues: {fast: {priority: high}}", "no command uses this queue"),
        ("[launch, finish]\nqueues: {main: {priority: top}}", "unknown value 'top'"),
        ("[launch, finish]\nqueues: {main: high}", "takes each queue's keys by name"),
    ],
)
def test_what_cannot_run_is_refused(tmp_path, steps, problem):
    assert re.search(problem, refusal(*loops(tmp_path, bad=f"steps: {steps}")))


def test_each_pass_sends_its_own_row(tmp_path):
    words = loops(tmp_path, "feeding")
    log = Simulation(script(*words), plan(*words[2:], folder=words[1]).inputs).fetched["log"]
    sent = (log.data.view(np.float32).reshape(6, 64) - 1) / 2
    assert np.array_equal(sent[:, 24:], FRAMES[:, 24:])
    patches = np.array([sent[row, 8 * (row % 3) :][:4] for row in range(6)])
    assert np.array_equal(patches // 1, np.arange(4) + 10 * (np.arange(6)[:, None] // 3))
    assert len(np.unique((patches % 1).round(4))) > 20


def test_two_writes_of_random_data_send_different_numbers(tmp_path):
    words = loops(tmp_path, two=f"steps: [{FED}, {{write: y, data: random}}, read: x, read: y]")
    fetched = Simulation(script(*words), plan(*words[2:], folder=words[1]).inputs).fetched
    assert not np.array_equal(fetched["x"].data, fetched["y"].data)


@pytest.mark.parametrize("step", ["compute: {m: 1 / items}", "{write: x, data: items}"])
def test_no_formula_takes_the_size_of_a_kernel_that_is_not_launched(tmp_path, step):
    words = loops(tmp_path, bad=f"steps: [launch: k, {step}, finish]")
    words[words.index("kernel=k")] = "kernel.items=32"
    assert "which no step launches" in refusal(*words)


def test_values_that_depend_on_a_read_are_recorded_only_inside_the_sample(tmp_path):
    launch = '{launch: k, args: {gain: "(1, 5, 2)[t]"}, depends_on: y}'
    words = loops(tmp_path, late=f"steps: [{{repeat: 3, index: t, steps: [{launch}, read: y]}}]")
    with pytest.raises(Unsupported, match="they depend on y: use recording=again"):
        script(*words, "dispatch=recorded")
    assert not script(*words, "dispatch=recorded", "recording=again").foreknowledge


@pytest.mark.parametrize(
    ("middle", "waits"),
    [
        ("finish, busy: 5", 1),
        ("finish, {busy: 5, depends_on: y}", 2),
        ("{read: y, blocking: false}, finish, busy: 5", 2),
    ],
)
def test_a_busy_host_keeps_a_wait_only_if_it_may_use_the_data(tmp_path, middle, waits):
    words = loops(tmp_path, own=f"steps: [launch, finish, launch, {middle}, launch, finish]")
    steps = list(script(*words, "waits=needed").lanes[0].flat.timed)
    assert [step.nanoseconds for step in steps if isinstance(step, Pause)] == [5000]
    assert sum(isinstance(step, Finish) for step in steps) == waits


@pytest.mark.parametrize("dispatch", ["gated", "resident"])
def test_a_way_that_leaves_the_host_no_part_still_spends_its_time(tmp_path, dispatch):
    words = loops(tmp_path, own="steps: [write: x, launch, busy: 5, launch, read: y]")
    first, *_ = script(*words, f"dispatch={dispatch}", "access=direct").lanes[0].flat.timed
    assert (type(first), first.nanoseconds) == (Pause, 5000)


def test_a_host_pointer_can_start_anywhere(tmp_path, device):
    words = "memory=host_ptr", "host_offset=0,4", "protocol=launch,transfer"
    assert len(assert_verified(measure(tmp_path, *device, *words))) == 4
    assert len(plan("memory=device", "host_offset=0,4").tasks) == 1


SEES_THE_POINTER = """
    import pyopencl
    make = pyopencl.Buffer
    def watched(*arguments, hostbuf=None):
        if hostbuf is not None:
            print(hostbuf.ctypes.data % 4096, file=open({log!r}, "a"))
        return make(*arguments, hostbuf=hostbuf)
    pyopencl.Buffer = watched
    """


def test_a_host_pointer_starts_at_its_offset(tmp_path, intel):
    watching = patched(tmp_path, SEES_THE_POINTER.format(log=str(log := tmp_path / "log")))
    assert_verified(measure(tmp_path, *intel, watching, "memory=host_ptr", "host_offset=12"))
    assert set(log.read_text().split()) == {"12"}


def test_the_first_allocation_is_told_beside_the_later_ones(tmp_path, intel):
    loop = "--config-dir", "examples", "protocol=sequence", "kernel=stage"
    ways = "sequence=allocating", "allocate=in_loop,once"
    summary = measure(tmp_path, *loop, *ways, *intel, "rounds=2")
    told = findings(Results([Path(summary.attrs["folder"])]))
    assert Tag.NOT_RANKED not in [finding.tag for finding in told]
    (allocation,) = (finding for finding in told if finding.tag == Tag.ALLOCATION)
    assert allocation.figures["first_alloc_us"] == summary.first_alloc_us[0]
    tasks = plan(*loop[2:], "sequence=allocating", "kernel.items=8,16", folder="examples").tasks
    assert len(set(map(process_key, tasks))) == 2


def test_the_order_of_a_compute_is_part_of_a_cell(tmp_path):
    first, second = (
        script(*loops(tmp_path, one=f"steps: [compute: {{a: 1, b: 2}}, compute: {{{order}}}]"))
        for order in ("b: a, a: b", "a: b, b: a")
    )
    assert [[step.name for step in one.work()][2:] for one in (first, second)] == [
        ["b", "a"],
        ["a", "b"],
    ]


def test_the_edges_of_one_grid_may_move_on_two_queues(tmp_path):
    edge = "{{read: y, offset: {}, length: 2, rows: 8, pitch: 8, queue: a, blocking: false}}"
    other = "{write: y, offset: 6, length: 2, rows: 8, pitch: 8, queue: b}"
    apart, across = (f"steps: [{edge.format(first)}, {other}, finish]" for first in (0, 5))
    assert script(*loops(tmp_path, apart=apart)).queues == 2
    assert "races with step 1" in refusal(*loops(tmp_path, across=across))


RECTANGLES = st.tuples(st.integers(0, 20), st.integers(1, 4), st.integers(1, 4), st.integers(4, 6))


@given(RECTANGLES, RECTANGLES)
def test_rectangles_that_share_a_byte_overlap(first, second):
    one, other = (rows_touched("a", *shape, "read") for shape in (first, second))
    ours, theirs = (set(touch.of(np.arange(60)).ravel()) for touch in (one, other))
    assert ours == {byte for row in one.rows() for byte in range(*row)}
    is_exact = one.pitch == other.pitch or not (one.pitch and other.pitch)
    assert one.overlaps(other) == bool(ours & theirs) or (one.overlaps(other) and not is_exact)


def test_each_queue_has_its_own_priority(tmp_path):
    steps = "[launch, {write: spare, queue: up}, finish]\nbuffers: {spare: {type: int, length: 1}}"
    made = script(*loops(tmp_path, two=f"queues: {{up: {{priority: high}}}}\nsteps: {steps}"))
    assert [queue.priority for queue in made.queue_settings(Queue(priority="low"))] == [
        "low",
        "high",
    ]


def test_queues_of_two_priorities_run(tmp_path, sycl):
    words = "--config-dir", "examples", "protocol=sequence", "sequence=urgent", "kernel=busy"
    assert_verified(measure(tmp_path, *words, *sycl))


def test_untimed_steps_and_the_eviction_come_before_the_clock_starts(tmp_path):
    words = loops(tmp_path, filled="before: [{fill: x, value: 1}]\nsteps: [launch, finish]")
    (lane,) = lay_out(script(*words, "cache=cold")).lanes
    steps = [placed.step for placed in lane if isinstance(placed.step, Fill | Launch | Mark)]
    names = [getattr(step, "call", step) for step in steps]
    names = [one.kernel.entry if hasattr(one, "kernel") else one.name or "fill" for one in names]
    assert names == ["resetting", "fill", "evict", "reset", "start", "k", "stop"]


def test_every_protocol_runs_with_a_cold_cache(tmp_path, device):
    ways = "{protocol:[launch,pingpong,transfer,graph,sequence,coldstart]},{threads:2}"
    ways += ",{protocol:pingpong,dispatch:[gated,resident],kernel:[increment,vector_add]}"
    summary = measure(tmp_path, *device, "cache=cold", "samples=2", f"sweep.cases=[{ways}]")
    ok = assert_verified(summary).query("protocol != 'coldstart'")
    assert (ok.cache_bytes > 2**20).all()
    assert_each_runs(
        summary.query("protocol == 'transfer' or dispatch == 'resident'")[:2], tmp_path
    )


def test_a_hosts_caches_are_added_up_once_each(tmp_path):
    for cpu in range(4):
        sharers = {
            "index0": ("48K", cpu),
            "index3": ("1024K", f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}"),
        }
        for level, (size, shared) in sharers.items():
            files = {"size": f"{size}\n", "shared_cpu_list": f"{shared}\n"}
            write(tmp_path / f"cpu{cpu}/cache/{level}", files)
    assert hosts_cache_bytes(tmp_path) == (4 * 48 + 2 * 1024) * 1024
    with pytest.raises(Unsupported, match="does not tell"):
        hosts_cache_bytes(tmp_path / "cpu0")
