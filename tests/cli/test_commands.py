"""The command line and the Python functions, end to end."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

import runner
from runner.__main__ import main
from tests.support import (
    COMMAND,
    QUICK,
    RELEASED_FOLDERS,
    ROOT,
    cli,
    measure,
    planted,
    table_of,
    write,
)


def test_the_headline_command(tmp_path, intel):
    done = cli("-m", "sync=finish,flush", "batch=1,8,64", "rounds=6", "budget_ms=2", cwd=tmp_path)
    assert done.returncode == 0
    assert "\x1b" not in done.stdout + done.stderr
    assert "36 of 36 measured" in done.stderr
    header = next(line for line in done.stdout.splitlines() if "95% interval" in line)
    assert header.split()[:2] == ["sync", "batch"]
    assert done.stdout.split("\n\n")[-2].startswith("Answer\n- ")
    folder = tmp_path / done.stdout.splitlines()[-1].removeprefix("Results: ")
    summary = pd.read_parquet(folder / "summary.parquet")
    assert summary.launches_per_wait.tolist() == [1, 8, 64, 16, 128, 1024]
    assert summary.sync_window.isna().tolist() == [True] * 3 + [False] * 3
    assert (
        (summary.ci_low_us <= summary.median_us) & (summary.median_us <= summary.ci_high_us)
    ).all()
    assert (summary[["cpu_percent", "floor_ns"]] > 0).all().all()
    assert summary.concurrency.isna().all()
    rounds = pd.read_parquet(folder / "rounds").sort_values("finished_unix_s")
    assert rounds.groupby("round").task.agg(tuple).nunique() > 3
    assert {
        pq.read_schema(file).metadata[b"format_version"] for file in folder.rglob("*.parquet")
    } == {b"1"}


def test_a_terminal_gets_a_bar(tmp_path, intel):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    subprocess.run([*COMMAND, *QUICK], cwd=tmp_path, stderr=theirs, env=env, check=True)
    assert "━" in os.read(ours, 65536).decode()


def test_provenance_and_the_workers_environment(tmp_path, monkeypatch, pocl):
    configs = write(tmp_path / "conf", {"experiment/e.yaml": "batch: 2"})
    git = ["git", "-C", configs, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "configs"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    commit = subprocess.run(
        [*git, "rev-parse", "HEAD"], capture_output=True, text=True
    ).stdout.strip()
    write(configs, {"experiment/e.yaml": "batch: 3"})
    for name in ("POCL_VISIBLE", "POCL_TOKEN", "UNRELATED"):
        monkeypatch.setenv(name, "1")
    summary = measure(
        tmp_path, *pocl, "--config-dir", configs, "experiment=e", "+env.POCL_MAX_PTHREAD_COUNT=1,3"
    )
    assert summary.compute_units.tolist() == [1, 3]
    provenance = table_of(summary, "provenance").set_index("key").value
    assert (provenance["git.commit"], provenance["git.dirty"]) == (commit, "True")
    assert {"cpu", "os_kernel", "versions.pyopencl", "env.POCL_VISIBLE"} <= set(provenance.index)
    assert not {"env.POCL_TOKEN", "env.UNRELATED"} & set(provenance.index)


def test_neither_side_imports_what_it_must_not(tmp_path, intel):
    in_worker = (
        'import atexit, os, sys\natexit.register(lambda: {"hydra", "pandas"} & set(sys.modules) '
        "and os.abort())"
    )
    program = f"""
import runner, sys
assert runner.run({[*QUICK, planted(tmp_path, in_worker)]}).status[0] == "ok"
assert not {{"pyopencl", "dpctl"}} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


def test_devices_and_what_to_install(tmp_path, intel, sycl):
    listing = cli("devices")
    assert listing.returncode == 0
    assert listing.stdout.count("platform  Intel(R) OpenCL") == 2
    write(
        tmp_path,
        {"sitecustomize.py": "import sys\nsys.modules['dpctl'] = None\nsys.prefix = '/absent'"},
    )
    bare = {"PYTHONPATH": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    for words in (["devices"], ["-m", "backend=opencl,sycl"]):
        done = cli(*words, env=bare, cwd=tmp_path)
        assert done.returncode == 1
        assert '".[cpu]"' in done.stdout
        assert '".[sycl]"' in done.stdout


def test_commands_that_touch_no_device(tmp_path, monkeypatch, capsys):
    def output_of(*words):
        assert main(list(words)) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    listed = output_of("batch=1,2", "-m", "sync=finish,flush", "dry_run=true").splitlines()
    assert listed[0].endswith("sync=finish batch=1")
    assert listed[-1].startswith("4 cells, all valid, 10 rounds: estimated time")
    assert output_of("--cfg", "job", "-m", "batch=1,2").count("backend: opencl") == 2
    assert "lowest_latency" in output_of("--help")
    assert "sync/finish" in cli("--info", "defaults", cwd=tmp_path).stdout
    assert len(runner.run(["batch=1,2,3", "dry_run=true"])) == 3
    assert not list(tmp_path.iterdir())


def test_the_public_surface(tmp_path):
    assert runner.__all__ == ["load", "run"]
    with pytest.raises(ValueError, match="Did you mean batch"):
        runner.run(["bacth=1"])
    with pytest.raises(ValueError, match="Did you mean samples"):
        runner.load(tmp_path, table="sample")


@pytest.mark.parametrize("name", RELEASED_FOLDERS)
def test_a_folder_of_each_release_opens_and_resumes(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / name, tmp_path / "run")
    expected = json.loads((ROOT / "tests" / "fixtures" / f"{name}.json").read_text())
    for command in (["report", folder], ["compare", folder, folder], ["resume", folder]):
        assert main(list(map(str, command))) == 0
        for table, (rows, columns) in expected["tables"].items():
            loaded = runner.load(folder, table=table)
            assert len(loaded) == rows
            assert set(columns) <= set(loaded.columns)
        assert runner.load(folder).median_us.dropna().tolist() == expected["median_us"]
