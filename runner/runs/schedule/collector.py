"""Takes entries from the jobs' journals into the run's folder."""

import binascii
import time
import uuid
import zlib
from collections import Counter
from dataclasses import replace
from typing import Protocol

from runner.backends.spec import DeviceInfo
from runner.errors import UsageError
from runner.measuring import wire
from runner.measuring.host.variables import ALLOTTED
from runner.measuring.records.jobs import (
    Bye,
    Commit,
    Discard,
    Entry,
    Hello,
    HostFacts,
    Note,
    Result,
    Waiting,
)
from runner.runs.schedule.ledger import Count, Ledger
from runner.runs.store.folder import RunFolder
from runner.runs.store.journal import Journal, journal_files
from runner.settings.keys import trees
from runner.settings.keys.secrets import looks_secret

SUMMARY_DUTY = 20  # keeping the summary current may take one part in this of the time


class Progress(Protocol):
    """Where a sweep tells the user how it is going."""

    def show(self, place: str, count: Count, is_kept: bool) -> None:
        """`is_kept` says that results have just been stored."""

    def say(self, text: str) -> None: ...


class DeviceChanged(UsageError):
    """A host no longer has the devices or drivers that the run began on."""


class Collector:
    """Stores each committed result once, whichever job and command it came from."""

    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        self.folder = folder
        self.progress = progress
        self.ledger = Ledger(folder)
        self.waited_s = 0.0  # for another run, on the host that waited longest
        self._waiting_since: dict[str, float] = {}  # by host
        self._summary_due = 0.0
        self._in_flight: Counter[str] = Counter()  # results that are not yet stored, by place
        self._is_catching_up = False  # with an earlier command's journals, which is no progress

    def new_journal(self) -> Journal:
        return Journal(self.folder.journals / f"{uuid.uuid4().hex[:8]}.jsonl")

    def absorb(self, journal: Journal) -> None:
        for entry in journal.new_entries():
            if journal.is_refused:
                continue
            if entry.run_id not in (None, self.folder.run.run_id):
                raise UsageError(f"{journal.path} belongs to another run. Move it away.")
            try:
                self._take(journal, entry)
            except (LookupError, TypeError, zlib.error, binascii.Error) as error:
                raise journal.damage(error) from None

    def _take(self, journal: Journal, entry: Entry) -> None:
        host = journal.host = entry.host
        match entry:
            case Hello():
                if since := self._waiting_since.pop(host, None):
                    self.waited_s = max(self.waited_s, time.monotonic() - since)
                self._greet(journal, entry)
                self.ledger.forget_totals()
                self._show(host)
            case Result():
                journal.pending.append(entry)
                self._in_flight[self.ledger.place(host)] += 1
                self._show(host)
            case Discard():
                self.discard(journal)
            case Commit():
                self._keep(journal.pending)
                self.discard(journal)
                self._show(host, is_kept=True)
            case Waiting():
                self._waiting_since[host] = time.monotonic()
                self.progress.say(f"{host}: waiting: another run is timing on this host")
            case Note():
                self._note(host, entry.text)
            case Bye():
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
        self.folder.host(host).problem = problem
        self.progress.say(f"{host}: {problem}")

    def _note(self, host: str, text: str) -> None:
        if text not in (notes := self.folder.host(host).notes):
            notes.append(text)
            self.progress.say(f"{host}: {text}")

    def _greet(self, journal: Journal, hello: Hello) -> None:
        host = self.folder.host(hello.host)
        for key in hello.selections.keys() & host.selections.keys():
            was, now = (self._named(side.selections[key].devices) for side in (host, hello))
            if was and was != now:
                journal.is_refused = True
                raise DeviceChanged(
                    f"this run measured on {was}, and {hello.host} now has {now or 'none'}. "
                    "Results of different devices or drivers are not mixed: start a new run, and "
                    "use compare."
                )
        if not host.provenance.versions:
            host.provenance = hello.provenance
        elif changed := _changes(host.provenance, hello.provenance):
            text = f"later rounds ran with {changed}: start a new run if that matters"
            self._note(hello.host, text)
        for selection in hello.selections.values():
            for problem in selection.skipped:
                self._note(hello.host, f"a device was skipped: {problem}")
        host.selections |= hello.selections
        host.problem = None
        self.folder.write_provenance()

    def _named(self, devices: list[DeviceInfo]) -> str:
        """All that must stay the same. Slurm may hand out another of a node's like cards."""
        may_move = self.folder.plan.launcher.name == "slurm"
        return "; ".join(
            f"{d.device_slot}, {d.device_name}, {d.driver_version}, {d.compute_units}"
            + ("" if may_move else f", {d.device_id}")
            for d in devices
        )

    def _keep(self, results: list[Result]) -> None:
        if new := [result for result in results if self.ledger.enter(result)]:
            self.folder.keep(new)
        if new and (began := time.monotonic()) > self._summary_due:
            self.folder.write_summary()
            self._summary_due = began + SUMMARY_DUTY * (time.monotonic() - began)


def _changes(old: HostFacts, new: HostFacts) -> str:
    before, after = (dict(trees.leaves(wire.encode(facts))) for facts in (old, new))
    keys = sorted(key for key in before.keys() | after.keys() if not ALLOTTED.search(key))
    changed = (key for key in keys if before.get(key) != after.get(key))
    # An earlier release may have stored a variable that it should not have.
    changed = (key for key in changed if key in after or not looks_secret(key, str(before[key])))
    return ", ".join(f"{key} {after.get(key)} in place of {before.get(key)}" for key in changed)
