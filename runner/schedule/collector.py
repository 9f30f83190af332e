"""Takes records from the jobs' journals into the run's folder."""

import binascii
import re
import time
import uuid
import zlib
from collections import Counter
from dataclasses import replace
from typing import Protocol

from runner.config import trees
from runner.config.secrets import looks_secret
from runner.errors import UsageError
from runner.schedule.ledger import Count, Ledger
from runner.store.folder import RunFolder
from runner.store.journal import Journal, journal_files
from runner.worker.records import Record

SUMMARY_DUTY = 20  # keeping the summary current may take one part in this of the time
ALLOTTED = re.compile("VISIBLE_DEVICES|AFFINITY_MASK|DEVICE_ORDINAL")  # a scheduler sets these


class Progress(Protocol):
    def show(self, place: str, count: Count, is_kept: bool) -> None:
        """`is_kept` says that results have just been stored."""

    def say(self, text: str) -> None: ...


class DeviceChanged(UsageError):
    pass


class Collector:
    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        self.folder = folder
        self.progress = progress
        self.ledger = Ledger(folder)
        self._summary_due = 0.0
        self._in_flight: Counter[str] = Counter()  # results that are not yet stored, by place
        self._is_catching_up = False  # with an earlier command's journals, which is no progress

    def new_journal(self) -> Journal:
        return Journal(self.folder.journals / f"{uuid.uuid4().hex[:8]}.jsonl")

    def absorb(self, journal: Journal) -> None:
        for record in journal.new_records():
            if journal.is_refused:
                continue
            if record.get("run_id", self.folder.run["run_id"]) != self.folder.run["run_id"]:
                raise UsageError(f"{journal.path} belongs to another run. Move it away.")
            try:
                self._take(journal, record)
            except (LookupError, TypeError, zlib.error, binascii.Error) as error:
                raise UsageError(
                    f"{journal.path} is damaged ({error!r}). Move it away, and resume: what it "
                    "holds will be measured again."
                ) from None

    def _take(self, journal: Journal, record: Record) -> None:
        kind, host = record["kind"], record["host"]
        journal.host = host
        if kind == "hello":
            self._greet(journal, record)
            self.ledger.forget_totals()
            self._show(host)
        elif kind == "result":
            journal.pending.append(record)
            self._in_flight[self.ledger.place(host)] += 1
            self._show(host)
        elif kind == "discard":
            self.discard(journal)
        elif kind == "commit":
            self._keep(journal.pending)
            self.discard(journal)
            self._show(host, is_kept=True)
        elif kind == "waiting":
            self.progress.say(f"{host}: waiting: another run is timing on this host")
        elif kind == "note":
            self._note(host, record["text"])
        elif kind == "bye":
            journal.is_finished = True

    def discard(self, journal: Journal) -> None:
        """Lets go of the results that no commit has followed."""
        self._in_flight[self.ledger.place(journal.host)] -= len(journal.pending)
        journal.pending = []

    def _show(self, host: str, is_kept: bool = False) -> None:
        if not self._is_catching_up:
            count, place = self.ledger.count(host), self.ledger.place(host)
            measured = count.measured + self._in_flight[place]
            self.progress.show(place or "all hosts", replace(count, measured=measured), is_kept)

    def absorb_remote(self, journal: Journal) -> None:
        """A remote host whose device has changed is left out, and the others go on."""
        try:
            self.absorb(journal)
        except DeviceChanged as error:
            self.lose(journal.host or "", str(error))

    def absorb_leftovers(self) -> None:
        """Keeps what jobs that have ended had committed, and removes their files."""
        self._is_catching_up = True
        for journal in map(Journal, journal_files(self.folder.path)):
            self.absorb_remote(journal)
            self.discard(journal)
        self._is_catching_up = False
        for path in journal_files(self.folder.path, suffix=""):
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
        for found in hello["selections"].values():
            for problem in found.get("skipped", []):
                self._note(hello["host"], f"a device was skipped: {problem}")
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
    # An earlier release may have stored a variable that it should not have.
    changed = (key for key in changed if key in after or not looks_secret(key, str(before[key])))
    return ", ".join(f"{key} {after.get(key)} in place of {before.get(key)}" for key in changed)
