"""A figure belongs to the work that the user described, and `verified` means what it says."""

from pathlib import Path

import pytest

from runner.analysis.results import Results
from runner.analysis.rows import by_work
from runner.analysis.tables import result_tables
from runner.measuring.worker.measure import script_of
from runner.script.steps import calls_of
from tests.support import (
    assert_verified,
    measure,
    plan,
    script,
    table_of,
    target,
    warnings_about,
    write,
)
from tests.synthetic import made_up, made_up_run

KERNELS = {
    "kernel/once.cl": """
        // Works only while its flag is set, and then clears it.
        kernel void once(global int *todo, global uint *out) {
            uint x = get_global_id(0);
            if (!todo[x]) return;
            for (int k = 0; k < 3000000; k++) x = x * x + 12345u;
            out[get_global_id(0)] = x;
            todo[get_global_id(0)] = KEEP;
        }
        """,
    "kernel/once.yaml": """
        file: once.cl
        items: 1
        defines: {KEEP: 0}
        args: {todo: {type: int, init: 2, expect: KEEP}, out: {type: uint}}
        """,
    # Writes past its buffer, which fails the cell, in any launch that finds used data.
    "kernel/fresh.cl": "kernel void fresh(global int *x) { x[x[0] != 7] = 6; }",
    "kernel/fresh.yaml": "file: fresh.cl\nitems: 1\nargs: {x: {type: int, init: 7, expect: x - 1}}",
    "kernel/serve.cl": "kernel void serve(global uint *word, global int *y) { ++*word; *y = 2; }",
    "kernel/serve.yaml": """
        file: serve.cl
        items: 1
        args: {word: {type: uint}, y: {type: int, access: write, expect: 2}}
        """,
    "sequence/plain.yaml": "steps: [launch, finish]",
    "graph/plain.yaml": "nodes: [{name: only}]",
}


@pytest.fixture
def own(tmp_path):
    return "--config-dir", write(tmp_path / "conf", KERNELS)


def results_of(summary):
    return Results([Path(summary.attrs["folder"])])


def used_up(summary):
    return warnings_about(summary, "reset=true")


def test_used_up_data_is_warned_of_until_it_is_reset(tmp_path, driver, own):
    words = "kernel=once", "kernel.defines.KEEP=0,1", "reset=false,true"
    summary = assert_verified(measure(tmp_path, *driver, *own, *words))
    assert summary.reset.tolist() == [False, True] * 2
    (warning,) = used_up(summary)
    assert "reset=false kernel.defines.KEEP=0" in warning
    assert (summary.untimed_us > 0).tolist() == summary.reset.tolist()
    table = result_tables(results_of(summary))[0]
    assert {row[table.header.index("verified")] for row in table.rows} == {"partly"}
    assert [row[table.header.index("to best")] for row in table.rows][:2] == ["", ""]
    assert table.notes[0].text.endswith("in out. Write one, or use `launchlab approve`.")


@pytest.mark.parametrize(
    "words",
    [
        ["reset=true", "batch=4"],
        ["protocol=sequence", "sequence=plain"],
        ["protocol=graph", "graph=plain"],
        ["protocol=coldstart"],
        ["kernel.args.todo.access=read", "kernel.args.todo.expect=null"],
    ],
)
def test_used_up_data_elsewhere(tmp_path, intel, own, words):
    assert len(used_up(measure(tmp_path, *intel, *own, "kernel=once", *words))) == 1


def test_work_that_an_output_remembers_is_warned_of(tmp_path, intel, own):
    source = KERNELS["kernel/once.cl"].replace("!todo[x]", "todo[x] == 1")
    write(tmp_path, {"once.cl": source})
    words = f"kernel.file={tmp_path}/once.cl", "kernel.defines.KEEP=1", "kernel.args.todo.init=null"
    words += "kernel.args.todo.access=write", "+kernel.args.out.access=write"
    assert len(used_up(measure(tmp_path, *intel, *own, "kernel=once", *words))) == 1


def test_an_expect_that_the_initial_data_meets_verifies_nothing(tmp_path, intel):
    write(tmp_path, {"idle.cl": "kernel void idle(global uint *value) {}"})
    words = "kernel=increment", f"kernel.file={tmp_path}/idle.cl", "kernel.args.value.expect=0"
    (row,) = measure(tmp_path, *intel, *words).itertuples()
    assert (row.status, bool(row.verified), row.unchecked) == ("ok", False, "value")


WORK = """
    file: k.cl
    items: 8
    defines: {{STEPS: 5, H: 1, GROUP: 1}}
    global_size: [items, H]
    local_size: [GROUP, 1]
    args: {{{x}: {{type: int, length: items, init: i}}, n: {{type: int, value: STEPS}}, out: {out}}}
    """


@pytest.mark.parametrize(
    ("word", "amounts"),
    [
        ("kernel.defines.GROUP=1,2", 1),
        ("kernel.defines.STEPS=5,500", 2),
        ("kernel.defines.H=1,64", 2),
        ("kernel=twice,renamed", 1),
        ("kernel=twice,summed", 2),
    ],
)
def test_only_like_work_is_ranked(tmp_path, word, amounts):
    files = {
        "kernel/plain.yaml": WORK.format(x="x", out="{type: int}"),
        "kernel/twice.yaml": WORK.format(x="x", out="{type: int, expect: 2 * x}"),
        "kernel/renamed.yaml": WORK.format(x="y", out="{type: int, expect: 2*y}"),
        "kernel/summed.yaml": WORK.format(x="x", out="{type: int, expect: cumsum(x)}"),
    }
    words = [word, *["kernel=plain"] * word.startswith("kernel.")]
    configs = write(tmp_path, files | {"kernel/k.cl": ""})
    run = made_up_run(tmp_path / "run", words, lambda _: 10, configs=configs)
    assert len(by_work(Results([run]).ok)) == amounts


def test_sequences_that_move_different_amounts_are_not_ranked(tmp_path):
    steps = "steps: [{{repeat: {}, steps: [{{write: a}}]}}, {}]"
    files = {"one": (1, "finish"), "polled": (1, "poll"), "many": (200, "finish")}
    write(tmp_path, {f"sequence/s_{name}.yaml": steps.format(*v) for name, v in files.items()})
    words = ["protocol=sequence", "sequence=glob(s_*)"]
    run = made_up_run(tmp_path / "run", words, lambda _: 10, configs=tmp_path)
    assert sorted(map(len, by_work(Results([run]).ok))) == [1, 2]


def test_every_way_to_serve_one_request_is_ranked_together():
    assert len(by_work(made_up(["protocol=pingpong", "dispatch=enqueue,resident"]).ok)) == 1


def test_reset_gives_each_sample_fresh_data(tmp_path, driver, own):
    words = "protocol=launch,sequence,graph", "sequence=plain", "graph=plain", "kernel=fresh"
    assert set(measure(tmp_path, *driver, *own, *words).status) == {"wrong_result"}
    ways = "engine=native,python", "memory=device,shared", "sync=finish,spin", "idle_us=0,50"
    summary = assert_verified(measure(tmp_path, *driver, *own, *words, *ways, "reset=true"))
    assert set(table_of(summary, "events").kind) == {"launch", "signal"}


def test_reset_with_other_ways_to_launch(tmp_path, intel, own):
    for words in (
        ["kernel=fresh", "dispatch=gated,recorded"],
        ["kernel=fresh", "queue.count=2", "batch=3"],
        ["kernel=fresh", "protocol=coldstart"],
        ["kernel=serve", "protocol=pingpong", "access=glob(*)", "memory=host"],
    ):
        assert_verified(measure(tmp_path, *intel, *own, *words, "reset=true"))
    assert measure(tmp_path, "backend=numpy", "kernel=increment", "reset=true").untimed_us[0] > 0


def test_reset_at_its_default_stays_out_of_the_id():
    default, off, on = (plan(*w).tasks[0].cell_id for w in ([], ["reset=false"], ["reset=true"]))
    assert default == off != on


def test_no_kernel_stands_in_for_the_users(own):
    planned = plan("experiment=lowest_latency", "kernel=serve", "idle_us=0", folder=own[1])
    for task in planned.tasks:
        assert task.settings["kernel"]["name"] == "serve"
        assert not task.config.kernel.local_size
        if (task.backend.name, task.config.dispatch) == ("sycl", "gated"):
            continue
        made = script_of(task.config, target(planned, task))
        assert [
            call.kernel.entry for call in (made.as_written or made).calls() if not call.helper
        ] == ["serve"]


def test_a_resident_kernel_serves_any_kernel_and_size(tmp_path, intel, own):
    cases = "sweep.cases=[{kernel:serve},{kernel.items:[1,64]}]"
    assert_verified(
        measure(tmp_path, *intel, *own, "protocol=pingpong", "dispatch=resident", cases)
    )


def test_a_round_trip_checks_the_kernels_other_outputs(tmp_path, intel, own):
    words = "protocol=pingpong", "kernel=serve", "kernel.args.y.expect=3"
    assert "buffer y" in measure(tmp_path, *intel, *own, *words).reason[0]


def test_the_pingpong_study_states_its_work_group():
    assert {task.config.kernel.local_size for task in plan("experiment=pingpong").tasks} == {(1,)}


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_transfers_own_kernel_does_not_depend_on_the_sizes_factors(kind):
    def sizes(count):
        steps = script("protocol=transfer", f"transfer.bytes={count}", device_type=kind).work()
        (call,) = (call for step in steps for call in calls_of(step))
        return call.kernel.global_size, call.kernel.local_size

    assert sizes(4_000_000) == sizes(4_000_012)
    assert sizes(4_000_012)[0][0] % 256 == 0


def test_poison_does_not_pass_for_a_nan(tmp_path, intel):
    files = {
        "kernel/nan.cl": "kernel void root(global float *y) { if (WORKS) *y = NAN; }",
        "kernel/nan.yaml": "file: nan.cl\nentry: root\nitems: 1\ndefines: {WORKS: 1}\n"
        "args: {y: {type: float, access: write, expect: sqrt(-1)}}",
    }
    words = "--config-dir", write(tmp_path, files), "kernel=nan", "kernel.defines.WORKS=1,0"
    assert measure(tmp_path, *intel, *words).status.tolist() == ["ok", "wrong_result"]


PARAMETERS = """
    typedef struct { char a; long b[2]; int c; } Wide;
    typedef struct { int a, b; } Pair;
    typedef float real;
    kernel void wide(Wide p) {}
    kernel void pair(Pair p) {}
    enum Mode { FAST };
    kernel void mode(enum Mode p) {}
    kernel void vector(float4 p) {}
    kernel void alias(real p) {}
    kernel void aliases(global real *p) {}
    kernel void picture(read_only image2d_t p) {}
    kernel void sampler(sampler_t p) {}
    """
MISFITS = {
    "wide": ("{type: long, value: 1}", "32 bytes, not 8"),
    "vector": ("{type: float, value: 1}", "16 bytes, not 4"),
    "alias": ("{type: int, value: 1}", "takes a float scalar"),
    "aliases": ("{type: double}", "takes a float buffer"),
    "picture": ("{type: float}", "takes an image2d_t there"),
    "sampler": ("{type: long, value: 1}", "takes a sampler_t there"),
    "mode": ("{type: int, value: 0}", None),
    "pair": ("{type: long, value: 1}", None),
}


def assert_misfits_are_named(tmp_path, *words):
    files = {
        f"kernel/k_{entry}.yaml": f"file: all.cl\nentry: {entry}\nitems: 1\nargs: {{p: {given}}}"
        for entry, (given, _) in MISFITS.items()
    }
    write(tmp_path, files | {"kernel/all.cl": PARAMETERS})
    for row in measure(tmp_path, *words, "--config-dir", tmp_path, "kernel=glob(k_*)").itertuples():
        if problem := MISFITS[row.kernel_entry][1]:
            assert (row.status, row.reason.split(":")[0]) == ("error", "kernel.args.p")
            assert problem in row.reason
        else:
            assert row.status == "ok"


def test_an_argument_that_does_not_fit_is_named(tmp_path, driver):
    assert_misfits_are_named(tmp_path, *driver)


def test_a_typedef_is_known_where_doubles_need_enabling(tmp_path, opencl):
    files = {
        "kernel/old.cl": "typedef float real; kernel void old(real p) {}",
        "kernel/old.yaml": "file: old.cl\nentry: old\nitems: 1\noptions: -cl-std=CL1.1\n"
        "args: {p: {type: int, value: 1}}",
    }
    summary = measure(tmp_path, *opencl, "--config-dir", write(tmp_path, files), "kernel=old")
    assert "takes a float scalar" in summary.reason[0]


def test_an_argument_that_does_not_fit_spirv_is_named(tmp_path, intel, compiler):
    assert_misfits_are_named(tmp_path, *intel, "kernel.via=spirv")
