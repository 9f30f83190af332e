"""Reads little of each of many runs, and more of a few of their cells when asked."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from runner.analysis.results import ADVISED, Results
from runner.analysis.rows import Row, grouped, row_of
from runner.errors import UsageError
from runner.planning.cells.identity import ADDED
from runner.planning.cells.secrets import secret_values
from runner.runs.store.across_runs import facts_in, facts_of_the_run, series_of
from runner.runs.store.columns import OF_THE_RUN
from runner.runs.store.description import PLAN
from runner.runs.store.settings import column_name
from runner.runs.store.stored import StoredRun, resume_command

COLUMNS = (
    *("run_id", "cell_id", "placement", "host", "status", "rounds_missing"),
    *("device_slot", "device_name", "device_id", "device_type", "driver_version"),
    *("median_us", "ci_low_us", "ci_high_us"),
)
DEFAULTS = {column_name(key): default for key, default in ADDED.items()}  # for earlier releases
# The provenance's keys that cannot change a figure, or that the rows have for their own device.
IMMATERIAL = (
    "devices.",
    "notes",
    "problem",
    "versions.pandas",
    "versions.pyarrow",
    "versions.hydra",
)


@dataclass(frozen=True, eq=False)
class PastRun:
    """One run of a history."""

    folder: Path
    name: str
    run_id: str
    started: datetime
    commit: str | None
    hosts: dict[str, int]  # for each, a hash of all that is recorded of it and of the effort


class _Reading(NamedTuple):
    run: PastRun
    rows: list[Row]
    columns: list[str]  # all that its summary has


class Archive:
    """The sound and finished runs among some folders, from the oldest to the latest."""

    def __init__(self, folders: Sequence[Path], keys: Collection[str] = ()) -> None:
        """Its rows have COLUMNS, `series_id`, and the columns of these `keys`."""
        self.runs: dict[str, PastRun] = {}
        self.rows: list[Row] = []
        self.columns: set[str] = set()  # that any summary has
        self.left_out: list[str] = []  # a sentence for each
        wanted = {name for key in keys for name in (key, column_name(key))}
        readers = ThreadPoolExecutor(2)  # one decodes Parquet while the other is in Python
        try:
            named = zip(folders, _names_of(folders), strict=True)
            readings = [readers.submit(_read, folder, name, wanted) for folder, name in named]
            for folder, reading in zip(folders, readings, strict=True):
                try:
                    self._add(reading.result())
                except UsageError as error:
                    self.left_out.append(f"{folder} is left out: {error}")
        finally:
            readers.shutdown(cancel_futures=True)
        self.runs = dict(sorted(self.runs.items(), key=lambda pair: pair[1].started))

    def _add(self, reading: _Reading) -> None:
        run, rows, columns = reading
        if first := self.runs.get(run.run_id):
            raise UsageError(f"it is the same run as {first.folder}.")
        if unfinished := {row.host for row in rows if row.rounds_missing}:
            hosts, remedy = ", ".join(sorted(unfinished)), _how_to_complete(run.folder)
            self.left_out.append(
                f"{run.folder} is left out for {hosts}, where it is unfinished. {remedy}"
            )
        self.runs[run.run_id] = run
        self.rows += (row for row in rows if row.host not in unfinished)
        self.columns.update(columns, DEFAULTS)

    def results_of(self, rows: Iterable[Row]) -> Results:
        """These rows with all their columns, and with their secrets masked."""
        by_run = grouped(rows, lambda row: row.run_id)
        return Results([_Excerpt(self.runs[run_id], part) for run_id, part in by_run.items()])


def _how_to_complete(folder: Path) -> str:
    return f"`{resume_command(folder)}` completes it."


def _read(folder: Path, name: str, wanted: set[str]) -> _Reading:
    stored = StoredRun(folder)
    provenance, table = stored.table("provenance"), stored.table("summary")
    stored.check_summary()
    facts = facts_of_the_run(provenance)
    if "effort.threshold" in facts:
        raise UsageError("it is a comparison, which has two versions of each cell.")
    if ADVISED in facts:
        raise UsageError("`advise` made it, whose cells differ from one search to the next.")
    rows = _rows(table, wanted, facts.get("secret_keys", "").split())
    finished = {row.host for row in rows} - {row.host for row in rows if row.rounds_missing}
    if not finished or stored.is_ahead or _lacks_cells(folder, rows):
        raise UsageError(f"it is unfinished. {_how_to_complete(folder)}")
    started, hosts = datetime.fromisoformat(facts["started"]), _hosts(provenance)
    run = PastRun(folder, name, stored.run_id, started, facts.get("git.commit"), hosts)
    return _Reading(run, rows, list(map(sys.intern, table.column_names)))


def _rows(table: pa.Table, wanted: set[str], secret_keys: list[str]) -> list[Row]:
    present = {*COLUMNS, *wanted}.intersection(table.column_names)
    columns = {name: table[name].to_pylist() for name in present}
    is_ours = table.schema.field("series_id").equals(OF_THE_RUN[-1], check_metadata=True)
    columns["series_id"] = table["series_id"].to_pylist() if is_ours else series_of(table)
    for name in wanted.intersection(DEFAULTS).difference(present):
        columns[name] = [DEFAULTS[name]] * len(table)
    for name in wanted.intersection(present):  # a refusal lists their values
        if name == "reason" or name in map(column_name, secret_keys):
            columns[name] = [value and "(hidden)" for value in columns[name]]
        elif name.startswith("env_"):
            columns[name] = [_unless_secret(name, value) for value in columns[name]]
    shared = ([sys.intern(v) if type(v) is str else v for v in c] for c in columns.values())
    values = (dict(zip(columns, row, strict=True)) for row in zip(*shared, strict=True))
    return [row_of(row, wanted) for row in values]


def _unless_secret(column: str, value: str | None) -> str | None:
    is_secret = value and secret_values({"env": {column.removeprefix("env_"): value}}, ())
    return "(hidden)" if is_secret else value


def _names_of(folders: Sequence[Path]) -> list[str]:
    """With as many of their parents as tell them apart, since Hydra names a folder by the hour."""
    paths = [folder.absolute().parts for folder in folders]
    for depth in range(1, max(map(len, paths), default=1)):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(set(paths)):
            return names
    return list(map(str, folders))


def _hosts(provenance: pa.Table) -> dict[str, int]:
    by_host = grouped(facts_in(provenance), lambda fact: fact[0])
    effort = [(key, value) for _, key, value in by_host.get(None, []) if key.startswith("effort.")]
    return {
        host: hash((*effort, *((k, value) for _, k, value in its if not k.startswith(IMMATERIAL))))
        for host, its in by_host.items()
        if host is not None
    }


def _lacks_cells(folder: Path, rows: Sequence[Row]) -> bool:
    """A run that was stopped in its first round has no row for the cells that it never came to."""
    try:
        tasks = json.loads((folder / PLAN).read_bytes())["tasks"]
        due = {task["cell_id"] for task in tasks if not task.get("is_optional")}
    except (OSError, ValueError, LookupError, TypeError):  # the tables do not need it
        return False
    return not due <= {row.cell_id for row in rows}


class _Excerpt(StoredRun):
    """Some cells of a run that has been checked already."""

    def __init__(self, run: PastRun, rows: Iterable[Row]) -> None:
        super().__init__(run.folder, run.run_id)
        self._places = {(row.cell_id, row.placement) for row in rows}

    def table(self, name: str, wanted: list[str] | None = None) -> pa.Table:
        table = super().table(name, wanted)
        if name != "summary":
            return table
        places = zip(table["cell_id"].to_pylist(), table["placement"].to_pylist(), strict=True)
        return table.filter([place in self._places for place in places])

    def check_summary(self) -> None:
        pass

    def notices(self) -> Iterator[str]:
        return iter(())
