"""Starts or resumes a sweep, and leaves its folder in order however it ends."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from runner.errors import RunError
from runner.measuring.host.signals import stoppable
from runner.measuring.host.station import open_station
from runner.planning.cells.tasks import Plan
from runner.runs.schedule import local, slurm, slurm_client, ssh
from runner.runs.schedule.collector import Collector, Progress
from runner.runs.schedule.extending import Allowance, Steering, TowardsPrecision
from runner.runs.schedule.ledger import size_of
from runner.runs.store.folder import RunFolder, create_folder, reopen_folder
from runner.runs.store.repair import drop_unfinished
from runner.runs.store.stored import resume_command

Launch = Callable[[Collector], None]  # measures what a run lacks
ELSEWHERE = {"ssh": ssh.launch, "slurm": slurm.launch}


@dataclasses.dataclass(frozen=True)
class Ending:
    """Where a command has left its sweep."""

    path: Path
    missing: int  # rounds of cells
    is_detached: bool  # jobs are still queued, as was asked
    precision: str | None = None  # whether that was reached, if it was asked for


def start(plan: Plan, progress: Progress, steering: Steering | None = None) -> Ending:
    if plan.launcher.name != "local":
        {"ssh": ssh.require_client, "slurm": slurm_client.require_client}[plan.launcher.name]()
    with stoppable(), _explained(plan.output), create_folder(plan) as folder:
        return _measure(folder, progress, plan.launcher.wait, steering)


def resume(
    path: Path,
    progress: Progress,
    steering: Steering | None,
    *,
    retry_failed: bool,
    repair: bool,
    timeout_s: float | None,
) -> Ending:
    with stoppable(), _explained(path), reopen_folder(path, repair) as folder:
        for note in folder.notes:
            progress.say(f"note: {note}")
        if retry_failed:
            folder.forget_failures()
        if timeout_s:
            folder.plan.tasks[:] = [
                dataclasses.replace(t, timeout_s=timeout_s) for t in folder.plan.tasks
            ]
        return _measure(folder, progress, wait=True, steering=steering)


def _measure(
    folder: RunFolder, progress: Progress, wait: bool, steering: Steering | None = None
) -> Ending:
    launcher = folder.plan.launcher
    folder.plan = dataclasses.replace(
        folder.plan, launcher=dataclasses.replace(launcher, wait=wait)
    )
    precision = None
    if folder.plan.precision and wait:
        steering = precision = TowardsPrecision(folder.plan.precision)
    with _launcher(folder.plan, may_grow=steering is not None) as launch:
        if steering:
            missing = _launch_steered(launch, folder, progress, steering)
        else:
            missing = _launch(launch, Collector(folder, progress))
    return Ending(folder.path, missing, not wait, precision.outcome if precision else None)


@contextlib.contextmanager
def _launcher(plan: Plan, may_grow: bool) -> Iterator[Launch]:
    if plan.launcher.name in ELSEWHERE:
        yield ELSEWHERE[plan.launcher.name]
        return
    with open_station(plan.inputs, may_grow) as station:
        yield functools.partial(local.launch, station=station)


def _launch_steered(
    launch: Launch, folder: RunFolder, progress: Progress, steering: Steering
) -> int:
    rounds_before = len(folder.rounds.read(["round"])["round"].unique())
    allowance = Allowance(steering.max_time_s, rounds_before)
    while not (missing := _launch(launch, collector := Collector(folder, progress))):
        allowance.excuse(collector.waited_s)
        with _explained(folder.path):
            if not (tasks := steering.more_rounds(folder, allowance)):
                break
            folder.extend(tasks)
    return missing


def _launch(launch: Launch, collector: Collector) -> int:
    """Returns how many rounds of cells are still missing."""
    folder, progress = collector.folder, collector.progress
    launcher = folder.plan.launcher
    with _explained(folder.path):
        try:
            launch(collector)
        except BaseException as error:
            with contextlib.suppress(OSError):  # the first failure is the one to report
                _tidy(folder)
            if isinstance(error, KeyboardInterrupt):
                progress.say(f"stopped. Continue with: {resume_command(folder.path)}")
            raise
        folder.write_provenance()
        folder.write_summary()
    hosts = launcher.hosts or slurm_client.hosts(launcher) or folder.hosts
    places = [None] if collector.ledger.is_shared else list(hosts)
    return sum(size_of(collector.ledger.missing(place)) for place in places)


def _tidy(folder: RunFolder) -> None:
    drop_unfinished(folder.path)
    folder.write_provenance()
    folder.write_summary()


@contextlib.contextmanager
def _explained(path: Path | str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        has_plan = path and Path(path, "plan.json").exists()
        remedy = f"run `{resume_command(Path(path))}`" if path and has_plan else "start again"
        raise RunError(
            f"cannot write the results: {cause}. Make room or mend that, then {remedy}."
        ) from None
