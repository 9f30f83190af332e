"""Ways to run the product as a user would."""

import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import runner
from runner.analysis.results import Results
from runner.analysis.warnings import warnings
from runner.backends.spec import DeviceInfo
from runner.errors import UsageError
from runner.measuring.worker.measure import script_of
from runner.planning.plan import make_plan
from runner.strategies.base import Target
from tests.forking import PATCH

ROOT = Path(__file__).parent.parent
RELEASED_FOLDERS = ("format_1", "format_1_second_release")  # in fixtures/, by 6c7abe2 and 80ab8e0
QUICK = ["rounds=1", "samples=5", "warmup_ms=0"]
NOT_IN_CUDA = "(backend == 'cuda' and (queue == 'out_of_order' or access == 'map'))"
COMMAND = [sys.executable, "-m", "runner"]


def quickened(words):
    given = {str(word).partition("=")[0] for word in words}
    return [*map(str, words), *(word for word in QUICK if word.partition("=")[0] not in given)]


def measure(tmp_path, *words):
    number = len(list(tmp_path.glob("run*")))
    return runner.run([*quickened(words), f"output={tmp_path / f'run{number}'}"])


def table_of(summary, name):
    return runner.load(summary.attrs["folder"], table=name)


def warnings_about(summary, text):
    results = Results([Path(summary.attrs["folder"])])
    return [warning.text for warning in warnings(results) if text in warning.text]


def cli(*words, env=None, **options):
    command = [*COMMAND, *map(str, words)]
    done = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start(*words, env=None):
    command, pipes = (
        [*COMMAND, *map(str, words)],
        {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT},
    )
    return subprocess.Popen(command, env=os.environ | (env or {}), text=True, **pipes)


def plan(*words, folder=None):
    return make_plan(words, folder, multirun=True)


def target(planned, task, **facts):
    """A made-up GPU that can do everything, for scripts that are made and not run."""
    features = ["recorded", "double", "early_launch", "updated_recordings", "repeated_recordings"]
    device = DeviceInfo("made up", "card", "1", "gpu", "made up:0", "0", features=features)
    return Target(replace(device, **facts), task.backend, planned.inputs)


def scripts(*words, **facts):
    """Of a sweep's cells. The words may start with --config-dir."""
    folder, words = (words[1], words[2:]) if words[:1] == ("--config-dir",) else (None, words)
    planned = plan(*words, folder=folder)
    return [script_of(task.config, target(planned, task, **facts)) for task in planned.tasks]


def script(*words, **facts):
    (only,) = scripts(*words, **facts)
    return only


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
    return folder


def planted(tmp_path, code, prefix="fault"):
    """An override that runs `code` in each worker, to plant a fault there."""
    folder = write(tmp_path / f"{prefix}{abs(hash(code))}", {"sitecustomize.py": code})
    return f"+env.PYTHONPATH={folder}:{os.getenv('PYTHONPATH', '')}".rstrip(":")


def patched(tmp_path, code):
    """The same at less cost, for code that may run after the imports and changes no listing."""
    return planted(tmp_path, code, PATCH)


def kept_rounds(folder):
    return len(pd.read_parquet(folder / "rounds")) if (folder / "summary.parquet").exists() else 0


def assert_complete(folder, cells, rounds, samples=5, by=("host", "cell_id")):
    """Every round is there exactly once."""
    rows = pd.read_parquet(folder / "samples")
    assert not rows.duplicated([*by, "round", "sample"]).any()
    counts = rows[~rows.warmup].groupby([*by, "round"]).size()
    assert counts.tolist() == [samples] * (cells * rounds)
    assert len(pd.read_parquet(folder / "rounds")) == cells * rounds
    summary = pd.read_parquet(folder / "summary.parquet")
    assert summary.status.tolist() == ["ok"] * cells
    assert summary.rounds.tolist() == [rounds] * cells


def assert_verified(summary, unsupported=None):
    """Each cell is right, but those that the query `unsupported` picks. Returns the right ones."""
    expected = summary.eval(unsupported, engine="python") if unsupported else summary.rounds < 0
    statuses = ["unsupported" if is_expected else "ok" for is_expected in expected]
    assert summary.status.tolist() == statuses, set(summary.reason.dropna())
    assert summary[expected].reason.notna().all()
    ok = summary[~expected]
    assert len(ok)
    assert ok.verified.tolist() == [True] * len(ok)
    assert (ok.median_us > 0).all()
    return ok


def own_kernel(tmp_path, source, description, **sequences):
    """The words that run a kernel `k`. Each keyword is a sequence's name, with its file."""
    files = {"kernel/k.cl": source, "kernel/k.yaml": "file: k.cl\n" + textwrap.dedent(description)}
    files |= {f"sequence/{name}.yaml": text for name, text in sequences.items()}
    words = ["--config-dir", write(tmp_path / "conf", files), "kernel=k"]
    return [*words, "protocol=sequence", f"sequence={','.join(sequences)}"] if sequences else words


def refusal(*words):
    """Of a command that starts with --config-dir."""
    with pytest.raises(UsageError) as raised:
        plan(*words[2:], folder=words[1])
    return str(raised.value)
