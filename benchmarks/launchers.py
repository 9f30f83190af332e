"""A cell through SSH and through Slurm against a local one, and what a job costs to dispatch."""

import contextlib
import os
import statistics
import time
from unittest import mock

from benchmarks import common
from benchmarks.common import measure, ratios, spread, verdict
from tests import lab

TURNS, JOBS = 12, 10


def timed(*overrides):
    began = time.perf_counter()
    summary = measure("device=cpu", *overrides)
    return summary.median_us[0], time.perf_counter() - began


def main():
    common.title(f"Launchers, on loopback, {TURNS} turns each of a run of 3 rounds")
    if reason := lab.lacks(*lab.Ssh.NEEDS, *lab.Slurm.NEEDS):
        print(f"skipped: {reason}")
        return
    with (
        contextlib.closing(lab.Ssh()) as ssh,
        contextlib.closing(lab.Slurm()) as slurm,
        mock.patch.dict(os.environ, slurm.env),
    ):
        one_node = "launcher=slurm", "launcher.nodelist=[n1]"
        ways = {
            "local": (),
            "ssh": ssh.overrides(["alpha"]),
            "slurm": (*one_node, "launcher.jobs=1"),
        }
        turns = common.in_turn(
            TURNS, *(lambda way=way: timed(*way, "rounds=3") for way in ways.values())
        )
        (local, local_seconds), *remote = (list(zip(*results, strict=True)) for results in turns)
        repeats = ratios(local[1:], local[:-1])
        run_to_run = statistics.median(max(ratio, 1 / ratio) for ratio in repeats)
        print(
            f"local: {spread(local, 2)} µs; one run differs from the next by {run_to_run - 1:.0%}"
        )
        for name, (medians, seconds) in zip(list(ways)[1:], remote, strict=True):
            each = ratios(medians, local)
            agrees = 1 / run_to_run <= statistics.median(each) <= run_to_run
            extra = [ours - theirs for ours, theirs in zip(seconds, local_seconds, strict=True)]
            print(
                f"{name} over local: {spread(each, 2)} {verdict(agrees, 'within that')}; "
                f"{spread(extra, 1)} s more a run"
            )
        few, many = (
            timed(*one_node, f"rounds={JOBS}", f"launcher.jobs={count}")[1] for count in (1, JOBS)
        )
        print(f"each further Slurm job: {(many - few) / (JOBS - 1):.1f} s")
