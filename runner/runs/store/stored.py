"""A run's folder, open for reading. It trusts a file only as far as the others bear it out.

Folders travel by rsync, zip files and shared drives, which cut, copy and drop files. The tables
repeat enough of each other to show that: the summary counts each cell's rounds, and a round has
the number and the median of its samples.
"""

import functools
import itertools
import math
import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from runner.errors import UsageError
from runner.planning.cells.identity import id_of_text
from runner.runs.store import columns
from runner.runs.store.across_runs import facts_of_the_run, with_run_columns
from runner.runs.store.files import Damaged, part_files, part_path, read_file, stretches
from runner.runs.store.median import median_interval
from runner.script.buffers import Array

TABLES = {
    "summary": columns.SUMMARY,
    "samples": columns.SAMPLES,
    "events": columns.EVENTS,
    "rounds": columns.ROUNDS,
    "provenance": columns.PROVENANCE,
}
# Every release has written these. Any other column may be absent, and then reads as null.
ESSENTIAL = {
    "summary": [
        *("run_id", "cell_id", "placement", "host", "status", "settings", "protocol", "rounds"),
        *("launches_per_wait", "sample_median_us", "median_us", "ci_low_us", "ci_high_us"),
    ],
    "provenance": ["run_id", "host", "key", "value"],
}
OUTLINE = ["run_id", "cell_id", "placement", "rounds", "sample_median_us"]  # of the summary
IN_PARTS = ("rounds", "samples", "events")
ROUND_KEY = ["run_id", "cell_id", "host", "device_id", "round"]
RoundKey = tuple[object, ...]
# `total_ns` without warm-up, in stretches of one cell and placement.
SampleTimes = Iterable[tuple[tuple[str, str], Array]]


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


def resume_command(folder: Path, *flags: str) -> str:
    return shlex.join(["launchlab", "resume", str(folder), *flags])


def sample_times_in(files: Iterable[Path]) -> SampleTimes:
    """A batch of rows at a time, so that any number of samples fits."""
    for path in files:
        yield from stretches(path, ["cell_id", "placement"], "total_ns")


class StoredRun:
    """The tables of one run. Each is audited the first time that it is asked for."""

    def __init__(self, folder: Path, run_id: str | None = None) -> None:
        self.folder = folder
        self._run_id = run_id
        self._tables: dict[str, pa.Table] = {}
        self._audits: dict[str, Audit] = {}
        self.rounds: dict[RoundKey, Round] = {}  # filled by the audit of rounds/

    @property
    def run_id(self) -> str:
        if self._run_id is None:
            path = self.folder / "provenance.parquet"
            ids = set(self._whole("provenance")["run_id"].to_pylist())
            if len(ids) != 1:
                raise self.refusal(Damaged(path, "names no one run"))
            of_summary = {row.get("run_id") for row in self._outline} - {None}
            first_part = part_path(self.folder / "rounds", 0)
            if of_summary and ids != of_summary == _run_ids(first_part):
                raise self.refusal(Damaged(path, "belongs to another run"))
            self._run_id = ids.pop()
        return self._run_id

    def table(self, name: str, wanted: list[str] | None = None) -> pa.Table:
        """A table, or its `wanted` columns. Those that a later release added are null."""
        if name in IN_PARTS:
            try:
                parts = [read_file(path, wanted) for path in self.files(name)]
            except Damaged as damage:
                raise self.refusal(damage) from None
        else:
            parts = [self._summary() if name == "summary" else self._whole(name)]
        # A column of the run's may be that of a user's variable, and of another type.
        present = set(parts[0].column_names) if name == "summary" else set()
        absent = (field for field in TABLES[name] if field.name not in present)
        known = [field for field in absent if wanted is None or field.name in wanted]
        if present and not known:
            return parts[0]
        return pa.concat_tables([*parts, pa.schema(known).empty_table()], promote_options="default")

    def _summary(self) -> pa.Table:
        table, path = self._whole("summary"), self.folder / "summary.parquet"
        if {field.name for field in columns.OF_THE_RUN} <= {*table.column_names}:
            return table
        try:
            facts = facts_of_the_run(self._read("provenance"))
        except Damaged:  # whoever needs the provenance says so
            facts = {}
        try:
            return with_run_columns(table, facts)
        except (ValueError, LookupError, TypeError):
            raise self.refusal(Damaged(path, "has settings that cannot be read")) from None

    def _read(self, name: str) -> pa.Table:
        """The summary or the provenance, which is read only once."""
        if name not in self._tables:
            self._tables[name] = _with_essentials(self.folder / f"{name}.parquet", name)
        return self._tables[name]

    def files(self, name: str) -> list[Path]:
        """The parts of a table, if nothing is wrong with it."""
        if damage := [*self.audit("rounds").damage, *self.audit(name).damage]:
            raise self.refusal(damage[0])
        return self.audit(name).sound

    def is_sound(self, name: str) -> bool:
        """Whether a table in parts can be trusted."""
        return not self.audit(name).damage

    def sample_times(self) -> SampleTimes:
        """There are none if the samples are damaged."""
        return sample_times_in(self.audit("samples").sound if self.is_sound("samples") else [])

    def check_summary(self) -> None:
        """Raises a refusal unless rounds/ is sound, and bears the summary out."""
        self.files("rounds")
        try:
            self.check_whole("summary")
        except Damaged as damage:
            raise self.refusal(damage) from None

    def _whole(self, name: str) -> pa.Table:
        entries = ("plan.json", "summary.parquet", "provenance.parquet", "rounds")
        if not any((self.folder / entry).exists() for entry in entries):
            remedy = "Name a run's folder, such as one in results/."
            raise UsageError(f"{self.folder} has no summary.parquet. {remedy}")
        try:
            return self._read(name)
        except Damaged as damage:
            raise self.refusal(damage) from None

    def refusal(self, damage: Damaged) -> UsageError:
        """The damage, and what can be done about it."""
        if damage.path.parent == self.folder and damage.path.suffix == ".parquet":
            other = f"`{resume_command(self.folder)}`, which makes it anew from the other files"
        else:
            other = f"`{resume_command(self.folder, '--repair')}`, which sets aside what cannot be "
            other += "trusted and measures those rounds again"
        return UsageError(f"{damage}. Copy it again from the original, or run {other}.")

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
    def _outline(self) -> list[dict[str, Any]]:
        """The summary's OUTLINE, for which a reader of the samples need not hold all of it."""
        try:
            whole = self._tables.get("summary") or read_file(
                self.folder / "summary.parquet", OUTLINE
            )
        except Damaged:  # whoever needs the summary says so
            return []
        present = set(whole.column_names)
        return list(whole.select([name for name in OUTLINE if name in present]).to_pylist())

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

    def check_whole(self, name: str) -> None:
        """Raises unless the summary or provenance is whole, this run's and true to rounds/."""
        path = self.folder / f"{name}.parquet"
        table = self._read(name)
        if set(table["run_id"].to_pylist()) - {self.run_id}:
            raise Damaged(path, "belongs to another run")
        if name == "summary":
            self._check_figures(table, path)

    def _check_figures(self, table: pa.Table, path: Path) -> None:
        self.audit("rounds")
        repeats = Counter(key for key, _, _ in self._summarised)
        for batch in table.select(ESSENTIAL["summary"]).to_batches(1000):
            for row in batch.to_pylist():
                key = row["cell_id"], row["placement"]
                if repeats[key] > 1 or not _follows_from(self._medians[key], row):
                    raise Damaged(path, f"does not agree with rounds/ on cell {key[0]}")

    @property
    def is_ahead(self) -> bool:
        """Whether rounds/ has more than the summary, once it has been audited."""
        return sum(rounds for _, rounds, _ in self._summarised) < len(self.rounds)

    def notices(self) -> Iterator[str]:
        """What a reader can work around, and should say."""
        for name in IN_PARTS:
            parts = part_files(self.folder / name)
            for path in sorted(set((self.folder / name).glob("[!._]*.parquet")).difference(parts)):
                yield f"{path} is ignored. Move it away: pandas and DuckDB would count its rows."
            for damage in self.audit(name).damage:
                yield f"{self.refusal(damage)} The tables hold; what needs {name}/ is left out."
        if self.is_ahead:
            yield (
                f"{self.folder / 'summary.parquet'} lacks some of the rounds that were measured. "
                f"`{resume_command(self.folder)}` brings it up to date."
            )


def _run_ids(path: Path) -> set[str]:
    try:
        return set(read_file(path, ["run_id"]).to_pydict().get("run_id", []))
    except Damaged:  # whoever needs this file says so
        return set()


def _with_essentials(path: Path, name: str) -> pa.Table:
    table = read_file(path)
    present = set(table.column_names)
    if lacking := [column for column in ESSENTIAL[name] if column not in present]:
        raise Damaged(path, f"lacks the column {lacking[0]}")
    return table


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
