"""docs/architecture.md says what it takes to add each kind of part. It is so."""

import ast
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import runner
from runner import backends
from runner.protocols import PROTOCOLS
from runner.strategies import STRATEGIES
from tests.support import ROOT, assert_verified, cli, plan, quickened, write


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A copy of the checkout, with the toys' files and one changed line."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in ("runner", "conf", "kernels"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    shutil.copytree(ROOT / "tests/fixtures/toys", copy, dirs_exist_ok=True)
    registry = copy / "runner/backends/__init__.py"
    registry.write_text(registry.read_text().replace("NAMES = (", 'NAMES = ("toy", '))
    build = [sys.executable, "setup.py", "-q", "build", "--build-lib", "built"]
    subprocess.run(build, cwd=copy, check=True, capture_output=True)
    return copy / "built"


def run_there(extended, folder, *words):
    done = cli("-m", *quickened([*words, f"output={folder}"]), cwd=extended)
    assert done.returncode == 0, done.stdout + done.stderr
    return pd.read_parquet(folder / "summary.parquet"), done.stdout


def test_a_backend_is_one_folder_and_one_line(tmp_path, extended):
    words = "backend=toy", "memory=toy_box", "engine=native,python", "batch=3"
    summary, _ = run_there(extended, tmp_path, *words, "kernel.items=100000")
    assert summary.device_name.tolist() == ["Spinning top"] * 2
    assert (summary.median_us > 2).all()  # no host adds 100,000 pairs of floats any faster
    assert "Spinning top" in cli("devices", cwd=extended).stdout


def test_a_protocol_is_one_file_and_one_yaml_file(tmp_path, extended, intel):
    words = "protocol=trickle", "trickle.drops=1,3", "backend=opencl,toy", "batch=1,2"
    summary, printed = run_there(extended, tmp_path, *words, "device=all")
    assert_verified(summary[summary.backend == "opencl"])
    assert set(summary.backend[summary.status == "ok"]) == {"opencl", "toy"}
    assert (summary.launches_per_wait == summary.trickle_drops).all()
    assert "µs per drop" in printed
    assert "use 100 or less" in cli("trickle.drops=101", cwd=extended).stderr.lower()
    # Its results open where it is not installed.
    assert cli("report", tmp_path).returncode == 0
    assert len(runner.load(tmp_path)) == len(summary)


def test_a_strategy_is_one_file(tmp_path, extended, intel):
    loop = "--config-dir", ROOT / "examples", "kernel=stage", "sequence=ten_stages", "batch=3"
    words = "protocol=sequence,launch,pingpong", "dispatch=enqueue,patient"
    summary, printed = run_there(extended, tmp_path / "run", *intel, *loop, *words)
    assert assert_verified(summary).launches_per_wait.tolist() == [10, 10, 3, 3, 1, 1]
    assert "patient" in printed
    chosen = "--where", "protocol=sequence", "dispatch=patient", "-o", tmp_path / "program"
    assert cli("export", tmp_path / "run", *chosen, cwd=extended).returncode == 0
    assert (tmp_path / "program" / "main.c").read_text().count("clFinish(queue)") == 4
    assert cli("report", tmp_path / "run").returncode == 0  # where it is not installed


@pytest.mark.parametrize("driver", ["intel", "pocl", "sycl"], indirect=True)
def test_an_argument_kind_is_one_file(tmp_path, extended, driver):
    files = {
        "kernel/put.cl": "kernel void put(int n, global int *out) { *out = n; }",
        "kernel/put.yaml": "file: put.cl\nitems: 1\n"
        "args: {n: {kind: lucky, type: int}, out: {type: int, expect: 7}}",
    }
    words = *driver, "--config-dir", write(tmp_path, files), "kernel=put"
    assert_verified(run_there(extended, tmp_path / "run", *words)[0])


def test_the_toys_change_no_other_cell(extended):
    listed = cli("dry_run=true", cwd=extended).stdout
    assert listed.split()[0] == plan().tasks[0].cell_id


def test_only_a_backend_a_protocol_or_a_strategy_knows_its_own_name():
    names = {*backends.NAMES, *PROTOCOLS, *STRATEGIES} - {"launch"}  # which is also a step's name
    homes = [*backends.NAMES, *PROTOCOLS, *STRATEGIES]
    own = re.compile(rf"(backends|protocols|strategies)/({'|'.join(homes)})\b")
    for path in (ROOT / "runner").rglob("*.py"):
        for node in [] if own.search(str(path)) else ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare | ast.Subscript | ast.MatchValue):
                texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                assert not texts & names, f"{path}, line {node.lineno}"
