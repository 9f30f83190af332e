"""What a sweep has measured, and what it still lacks."""

import itertools
from collections import defaultdict

from runner.host.job import Job, Work
from runner.store.folder import RunFolder
from runner.worker.records import Record

ANYWHERE = ""  # stands for the host when rounds are shared out


class Ledger:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.is_shared = folder.plan.launcher.mode == "share"
        # Both by place, then by cell and device slot.
        self._rounds: defaultdict[str, dict[tuple[str, str], set[int]]] = defaultdict(dict)
        self._failed: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        kept = folder.rounds.read(["host", "cell_id", "device_slot", "round", "status"])
        for batch in kept.to_batches():
            for row in batch.to_pylist():
                self._enter(*row.values())

    def _place(self, host: str | None) -> str:
        return ANYWHERE if self.is_shared or host is None else host

    def _enter(self, host: str, cell: str, slot: str, number: int, status: str) -> bool:
        rounds = self._rounds[self._place(host)].setdefault((cell, slot), set())
        is_new = number not in rounds
        rounds.add(number)
        if is_new and status != "ok":
            self._failed[self._place(host)].add((cell, slot))
        return is_new

    def enter(self, result: Record) -> bool:
        """False if this round is already kept."""
        cell, slot = self.folder.plan.tasks[result["task"]].cell_id, result["device"]["device_slot"]
        return self._enter(result["host"], cell, slot, result["round"], result["status"])

    def missing(self, host: str | None) -> Work:
        place, work = self._place(host), defaultdict(list)
        hosts = [known for name, known in self.folder.hosts.items() if place in (ANYWHERE, name)]
        offers: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for known in hosts:
            for selection, found in known["selections"].items():
                offers[selection].add(tuple(device["device_slot"] for device in found["devices"]))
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
        plan, place = self.folder.plan, self._place(host)
        tasks = {number: plan.tasks[number] for numbers in work.values() for number in numbers}
        done = {
            (*key, n) for key, rounds in self._rounds[place].items() for n in rounds & work.keys()
        }
        return Job(host, plan.seed, tasks, plan.inputs, work, done, set(self._failed[place]))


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
