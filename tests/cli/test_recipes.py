"""Runs the commands in docs/recipes.md, with few samples."""

import re
import shlex
import subprocess

import pytest

from runner.__main__ import main
from tests.support import QUICK, ROOT, write

RECIPES = dict(
    re.findall(r"(?s)### ([^\n]*).*?```sh\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text())
)
WITH_A_PROGRAM, BY_HAND = (ROOT / "docs" / "tutorial.md").read_text().split("\n## A loop that you")
# Some words of each question, and of its answer. A heading may wrap between its words.
SHOWS = {
    "Where does the rest go": "Where a profiled launch's time goes",
    "after a pause": "wake-up",
    "round trip of one integer": r"Ping-pong on .*\nmemory +map +copy",
    "burn a whole core": "CPU",
    "callbacks": "p99.9",
    "profiling itself": "A profiled sample",
    "timestamps": r"stamps[^─]*─+\n.* \d+ of \d+",
    "out-of-order": "concurrency",
    "Map or copy": "GB/s",
    "Python": "Python",
    "start-up": "context",
    "driver variable": "VECTORIZER_MODE=8",
    "upgrade": "new over old",
    "where I flush": "written",
    "big GPU": "side by side",
    "or the API": "no cuda device|no card was found",
    "worth it": "NumPy on the host",
    "only have the program": "As written, captured takes",
    "how I drive it": "As written, cooling takes",
    "each token": r"\nrecorded +\d",
    "ten kernels": "The device spends longest on",
    "my copy and my kernel": "Copies and kernels",
    "long loop": "along the loop",
    "fill command": "They leave the same results in data",
    "65,537": r"65537 +\[256\]",
    "64 pieces": r"pieces=64 takes .* They leave the same results in x",
    "my download": "Copies on different queues",
    "new argument": "sycl +new_argument",
    "SYCL buffers": "accessor +recorded",
    "non-blocking": "submitted",
    "Two threads": "a launch from 2 threads",
    "something else runs": "beside load=",
    "allocating": "The call to allocate",
    "My solver": r"read sums \(step 4.2\)",
    "warm cache": "A sample with a cold cache",
    "high-priority": "urgent",
    "host tasks": "no_host_tasks",
    "USE_HOST_PTR": "starts at byte 4 of a page",
    "rectangular": "tile_by_rows",
    "prefetching": "prefetched",
    "vector width": "Each amount of work has its own best",
}
NEED_TWO_ROUNDS = ("profiling itself", "Python", "variable", "upgrade", "threads", "else runs")
NEED_TWO_ROUNDS += ("fill command", "allocating", "warm cache", "USE_HOST_PTR", "rectangular")


def test_every_recipe_is_run():
    assert sorted(q for words in SHOWS for q in RECIPES if words in q) == sorted(RECIPES)


@pytest.mark.slow
@pytest.mark.parametrize("topic", SHOWS)
def test_recipe(tmp_path, monkeypatch, capsys, intel, sycl, topic):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (commands,) = (text for question, text in RECIPES.items() if topic in question)
    for command in commands.splitlines():
        words = shlex.split(command.removeprefix("launchlab"))
        rounds = 2 if topic.endswith(NEED_TWO_ROUNDS) else 1
        quick = [f"rounds={rounds}", "budget_ms=0", "warmup_ms=0", "device.match=Intel"]
        flags = {"compare": ["--threshold=900"], "ratio": [], "capture": []}
        flags["advise"] = [*quick, "max_time_s=0"]
        assert main(words + flags.get(words[0], quick)) == 0
    assert re.search(SHOWS[topic], capsys.readouterr().out)


def test_the_manuals_own_files_and_commands(tmp_path, monkeypatch, intel):
    monkeypatch.chdir(tmp_path)
    text = "".join(
        (ROOT / "docs" / page).read_text()
        for page in ("kernels.md", "loops.md", "config.md", "strategies.md")
    )
    write(tmp_path, dict(re.findall(r"(?s)```\w+\n(?:#|//) (configs/\S+)\n(.*?)```", text)))
    commands = re.findall(r"^launchlab (--config-dir configs .*)", text, re.M)
    assert [main([*shlex.split(command), *QUICK]) for command in commands] == [0] * 6


def commands_in(text):
    return list(map(shlex.split, re.findall(r"^launchlab (.*)", text, re.M)))


@pytest.mark.slow
def test_the_tutorials_program(tmp_path, monkeypatch, pocl):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    subprocess.run(shlex.split(re.search(r"(?m)^cc .*", WITH_A_PROGRAM)[0]), check=True)
    capture, advise, export, before, after, compare = commands_in(WITH_A_PROGRAM)
    assert main([*capture, "64", "20"]) == 0
    assert main([*advise, *QUICK, "max_time_s=0"]) == main(export) == 0
    assert (tmp_path / "program" / "main.c").exists()
    assert main([*before, "samples=5"]) == 0
    kernel = tmp_path / "mine" / "kernel" / "flow.cl"
    kernel.write_text(kernel.read_text().replace("0.125f * around", "around / 8"))
    assert main([*after, "samples=5"]) == main([*compare, "--threshold=900"]) == 0


def test_the_tutorials_loop_by_hand(tmp_path, monkeypatch, capsys, intel):
    monkeypatch.chdir(tmp_path)
    files = dict(re.findall(r"(?s)```\w+\n(?:#|//) (configs/\S+)\n(.*?)```", BY_HAND))
    new, *runs = commands_in(BY_HAND)
    write(tmp_path, {new[-1]: files[new[-1]]})
    assert main(new) == 0
    write(tmp_path, files)
    assert [main([*words, *QUICK, *intel, "max_time_s=0"]) for words in runs] == [0, 0, 0]
    write(tmp_path, {new[-1]: files[new[-1]].replace("0.25f", "0.3f")})
    assert main([*runs[0], *QUICK, *intel]) == 1
    assert "wrong_result" in capsys.readouterr().out
