"""Has a worker compute a cell's outputs again, on the device that a run measured it on."""

import fcntl
from collections.abc import Callable

from runner.backends.spec import DeviceInfo
from runner.measuring.host.lock import host_lock, try_lock
from runner.measuring.host.process import Worker, WorkerLost
from runner.measuring.records.requests import OpenDevice, Reply, SaveEndings, SaveOutputs
from runner.planning.cells.tasks import Task

ROUNDS_WORTH = 3  # of time, for the repeats and the files


def save_outputs(
    task: Task,
    device: DeviceInfo,
    request: SaveOutputs | SaveEndings,
    on_waiting: Callable[[], None],
) -> Reply:
    """It times nothing, but would disturb a run that does."""
    with host_lock() as lock:
        if not try_lock(lock):
            on_waiting()
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with Worker(task.env) as worker:
                reply = worker.ask(OpenDevice(task.backend.name, device.device_slot))
                if reply.status == "ok":
                    reply = worker.ask(request, ROUNDS_WORTH * task.timeout_s)
                if reply.status == "ok":
                    worker.close()
                return reply
        except WorkerLost as lost:
            return lost.reply
