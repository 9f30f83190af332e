"""A run's folder, open for writing."""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from runner.config import trees
from runner.config.cells import Plan, canonical
from runner.errors import UsageError
from runner.host.lock import try_lock
from runner.store import columns, description, repair, summary
from runner.store.columns import INT, REAL, column, schema_of
from runner.store.files import Parts, filter_file, write_bytes, write_tables
from runner.store.rows import Result
from runner.store.settings import settings_table, timed_parts
from runner.store.stored import IN_PARTS
from runner.worker.records import Record

ENTRIES = (
    *(description.PLAN, "summary.parquet", "samples", "events", "rounds", "journal"),
    *("provenance.json", "provenance.parquet", "config.yaml", "overrides.txt", "inputs"),
)


class RunFolder:
    def __init__(self, path: Path, plan: Plan, run: Record, settings: pa.Table) -> None:
        self.path = path
        self.plan = plan
        self.run = run
        self.journals = path / "journal"
        self.journals.mkdir(exist_ok=True)
        self.hosts: dict[str, Record] = {}
        self.notes: list[str] = []  # what was done to the folder as it was opened
        self._settings = settings
        parts = timed_parts(plan)
        self._parts_us = [column(f"{name}_us", REAL, text) for name, text in parts.items()]
        parts_ns = [column(f"{name}_ns", INT, text) for name, text in parts.items()]
        self.samples = Parts(
            path / "samples", schema_of(*columns.SAMPLES, *parts_ns, *self._settings.schema)
        )
        self.events = Parts(path / "events", schema_of(*columns.EVENTS))
        self.rounds = Parts(path / "rounds", schema_of(*columns.ROUNDS, *self._parts_us), 5000)

    def keep(self, records: list[Record]) -> None:
        """`rounds/` is written last, and says what the folder holds."""
        results = [Result(record, self._keys(record)) for record in records]
        if any("samples" in record for record in records):
            settings = self._settings.take([record["task"] for record in records]).to_pylist()
            pairs = zip(results, settings, strict=True)
            self.samples.append(
                t for r, s in pairs for t in r.sample_tables(self.samples.schema, s)
            )
        if any("events" in record for record in records):
            self.events.append(table for result in results for table in result.event_tables())
        rows = [result.round_row() for result in results]
        self.rounds.append([pa.Table.from_pylist(rows, self.rounds.schema)])

    def _keys(self, record: Record) -> Record:
        host, device = record["host"], record["device"]
        placement = f"{host}/{device['device_id']}"
        if self.plan.launcher.mode == "share":
            hardware = [device[key] for key in ("device_name", "driver_version", "compute_units")]
            hardware += [self.hosts[host]["provenance"][key] for key in ("cpu", "os_kernel")]
            digest = hashlib.sha256(canonical(hardware).encode()).hexdigest()[:8]
            placement = f"{digest}/{device['device_slot']}"
        cell = self.plan.tasks[record["task"]].cell_id
        keys = self.run["run_id"], cell, host, device["device_id"], placement
        return {field.name: value for field, value in zip(columns.KEYS, keys, strict=True)}

    def forget_failures(self) -> None:
        for path in self.rounds.files():
            filter_file(path, lambda table: pc.equal(table["status"], "ok"))
        for host in self.hosts.values():
            host["selections"] = {key: s for key, s in host["selections"].items() if s["devices"]}

    def host(self, name: str) -> Record:
        blank: Record = {"provenance": {}, "selections": {}, "problem": None, "notes": []}
        return self.hosts.setdefault(name, blank)

    def write_provenance(self) -> None:
        text = json.dumps(self.run | {"hosts": self.hosts}, indent=1)
        write_bytes(self.path / description.PROVENANCE, text.encode())
        sections: dict[str | None, Record] = {None: self.run}
        for name, host in self.hosts.items():
            devices = {
                device["device_slot"]: {
                    key: device[key] for key in ("device_name", "driver_version")
                }
                for selection in host["selections"].values()
                for device in selection["devices"]
            }
            incidents = {"problem": host["problem"], "notes": "\n".join(host["notes"]) or None}
            sections[name] = host["provenance"] | {"devices": devices} | incidents
        rows = [
            {"run_id": self.run["run_id"], "host": name, "key": key, "value": str(value)}
            for name, section in sections.items()
            for key, value in trees.leaves(section)
            if value is not None
        ]
        schema = schema_of(*columns.PROVENANCE)
        write_tables(self.path / "provenance.parquet", schema, [pa.Table.from_pylist(rows, schema)])

    def summary(self) -> pa.Table:
        rounds = self.rounds.read()
        rows = list(summary.summary_rows(self.plan, rounds, self.samples.files()))
        rows += summary.unmeasured_rows(self.plan, self.hosts, rows)
        rows.sort(key=lambda row: (row["host"], row.get("device_slot") or "", row["task"]))
        for row in rows:
            row["run_id"] = self.run["run_id"]
        figures = pa.Table.from_pylist(rows, pa.schema([*columns.SUMMARY, *self._parts_us]))
        settings = self._settings.take(pa.array([row["task"] for row in rows], INT))
        at = len(columns.KEYS) + len(columns.DEVICE)
        fields = [*list(figures.schema)[:at], *settings.schema, *list(figures.schema)[at:]]
        arrays = [*figures.columns[:at], *settings.columns, *figures.columns[at:]]
        return pa.Table.from_arrays(arrays, schema=schema_of(*fields))

    def write_summary(self) -> None:
        table = self.summary()
        write_tables(self.path / "summary.parquet", table.schema, [table])


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        descriptor = os.open(path / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise UsageError(f"cannot write to {path}: {error.strerror}. Check the path.") from None
    try:
        if not try_lock(descriptor):
            raise UsageError(f"another process is writing {path}. Wait for it, or stop it.")
        yield
    finally:
        os.close(descriptor)


def _make_folder(plan: Plan) -> Path:
    names = sorted({task.experiment or task.settings["protocol"]["name"] for task in plan.tasks})
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{'+'.join(names)[:60].replace('/', '-')}"
    for attempt in itertools.count(1):
        default = Path("results", stem if attempt == 1 else f"{stem}-{attempt}")
        path = Path(os.path.expanduser(plan.output)) if plan.output else default
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
        except OSError as error:
            raise UsageError(
                f"output: cannot create {path} ({error.strerror}). Choose another."
            ) from None
        if plan.output:
            break
    return path


@contextlib.contextmanager
def create_folder(plan: Plan) -> Iterator[RunFolder]:
    # Whatever can fail comes before the folder is made.
    run, settings = description.new_run(plan), settings_table(plan)
    path = _make_folder(plan)
    with _locked(path):
        if taken := [name for name in ENTRIES if (path / name).exists()]:
            remedy = f"Choose another folder, or continue it with `python -m runner resume {path}`."
            if description.PLAN not in taken:
                remedy = "Choose another folder, or move that away."
            raise UsageError(f"output: {path} already holds a run's {taken[0]}. {remedy}")
        description.write_description(path, plan, run)
        folder = RunFolder(path, plan, run, settings)
        folder.write_provenance()
        folder.write_summary()
        yield folder


@contextlib.contextmanager
def reopen_folder(path: Path, may_repair: bool = False) -> Iterator[RunFolder]:
    plan, run = description.read_description(path)
    for name in (*IN_PARTS, "journal"):
        if (path / name).exists() and not (path / name).is_dir():
            raise UsageError(f"{path / name} is a file, where a folder belongs. Move it away.")
    with _locked(path):
        # A kill just after plan.json was written leaves neither a provenance nor a summary.
        is_blank = not any((path / e).exists() for e in (description.PROVENANCE, "summary.parquet"))
        hosts = {} if is_blank else description.read_hosts(path, run["run_id"])
        notes = repair.repair(path, run["run_id"]) if may_repair else []
        notes += repair.check(path, run["run_id"], [task.cell_id for task in plan.tasks])
        folder = RunFolder(path, plan, run, settings_table(plan))
        folder.hosts, folder.notes = hosts, notes
        _check_rounds(folder)
        repair.drop_unfinished(path)
        yield folder


def _check_rounds(folder: RunFolder) -> None:
    """Each round that is kept belongs to a cell of the plan and to a host of the provenance."""
    cells = {number: task.cell_id for number, task in enumerate(folder.plan.tasks)}
    rounds = folder.rounds.read(["task", "cell_id", "host"])
    for row in rounds.group_by(rounds.column_names).aggregate([]).to_pylist():
        for file, is_known, what in (
            (description.PLAN, cells.get(row["task"]) == row["cell_id"], f"cell {row['cell_id']}"),
            (description.PROVENANCE, row["host"] in folder.hosts, f"host {row['host']}"),
        ):
            if not is_known:
                raise UsageError(
                    f"{folder.path / file} lacks {what}, which rounds/ has. Copy it again from "
                    "the original, or start a new run."
                )
