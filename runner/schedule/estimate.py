"""Roughly how long cells take, with no device to ask."""

from runner.config import trees
from runner.config.cells import Plan, Task
from runner.host.job import process_key
from runner.host.supervisor import WORKER_LIFE_S

WORKER_START_S, CELL_S, LAUNCH_S, BYTE_S = 1.0, 0.01, 10e-6, 2e-10
FEWEST_SAMPLES = 7  # with warm-up


def round_seconds(task: Task) -> float:
    def setting(key: str, default: float) -> float:
        return float(trees.get(task.settings, key, default))

    if "coldstart" in task.settings:
        return WORKER_START_S * (2 if task.settings["coldstart"]["cache"] == "warm" else 1)
    sample = (
        LAUNCH_S * setting("batch", 1) * setting("sync.window", 1) * setting("graph.iterations", 1)
    )
    sample += (setting("idle_us", 0) + setting("sync.sleep_us", 0)) / 1e6
    sample += BYTE_S * setting("transfer.bytes", 0)
    sampling = (
        task.samples * sample
        if task.samples
        else max(task.budget_ms / 1000, FEWEST_SAMPLES * sample)
    )
    return CELL_S + task.warmup_ms / 1000 + sampling


def sweep_seconds(plan: Plan) -> float:
    """On one host, with one device for each cell, and kernels that take no time."""
    measuring = sum(round_seconds(task) * task.rounds for task in plan.tasks)
    workers = {(process_key(task), task.selection): task.rounds for task in plan.tasks}
    return measuring + WORKER_START_S * (1 + sum(workers.values()) + measuring // WORKER_LIFE_S)
