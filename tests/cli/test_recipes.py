"""Runs the commands in docs/recipes.md, with few samples."""

import re
import shlex

import pytest

from runner.__main__ import main
from tests.support import QUICK, ROOT, write

RECIPES = re.findall(
    r"## (\d+)\..*?```sh\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text(), re.S
)
SHOWS = {
    "1": "submitted to started",
    "2": "wake-up",
    "3": "CPU",
    "4": "p99.9",
    "5": "A profiled sample",
    "6": "invalid stamps",
    "7": "concurrency",
    "8": "GB/s",
    "9": "Python",
    "10": "first launch",
    "11": "VECTORIZER_MODE=8",
    "12": "new over old",
    "13": "written µs",
    "14": "side by side",
    "15": "NumPy on the host",
}


def test_every_question_has_a_recipe():
    assert [number for number, _ in RECIPES] == list(SHOWS)


@pytest.mark.parametrize(("number", "commands"), RECIPES, ids=list(SHOWS))
def test_recipe(tmp_path, monkeypatch, capsys, intel, number, commands):
    monkeypatch.chdir(tmp_path)
    for command in commands.splitlines():
        words = shlex.split(command.removeprefix("launchlab"))
        rounds = 2 if number in ("5", "9", "11", "12") else 1
        quick = [f"rounds={rounds}", "budget_ms=0", "warmup_ms=0", "device.match=Intel"]
        assert main(words + (["--threshold=900"] if words[0] == "compare" else quick)) == 0
    assert SHOWS[number] in capsys.readouterr().out


def test_the_manuals_own_files_and_commands(tmp_path, monkeypatch, intel):
    monkeypatch.chdir(tmp_path)
    text = "".join((ROOT / "docs" / page).read_text() for page in ("kernels.md", "config.md"))
    write(tmp_path, dict(re.findall(r"(?s)```\w+\n(?:#|//) (configs/\S+)\n(.*?)```", text)))
    commands = re.findall(r"^launchlab (--config-dir .*)", text, re.M)
    assert [main([*shlex.split(command), *QUICK]) for command in commands] == [0] * 5
