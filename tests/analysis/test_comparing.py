"""`compare` and the provenance see what changed, and keep no secret in sight."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from runner.__main__ import main
from runner.analysis.changes import what_changed
from runner.analysis.compare import compare, counterparts, has_failed
from runner.analysis.finding import Tag
from runner.analysis.rerun import Side
from runner.analysis.results import Results
from runner.analysis.statistics import THRESHOLD, Verdict
from runner.analysis.verdicts import of_two_runs
from runner.cli.where import matching
from runner.measuring.host import provenance
from runner.measuring.host.devices import choose
from runner.measuring.host.variables import driver_variables
from runner.measuring.records.requests import Selection
from runner.report.runs import runs_of
from runner.runs.store.folder import reopen_folder
from tests.support import ROOT, cli, quickened, write
from tests.synthetic import made_up, made_up_run, tagged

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


def verdicts_on(old, new):
    changes = compare(old, new, counterparts(old, new), THRESHOLD, drift=None)
    return of_two_runs(old, new, changes, THRESHOLD)


def tally(old, new):
    return verdicts_on(old, new).conclusion[0].figures


def changed(old, new):
    """Each key's old and new value."""
    table = what_changed(old, new, list(counterparts(old, new)))
    return {key: (before, after) for key, before, after in table.rows}


def before_and_after(tmp_path, edits, old_words=(), new_words=()):
    """Two runs, of which the second comes after the edits and takes twice as long."""
    words, configs = ["kernel=scale", "batch=1,4"], write(tmp_path / "conf", FILES)
    old = made_up([*words, *old_words], lambda c: c.batch**2, configs=configs)
    write(configs, edits)
    return old, made_up([*words, *new_words], lambda c: 2 * c.batch**2, configs=configs)


@pytest.mark.parametrize(
    ("new_cost", "noise", "verdict", "fails", "fails_if_strict"),
    [
        (10, 0.005, Verdict.SAME, False, False),
        (12, 0.005, Verdict.SLOWER, True, True),
        (8, 0.005, Verdict.FASTER, False, False),
        (11, 0.3, Verdict.INCONCLUSIVE, False, True),
        ("it broke", 0.005, Verdict.NEWLY_FAILS, True, True),
        (None, 0.005, Verdict.MISSING, False, True),
    ],
)
def test_each_verdict(new_cost, noise, verdict, fails, fails_if_strict):
    old = made_up(["label=a,b"], noise=noise)
    labels = ["label=a,b" if new_cost else "label=a"]
    elsewhere = {"noise": noise, "seed": 1, "driver": "2", "host": "other"}
    new = made_up(labels, lambda c: new_cost if c.label == "b" else 10, **elsewhere)
    verdicts = verdicts_on(old, new)
    assert verdicts.table.rows[1][:2] == ["b", verdict]
    assert has_failed(verdicts.changes, is_strict=False) == fails
    assert has_failed(verdicts.changes, is_strict=True) == fails_if_strict
    assert changed(old, new)["devices.m:0.driver_version"] == ("1", "2")


def test_the_command_takes_its_flags_and_fails_with_nothing_in_common(tmp_path, capsys):
    old = str(made_up_run(tmp_path / "old", ["label=a,b"], lambda _: 10))
    new = str(made_up_run(tmp_path / "new", ["label=a,b"], lambda _: 12, driver="2"))
    assert main(["compare", old, new]) == 1
    lines = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["devices.m:0.driver_version", "1", "2"] in lines
    assert ["b", "slower", "1.20×"] in lines
    assert main(["compare", old, new, "--drift", "10%"]) == 0
    assert main(["compare", old, new, "--drift", "10%", "--strict"]) == 1
    assert main(["compare", old, new, "--threshold", "30%", "--strict", "--where", "label=a"]) == 0
    assert "At a threshold of 30%: 1 same\n" in capsys.readouterr().out
    other = made_up_run(tmp_path / "other", ["batch=2"], lambda _: 10)
    assert main(["compare", old, str(other)]) == 1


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
def test_a_kernel_is_compared_with_itself_before_an_edit(tmp_path, edits, key):
    old, new = before_and_after(tmp_path, edits)
    assert key in changed(old, new)
    changes = verdicts_on(old, new).changes
    assert has_failed(changes, is_strict=False)
    assert [change.ratio.value for change in changes] == pytest.approx([2, 2], rel=0.03)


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
    runs = (made_up([f"sweep.cases=[{cases}]"], configs=configs) for cases in (old, new))
    assert sum(map(all, counterparts(*runs, across_keys=True))) == pairs


def test_a_check_that_an_edit_removed_is_pointed_out():
    checked, unchecked = made_up([], verified=lambda _: True), made_up([])
    (finding,) = tagged(Tag.CHECK_LOST, verdicts_on(checked, unchecked).conclusion)
    assert list(finding.cells) == unchecked.rows
    assert not tagged(Tag.CHECK_LOST, verdicts_on(unchecked, checked).conclusion)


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


def test_swept_data_files_keep_their_names_across_an_edit(tmp_path):
    data = write(tmp_path / "data", {"a.csv": "1\n" * 64, "b.csv": "2\n" * 64})
    word = f"kernel.args.x.init={data / 'a.csv'},{data / 'b.csv'}"
    edits = {"kernel/by.h": "// Edited", "../data/b.csv": "3\n" * 64}
    old, new = before_and_after(tmp_path, edits, [word], [word])
    assert tally(old, new) == {"slower": 4}
    assert len(matching(new.columns, new.rows, [word.partition(",")[0]])) == 2


def test_a_loop_is_not_named_after_a_kernel_that_it_never_launches(tmp_path):
    files = FILES | {"sequence/own.yaml": "steps: [launch: scale, finish]"}
    cases = "sweep.cases=[{kernel:busy},{kernel:scale},{protocol:sequence,sequence:own}]"
    results = made_up([cases], configs=write(tmp_path, files))
    loop = verdicts_on(results, results).table.rows[-1]
    assert " ".join(loop).split()[:2] == ["sequence", "own"]
    (run,) = runs_of(results)
    assert sorted(source.file for source in run.sources) == ["busy.cl", "scale.cl"]


def test_cells_of_other_sizes_or_other_swept_values_are_not_paired(tmp_path):
    edits = {"kernel/scale.yaml": KERNEL.replace("64", "32"), "kernel/x.csv": "1\n" * 32}
    runs = before_and_after(tmp_path / "a", edits)
    assert tagged(Tag.NOTHING_COMPARED, verdicts_on(*runs).conclusion)
    assert changed(*runs)["kernel.items"] == ("64", "32")
    sweeps = ["kernel.defines.BY=2,3"], ["kernel.defines.BY=2,4"]
    runs = before_and_after(tmp_path / "b", {"kernel/by.h": "// Edited"}, *sweeps)
    assert tally(*runs) == {"slower": 2, "missing": 2, "new": 2}


def test_an_edit_to_a_work_group_size_that_follows_a_sweep(tmp_path):
    sweep = ["kernel.defines.BY=2,4"]
    sizes = [*sweep, "kernel.local_size=[BY]"], [*sweep, "kernel.local_size=[8*BY]"]
    assert tally(*before_and_after(tmp_path, {}, *sizes)) == {"slower": 4}


def test_a_change_in_effort_is_named():
    assert changed(made_up([]), made_up(["warmup_ms=0"])) == {"effort.warmup_ms": ("10", "0")}


def test_a_variable_of_the_cells_is_named(tmp_path):
    runs = before_and_after(tmp_path, {}, ["+env.FAST=0"], ["+env.FAST=1"])
    assert changed(*runs) == {"env.FAST": ("0", "1")}
    assert tally(*runs) == {"slower": 2}


def test_intels_debug_keys_are_named(monkeypatch):
    monkeypatch.setenv("NEOReadDebugKeys", "1")
    monkeypatch.setenv("EnableDirectSubmission", "0")
    off = made_up([])
    monkeypatch.setenv("EnableDirectSubmission", "1")
    on = made_up([])
    assert changed(off, on) == {"env.EnableDirectSubmission": ("0", "1")}
    monkeypatch.delenv("NEOReadDebugKeys")
    assert changed(on, made_up([])) == {"env.NEOReadDebugKeys": ("1", "")}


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
    with (tmp_path / "runner/measuring/engines/loop.c").open("a") as source:
        source.write("/* Edited. */\n")
    assert provenance.version() not in there("--version")
    assert "not built from this source" in there(*quickened(intel))
