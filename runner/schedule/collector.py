"""Takes records from the jobs' journals into the run's folder."""

import re
import time
import uuid
from typing import Protocol

from runner.config import trees
from runner.errors import UsageError
from runner.schedule.ledger import Ledger
from runner.store.folder import RunFolder
from runner.store.journal import Journal
from runner.worker.records import Record

SUMMARY_DUTY = 20  # keeping the summary current may take one part in this of the time
ALLOTTED = re.compile("VISIBLE_DEVICES|AFFINITY_MASK|DEVICE_ORDINAL")  # a scheduler sets these


class Progress(Protocol):
    def expect(self, host: str, count: int) -> None: ...

    def advance(self, host: str, count: int) -> None: ...

    def kept(self, host: str) -> None: ...

    def say(self, text: str) -> None: ...


class DeviceChanged(UsageError):
    pass


class Collector:
    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        self.folder = folder
        self.progress = progress
        self.ledger = Ledger(folder)
        self._summary_due = 0.0

    def new_journal(self) -> Journal:
        return Journal(self.folder.journals / f"{uuid.uuid4().hex[:8]}.jsonl")

    def absorb(self, journal: Journal) -> None:
        for record in journal.new_records():
            if journal.is_refused:
                continue
            kind, host = record["kind"], record["host"]
            journal.host = host
            if kind == "hello":
                self._greet(journal, record)
            elif kind == "result":
                journal.pending.append(record)
                self.progress.advance(host, 1)
            elif kind == "discard":
                self.progress.advance(host, -len(journal.pending))
                journal.pending = []
            elif kind == "commit":
                self._keep(journal.pending)
                journal.uncommitted -= len(journal.pending)
                journal.pending = []
                self.progress.kept(host)
            elif kind == "total":
                journal.uncommitted += record["count"]
                self.progress.expect(host, record["count"])
            elif kind == "waiting":
                self.progress.say(f"{host}: waiting: another run is timing on this host")
            elif kind == "note":
                self._note(host, record["text"])
            elif kind == "bye":
                journal.is_finished = True

    def absorb_remote(self, journal: Journal) -> None:
        """A remote host whose device has changed is left out, and the others go on."""
        try:
            self.absorb(journal)
        except DeviceChanged as error:
            self.lose(journal.host or "", str(error))

    def absorb_leftovers(self) -> None:
        """Keeps what jobs that have ended had committed, and removes their files."""
        for path in sorted(self.folder.journals.glob("*.jsonl")):
            self.absorb_remote(Journal(path))
        for path in self.folder.journals.iterdir():
            path.unlink()

    def lose(self, host: str, problem: str) -> None:
        self.folder.host(host)["problem"] = problem
        self.progress.say(f"{host}: {problem}")

    def _note(self, host: str, text: str) -> None:
        if text not in (notes := self.folder.host(host)["notes"]):
            notes.append(text)
            self.progress.say(f"{host}: {text}")

    def _greet(self, journal: Journal, hello: Record) -> None:
        host = self.folder.host(hello["host"])
        # Slurm may hand out another of a node's like cards each time.
        same = ["device_slot", "device_name", "driver_version", "compute_units"]
        same += [] if self.folder.plan.launcher.name == "slurm" else ["device_id"]
        for key, found in hello["selections"].items():
            known = host["selections"].get(key, {}).get("devices")
            old, new = (
                [[d[name] for name in same] for d in ds or []] for ds in (known, found["devices"])
            )
            if old and old != new:
                journal.is_refused = True
                was, now = (
                    "; ".join(", ".join(map(str, device)) for device in ds) or "none"
                    for ds in (old, new)
                )
                raise DeviceChanged(
                    f"this run measured on {was}, and {hello['host']} now has {now}. Results of "
                    "different devices or drivers are not mixed: start a new run, and use compare."
                )
        if changed := _changes(host["provenance"] or hello["provenance"], hello["provenance"]):
            self._note(
                hello["host"], f"later rounds ran with {changed}: start a new run if that matters"
            )
        host["selections"] |= hello["selections"]
        host |= {"provenance": host["provenance"] or hello["provenance"], "problem": None}
        self.folder.write_provenance()

    def _keep(self, results: list[Record]) -> None:
        if new := [result for result in results if self.ledger.enter(result)]:
            self.folder.keep(new)
        if new and (began := time.monotonic()) > self._summary_due:
            self.folder.write_summary()
            self._summary_due = began + SUMMARY_DUTY * (time.monotonic() - began)


def _changes(old: Record, new: Record) -> str:
    before, after = dict(trees.leaves(old)), dict(trees.leaves(new))
    keys = sorted(key for key in before.keys() | after.keys() if not ALLOTTED.search(key))
    changed = (key for key in keys if before.get(key) != after.get(key))
    return ", ".join(f"{key} {after.get(key)} in place of {before.get(key)}" for key in changed)
