"""What a sweep has measured, and what it still lacks."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass

from runner.measuring.host import provenance
from runner.measuring.records.jobs import Job, Result, Work
from runner.runs.store.folder import RunFolder

ANYWHERE = ""  # stands for the host when rounds are shared out


@dataclass(frozen=True)
class Count:
    """In rounds of cells, over the whole run."""

    measured: int
    skipped: int  # the later rounds of cells that failed or are unsupported
    total: int


class Ledger:
    """Counts rounds by place: a host, or all hosts together where rounds are shared out."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.is_shared = folder.plan.launcher.mode == "share"
        # Both by place, then by cell and device slot.
        self._rounds: defaultdict[str, dict[tuple[str, str], set[int]]] = defaultdict(dict)
        self._failed: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._kept: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._totals: dict[str, int] = {}
        self._wanted: dict[str, int] = {}  # each cell's rounds
        for task in folder.plan.tasks:
            self._wanted[task.cell_id] = max(task.rounds, self._wanted.get(task.cell_id, 0))
        kept = folder.rounds.read(["host", "cell_id", "device_slot", "round", "status"])
        for batch in kept.to_batches():
            for row in batch.to_pylist():
                self._enter(*row.values())

    def place(self, host: str | None) -> str:
        return ANYWHERE if self.is_shared or host is None else host

    def _enter(self, host: str, cell: str, slot: str, number: int, status: str) -> bool:
        place, key = self.place(host), (cell, slot)
        rounds = self._rounds[place].setdefault(key, set())
        if number in rounds:
            return False
        rounds.add(number)
        self._kept[place] += 1
        if key in self._failed[place]:  # a job that ran beside the one in which it failed
            self._skipped[place] -= 1
        elif status != "ok":
            self._failed[place].add(key)
            self._skipped[place] += self._wanted[cell] - len(rounds)
        return True

    def enter(self, result: Result) -> bool:
        """False if this round is already kept."""
        cell, slot = self.folder.plan.tasks[result.task].cell_id, result.device.device_slot
        return self._enter(result.host, cell, slot, result.round, result.status)

    def _offers(self, place: str) -> defaultdict[str, set[tuple[str, ...]]]:
        """For each selection, the slots of the devices that it found on each host of a place."""
        offers = defaultdict(set)
        for name, known in self.folder.hosts.items():
            if place in (ANYWHERE, name):
                for selection, picked in known.selections.items():
                    offers[selection].add(tuple(device.device_slot for device in picked.devices))
        return offers

    def count(self, host: str) -> Count:
        place = self.place(host)
        if place not in self._totals:
            offers = self._offers(place)
            units = {
                (task.cell_id, slot)
                for task in self.folder.plan.tasks
                for slot in max(offers[task.selection], key=len, default=["not yet known"])
            }
            self._totals[place] = sum(self._wanted[cell] for cell, _ in units)
        return Count(self._kept[place], self._skipped[place], self._totals[place])

    def forget_totals(self) -> None:
        """For when a host has told which devices it has."""
        self._totals.clear()

    def missing(self, host: str | None) -> Work:
        place, work = self.place(host), defaultdict(list)
        offers = self._offers(place)
        for number, task in enumerate(self.folder.plan.tasks):
            choices, lacking = offers[task.selection], set(range(task.rounds))
            for slots in choices - {()} or choices:
                keys = [(task.cell_id, slot) for slot in slots]
                done = [
                    self._rounds[place].get(key, set())
                    for key in keys
                    if key not in self._failed[place]
                ]
                lacking -= lacking.intersection(*done)
            for round_number in lacking:
                work[round_number].append(number)
        return dict(sorted(work.items()))

    def job(self, host: str | None, work: Work) -> Job:
        plan, place = self.folder.plan, self.place(host)
        tasks = {number: plan.tasks[number] for numbers in work.values() for number in numbers}
        done = {
            (*key, n) for key, rounds in self._rounds[place].items() for n in rounds & work.keys()
        }
        run_id, failed = self.folder.run.run_id, set(self._failed[place])
        return Job(
            provenance.version(), run_id, host, plan.seed, tasks, plan.inputs, work, done, failed
        )


def size_of(work: Work) -> int:
    return sum(map(len, work.values()))


def share_out(work: Work, count: int) -> list[Work]:
    """At most `count` even shares. Rounds stay whole unless there are fewer of them than shares."""
    cuts = max(count // max(len(work), 1), 1)
    pieces = [(number, tasks[cut::cuts]) for number, tasks in work.items() for cut in range(cuts)]
    shares: list[Work] = [{} for _ in range(count)]
    for share, (number, tasks) in zip(itertools.cycle(shares), pieces):
        if tasks:
            share[number] = tasks
    return [share for share in shares if share]
