import json
import random
import resource
import shutil
import signal
import time

import duckdb
import pandas as pd
import pytest

import runner
from runner.measuring.host.lock import host_lock, try_lock
from runner.runs.store.files import Parts
from tests.host.test_faulty_cells import faulty
from tests.lab import processes_with, wait_until
from tests.support import assert_complete, cli, kept_rounds, quickened, start

ENTRIES = ("summary.parquet", "provenance.parquet", "samples", "events", "rounds")


def assert_opens(folder):
    for entry in ENTRIES:
        rows = len(pd.read_parquet(folder / entry))
        files = folder / entry if "." in entry else folder / entry / "*.parquet"
        assert duckdb.execute("select count(*) from read_parquet(?)", [str(files)]).fetchone() == (
            rows,
        )


@pytest.mark.slow
def test_twenty_kills_lose_nothing_and_repeat_nothing(tmp_path, intel):
    folder, moments, rounds = tmp_path / "run", random.Random(7), 30
    marker = {"TEST_MARKER": str(tmp_path)}
    words = (
        "-m",
        *quickened(
            [*intel, "batch=1,2", "queue.profiling=true", f"rounds={rounds}", f"output={folder}"]
        ),
    )
    kept = 0
    for kill in range(20):
        process = start(*words, env=marker) if kill == 0 else start("resume", folder, env=marker)
        wait_until((folder / "summary.parquet").exists)
        if kill % 2:  # in the middle of storing a worker's results
            wait_until(
                lambda: (folder / "samples" / ".draft").exists() or any(folder.glob("journal/*"))
            )
            time.sleep(moments.uniform(0, 0.25))
        else:
            time.sleep(moments.uniform(0, 2.5))
        process.kill()
        process.communicate()
        assert_opens(folder)
        assert kept <= (kept := kept_rounds(folder))
        wait_until(lambda: not processes_with(f"TEST_MARKER={tmp_path}"))
    assert cli("resume", folder).returncode == 0
    assert_complete(folder, 2, rounds)
    assert (
        not pd.read_parquet(folder / "events")
        .duplicated(["cell_id", "round", "sample", "command"])
        .any()
    )


@pytest.mark.parametrize("table", ["samples", "events", "rounds"])
def test_a_stop_between_two_tables_is_mended_from_the_journal(tmp_path, intel, monkeypatch, table):
    def append(self, tables, honest=Parts.append):
        if self.folder.name == table:
            raise SystemExit
        honest(self, tables)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Parts, "append", append)
        patch.setattr("runner.runs.schedule.sweep._tidy", lambda folder: None)
        runner.run(quickened([*intel, "queue.profiling=true", f"output={tmp_path}"]))
    done = cli("resume", tmp_path)
    assert done.returncode == 0
    assert "1 of 1 measured" not in done.stderr
    assert_complete(tmp_path, 1, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_its_parent_in_an_endless_kernel(tmp_path, intel, number):
    words = *intel, *faulty(tmp_path), "kernel.args.mode.value=2", f"output={tmp_path / 'run'}"
    process = start(*words, env={"TEST_MARKER": str(tmp_path)})
    wait_until(
        lambda: (
            (tmp_path / "run/provenance.json").exists()
            and "driver_version" in (tmp_path / "run/provenance.json").read_text()
        )
    )
    time.sleep(2.5)
    assert any(
        "runner.measuring.worker" in line
        for line in processes_with(f"TEST_MARKER={tmp_path}").values()
    )
    process.send_signal(number)
    printed = process.communicate()[0]
    wait_until(lambda: not processes_with(f"TEST_MARKER={tmp_path}"))
    assert_opens(tmp_path / "run")
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "resume" in printed
        assert "Traceback" not in printed


@pytest.mark.slow
def test_a_full_disk(tmp_path, intel):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    words = quickened([*intel, "samples=20000", "rounds=6", f"output={tmp_path}"])
    done = cli(*words, preexec_fn=limit_file_size)
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "resume" in done.stderr
    assert_opens(tmp_path)
    assert 0 < kept_rounds(tmp_path) < 6
    assert cli("resume", tmp_path).returncode == 0
    assert_complete(tmp_path, 1, 6, samples=20000)


@pytest.mark.slow
def test_locks_stored_inputs_and_another_driver(tmp_path, intel):
    folder = tmp_path / "run"
    words = quickened([*intel, *faulty(tmp_path), "rounds=12", f"output={folder}"])
    with host_lock() as lock:
        assert try_lock(lock)
        process = start(*words)
        assert "waiting: another run is timing" in process.stdout.readline()
        second = cli("resume", folder)
        assert (second.returncode, "another process is writing" in second.stderr) == (2, True)
        assert kept_rounds(folder) == 0
    wait_until(lambda: kept_rounds(folder))
    process.terminate()
    process.communicate()
    assert "already holds a run" in cli(*words).stderr

    shutil.rmtree(tmp_path / "conf")
    known = (folder / "provenance.json").read_text()
    version = pd.read_parquet(folder / "rounds").driver_version[0]
    (folder / "provenance.json").write_text(known.replace(json.dumps(version), '"0.1"'))
    refused = cli("resume", folder)
    assert (refused.returncode, "not mixed" in refused.stderr) == (2, True)
    (folder / "provenance.json").write_text(known)
    done = cli("resume", folder, env={"CL_SOMETHING": "1"})
    assert done.returncode == 0
    assert "later rounds ran with env.CL_SOMETHING 1" in done.stdout
    assert_complete(folder, 1, 12)
    assert not any(folder.glob("journal/*"))
