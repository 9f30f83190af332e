"""A run's folder, open for writing."""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from runner.errors import UsageError
from runner.measuring import wire
from runner.measuring.host.lock import try_lock
from runner.measuring.records.jobs import HostFacts, Result
from runner.measuring.records.runs import HostLog, RunInfo
from runner.planning.cells.identity import canonical
from runner.planning.cells.tasks import Plan, Task
from runner.runs.store import columns, description, repair, rows
from runner.runs.store.columns import schema_of, table_of
from runner.runs.store.files import Parts, filter_file, write_bytes, write_tables
from runner.runs.store.settings import settings_table, timed_columns
from runner.runs.store.stored import IN_PARTS, resume_command, sample_times_in
from runner.runs.store.summary import summary_table
from runner.settings.inputs.arrays import LargeFile, content_of
from runner.settings.inputs.files import stored_name
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

ROUNDS_IN_A_PART = 5000  # fewer than in other tables, since each commit rewrites the last part
NAME_LENGTH = 60  # the most of a default folder's name that says what is in it
ENTRIES = (
    *(description.PLAN, "summary.parquet", "samples", "events", "rounds", "journal"),
    *("provenance.json", "provenance.parquet", "config.yaml", "overrides.txt", "inputs"),
)


class RunFolder:
    """A run's files. Each write leaves them in a state that `resume` can go on from."""

    def __init__(self, path: Path, plan: Plan, run: RunInfo, settings: pa.Table) -> None:
        self.path = path
        self.plan = plan
        self.run = run
        self.journals = path / "journal"
        self.journals.mkdir(exist_ok=True)
        self.hosts: dict[str, HostLog] = {}
        self.notes: list[str] = []  # what was done to the folder as it was opened
        self._settings = settings
        parts_us, parts_ns = timed_columns(plan, "us"), timed_columns(plan, "ns")
        self.samples = Parts(
            path / "samples", schema_of(*columns.SAMPLES, *parts_ns, *self._settings.schema)
        )
        self.events = Parts(path / "events", schema_of(*columns.EVENTS))
        self.rounds = Parts(
            path / "rounds", schema_of(*columns.ROUNDS, *parts_us), ROUNDS_IN_A_PART
        )

    def keep(self, results: list[Result]) -> None:
        """`rounds/` is written last, and says what the folder holds."""
        keyed = [(result, self._keys(result)) for result in results]
        measured = [(r.measurement, keys, r.task) for r, keys in keyed if r.measurement]
        if measured:
            settings = self._settings.take([task for _, _, task in measured]).to_pylist()
            self.samples.append(
                table
                for (measurement, keys, _), of_cell in zip(measured, settings, strict=True)
                for table in rows.sample_tables(measurement, keys, of_cell, self.samples.schema)
            )
        if any(measurement.profile for measurement, _, _ in measured):
            self.events.append(
                table
                for measurement, keys, _ in measured
                for table in rows.event_tables(measurement, keys, self.events.schema)
            )
        round_rows = [rows.round_row(result, keys) for result, keys in keyed]
        self.rounds.append([table_of(round_rows, self.rounds.schema)])

    def _keys(self, result: Result) -> rows.Keys:
        host, device = result.host, result.device
        placement = f"{host}/{device.device_id}"
        if self.plan.launcher.mode == "share":
            facts = self.hosts[host].provenance
            hardware = [device.device_name, device.driver_version, device.compute_units]
            hardware += [facts.cpu, facts.os_kernel]
            digest = hashlib.sha256(canonical(hardware).encode()).hexdigest()[:8]
            placement = f"{digest}/{device.device_slot}"
        cell = self.plan.tasks[result.task].cell_id
        return rows.Keys(self.run.run_id, cell, host, device.device_id, placement, result.round)

    def extend(self, tasks: list[Task]) -> None:
        """Adds them to the plan, or gives its own their rounds. `resume` then owes those too."""
        planned = self.plan.tasks
        numbers = {(task.cell_id, task.selection): n for n, task in enumerate(planned)}
        for task in tasks:
            if (number := numbers.get((task.cell_id, task.selection))) is None:
                planned.append(task)
            else:
                planned[number] = replace(planned[number], rounds=task.rounds)
        if len(planned) > len(self._settings):
            self._settings = settings_table(self.plan)
        self.plan = replace(self.plan, extensions=self.plan.extensions + 1)
        description.write_rounds(self.path, self.plan)

    def forget_failures(self) -> None:
        for path in self.rounds.files():
            filter_file(path, lambda table: pc.equal(table["status"], "ok"))
        for host in self.hosts.values():
            host.selections = {key: s for key, s in host.selections.items() if s.devices}

    def host(self, name: str) -> HostLog:
        return self.hosts.setdefault(name, HostLog(HostFacts(), {}, None, []))

    def write_provenance(self) -> None:
        run = wire.encode(self.run)
        text = json.dumps(run | {"hosts": wire.encode(self.hosts)}, indent=1)
        write_bytes(self.path / description.PROVENANCE, text.encode())
        table = provenance_table(self.run, self.hosts)
        write_tables(self.path / "provenance.parquet", table.schema, [table])

    def summary(self) -> pa.Table:
        rounds, times = self.rounds.read(), sample_times_in(self.samples.files())
        return summary_table(self.plan, self.run, self.hosts, self._settings, rounds, times)

    def write_summary(self) -> None:
        table = self.summary()
        write_tables(self.path / "summary.parquet", table.schema, [table])


def provenance_table(run: RunInfo, hosts: Mapping[str, HostLog]) -> pa.Table:
    sections = [
        (None, wire.encode(run)),
        *((name, _facts_of(host)) for name, host in hosts.items()),
    ]
    facts = [
        {"run_id": run.run_id, "host": name, "key": key, "value": str(value)}
        for name, section in sections
        for key, value in trees.leaves(section)
        if value is not None
    ]
    return table_of(facts, schema_of(*columns.PROVENANCE))


def _facts_of(host: HostLog) -> Tree:
    devices = {
        device.device_slot: {
            "device_name": device.device_name,
            "driver_version": device.driver_version,
        }
        for selection in host.selections.values()
        for device in selection.devices
    }
    incidents = {"problem": host.problem, "notes": "\n".join(host.notes) or None}
    return {**wire.encode(host.provenance), "devices": devices, **incidents}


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
    names = sorted({task.experiment or task.protocol.name for task in plan.tasks})
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{'+'.join(names)[:NAME_LENGTH].replace('/', '-')}"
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


def _use_own_copies(path: Path, plan: Plan) -> None:
    """Workers map large data from the run's folder, where no edit to the user's file reaches it."""
    for name, given in plan.inputs.items():
        plan.inputs[name] = copy = content_of(path / "inputs" / name)
        if isinstance(given, LargeFile) and stored_name(copy, ".npy") != name:
            raise UsageError(f"{given.path} changed while it was read. Start a new run.")


@contextlib.contextmanager
def create_folder(plan: Plan) -> Iterator[RunFolder]:
    # Whatever can fail comes before the folder is made.
    run, settings = description.new_run(plan), settings_table(plan)
    path = _make_folder(plan)
    with _locked(path):
        if taken := [name for name in ENTRIES if (path / name).exists()]:
            remedy = f"Choose another folder, or continue it with `{resume_command(path)}`."
            if description.PLAN not in taken:
                remedy = "Choose another folder, or move that away."
            raise UsageError(f"output: {path} already holds a run's {taken[0]}. {remedy}")
        description.write_description(path, plan, run)
        _use_own_copies(path, plan)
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
        hosts = {} if is_blank else description.read_hosts(path, run.run_id)
        notes = repair.repair(path, run.run_id) if may_repair else []
        notes += repair.check(path, run.run_id, [task.cell_id for task in plan.tasks])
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
