"""A host's share of a sweep, and the order in which it is measured."""

import contextlib
import fcntl
import os
import random
import socket
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Self

from runner.config.cells import Task, canonical
from runner.host import devices, provenance
from runner.host.lock import host_lock, try_lock
from runner.host.supervisor import Supervisor, Unit
from runner.worker.records import Record, pack_files, unpack_files

Work = dict[int, list[int]]  # for each round, the tasks to measure


@dataclass(frozen=True)
class Job:
    run_id: str
    host: str | None  # None where a scheduler picks the node
    seed: int
    tasks: dict[int, Task]
    inputs: dict[str, bytes]
    work: Work
    # Cell, device slot and round. A cell that failed is left out of every round.
    done: set[tuple[str, str, int]] = field(default_factory=set)
    failed: set[tuple[str, str]] = field(default_factory=set)

    def to_record(self) -> Record:
        return {
            "version": provenance.version(),
            "run_id": self.run_id,
            "host": self.host,
            "seed": self.seed,
            "tasks": [(number, vars(task)) for number, task in self.tasks.items()],
            "inputs": pack_files(self.inputs),
            "work": list(self.work.items()),
            "done": list(self.done),
            "failed": list(self.failed),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            record["run_id"],
            record["host"],
            record["seed"],
            {number: Task(**task) for number, task in record["tasks"]},
            unpack_files(record["inputs"]),
            dict(record["work"]),
            {(cell, slot, number) for cell, slot, number in record["done"]},
            {(cell, slot) for cell, slot in record["failed"]},
        )


def run_job(job: Job) -> Generator[Record, None, None]:
    """Yields `hello`, then results, each group of which ends in `commit` or `discard`."""
    host = job.host or os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    with contextlib.closing(_records(job)) as records:
        for record in records:
            yield record | {"host": host, "run_id": job.run_id}


def _records(job: Job) -> Generator[Record, None, None]:
    with host_lock() as lock:
        if job.work and not try_lock(lock):
            yield {"kind": "waiting"}
            fcntl.flock(lock, fcntl.LOCK_EX)
        numbers = set().union(*job.work.values()) or job.tasks
        selections = devices.select([job.tasks[number] for number in numbers])
        described = provenance.describe_host()
        names = {name for task in job.tasks.values() for name in task.settings.get("env", {})}
        described["env"] = provenance.driver_variables(names)
        yield {"kind": "hello", "provenance": described, "selections": selections}
        chosen = {number: selections[job.tasks[number].selection]["devices"] for number in numbers}
        rounds = [_round(job, number, chosen) for number in sorted(job.work)]
        supervisor = Supervisor(job.inputs, set(job.failed))
        for units in rounds:
            wanted = [unit for unit in units if unit.key not in supervisor.failed]
            for group in _sharing_a_process(wanted):
                yield from supervisor.measure(group)
        yield {"kind": "bye"}


def _round(job: Job, number: int, chosen: dict[int, list[Record]]) -> list[Unit]:
    units = (
        Unit(t, job.tasks[t], device, number) for t in job.work[number] for device in chosen[t]
    )
    distinct = {unit.key: unit for unit in units}  # two choices of device may lead to the same one
    pending = [unit for key, unit in distinct.items() if (*key, number) not in job.done]
    random.Random(f"{job.seed} {number}").shuffle(pending)
    return pending


def process_key(task: Task) -> str:
    """Equal for cells that can share a worker, given the same device."""
    settings = task.settings
    alone = task.cell_id if settings["protocol"]["name"] == "coldstart" else None
    return canonical([settings["backend"], settings.get("env"), settings.get("device"), alone])


def _sharing_a_process(units: list[Unit]) -> list[list[Unit]]:
    groups: dict[tuple[str, str], list[Unit]] = {}
    for unit in units:
        groups.setdefault((unit.device["device_slot"], process_key(unit.task)), []).append(unit)
    return list(groups.values())
