"""Runs a job for a remote parent: from standard input over SSH, or from a file under Slurm.

A parent starts it by this name on hosts that may have another release, so the name never changes.
"""

import contextlib
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from runner.errors import RunError
from runner.measuring import wire
from runner.measuring.host import delivery, provenance
from runner.measuring.host.job import run_job
from runner.measuring.host.signals import stoppable
from runner.measuring.host.station import open_station
from runner.measuring.records.jobs import Entry, Job

OTHER_VERSION = 3  # an exit status


def _stop_with_the_connection() -> None:
    while os.read(0, 4096):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _read_job() -> Any:
    if len(sys.argv) > 1:
        array = json.loads(Path(sys.argv[1]).read_bytes())
        job = array["shared"] | array["jobs"][int(os.environ["SLURM_ARRAY_TASK_ID"])]
    else:
        job = json.loads(sys.stdin.buffer.readline())
    return job


def _run(job: Job) -> None:
    with stoppable(), contextlib.ExitStack() as stack:
        if len(sys.argv) == 1:
            job = stack.enter_context(delivery.unpacked(job, sys.stdin.buffer))
            threading.Thread(target=_stop_with_the_connection, daemon=True).start()
        station = stack.enter_context(open_station(job.inputs))
        for entry in stack.enter_context(contextlib.closing(run_job(job, station))):
            _send(entry)


def _send(entry: Entry) -> None:
    # The newline ends whatever a login script may have printed.
    sys.stdout.buffer.write(b"\n" + wire.to_line(entry))
    sys.stdout.buffer.flush()


def main() -> int:
    job = _read_job()  # not yet decoded, since another version may have other fields
    if job["version"] != provenance.version():
        print(f"it has launchlab {provenance.version()}, not {job['version']}", file=sys.stderr)
        return OTHER_VERSION
    try:
        _run(wire.decode(Job, job))
    except (KeyboardInterrupt, OSError, RunError) as error:
        print(f"stopped: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
