"""`compare` and the provenance see what changed, and keep no secret in sight."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from runner.__main__ import main
from runner.analysis.compare import counterparts
from runner.analysis.rerun import Side
from runner.analysis.results import Results
from runner.host import provenance
from runner.host.devices import choose
from runner.host.variables import driver_variables
from runner.records.requests import Selection
from runner.store.folder import reopen_folder
from tests.support import ROOT, cli, measure, quickened, write
from tests.synthetic import made_up_run

KERNEL = """\
file: scale.cl
items: 64
defines: {BY: 2}
args:
  x: {type: float, access: read, init: x.csv}
  y: {type: float, access: write, expect: BY * x}
"""
FILES = {
    "kernel/scale.yaml": KERNEL,
    "kernel/scale.cl": '#include "by.h"\nkernel void scale() { BY; }',
    "kernel/by.h": "",
    "kernel/x.csv": "1\n" * 64,
}


def compared(tmp_path, capsys, edits, old_words=(), new_words=()):
    configs = write(tmp_path / "conf", FILES)
    for name, words, factor in (("old", old_words, 1), ("new", new_words, 2)):
        words = ["kernel=scale", "batch=1,4", *words]
        made_up_run(tmp_path / name, words, lambda c, f=factor: f * c.batch**2, configs=configs)
        write(configs, edits)
    status = main(["compare", str(tmp_path / "old"), str(tmp_path / "new")])
    return status, capsys.readouterr().out


@pytest.mark.parametrize(
    ("edits", "key"),
    [
        ({"kernel/scale.cl": FILES["kernel/scale.cl"] + "// A comment"}, "kernel.source"),
        ({"kernel/by.h": "// A comment"}, "kernel.source"),
        ({"kernel/x.csv": "2\n" * 64}, "kernel.args.x.init"),
        ({"kernel/scale.yaml": KERNEL + "local_size: [8]"}, "kernel.local_size"),
        ({"kernel/scale.yaml": KERNEL + "  z: {type: int}"}, "kernel.args.z"),
    ],
)
def test_a_kernel_is_compared_with_itself_before_an_edit(tmp_path, capsys, edits, key):
    status, printed = compared(tmp_path, capsys, edits)
    assert status == 1
    assert f"\n{key} " in printed
    ratios = [float(word[:-1]) for word in printed.split() if word.endswith("×")]
    assert ratios == pytest.approx([2, 2], rel=0.03)


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ("{kernel:busy},{kernel:scale}", "{kernel:busy,kernel.items:8},{kernel:scale}", 2),
        ("{sync:finish},{sync:poll}", "{sync:finish,batch:2},{sync:poll,memory:host}", 2),
        ("{batch:1},{batch:8}", "{sync:finish},{sync:poll}", 1),
        ("{batch:1},{batch:8}", "{batch:1},{batch:16}", 1),
    ],
)
def test_a_rerun_pairs_across_any_key_that_is_not_swept_in_both(tmp_path, old, new, pairs):
    configs = write(tmp_path / "conf", FILES)
    for name, cases in (("old", old), ("new", new)):
        made_up_run(tmp_path / name, [f"sweep.cases=[{cases}]"], lambda c: 1, configs=configs)
    cells = counterparts(Results([tmp_path / "old"]), Results([tmp_path / "new"]), True)
    assert sum(map(all, cells)) == pairs


def test_a_check_that_an_edit_removed_is_pointed_out(tmp_path, capsys):
    for name, verified in (("old", True), ("new", None)):
        made_up_run(tmp_path / name, [], lambda c: 1, verified=lambda _, own=verified: own)
    for sides, is_said in ((("old", "new"), True), (("new", "old"), False)):
        main(["compare", *(str(tmp_path / side) for side in sides)])
        assert ("is checked less than the old" in capsys.readouterr().out) == is_said


def test_a_rerun_finds_a_device_whose_name_is_part_of_anothers(tmp_path):
    run = made_up_run(tmp_path / "run", ["device=all"], lambda c: 1)
    with reopen_folder(run, False) as folder:
        (plain,) = folder.host("lab").selections["any"].devices
        longer = replace(plain, device_name="model Ti", device_slot="m:1")
        selection = folder.plan.tasks[0].selection
        folder.host("lab").selections = {selection: Selection("ok", [longer, plain])}
        folder.write_provenance()
    results = Results([run])
    (row,) = results.rows
    results.rows.append(row.replaced(device_slot="m:1"))
    (task,) = Side(results, {}).tasks_for([row])
    assert choose([longer, plain], task.choice) == [plain]


def test_swept_data_files_keep_their_names_across_an_edit(tmp_path, capsys):
    data = write(tmp_path / "data", {"a.csv": "1\n" * 64, "b.csv": "2\n" * 64})
    word = f"kernel.args.x.init={data / 'a.csv'},{data / 'b.csv'}"
    edits = {"kernel/by.h": "// Edited", "../data/b.csv": "3\n" * 64}
    _, printed = compared(tmp_path, capsys, edits, [word], [word])
    assert "5%: 4 slower\n" in printed
    assert main(["compare", *[str(tmp_path / "new")] * 2, "--where", word.partition(",")[0]]) == 0
    assert "5%: 2 " in capsys.readouterr().out


def test_a_loop_is_not_named_after_a_kernel_that_it_never_launches(tmp_path, capsys):
    configs = write(
        tmp_path / "conf", FILES | {"sequence/own.yaml": "steps: [launch: scale, finish]"}
    )
    cases = "sweep.cases=[{kernel:busy},{kernel:scale},{protocol:sequence,sequence:own}]"
    made_up_run(tmp_path / "run", [cases], lambda c: 1, configs=configs)
    main(["compare", *[str(tmp_path / "run")] * 2])
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert ["sequence", "own"] in lines
    assert main(["report", str(tmp_path / "run")]) == 0
    assert "kernel void vector_add" not in (tmp_path / "run" / "report.md").read_text()


def test_cells_of_other_sizes_or_other_swept_values_are_not_paired(tmp_path, capsys):
    edits = {"kernel/scale.yaml": KERNEL.replace("64", "32"), "kernel/x.csv": "1\n" * 32}
    _, printed = compared(tmp_path / "a", capsys, edits)
    assert "nothing was compared" in printed
    assert ["kernel.items", "64", "32"] in [line.split() for line in printed.splitlines()]
    sweeps = ["kernel.defines.BY=2,3"], ["kernel.defines.BY=2,4"]
    _, printed = compared(tmp_path / "b", capsys, {"kernel/by.h": "// Edited"}, *sweeps)
    assert "2 slower, 2 missing, 2 new" in printed


def test_an_edit_to_a_work_group_size_that_follows_a_sweep(tmp_path, capsys):
    sweep = ["kernel.defines.BY=2,4"]
    sizes = [*sweep, "kernel.local_size=[BY]"], [*sweep, "kernel.local_size=[8*BY]"]
    assert "4 slower" in compared(tmp_path, capsys, {}, *sizes)[1]


def test_a_change_in_effort_is_named(tmp_path, capsys):
    _, printed = compared(tmp_path, capsys, {}, [], ["warmup_ms=0"])
    assert ["effort.warmup_ms", "10", "0"] in [line.split() for line in printed.splitlines()]


def test_a_variable_of_the_cells_is_named(tmp_path, capsys):
    _, printed = compared(tmp_path, capsys, {}, ["+env.FAST=0"], ["+env.FAST=1"])
    assert ["env.FAST", "0", "1"] in [line.split() for line in printed.splitlines()]
    assert "2 slower" in printed


def test_intels_debug_keys_are_named(tmp_path, monkeypatch, capsys, intel):
    monkeypatch.setenv("NEOReadDebugKeys", "1")
    folders = []
    for value in "01":
        monkeypatch.setenv("EnableDirectSubmission", value)
        folders.append(measure(tmp_path, *intel).attrs["folder"])
    main(["compare", *folders])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["env.EnableDirectSubmission", "0", "1"] in lines
    monkeypatch.delenv("NEOReadDebugKeys")
    main(["compare", folders[1], measure(tmp_path, *intel).attrs["folder"]])
    printed = capsys.readouterr().out
    assert "env.NEOReadDebugKeys" in printed
    assert "EnableDirectSubmission" not in printed


@pytest.mark.parametrize(
    ("name", "value", "is_taken"),
    [
        ("NEO4J_PASS", "x", False),
        ("NEO4J_HOME", "/opt", False),
        ("GPU_cloud_token", "x", False),
        ("AMD_DB_PW", "x", False),
        ("ONEAPI_PROXY", "proxy:80", False),
        ("CL_MIRROR", "http://user:password@mirror.invalid", False),
        ("CUDA_FARM", "Zq81Lm04Xv73Tb29Wd56Hs18", False),
        ("EnableDirectSubmission", "1", False),  # no driver reads it without the switch
        ("NEOReadDebugKeys", "1", True),
        ("GPU_PGPASS", "x", False),
        ("GPU_DBPWD", "x", False),
        ("CL_CONFIG_CPU_FORCE_PRIVATE_MEM_SIZE", "16MB", True),
        ("POCL_BYPASS_CACHE", "1", True),
        ("CUDA_VISIBLE_DEVICES", "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6", True),
        ("ONEAPI_DEVICE_SELECTOR", "level_zero:0", True),
        ("LD_PRELOAD", "/opt/tracer.so", True),
    ],
)
def test_which_variables_the_provenance_takes(monkeypatch, name, value, is_taken):
    monkeypatch.setenv(name, value)
    assert (name in driver_variables(os.environ, ())) == is_taken


def test_a_secret_in_a_config_is_noted_and_masked(tmp_path, intel):
    text = "env: {HF_TOKEN: '${oc.env:FIRST}', PLAIN: 'a ${tok}'}\ntok: ${oc.env:MY_TOKEN}"
    configs, folder = write(tmp_path / "conf", {"experiment/e.yaml": text}), tmp_path / "run"
    words = *intel, "--config-dir", configs, "experiment=e", r"+env.DB_PASS=hush'3,hush\,4"
    env = {"FIRST": "hush1", "MY_TOKEN": "hush2"}
    done = cli(*quickened([*words, f"output={folder}"]), env=env)
    assert done.stderr.count("will be stored in the run's folder") == 4
    other = made_up_run(tmp_path / "other", [], lambda _: 10)
    assert cli("report", folder).returncode == 0
    shown = [done, cli("compare", other, folder), cli(*words, "dry_run=true", env=env)]
    texts = [d.stdout + d.stderr for d in shown] + [p.read_text() for p in folder.glob("report.*")]
    assert len(texts) == 6
    assert not any("hush" in text for text in texts)
    assert all("(hidden " in text for text in texts)


def test_another_loop_is_another_version_and_must_be_built(tmp_path, intel):
    for name, place in (
        ("runner", "runner"),
        ("conf", "runner/conf"),
        ("kernels", "runner/kernels"),
    ):
        shutil.copytree(ROOT / name, tmp_path / place)

    def there(*words):
        command = [sys.executable, "-m", "runner", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert provenance.version() in there("--version")
    with (tmp_path / "runner/engines/loop.c").open("a") as source:
        source.write("/* Edited. */\n")
    assert provenance.version() not in there("--version")
    assert "not built from this source" in there(*quickened(intel))
