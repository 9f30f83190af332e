import json
import math

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from runner.planning.cells.schema import CellConfig
from runner.planning.folders import built_in_folder
from runner.settings.keys import trees
from runner.settings.keys.reading import read, to_plain
from tests.planning.caching import with_folders_read_once
from tests.support import ROOT, plan, write
from tools import generate


def values(found, key):
    return [trees.get(task.settings, key) for task in found.tasks]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "3e72adfb015367f6"),
        (["sync=flush", "batch=8"], "95c78d64c4857bbc"),
        (["protocol=pingpong", "dispatch=resident"], "80b57e5e80fb2a5e"),
        (["protocol=graph", "backend=sycl"], "e5b80b66a2deaae2"),
        (["protocol=sequence", "label=é", "+env.X=1"], "f97bef8caaea19e9"),
    ],
)
def test_cell_ids_are_pinned(words, expected):
    assert plan(*words).tasks[0].cell_id == expected


def test_identity_leaves_out_where_and_how_much():
    extra = (
        "rounds=3",
        "samples=7",
        "seed=9",
        "timeout_s=2",
        "output=x",
        "device=cpu",
        "device.index=1",
    )
    assert plan(*extra).tasks[0].cell_id == plan().tasks[0].cell_id


def test_identity_follows_the_source_and_its_headers_but_not_their_place(tmp_path):
    def identity(name, header):
        files = {
            "kernel/k.yaml": "file: k.cl\nitems: 1",
            "kernel/k.cl": '#include "h.h"\n',
            "kernel/h.h": header,
        }
        return plan("kernel=k", folder=write(tmp_path / name, files)).tasks[0].cell_id

    assert (
        identity("a", b"int x;\n")
        == identity("b", b"\xef\xbb\xbfint x;\r\n")
        != identity("c", b"int y;\n")
    )


@pytest.mark.parametrize(
    ("word", "key", "expected"),
    [
        ("batch=range(1,7,2)", "batch", [1, 3, 5]),
        ("batch=pow2(3,16)", "batch", [4, 8, 16]),
        ("batch=pow2(1,64,3)", "batch", [1, 8, 64]),
        ("batch=choice(2,1e3)", "batch", [2, 1000]),
        ("++batch=sort(3,1)", "batch", [1, 3]),
        ("+hydra.sweeper.params.batch=4,5", "batch", [4, 5]),
        ("idle_us=range(0.5,1.5,0.5)", "idle_us", [0.5, 1.0]),
        ("sync=glob(f*)", "sync.name", ["finish", "flush"]),
        ("engine=glob(*,exclude=native)", "engine", ["python"]),
        ("kernel.global_size=[8],[4,2]", "kernel.global_size", [[8], [4, 2]]),
        ("queue.profiling=on,off", "queue.profiling", [True, False]),
        ("+env.X=true,1.10,007,null", "env.X", ["true", "1.10", "007", "null"]),
        ("label=Intel(R) é,'a,b',${batch}", "label", ["Intel(R) é", "a,b", "${batch}"]),
        ("+env.X=[0,1],f(g(1,2))", "env.X", ["[0,1]", "f(g(1,2))"]),
        ("batch=pow2(1,2),7", "batch", [1, 2, 7]),
        ("label=range(2)", "label", ["0", "1"]),
    ],
)
def test_override_grammar(word, key, expected):
    assert values(plan(word), key) == expected


@with_folders_read_once
@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\\"), min_size=1),
        min_size=1,
        unique=True,
    )
)
def test_any_quoted_text_survives(labels):
    quoted = ",".join("'" + label.replace("'", "\\'") + "'" for label in labels)
    assert values(plan(f"label={quoted}"), "label") == labels


@with_folders_read_once
@given(
    st.sets(st.integers(1, 99), min_size=1, max_size=4),
    st.sets(st.sampled_from(["finish", "flush", "poll"]), min_size=1),
)
def test_a_sweep_is_the_product_of_its_axes(batches, syncs):
    found = plan(f"batch={','.join(map(str, batches))}", f"sync={','.join(syncs)}")
    assert len({task.cell_id for task in found.tasks}) == math.prod(map(len, (batches, syncs)))
    assert all(read(CellConfig, to_plain(task.config)) == task.config for task in found.tasks)


def test_zip_and_exclude():
    words = "batch=1,2,3", "idle_us=10,20,30", "sync=finish,poll", "sweep.zip=[batch,idle_us]"
    found = plan(*words, "sweep.exclude=[{sync:poll,batch:[1,2]}]")
    cells = zip(*(values(found, key) for key in ("batch", "idle_us", "sync.name")), strict=True)
    assert sorted(cells) == [
        (1, 10, "finish"),
        (2, 20, "finish"),
        (3, 30, "finish"),
        (3, 30, "poll"),
    ]


def test_an_ignored_setting_does_not_multiply_cells_and_is_reported():
    found = plan("sync=finish,flush", "sync.window=4,8")
    assert values(found, "sync.window") == [None, 4, 8]
    assert any("sync.window" in note for note in found.notes)
    assert plan("protocol=pingpong", "batch=1,8").notes[0] == "batch applies to none of these cells"
    assert len(plan("kernel.loops=1,2").tasks) == 1


def test_experiments_keep_their_own_axes_and_the_command_line_wins(tmp_path):
    files = {
        "experiment/a.yaml": """\
            # @package _global_
            defaults: [{override /sync: poll}]
            device: {name: gpu}
            hydra: {mode: MULTIRUN, sweeper: {params: {batch: "2,3"}}}
            """,
        "experiment/b.yaml": "sync: event\nsweep: {cases: [{idle_us: [5, 6]}]}",
    }
    both = plan("experiment=a,b", folder=write(tmp_path, files))
    assert values(both, "batch") == [2, 3, 1, 1]
    assert values(both, "idle_us") == [0, 0, 5, 6]
    assert values(both, "sync.name") == ["poll", "poll", "event", "event"]
    narrowed = plan("experiment=a,b", "batch=9", "device=cpu", "sync=finish", folder=tmp_path)
    assert values(narrowed, "batch") == [9, 9, 9]
    assert set(values(narrowed, "sync.name")) == {"finish"}
    assert {task.device["name"] for task in narrowed.tasks} == {"cpu"}


def test_interpolation_and_own_variables():
    found = plan("+n=2,4", "batch=${n}", "kernel.items=${batch}")
    assert values(found, "kernel.global_size") == [[2], [4]]
    assert [task.variables for task in found.tasks] == [{"n": 2}, {"n": 4}]


def test_a_users_file_beats_a_built_in_one_and_both_are_named(tmp_path):
    found = plan("sync=flush", folder=write(tmp_path, {"sync/flush.yaml": "window: 3"}))
    assert values(found, "sync") == [{"name": "flush", "window": 3, "sleep_us": 0}]
    assert str(tmp_path / "sync/flush.yaml") in found.notes[0]
    assert str(built_in_folder() / "sync/flush.yaml") in found.notes[0]


CLEAN = "# @package _global_\nlabel: café\nbatch: 1000\nqueue:\n  profiling: true\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000", "1e3").replace("true", "on"),
        CLEAN.replace("1000", "'1000'").replace("true", "Yes"),
        "# A comment @ first\n---\n" + CLEAN.partition("\n")[2],
        CLEAN.replace("queue:\n  profiling", "queue.profiling"),
    ],
)
def test_yaml_as_people_save_it(tmp_path, saved):
    folder = write(tmp_path / "mes études", {"experiment/é.yaml": saved.encode()})
    expected = plan("label=café", "batch=1000", "queue.profiling=true").tasks[0].cell_id
    assert plan("experiment=é", folder=folder).tasks[0].cell_id == expected


def test_the_json_schema_accepts_the_built_in_files_and_catches_a_typo():
    schema = json.loads((ROOT / "conf" / "schema.json").read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    validator.check_schema(schema)
    for group in ("experiment", "kernel", "graph", "sequence"):
        for path in (*ROOT.glob(f"conf/{group}/*.yaml"), *ROOT.glob(f"examples/{group}/*.yaml")):
            validator.validate(yaml.safe_load(path.read_text()))
    for wrong in ({"bacth": 1}, {"batch": 0}, {"engine": "pyton"}):
        with pytest.raises(jsonschema.ValidationError):
            validator.validate(wrong)


def test_generated_files_are_current():
    stale = [path.name for path, text in generate.text_files().items() if path.read_text() != text]
    assert not stale, "run `make generated`"
    assert {path.name for path in generate.SPIRV.iterdir()} == set(generate.built_in_programs())


def test_an_experiment_beats_the_one_that_it_extends(tmp_path):
    files = {
        "experiment/a.yaml": "defaults: [cross_device, {override /device: cpu}]\nkernel.items: 4",
        "experiment/b.yaml": "defaults: [submission]\nsync: event\n"
        "hydra.sweeper.params: {batch: 3}",
    }
    found = plan("experiment=a", folder=write(tmp_path, files))
    assert {task.device.get("name") for task in found.tasks} == {"cpu", None}
    assert set(values(found, "kernel.items")) == {4}
    found = plan("experiment=b", folder=tmp_path)
    assert (set(values(found, "sync.name")), set(values(found, "batch"))) == ({"event"}, {3})


def test_choosing_a_kernel_keeps_an_experiments_sizes_and_drops_what_cannot_apply():
    whole = {task.cell_id for task in plan("experiment=cross_device").tasks}
    narrowed = plan("experiment=cross_device", "kernel=ray_angles_cordic", "backend=opencl")
    assert {task.cell_id for task in narrowed.tasks} < whole
    other = plan("experiment=cross_device", "kernel.name=vector_add", "backend=opencl")
    assert values(other, "kernel.file") == ["vector_add.cl"] * 3
    assert "kernel.defines.REAL" in other.notes[0]


def test_conditions_remove_cells_that_would_be_refused():
    words = "kernel.items=64,256", "kernel.local_size=[32],[128]"
    assert len(plan(*words, "sweep.exclude=[{kernel.items:64,kernel.local_size:[128]}]").tasks) == 3


def test_own_groups_variables_and_an_empty_case(tmp_path):
    files = {f"size/{name}.yaml": f"n: {n}" for name, n in (("small", 2), ("big", 64))}
    files["experiment/e.yaml"] = """\
        defaults: [{/size: small}]
        batch: ${size.n}
        label: b${batch}
        sweep: {cases: [{}, {sync: poll}]}
        """
    found = plan("experiment=e", "size=small,big", folder=write(tmp_path, files))
    assert values(found, "label") == ["b2", "b64"] * 2
    assert values(plan("experiment=e", "batch=5", folder=tmp_path), "label") == ["b5"] * 2


def test_one_key_moves_a_cluster_experiment_home(tmp_path):
    folder = write(tmp_path, {"experiment/e.yaml": "launcher: slurm\nlauncher.partition: gpu"})
    assert plan("experiment=e", folder=folder).launcher.partition == "gpu"
    assert plan("experiment=e", "launcher=local", folder=folder).launcher == plan().launcher


def test_data_files_are_found_beside_the_file_that_names_them(tmp_path):
    files = {
        f"experiment/{name}/e.yaml": "kernel: {items: 2, args: {a: {init: d.csv}}}" for name in "ab"
    }
    files |= {"experiment/a/d.csv": "1,2", "experiment/b/d.csv": "3\r\n4\r\n"}
    assert len(plan("experiment=a/e,b/e", folder=write(tmp_path, files)).tasks) == 2


@pytest.mark.parametrize(
    ("name", "opencl", "sycl"),
    [
        ("submission", 26, 26),
        ("pingpong", 6, 8),
        ("queue_order", 3, 6),
        ("cross_device", 24, 18),
        ("lowest_latency", 70, 70),
    ],
)
def test_the_studies_have_all_their_cells(name, opencl, sycl):
    assert sum(not task.is_optional for task in plan(f"experiment={name}").tasks) == opencl
    assert len(plan(f"experiment={name}", "backend=sycl").tasks) == sycl


def test_a_default_that_follows_another_choice(tmp_path):
    files = {"tuned/e.yaml": "# @package _global_\nbatch: 2"}
    files["experiment/e.yaml"] = "defaults:\n  - /tuned: ${experiment}"
    assert values(plan("experiment=e", folder=write(tmp_path, files)), "batch") == [2]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("kernel.items % kernel.defines.G == 0", [(64, 4), (64, 64), (100, 4)]),
        ("items % kernel.local_size[0] == 0 and max(G, 8) < items", [(64, 4), (100, 4)]),
        ("'G == 4 && (sync in [\"finish\"] || queue.profiling)'", [(64, 4), (100, 4)]),
        ("not queue.profiling and backend != 'sycl' and kernel.items < 100", [(64, 4), (64, 64)]),
    ],
)
def test_where_leaves_cells_out_before_they_are_checked(formula, expected):
    words = "kernel.items=64,100", "+kernel.defines.G=4,0x40", "kernel.local_size=[G]"
    found = plan(*words, f"sweep.where={formula}")
    kernels = (task.config.kernel for task in found.tasks)
    assert [(kernel.items, *kernel.local_size) for kernel in kernels] == expected
    assert f"sweep.where leaves out {4 - len(expected)} of the cells" in found.notes


def test_where_in_an_experiment(tmp_path):
    write(tmp_path, {"experiment/e.yaml": "sweep:\n  where: batch * threads <= 4"})
    assert len(plan("experiment=e", "batch=1,4", "threads=1,2", folder=tmp_path).tasks) == 3
    assert len(plan("experiment=e", "batch=1,8", "sweep.where=null", folder=tmp_path).tasks) == 2


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        ("bacth > 1", "Did you mean batch"),
        ("sync == poll", "write 'poll'"),
        ("batch = 1", "cannot read"),
        ("batch % 0", "gives no number"),
        ("sync * 10**9", "takes numbers"),
        ("sync", "neither true nor false"),
        ("batch > 5", "no cell is left"),
    ],
)
def test_a_where_that_cannot_be_met_is_refused(formula, problem):
    with pytest.raises(ValueError, match=problem):
        plan("batch=1,2", f"sweep.where={formula}")
