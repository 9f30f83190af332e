"""Does the reading of the clock inside a request, for `submit_us`, change what the request costs?

A request's cell differs from the same steps as a sequence, and from its exported program, in two
ways. It reads the clock before its last call, and its loop has run before, on other buffers.
Each line here has another mixture of the two.
"""

import contextlib
import functools
import io
import shutil

from benchmarks import common
from benchmarks.common import ratios, spread
from runner.__main__ import main as launchlab

TURNS = 12
READ = "    CHECK(clEnqueueReadBuffer(queue, y_buffer"
CELLS = {
    "the request's cell, with both": ("protocol=pingpong",),
    "a sequence, with neither": (
        "protocol=sequence",
        "sequence.steps=[{write:x},launch,{read:y}]",
    ),
    "a sequence that reads the clock": (
        "protocol=sequence",
        "sequence.steps=[{write:x},launch,{mark:sent},{read:y}]",
    ),
}
EXPORT = "the exported request, with neither"


def measure(device, words):
    work = "--config-dir", str(common.HERE.parent / "examples"), "kernel=stage"
    return common.measure(*work, common.on(device), "rounds=1", *words)


def programs(device):
    plain, marked = common.new_folder(), common.new_folder()
    folder = measure(device, ["protocol=pingpong"]).attrs["folder"]
    with contextlib.redirect_stdout(io.StringIO()):
        assert launchlab(["export", folder, "-o", str(plain)]) == 0
    shutil.copytree(plain, marked, dirs_exist_ok=True)
    source = (plain / "main.c").read_text()
    assert source.count(READ) == 1
    (marked / "main.c").write_text(source.replace(READ, f"    now_ns();\n{READ}"))
    for own in (plain, marked):
        common.output_of("make", "-s", "-C", own, "program")
    return {EXPORT: plain, "the exported request that reads the clock": marked}


def time_of_cell(device, words):
    return measure(device, words).median_us.item()


def time_of_program(folder):
    return float(common.output_of(folder / "program").split()[-1])


def main():
    for device in common.devices():
        common.title(f"One request, written in five ways, {TURNS} turns", device)
        ways = {name: functools.partial(time_of_cell, device, own) for name, own in CELLS.items()}
        for name, folder in programs(device).items():
            ways[name] = functools.partial(time_of_program, folder)
        times = dict(zip(ways, common.in_turn(TURNS, *ways.values()), strict=True))
        for name, own in times.items():
            over = spread(ratios(own, times[EXPORT]))
            print(f"  {name}: {spread(own, 2)} µs, {over} of the exported request's")
