"""A run's folder, open for reading. It trusts a file only as far as the others bear it out."""

import functools
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from runner.errors import UsageError
from runner.runs.store import columns
from runner.runs.store.across_runs import facts_of_the_run, with_run_columns
from runner.runs.store.auditing import OUTLINE, Audit, Auditor, Round
from runner.runs.store.auditing import ROUND_KEY as ROUND_KEY
from runner.runs.store.auditing import RoundKey as RoundKey
from runner.runs.store.files import Damaged, part_files, part_path, read_file, stretches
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
IN_PARTS = ("rounds", "samples", "events")
# `total_ns` without warm-up, in stretches of one cell and placement.
SampleTimes = Iterable[tuple[tuple[str, str], Array]]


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

    @functools.cached_property
    def _auditor(self) -> Auditor:
        return Auditor(self.folder, self.run_id, self._outline)

    def audit(self, name: str) -> Audit:
        return self._auditor.audit(name)

    @property
    def rounds(self) -> dict[RoundKey, Round]:
        """Those that were measured, once rounds/ has been audited."""
        return self._auditor.rounds

    @property
    def is_ahead(self) -> bool:
        return self._auditor.is_ahead

    def lacking(self, name: str) -> set[RoundKey]:
        return self._auditor.lacking(name)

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

    def check_whole(self, name: str) -> None:
        """Raises unless the summary or provenance is whole, this run's and true to rounds/."""
        path = self.folder / f"{name}.parquet"
        table = self._read(name)
        if set(table["run_id"].to_pylist()) - {self.run_id}:
            raise Damaged(path, "belongs to another run")
        if name == "summary":
            self._auditor.check_figures(table.select(ESSENTIAL["summary"]), path)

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
