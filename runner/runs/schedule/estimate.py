"""Roughly how long cells take, with no device to ask."""

from runner.measuring.host.shift import WORKER_LIFE_S
from runner.measuring.host.units import process_key
from runner.planning.cells.tasks import Plan, Task
from runner.settings.keys import trees

WORKER_START_S, CELL_S = 1.0, 0.01
FEWEST_SAMPLES = 7  # with warm-up


def round_seconds(task: Task) -> float:
    protocol, settings = task.protocol, task.settings
    if protocol.times_start_up:
        return WORKER_START_S * (2 if protocol.starts_warm(settings) else 1)
    pauses_us = float(settings.get("idle_us", 0) + trees.get(settings, "sync.sleep_us", 0))
    sample = protocol.sample_seconds(settings) + pauses_us / 1e6
    budgeted = max(task.budget_ms / 1000, FEWEST_SAMPLES * sample)
    return CELL_S + task.warmup_ms / 1000 + (task.samples * sample if task.samples else budgeted)


def sweep_seconds(plan: Plan) -> float:
    """On one host, with one device for each cell, and kernels that take no time."""
    tasks = [task for task in plan.tasks if not task.is_optional]
    measuring = sum(round_seconds(task) * task.rounds for task in tasks)
    workers = {(process_key(task), task.selection): task.rounds for task in tasks}
    return measuring + WORKER_START_S * (1 + sum(workers.values()) + measuring // WORKER_LIFE_S)
