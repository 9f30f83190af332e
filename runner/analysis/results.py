"""One or more runs, read from their Parquet."""

import functools
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from runner import protocols
from runner.analysis.masking import Mask
from runner.analysis.overrides import settings_in
from runner.analysis.rows import Row, declared_columns
from runner.analysis.statistics import STOPPING_ALLOWANCE, Ratio, holm, paired, usual_drift, welch
from runner.analysis.work import work_of
from runner.cells.identity import ADDED, with_added_defaults
from runner.cells.secrets import secret_values
from runner.keys import trees
from runner.keys.trees import Tree
from runner.protocols.base import View
from runner.records.fingerprints import Fingerprint, from_text
from runner.store import columns
from runner.store.files import Damaged
from runner.store.settings import column_name
from runner.store.stored import StoredRun

Values = dict[str, Any]  # a row of a table other than the summary
ROWS_AT_A_TIME = 1000
DATA_FILES = "data_files."  # in the provenance, before a stored name
Key = tuple[str, str, str]
KEY = ("run_id", "cell_id", "placement")
# These say how a device was chosen or a cell declared, not what was measured.
NOT_COMPARED = ("device", "device_match", "device_index", "experiment")
# Factors between fresh and used data: with the rounds' backing, and too large to need it.
STATE_MATTERS, STATE_SURELY_MATTERS = 1.25, 3


def key_of(row: Row) -> Key:
    return row["run_id"], row["cell_id"], row["placement"]


class Results:
    """The runs' summaries, with their secrets masked, and the way to their other tables."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.runs: dict[str, StoredRun] = {}
        self.rows: list[Row] = []
        self.known = declared_columns()  # and those that any of the runs has
        self.columns = ["run"]  # in the order that the runs have them
        self.settings: list[str] = []  # the columns in which cells may differ
        self.provenance: list[Values] = []
        self.notices: list[str] = []  # about the folders' files
        secrets: list[str] = []
        names = [folder.resolve().name for folder in folders]
        for folder, name in zip(folders, names, strict=True):
            stored = StoredRun(folder)
            if first := self.runs.get(stored.run_id):
                self.notices.append(f"{folder} is left out: it is the same run as {first.folder}.")
            else:
                secrets += self._add(stored, name if names.count(name) == 1 else str(folder))
        self.mask = Mask(secrets)
        for row in self.rows:
            self.mask.row(row, ["reason", *self.settings])
        for fact in self.provenance:
            hide = self.mask.command if fact["key"] == "command" else self.mask.text
            fact["value"] = hide(fact["value"])
        _name_devices(self.rows)
        # Files can differ in ways that no column shows.
        for name in ("experiment", "cell_id"):
            telling = "run_id", "placement", *self.settings
            if len({tuple(row[c] for c in telling) for row in self.rows}) < len(self.rows):
                self.settings.append(name)
        self.ok = [row for row in self.rows if row["status"] == "ok"]
        self.used_up = self._find_used_up()
        for row in self.used_up:  # what they timed is not the work that was described
            row["work"] = str(key_of(row))

    def _find_used_up(self) -> list[Row]:
        """The cells whose kernel takes a clearly different time on fresh data."""
        rows = [row for row in self.ok if row["fresh_us"] and row["used_us"]]
        # A round that saw no difference in an output records none, and most rounds must have.
        rows = [row for row in rows if 2 * len(self.rounds(row, "fresh_us")) > row["rounds"]]
        ratios = [paired(self.rounds(row, "fresh_us"), self.rounds(row, "used_us")) for row in rows]
        found = []
        for row, differs in zip(rows, holm(ratios), strict=True):
            apart = max(row["fresh_us"] / row["used_us"], row["used_us"] / row["fresh_us"])
            if apart >= (STATE_MATTERS if differs else STATE_SURELY_MATTERS):
                found.append(row)
        return found

    def _add(self, stored: StoredRun, name: str) -> list[str]:
        """Returns the secrets that the run has stored."""
        table, provenance = stored.table("summary"), stored.table("provenance").to_pylist()
        stored.files("rounds")
        try:
            stored.check_whole("summary")
        except Damaged as damage:
            raise stored.refusal(damage) from None
        self.runs[stored.run_id] = stored
        self.notices += stored.notices()
        self.provenance += [row | {"run": name} for row in provenance]
        added = {column_name(key): key for key in ADDED}
        unrecorded = {
            column: key for column, key in added.items() if column not in table.schema.names
        }
        facts = [(row["key"], row["value"]) for row in provenance]
        settings = settings_in(table.schema, shlex.split(dict(facts).get("command", "")))
        self.settings += [
            n for n in (*settings, *unrecorded) if n not in (*self.settings, *NOT_COMPARED)
        ]
        self.known.update(table.column_names)
        self.columns += [n for n in table.column_names if n not in (*self.columns, "settings")]

        secret_keys = dict(facts).get("secret_keys", "").split()
        secrets: list[str] = []
        for key, value in facts:  # a release before this one took more of the environment
            if key.startswith("env."):
                secrets += secret_values({"env": {key.removeprefix("env."): value}}, ()).values()
        data_files = {
            key.removeprefix(DATA_FILES): v for key, v in facts if key.startswith(DATA_FILES)
        }
        unlaunched: list[Row] = []
        for row in _rows_of(table):
            tree = json.loads(row.pop("settings"))
            row |= {name: data_files[row[name]] for name in settings if row.get(name) in data_files}
            variables = {key: row.get(column_name(key)) for key in secret_keys}
            secrets += secret_values(variables | tree, secret_keys).values()
            for column, key in unrecorded.items():
                row[column] = trees.get(with_added_defaults(tree), key)
            work = sys.intern(work_of(tree, row.get("launches_per_wait")))
            self.rows.append(Row(row | {"run": name, "work": work}, self.known))
            if not protocols.named(row["protocol"]).launches_own_kernel(tree):
                unlaunched.append(self.rows[-1])
        _drop_own_kernel(unlaunched, settings)
        return secrets

    def settings_of(self, row: Row) -> Tree:
        """A cell's whole settings, with nothing masked."""
        tree: Tree = json.loads(self._settings_texts[row["cell_id"]])
        return tree

    @functools.cached_property
    def _settings_texts(self) -> dict[str, str]:
        tables = (
            stored.table("summary").select(["cell_id", "settings"]) for stored in self.runs.values()
        )
        return {row["cell_id"]: row["settings"] for table in tables for row in _rows_of(table)}

    def has(self, row: Row, table: str) -> bool:
        """Whether `samples` or `events` of this row's run can be trusted."""
        return not self.runs[row["run_id"]].audit(table).damage

    def hosts(self) -> set[str]:
        """Of its rows. One whose rounds were shared out has several."""
        return {host for row in self.rows for host in row["host"].split("+")}

    def shell(self, run_id: str | None = None) -> dict[str, str]:
        """The variables that were recorded on the hosts of its rows."""
        hosts = self.hosts()
        own = (f for f in self.provenance if f["host"] in hosts and run_id in (None, f["run_id"]))
        facts = {fact["key"]: fact["value"] for fact in own}
        return {key.removeprefix("env."): v for key, v in facts.items() if key.startswith("env.")}

    def suiting(self, view: View) -> list[Row]:
        """The measured cells whose protocol asks for this view."""
        return [row for row in self.ok if row.suits(view)]

    def share_columns(self, other: "Results") -> None:
        """So that the rows of both can stand in one table."""
        self.known |= other.known
        other.known |= self.known
        for own, given in ((self, other), (other, self)):
            own.columns += [name for name in given.columns if name not in own.columns]
            own.settings += [name for name in given.settings if name not in own.settings]

    @functools.cache  # noqa: B019  (a Results lives as long as its command)
    def _rounds(self, column: str) -> dict[Key, dict[int, Any]]:
        found: dict[Key, dict[int, Any]] = defaultdict(dict)
        for stored in self.runs.values():
            names = [*KEY, "round", column]
            table = stored.table("rounds", names)
            if column not in table.column_names:
                continue
            table = table.select(names).drop_null()
            for batch in table.to_batches():
                for *key, number, value in zip(*batch.to_pydict().values(), strict=True):
                    found[key[0], key[1], key[2]][number] = value
        return found

    def rounds(self, row: Row, column: str = "median_us") -> dict[int, float]:
        """Each round's figure."""
        if column != "median_us":
            return self._rounds(column).get(key_of(row), {})
        per = row["launches_per_wait"] if row.presentation.is_per_launch else 1
        return {n: value / per for n, value in self.rounds(row, "sample_median_us").items()}

    def fingerprints(self, row: Row) -> dict[str, Fingerprint]:
        """Of the outputs that no `expect` gives, by their names."""
        texts = self._rounds("fingerprints").get(key_of(row), {})
        return from_text(texts[min(texts)]) if texts else {}

    @functools.cached_property
    def _stopped_early(self) -> set[str]:
        """The runs whose results decided their number of rounds."""
        return {fact["run_id"] for fact in self.provenance if fact["key"] == "effort.precision"}

    def ratio(self, top: Row, bottom: Row) -> Ratio:
        if (top["run_id"], top["host"]) == (bottom["run_id"], bottom["host"]):
            allowance = STOPPING_ALLOWANCE if top["run_id"] in self._stopped_early else 1
            ratio = paired(self.rounds(top), self.rounds(bottom), allowance=allowance)
        else:
            drift = usual_drift(top["device_type"], bottom["device_type"])
            ratio = welch(self.rounds(top), self.rounds(bottom), drift)
        return replace(ratio, quotient=top["median_us"] / bottom["median_us"])

    def events(self, row: Row, samples: int, rounds: int = 1) -> list[Values]:
        """The commands of the first few steady samples of the cell's most typical rounds."""
        if not self.has(row, "events"):
            return []
        figures = self.rounds(row, "concurrency") or self.rounds(row)
        ordered = sorted(figures, key=figures.__getitem__)
        first = max(len(ordered) // 2 - rounds // 2, 0)
        files = self.runs[row["run_id"]].files("events")
        source = ds.dataset(files, pa.schema(columns.EVENTS), format="parquet")
        own = (ds.field("cell_id") == row["cell_id"]) & (ds.field("placement") == row["placement"])
        found: list[Values] = []
        for number in ordered[first : first + rounds]:
            steady = own & (ds.field("round") == number) & ~ds.field("warmup")
            # A loop that the device ends has more commands in some samples than in others.
            start = source.head(1, ["sample"], filter=steady, use_threads=False)["sample"][
                0
            ].as_py()
            wanted = steady & (ds.field("sample") < start + samples)
            found += source.to_table(filter=wanted, use_threads=False).to_pylist()
        return found


def by_protocol(rows: Iterable[Row]) -> list[list[Row]]:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["protocol"]].append(row)
    return [groups[name] for name in sorted(groups, key=lambda n: protocols.named(n).position)]


def _rows_of(table: pa.Table) -> Iterator[Values]:
    for batch in table.to_batches(ROWS_AT_A_TIME):
        for row in batch.to_pylist():
            yield {name: value for name, value in row.items() if value is not None}


def _drop_own_kernel(rows: list[Row], settings: Iterable[str]) -> None:
    """For cells that never launch it. A key that varies stays, since a formula may use it."""
    for name in settings:
        is_its_key = name.partition("_")[0] == "kernel" or name == "work_items"
        if is_its_key and len({row[name] for row in rows}) == 1:
            for row in rows:
                row.pop(name, None)


def _name_devices(rows: Iterable[Row]) -> None:
    slots: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        slots[row["host"], row["device_name"]].add(row["device_slot"])
    for row in rows:
        is_ambiguous = len(slots[row["host"], row["device_name"]]) > 1
        row["where"] = (
            f"{row['device_name']} ({row['device_slot']})" if is_ambiguous else row["device_name"]
        )
