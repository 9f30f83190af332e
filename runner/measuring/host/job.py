"""Runs a host's share of a sweep: takes the timing lock, and shuffles each round."""

import contextlib
import fcntl
import os
import random
import socket
from collections.abc import Generator
from dataclasses import replace

from runner.backends.spec import DeviceInfo
from runner.measuring.host import devices, provenance
from runner.measuring.host.lock import host_lock, try_lock
from runner.measuring.host.station import Station
from runner.measuring.host.supervisor import Supervisor
from runner.measuring.host.units import Unit, in_shifts
from runner.measuring.records.jobs import Bye, Entry, Hello, Job, Waiting


def run_job(job: Job, station: Station) -> Generator[Entry, None, None]:
    """Yields the job's journal."""
    host = job.host or os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    with contextlib.closing(_entries(job, station)) as entries:
        for entry in entries:
            yield replace(entry, host=host, run_id=job.run_id)


def _entries(job: Job, station: Station) -> Generator[Entry, None, None]:
    with host_lock() as lock:
        if job.work and not try_lock(lock):
            yield Waiting()
            fcntl.flock(lock, fcntl.LOCK_EX)
        numbers = set().union(*job.work.values()) or job.tasks
        selections = devices.select([job.tasks[number] for number in numbers], station.listings)
        set_by_cells = {name for task in job.tasks.values() for name in task.env}
        yield Hello(provenance.describe_host(set_by_cells), selections)
        chosen = {number: selections[job.tasks[number].selection].devices for number in numbers}
        rounds = [_round(job, number, chosen) for number in sorted(job.work)]
        supervisor = Supervisor(job.inputs, set(job.failed), station)
        for units in rounds:
            station.spares.are_wanted = station.expects_more or units is not rounds[-1]
            wanted = [unit for unit in units if unit.key not in supervisor.failed]
            for group in in_shifts(wanted):
                yield from supervisor.measure(group)
        yield Bye()


def _round(job: Job, number: int, chosen: dict[int, list[DeviceInfo]]) -> list[Unit]:
    units = (
        Unit(t, job.tasks[t], device, number) for t in job.work[number] for device in chosen[t]
    )
    distinct = {unit.key: unit for unit in units}  # two choices of device may lead to the same one
    pending = [unit for key, unit in distinct.items() if (*key, number) not in job.done]
    random.Random(f"{job.seed} {number}").shuffle(pending)
    return pending
