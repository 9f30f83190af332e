"""Runs jobs as Slurm arrays. A job's output file, in the shared run folder, is its journal.

Jobs are found by their name, which holds the run's id. So there is no list of them to lose, and
squeue is enough: the cluster needs no accounting.
"""

import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass

from runner.config.schema import Launcher
from runner.errors import RunError, UsageError
from runner.host.job import Work
from runner.host.signals import Stopped
from runner.schedule.collector import Collector
from runner.schedule.estimate import round_seconds
from runner.schedule.ledger import share_out
from runner.store.files import write_bytes
from runner.store.journal import Journal

FIRST_POLL_S, LAST_POLL_S, CONTROLLER_PATIENCE_S = 0.25, 10, 300
ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "TIMEOUT"),
)
UNREACHABLE = ("down", "drain", "fail")


class _Refused(RunError):
    pass


@dataclass(frozen=True)
class _Element:
    id: str
    state: str
    node: str  # where it runs, or the one node that it waits for

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED


def require_client() -> None:
    for name in ("sbatch", "squeue", "scancel", "sinfo", "scontrol"):
        if not shutil.which(name):
            raise UsageError(
                f"launcher=slurm: there is no {name} on PATH. Run this on a login node."
            )


def _slurm(*command: str, script: str | None = None) -> list[str]:
    # Users' own defaults for the listings, such as SQUEUE_PARTITION, would hide our jobs.
    env = {
        k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))
    }
    done = subprocess.run(
        command, input=script or "", env=env, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise _Refused(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.splitlines()


def hosts(launcher: Launcher) -> list[str]:
    """The node list, with ranges such as gpu[01-16] spelt out."""
    nodes = ",".join(launcher.nodelist)
    return _slurm("scontrol", "show", "hostnames", nodes) if nodes else []


def _node_states() -> dict[str, str]:
    lines = _slurm("sinfo", "--all", "--Node", "--noheader", "--format=%N %T")
    return dict(line.split() for line in lines)


class _Cluster:
    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.folder = collector.folder
        self.launcher = self.folder.plan.launcher
        self.name = f"launchlab-{self.folder.run['run_id']}"
        self.journals: dict[str, Journal] = {}
        self.abandoned: set[str] = set()  # nodes that get no further job
        self.was_cancelled = False

    def elements(self) -> list[_Element]:
        fields = "--format=%F_%K|%T|%N|%n"
        lines = _slurm(
            "squeue",
            "--all",
            "--array",
            "--states=all",
            "--noheader",
            fields,
            f"--name={self.name}",
        )
        rows = (line.split("|") for line in lines)
        return [_Element(name, state, node or wanted) for name, state, node, wanted in rows]

    def submit_missing(self) -> bool:
        ledger, nodes = self.collector.ledger, hosts(self.launcher)
        if not ledger.is_shared:
            wanted = [(node, ledger.missing(node)) for node in nodes if node not in self.abandoned]
            for node, work in wanted:
                if work:
                    self._submit(node, work, [work], [f"--nodelist={node}"])
            return any(work for _, work in wanted)
        if not (work := ledger.missing(None)):
            return False
        # Older Slurm reads --nodelist as "all of these", so the other nodes are excluded instead.
        others = sorted(_node_states().keys() - set(nodes)) if nodes else []
        options = [f"--exclude={','.join(others)}"] if others else []
        self._submit(None, work, share_out(work, self._job_count(work)), options)
        return True

    def _job_count(self, work: Work) -> int:
        tasks, launcher = self.folder.plan.tasks, self.launcher
        seconds = sum(
            round_seconds(tasks[number]) for numbers in work.values() for number in numbers
        )
        # A third of the time limit leaves room for kernels that the estimate knows nothing of.
        cuts = math.ceil(seconds / len(work) / (launcher.time_min * 20))
        return min(launcher.jobs or cuts * len(work), launcher.max_jobs)

    def _submit(self, node: str | None, work: Work, shares: list[Work], options: list[str]) -> None:
        launcher, folder = self.launcher, self.folder.journals.resolve()
        shared = self.collector.ledger.job(node, work).to_record()
        del shared["work"]
        jobs = [{"work": list(share.items())} for share in shares]
        file = folder / f"{uuid.uuid4().hex[:8]}.job"
        write_bytes(file, json.dumps({"shared": shared, "jobs": jobs}).encode())
        named = {
            key: getattr(launcher, key) for key in ("partition", "account", "gres", "constraint")
        }
        options = [*options, *(f"--{key}={value}" for key, value in named.items() if value)]
        options += ["--exclusive"] * launcher.exclusive + [f"--time={launcher.time_min}"]
        options += [
            f"--job-name={self.name}",
            f"--array=0-{len(jobs) - 1}",
            "--nodes=1",
            "--no-requeue",
        ]
        # Slurm expands % in the whole path, so the script opens the journal itself.
        command = shlex.join([launcher.python or sys.executable, "-m", "runner.host", str(file)])
        stem = f"{shlex.quote(str(folder))}/${{SLURM_ARRAY_JOB_ID}}_${{SLURM_ARRAY_TASK_ID}}"
        script = f"#!/bin/sh\nexec {command} >>{stem}.jsonl 2>>{stem}.log\n"
        try:
            reply = _slurm(
                "sbatch",
                "--parsable",
                "--output=/dev/null",
                *options,
                *launcher.options,
                script=script,
            )
        except _Refused as error:
            if node is None:
                raise UsageError(
                    f"launcher: {error}\nCheck the launcher's settings against sinfo."
                ) from None
            self._abandon(node, str(error))
            return
        self.collector.progress.say(
            f"submitted array {reply[-1]}, of size {len(jobs)}, for {node or 'any node'}"
        )

    def _abandon(self, node: str, problem: str) -> None:
        self.abandoned.add(node)
        self.collector.lose(node, problem)

    def follow(self, earlier: set[str]) -> None:
        """Collects until no job is left. `earlier` ones had ended before, and are not reported."""
        pause, answered = FIRST_POLL_S, time.monotonic()
        seen: dict[str, _Element] = {}
        while True:
            try:
                current = {element.id: element for element in self.elements()}
                self._drop_stranded(
                    [element for element in current.values() if not element.has_ended]
                )
                answered = time.monotonic()
            except _Refused as error:
                if time.monotonic() - answered > CONTROLLER_PATIENCE_S:
                    raise RunError(
                        f"{error}\nCollect later: python -m runner resume {self.folder.path}"
                    ) from None
                current = seen
            self._absorb()
            forgotten = {name: _Element(name, "FAILED", e.node) for name, e in seen.items()}
            seen = forgotten | current
            for element in seen.values():
                if element.has_ended and element.id not in earlier:
                    earlier.add(element.id)
                    self._report(element)
            if all(element.has_ended for element in seen.values()):
                return
            time.sleep(pause)
            pause = min(pause * 1.05, LAST_POLL_S)

    def _absorb(self) -> None:
        for path in sorted(self.folder.journals.glob("*.jsonl")):
            self.collector.absorb_remote(self.journals.setdefault(path.stem, Journal(path)))

    def _drop_stranded(self, active: list[_Element]) -> None:
        """A job that waits for a node that is down would wait for ever."""
        waiting = [element for element in active if element.state == "PENDING" and element.node]
        states = _node_states() if waiting else {}
        for element in waiting:
            if (state := states.get(element.node, "")).startswith(UNREACHABLE):
                _slurm("scancel", element.id)
                self._abandon(element.node, f"the node is {state}")

    def _report(self, element: _Element) -> None:
        journal = self.journals.get(element.id)
        log = self.folder.journals / f"{element.id}.log"
        if journal and journal.is_refused:
            self.abandoned.add(element.node)
        elif not (journal and journal.is_finished) and element.node not in self.abandoned:
            lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
            detail = f": {lines[-1]}" if lines else "" if journal else ", having written nothing"
            self.collector.lose(
                element.node or "slurm", f"job {element.id} ended as {element.state}{detail}"
            )
            self.was_cancelled |= element.state == "CANCELLED"
        if journal and journal.host:
            self.collector.progress.advance(journal.host, -len(journal.pending))
            self.collector.progress.expect(journal.host, -journal.uncommitted)
        if journal:
            self.journals.pop(element.id).clear()
        log.unlink(missing_ok=True)

    def cancel(self) -> None:
        _slurm("scancel", f"--name={self.name}")
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline and not all(e.has_ended for e in self.elements()):
            time.sleep(FIRST_POLL_S)


def launch(collector: Collector) -> None:
    require_client()
    cluster = _Cluster(collector)
    try:
        ended = {element.id for element in cluster.elements() if element.has_ended}
        cluster.follow(ended)  # jobs of an earlier command
        cluster.was_cancelled = False
        for _ in range(1 + cluster.launcher.retries):
            collector.absorb_leftovers()
            # Someone who cancels a job does not want it back unasked.
            if cluster.was_cancelled or not cluster.submit_missing() or not cluster.launcher.wait:
                break
            cluster.follow(ended)
    except KeyboardInterrupt as stop:
        if not (isinstance(stop, Stopped) and stop.number == signal.SIGHUP):  # logging out
            cluster.cancel()
        raise
    if cluster.launcher.wait:
        collector.absorb_leftovers()
