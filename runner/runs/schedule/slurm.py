"""Runs jobs as Slurm arrays. A job's output file, in the shared run folder, is its journal.

Jobs are found by their name, which holds the run's id. So there is no list of them to lose, and
squeue is enough: the cluster needs no accounting.
"""

import json
import math
import re
import shlex
import signal
import sys
import time
import uuid

from runner.errors import RunError, UsageError
from runner.measuring import wire
from runner.measuring.host.signals import Stopped
from runner.measuring.records.jobs import Work
from runner.runs.schedule.collector import Collector
from runner.runs.schedule.estimate import round_seconds
from runner.runs.schedule.ledger import share_out
from runner.runs.schedule.slurm_client import Client, Element, Refused, hosts, require_client
from runner.runs.store.files import write_bytes
from runner.runs.store.journal import Journal, journal_files
from runner.runs.store.stored import resume_command

FIRST_POLL_S, LAST_POLL_S, CONTROLLER_PATIENCE_S = 0.25, 10, 300
POLL_GROWTH, CANCEL_PATIENCE_S, MOST_NODES_NAMED = 1.05, 10, 5
UNREACHABLE = ("down", "drain", "fail", "inval", "future")
# Reasons to wait, as squeue gives them. On a busy cluster each job has an ordinary one at first.
ORDINARY, ORDINARY_S = ("Resources", "Priority"), 10
OVER_TIME_LIMIT = re.compile("PartitionTimeLimit|MaxWallDurationPerJob")


class _Cluster:
    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.folder = collector.folder
        self.launcher = self.folder.plan.launcher
        self.client = Client(self.launcher, f"launchlab-{self.folder.run.run_id}")
        self.journals: dict[str, Journal] = {}
        self.abandoned: set[str] = set()  # nodes that get no further job
        self.was_cancelled = False
        self._unseen: set[str] = set()  # arrays that were submitted, and not yet listed
        self._reasons_given: set[str] = set()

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
        others = sorted(self.client.node_states().keys() - set(nodes)) if nodes else []
        options = [f"--exclude={','.join(others)}"] if others else []
        self._submit(None, work, share_out(work, self._job_count(work)), options)
        return True

    def _job_count(self, work: Work) -> int:
        tasks, launcher = self.folder.plan.tasks, self.launcher
        seconds = sum(
            round_seconds(tasks[number]) for numbers in work.values() for number in numbers
        )
        # A third of the time limit leaves room for kernels that the estimate knows nothing of.
        cuts = math.ceil(seconds / len(work) / (launcher.time_min * 60 / 3))
        return min(launcher.jobs or cuts * len(work), launcher.max_jobs)

    def _submit(self, node: str | None, work: Work, shares: list[Work], options: list[str]) -> None:
        launcher, folder = self.launcher, self.folder.journals.resolve()
        shared = wire.encode(self.collector.ledger.job(node, work))
        del shared["work"]
        jobs = [{"work": share} for share in shares]
        file = folder / f"{uuid.uuid4().hex[:8]}.job"
        write_bytes(file, json.dumps({"shared": shared, "jobs": jobs}).encode())
        named = {
            key: getattr(launcher, key) for key in ("partition", "account", "gres", "constraint")
        }
        options = [*options, *(f"--{key}={value}" for key, value in named.items() if value)]
        if launcher.exclusive:
            options.append("--exclusive")
        options.append(f"--time={launcher.time_min}")
        options += ["--nodes=1", "--no-requeue", "--output=/dev/null", *launcher.options]
        # Slurm expands % in the whole path, so the script opens the journal itself.
        command = shlex.join([launcher.python or sys.executable, "-m", "runner.host", str(file)])
        stem = f"{shlex.quote(str(folder))}/${{SLURM_ARRAY_JOB_ID}}_${{SLURM_ARRAY_TASK_ID}}"
        script = f"#!/bin/sh\nexec {command} >>{stem}.jsonl 2>>{stem}.log\n"
        try:
            array = self.client.submit(options, len(jobs), script)
        except Refused as error:
            if node is None:
                raise UsageError(
                    f"launcher: {error}\nCheck the launcher's settings against sinfo."
                ) from None
            self._abandon(node, str(error))
            return
        self._unseen.add(array)
        self.collector.progress.say(
            f"submitted array {array}, of size {len(jobs)}, for {node or 'any node'}"
        )

    def _abandon(self, node: str, problem: str) -> None:
        self.abandoned.add(node)
        self.collector.lose(node, problem)

    def follow(self, earlier: set[str]) -> None:
        """Collects until no job is left. `earlier` ones had ended before, and are not reported."""
        pause = FIRST_POLL_S
        began = answered = time.monotonic()
        seen: dict[str, Element] = {}
        while True:
            try:
                current = {e.id: e for e in self.look(time.monotonic() - began)}
                answered = time.monotonic()
            except Refused as error:
                if time.monotonic() - answered > CONTROLLER_PATIENCE_S:
                    raise RunError(
                        f"{error}\nCollect later: {resume_command(self.folder.path)}"
                    ) from None
                current = seen
            self._absorb()
            forgotten = {name: Element(name, "FAILED", e.node) for name, e in seen.items()}
            seen = forgotten | current
            for element in seen.values():
                if element.has_ended and element.id not in earlier:
                    earlier.add(element.id)
                    self._report(element)
            if not self._unseen and all(element.has_ended for element in seen.values()):
                return
            time.sleep(pause)
            pause = min(pause * POLL_GROWTH, LAST_POLL_S)

    def _absorb(self) -> None:
        for path in journal_files(self.folder.path):
            self.collector.absorb_remote(self.journals.setdefault(path.stem, Journal(path)))

    def look(self, waited_s: float) -> list[Element]:
        """The run's jobs. Says why some wait, and ends those that would wait for ever."""
        elements = self.client.elements()
        if unlisted := self._unseen - {element.id.partition("_")[0] for element in elements}:
            array = min(unlisted)
            raise RunError(
                f"squeue does not list array {array}, which was just submitted, so it is neither "
                "watched nor submitted again. If it went to another cluster, cancel it there, and "
                "name that cluster in launcher.options=[--clusters=NAME]."
            )
        self._unseen.clear()
        waiting = [element for element in elements if element.state == "PENDING"]
        states = self.client.node_states() if waiting else {}
        for element in waiting:
            if (state := states.get(element.node, "")).startswith(UNREACHABLE):
                self.client.cancel(element.id)
                self._abandon(element.node, f"the node is {state}")
            elif OVER_TIME_LIMIT.search(element.reason):
                self.cancel()
                raise UsageError(
                    f"launcher.time_min: Slurm would keep the jobs waiting for ever "
                    f"({element.reason}), so they are cancelled. {self.launcher.time_min} minutes "
                    "are past the limit there: start a new run with fewer, or another partition."
                )
            elif element.reason not in ORDINARY or waited_s > ORDINARY_S:
                self._say_why(element, states)
        return elements

    def _say_why(self, element: Element, states: dict[str, str]) -> None:
        if element.reason not in {"None", *self._reasons_given}:
            self._reasons_given.add(element.reason)
            wanted = hosts(self.launcher) or states
            out = [
                f"{n} is {states[n]}" for n in wanted if states.get(n, "").startswith(UNREACHABLE)
            ]
            nodes = f" (node {', '.join(out[:MOST_NODES_NAMED])})" if out else ""
            self.collector.progress.say(f"job {element.id} waits: {element.reason}{nodes}")

    def _report(self, element: Element) -> None:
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
        if journal:
            self.collector.discard(journal)
            self.journals.pop(element.id).clear()
        log.unlink(missing_ok=True)

    def cancel(self) -> None:
        self.client.cancel()
        deadline = time.monotonic() + CANCEL_PATIENCE_S
        while time.monotonic() < deadline and not all(e.has_ended for e in self.client.elements()):
            time.sleep(FIRST_POLL_S)


def launch(collector: Collector) -> None:
    require_client()
    cluster = _Cluster(collector)
    try:
        ended = {element.id for element in cluster.client.elements() if element.has_ended}
        cluster.follow(ended)  # jobs of an earlier command
        cluster.was_cancelled = False
        for _ in range(1 + cluster.launcher.retries):
            collector.absorb_leftovers()
            # Someone who cancels a job does not want it back unasked.
            if cluster.was_cancelled or not cluster.submit_missing():
                break
            if not cluster.launcher.wait:
                cluster.look(waited_s=0)
                break
            cluster.follow(ended)
    except KeyboardInterrupt as stop:
        if not (isinstance(stop, Stopped) and stop.number == signal.SIGHUP):  # logging out
            cluster.cancel()
        raise
    if cluster.launcher.wait:
        collector.absorb_leftovers()
