"""Planning, against stock Hydra's sweeper and launcher on the same configs."""

import contextlib
import io
import sys
import time
from unittest import mock

import hydra

from benchmarks import common
from benchmarks.common import verdict
from runner.planning.folders import built_in_folder
from runner.planning.plan import make_plan

STOCK_CELLS = 30


def stock_ms():
    """Runs an empty task for each cell."""
    words = ["-m", "sync=finish,flush", f"batch=range(1,{STOCK_CELLS // 2 + 1})"]
    application = hydra.main(str(built_in_folder()), "config", "1.3")(lambda config: None)
    argv = ["stock", *words, f"hydra.sweep.dir={common.new_folder()}"]
    began = time.perf_counter()
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(io.StringIO()):
        application()
    return 1000 * (time.perf_counter() - began) / STOCK_CELLS


def kernel_files(count):
    folder = common.new_folder()
    (folder / "kernel").mkdir()
    for number in range(count):
        text = f"defaults: [vector_add, _self_]\nitems: {number + 1}\n"
        (folder / "kernel" / f"own{number}.yaml").write_text(text)
    return folder


def main():
    common.title("Planning, in ms a cell")
    stock = stock_ms()
    print(f"stock Hydra, {STOCK_CELLS} cells: {stock:.0f}")
    groups = ["sync=glob(*,exclude=spin)", "queue=glob(*)", "device=glob(*)", "kernel=glob(own*)"]
    for cells in (1000, 10_000):
        sweeps = {
            "values": (["sync=finish,flush", f"batch=range(1,{cells // 2 + 1})"], None),
            "kernel sizes": ([f"kernel.items=range(1,{cells + 1})"], None),
            "groups alone": (groups, kernel_files(cells // 40)),
        }
        for name, (overrides, folder) in sweeps.items():
            began = time.perf_counter()
            plan = make_plan(overrides, folder, multirun=True)
            ms = 1000 * (time.perf_counter() - began) / cells
            assert len(plan.tasks) == cells
            met = verdict(ms <= 5 and stock / ms >= 20, "5 ms and 20 times")
            print(
                f"{cells:,} cells that differ in {name}: {ms:.2f}, {stock / ms:.0f} times less "
                f"{met}"
            )
