"""Derives summary.parquet from the rounds and samples that were kept."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from runner.measuring import wire
from runner.measuring.records.runs import HostLog, RunInfo
from runner.planning.cells.identity import canonical
from runner.planning.cells.tasks import Plan, Task
from runner.runs.store import columns
from runner.runs.store.across_runs import with_run_columns
from runner.runs.store.median import median_interval
from runner.runs.store.rows import NS_PER_US, Values
from runner.runs.store.settings import timed_columns
from runner.runs.store.stored import SampleTimes
from runner.script.buffers import Array
from runner.settings.keys import trees

Key = tuple[str, str]  # cell and placement: one row of the summary
TAILS = {"p99_us": 0.99, "p999_us": 0.999, "max_us": 1.0}
# These are taken from one round of the cell: its first, or the first that failed.
DESCRIBING = [field.name for field in (*columns.KEYS, *columns.DEVICE, *columns.STATUS)]


class SummaryRow(NamedTuple):
    """A row without its settings columns, which are those of the task."""

    task: int
    values: Values


class _Round(NamedTuple):
    """The columns of `rounds/` by which its rows are grouped, counted and named."""

    cell_id: str
    placement: str
    host: str
    device_id: str
    device_slot: str
    status: str
    power_state: str | None


class _RoundTable:
    """`rounds/` in a form that stays small for a million rows: shared texts, and one matrix."""

    def __init__(self, table: pa.Table) -> None:
        texts = (_shared_strings(table[name]) for name in _Round._fields)
        self.rounds = list(map(_Round._make, zip(*texts, strict=True)))
        self.groups: defaultdict[Key, list[int]] = defaultdict(list)
        for index, row in enumerate(self.rounds):
            self.groups[row.cell_id, row.placement].append(index)
        reals = [field.name for field in table.schema if field.type == columns.REAL]
        self._figures = [name for name in reals if name != "finished_unix_s"]
        self._counts = [field.name for field in columns.COUNTS]
        self._figure_matrix, self._count_matrix = (
            np.column_stack([table[name].cast(columns.REAL).to_numpy() for name in names])
            for names in (self._figures, self._counts)
        )

    def lead(self, rows: list[int]) -> int:
        """A failure in any round speaks for the cell."""
        return next((index for index in rows if self.rounds[index].status != "ok"), rows[0])

    def sample_medians(self, rows: list[int]) -> Array:
        return self._figure_matrix[rows, self._figures.index("sample_median_us")]

    def combined(self, rows: list[int]) -> Values:
        """The median of each figure and the sum of each count, over the rounds that have it."""
        figures, counts = self._figure_matrix[rows], self._count_matrix[rows]
        medians = np.median(figures, axis=0)
        for index in np.flatnonzero(np.isnan(medians) & ~np.isnan(figures).all(axis=0)):
            medians[index] = np.nanmedian(figures[:, index])
        combined: Values = {
            self._figures[index]: medians[index] for index in np.flatnonzero(~np.isnan(medians))
        }
        for name, values in zip(self._counts, counts.T, strict=True):
            combined[name] = None if np.isnan(values).all() else int(np.nansum(values))
        return combined


def _shared_strings(column: pa.ChunkedArray) -> list[Any]:
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    return [values[index] for index in encoded.indices.to_numpy()]


def _tails(samples: SampleTimes) -> dict[Key, Values]:
    runs: defaultdict[Key, list[Array]] = defaultdict(list)
    for key, run in samples:
        runs[key].append(run)
    tails = {}
    while runs:  # each cell's samples are let go of as soon as they are joined
        key, parts = runs.popitem()
        times = np.concatenate(parts)
        parts.clear()
        ranks = np.ceil(np.array(list(TAILS.values())) * (len(times) - 1)).astype(int)
        times.partition(ranks)
        tails[key] = dict(zip(TAILS, times[ranks] / NS_PER_US, strict=True))
    return tails


def _measured_rows(plan: Plan, stored: pa.Table, samples: SampleTimes) -> Iterator[SummaryRow]:
    """One for each cell and placement that has a round."""

    def owed_to(row: _Round) -> tuple[str | None, ...]:
        """Shared-out rounds count towards one total, on whichever host they ran."""
        host = row.host if plan.launcher.mode == "replicate" else None
        return row.cell_id, host, row.device_slot

    table, tails = _RoundTable(stored), _tails(samples)
    done = Counter(map(owed_to, table.rounds))
    leads = pa.array(map(table.lead, table.groups.values()), columns.INT)
    described = stored.select([*DESCRIBING, "task", "launches"]).take(leads).to_pylist()
    for (key, rows), row in zip(table.groups.items(), described, strict=True):
        number, launches = row.pop("task"), row.pop("launches")
        task, rounds = plan.tasks[number], [table.rounds[index] for index in rows]
        row |= _identity(task, launches) | _over_all(rounds)
        if row["status"] == "ok":
            row |= table.combined(rows) | tails.get(key, {})
            row |= _headline(task, table.sample_medians(rows), launches)
            if task.limits:
                row["over_limit"] = _is_over(row, task.limits)
            if (missing := task.rounds - done[owed_to(rounds[0])]) > 0:
                row["rounds_missing"] = missing
                row["reason"] = f"{missing} of {task.rounds} rounds missing"
        yield SummaryRow(number, row)


def _is_over(row: Mapping[str, Any], limits: Mapping[str, float]) -> bool:
    return any(row.get(name, 0) > most for name, most in limits.items())


def _over_all(rounds: list[_Round]) -> Values:
    def joined(joint: str, texts: Iterable[str | None]) -> str | None:
        return joint.join(sorted(set(filter(None, texts)))) or None

    return {
        "host": joined("+", (row.host for row in rounds)),
        "device_id": joined("+", (row.device_id for row in rounds)),
        "power_state": joined(",", (row.power_state for row in rounds)),
        "rounds": sum(row.status == "ok" for row in rounds),
        "rounds_missing": 0,
    }


def _headline(task: Task, sample_medians: Array, launches: int) -> Values:
    per = launches if task.protocol.presentation.is_per_launch else 1
    median = float(np.median(sample_medians)) / per
    low, high = median_interval(sample_medians / per)
    moved = task.protocol.bytes_moved(task.settings)
    return {
        "median_us": median,
        "ci_low_us": low,
        "ci_high_us": high,
        "bandwidth_gb_s": moved and moved / median / NS_PER_US,
    }


def _identity(task: Task, launches: int | None = None) -> Values:
    if launches is None:
        launches = task.protocol.promised_launches(task.config)
    limits = {f"limit_{name}": most for name, most in task.limits.items()}
    identity = {"cell_id": task.cell_id, "settings": canonical(task.settings)}
    run = {"approved_run": task.approved_run}
    return identity | {"launches_per_wait": launches, "pairing": task.pairing, **run, **limits}


def _unmeasured_rows(
    plan: Plan, hosts: Mapping[str, HostLog], measured: list[SummaryRow]
) -> Iterator[SummaryRow]:
    """Cells that found no device, and cells whose host was lost before it measured them."""

    def place(host: object) -> object:
        return host if plan.launcher.mode == "replicate" else None

    present = {(row.values["cell_id"], place(row.values["host"])) for row in measured}
    for name, host in hosts.items():
        for number, task in enumerate(plan.tasks if _has_gaps(host) else []):
            selection = host.selections.get(task.selection)
            if selection and not selection.devices:
                if task.is_optional and selection.status == "unsupported":
                    continue
                status, reason, missing = selection.status, selection.reason, 0
            elif host.problem and (task.cell_id, place(name)) not in present:
                present.add((task.cell_id, place(name)))
                status, reason, missing = "error", f"not measured: {host.problem}", task.rounds
            else:
                continue
            row: Values = {"host": name, "placement": name, "status": status, "reason": reason}
            row |= {"rounds": 0, "rounds_missing": missing}
            yield SummaryRow(number, row | _identity(task))


def _has_gaps(host: HostLog) -> bool:
    return bool(host.problem) or not all(picked.devices for picked in host.selections.values())


def summary_table(
    plan: Plan,
    run: RunInfo,
    hosts: Mapping[str, HostLog],
    settings: pa.Table,
    rounds: pa.Table,
    samples: SampleTimes,
) -> pa.Table:
    """`settings` has a row for each task."""
    rows = list(_measured_rows(plan, rounds, samples))
    rows += _unmeasured_rows(plan, hosts, rows)
    rows.sort(key=lambda row: (row.values["host"], row.values.get("device_slot") or "", row.task))
    for row in rows:
        row.values["run_id"] = run.run_id
    per_cell = (field for field in columns.SUMMARY if field not in columns.OF_THE_RUN)
    schema = pa.schema([*per_cell, *timed_columns(plan, "us")])
    figures = columns.table_of([row.values for row in rows], schema)
    settings = settings.take(pa.array([row.task for row in rows], columns.INT))
    at = len(columns.KEYS) + len(columns.DEVICE)
    fields = [*list(figures.schema)[:at], *settings.schema, *list(figures.schema)[at:]]
    arrays = [*figures.columns[:at], *settings.columns, *figures.columns[at:]]
    table = pa.Table.from_arrays(arrays, schema=columns.schema_of(*fields))
    return with_run_columns(table, dict(trees.leaves(wire.encode(run))))
