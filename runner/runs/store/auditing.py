"""Holds a run's tables to each other.

Folders travel by rsync, zip files and shared drives, which cut, copy and drop files. The tables
repeat enough of each other to show that: the summary counts each cell's rounds, and a round has
the number and the median of its samples.
"""

import functools
import itertools
import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from runner.planning.cells.identity import id_of_text
from runner.runs.store.files import Damaged, part_files, part_path, read_file, stretches
from runner.runs.store.median import median_interval
from runner.script.buffers import Array

OUTLINE = ["run_id", "cell_id", "placement", "rounds", "sample_median_us"]  # of the summary
ROUND_KEY = ["run_id", "cell_id", "host", "device_id", "round"]
RoundKey = tuple[object, ...]


class Round(NamedTuple):
    """What `rounds/` says of a round that was measured."""

    cell_id: str
    placement: str
    samples: int
    profiled_commands: int | None
    sample_median_us: float


@dataclass
class Audit:
    """What one of the tables in parts was found to hold."""

    sound: list[Path] = field(default_factory=list)
    rounds: set[RoundKey] = field(default_factory=set)  # in the sound files
    damage: list[Damaged] = field(default_factory=list)


class Auditor:
    """Reads each of the tables in parts once, the first time that it is asked about."""

    def __init__(self, folder: Path, run_id: str, outline: list[dict[str, Any]]) -> None:
        """`outline` has the summary's rows, with those of the columns OUTLINE that it has."""
        self.folder = folder
        self.run_id = run_id
        self.rounds: dict[RoundKey, Round] = {}  # filled by the audit of rounds/
        self._outline = outline
        self._audits: dict[str, Audit] = {}

    def audit(self, name: str) -> Audit:
        if name not in self._audits:
            audit = self._audits[name] = Audit()
            for path in part_files(self.folder / name):
                try:
                    keys = self._rounds_in(path) if name == "rounds" else self._rows_in(path, name)
                    self._check_owner(path, keys, audit.rounds)
                except Damaged as damage:
                    audit.damage.append(damage)
                else:
                    audit.sound.append(path)
                    audit.rounds.update(keys)
            if name == "rounds":
                self.rounds = {key: r for key, r in self.rounds.items() if key in audit.rounds}
            if not audit.damage and (count := self._count_lacking(name)):
                audit.damage.append(self._gap(name, count))
        return self._audits[name]

    def _check_owner(self, path: Path, keys: list[RoundKey], earlier: set[RoundKey]) -> None:
        if any(key[0] != self.run_id for key in keys):
            raise Damaged(path, "belongs to another run")
        if len(set(keys)) < len(keys) or not earlier.isdisjoint(keys):
            raise Damaged(path, "repeats rounds, as a copy of another part would")

    def _rounds_in(self, path: Path) -> list[RoundKey]:
        names, keys = [*ROUND_KEY, "status", "launches", *Round._fields[1:]], []
        for batch in read_file(path, names).to_batches(1000):
            values = dict.fromkeys(names, (None,) * len(batch)) | batch.to_pydict()
            its_keys = zip(*(values[name] for name in ROUND_KEY), strict=True)
            rounds = map(Round, *(values[name] for name in Round._fields))
            rows = zip(values["status"], values["launches"], its_keys, rounds, strict=True)
            for status, launches, key, told in rows:
                keys.append(key)
                if status != "ok":
                    continue
                if not 0 < (told.sample_median_us or 0) < math.inf:
                    raise Damaged(path, "has a measured round without a time")
                if not isinstance(launches, int):
                    raise Damaged(path, "has a measured round without its launches")
                self.rounds.setdefault(key, told)
        return keys

    def _rows_in(self, path: Path, name: str) -> list[RoundKey]:
        self.audit("rounds")
        by_round: defaultdict[RoundKey, list[Array]] = defaultdict(list)
        for key, values in stretches(
            path, ROUND_KEY, "total_ns" if name == "samples" else "sample"
        ):
            by_round[key].append(values)
        for key, pieces in by_round.items():
            if (told := self.rounds.get(key)) and not _agree(name, np.concatenate(pieces), told):
                raise Damaged(path, f"does not agree with rounds/ on round {key[-1]} of {key[1]}")
        return list(by_round)

    def lacking(self, name: str) -> set[RoundKey]:
        """The rounds whose samples, or events, are in no sound file."""
        present = self.audit(name).rounds
        due = (key for key, r in self.rounds.items() if name == "samples" or r.profiled_commands)
        return {key for key in due if key not in present}

    def _count_lacking(self, name: str) -> int:
        if name != "rounds":
            return 0 if self.audit("rounds").damage else len(self.lacking(name))
        kept = self._medians
        return sum(max(rounds - len(kept[key]), 0) for key, rounds, _ in self._summarised)

    def _gap(self, name: str, count: int) -> Damaged:
        paths = (part_path(self.folder / name, number) for number in itertools.count())
        absent = next(path for path in paths if not path.exists())
        present = part_files(self.folder / name)
        problem = f"is missing: {name}/ lacks {count:,} of the rounds that were measured"
        if present and absent > present[-1]:
            problem = problem.replace(":", f", or {present[-1].name} is not the latest copy:", 1)
        return Damaged(absent, problem)

    @functools.cached_property
    def _summarised(self) -> list[tuple[tuple[str, str], int, float | None]]:
        """For each row of the summary its cell and placement, its rounds and its median."""
        return [
            ((row["cell_id"], row["placement"]), row["rounds"], row["sample_median_us"])
            for row in self._outline
            if len(row) == len(OUTLINE) and row["run_id"] == self.run_id and row["rounds"]
        ]

    @functools.cached_property
    def _medians(self) -> defaultdict[tuple[str, str], list[float]]:
        medians = defaultdict(list)
        for record in self.rounds.values():
            medians[record.cell_id, record.placement].append(record.sample_median_us)
        return medians

    def check_figures(self, table: pa.Table, path: Path) -> None:
        """Raises Damaged unless these columns of the summary follow from rounds/."""
        self.audit("rounds")
        repeats = Counter(key for key, _, _ in self._summarised)
        for batch in table.to_batches(1000):
            for row in batch.to_pylist():
                key = row["cell_id"], row["placement"]
                if repeats[key] > 1 or not _follows_from(self._medians[key], row):
                    raise Damaged(path, f"does not agree with rounds/ on cell {key[0]}")

    @property
    def is_ahead(self) -> bool:
        """Whether rounds/ has more than the summary, once it has been audited."""
        return sum(rounds for _, rounds, _ in self._summarised) < len(self.rounds)


def _follows_from(medians: list[float], row: dict[str, Any]) -> bool:
    """Whether a row of the summary has its own settings, and the figures that its rounds give."""
    if id_of_text(row["settings"] or "") != row["cell_id"]:
        return False
    if row["status"] != "ok" or row["rounds"] != len(medians):  # which a notice tells of
        return True
    median = statistics.median(medians)
    exact = median, *median_interval(medians)
    told = row["median_us"], row["ci_low_us"], row["ci_high_us"]
    return math.isclose(row["sample_median_us"] or 0, median) and any(
        all(math.isclose((a or 0) * per, b or 0) for a, b in zip(told, exact, strict=True))
        for per in (1, row["launches_per_wait"] or 1)
    )


def _agree(name: str, values: Array, told: Round) -> bool:
    if name == "events":
        return len(values) == told.profiled_commands
    return len(values) == told.samples and math.isclose(
        np.median(values) / 1000, told.sample_median_us
    )
