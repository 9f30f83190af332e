"""One or more runs, read from their Parquet."""

import copy
import functools
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from runner import protocols
from runner.analysis.masking import Mask
from runner.analysis.overrides import settings_in
from runner.analysis.rows import AnyRow, Key, MeasuredRow, Row, distinct, grouped, row_of
from runner.analysis.sameness import regroup
from runner.analysis.statistics import STOPPING_ALLOWANCE, Ratio, holm, paired, usual_drift, welch
from runner.measuring.records.fingerprints import Fingerprint, from_text
from runner.measuring.records.footprints import Footprint, footprint_in
from runner.planning.cells.identity import ADDED, with_added_defaults
from runner.planning.cells.secrets import secret_values
from runner.planning.cells.work import work_of
from runner.protocols.base import View
from runner.runs.store.settings import column_name
from runner.runs.store.stored import StoredRun
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

Values = dict[str, Any]  # by column, on their way to becoming a row
ADVISED = "effort.advice"  # in the provenance of a run that `advise` has steered
STOPPING_EARLY = ("effort.precision", ADVISED)
ROWS_AT_A_TIME = 1000
DATA_FILES = "data_files."  # in the provenance, before a stored name
KEY = ("run_id", "cell_id", "placement")
# These say how a device was chosen or a cell declared, not what was measured.
NOT_COMPARED = ("device", "device_match", "device_index", "experiment")
# Factors between fresh and used data: with the rounds' backing, and too large to need it.
STATE_MATTERS, STATE_SURELY_MATTERS = 1.25, 3


class Fact(NamedTuple):
    """A row of a run's provenance."""

    run_id: str
    host: str | None  # None for what concerns the whole run
    key: str
    value: str


class Results:
    """The runs' summaries, with their secrets masked, and the way to their other tables."""

    def __init__(self, runs: Sequence[Path | StoredRun]) -> None:
        self.runs: dict[str, StoredRun] = {}
        self.names: dict[str, str] = {}  # of the runs, by their ids
        self.columns = ["run"]  # in the order that the runs have them
        self.settings: list[str] = []  # the columns in which cells may differ
        self.provenance: list[Fact] = []
        self.notices: list[str] = []  # about the folders' files
        self._known: set[str] = set()  # the columns that any of the runs has
        self._secrets: list[str] = []
        cells: list[Values] = []
        opened = [run if isinstance(run, StoredRun) else StoredRun(run) for run in runs]
        names = [stored.folder.resolve().name for stored in opened]
        for stored, name in zip(opened, names, strict=True):
            if first := self.runs.get(stored.run_id):
                notice = f"{stored.folder} is left out: it is the same run as {first.folder}."
                self.notices.append(notice)
            else:
                cells += self._add(stored, name if names.count(name) == 1 else str(stored.folder))
        self.mask = Mask(self._secrets)
        for values in cells:
            self.mask.row(values, ["reason", *self.settings])
        self.provenance = list(map(self._masked, self.provenance))
        self.rows = [row_of(values, self._known) for values in cells]
        _name_devices(self.rows)
        # Files can differ in ways that no column shows.
        for name in ("experiment", "cell_id"):
            if distinct(self.rows, ("run_id", "placement", *self.settings)) < len(self.rows):
                self.settings.append(name)
        self.ok = [row for row in self.rows if isinstance(row, MeasuredRow)]
        self.used_up = self._find_used_up()
        for row in self.used_up:  # what they timed is not the work that was described
            row.work = str(row.key)
        self._regroup_loops()

    def _regroup_loops(self) -> None:
        loops = [row for row in self.suiting(View.COMMANDS) if row not in self.used_up]
        loops = [row for row in loops if row.is_whole]
        if len(loops) > 1:
            regroup({row: self.footprint(row) for row in loops}, self.settings_of)

    def _masked(self, fact: Fact) -> Fact:
        hide = self.mask.command if fact.key == "command" else self.mask.text
        return fact._replace(value=hide(fact.value))

    def _find_used_up(self) -> list[MeasuredRow]:
        """The cells whose kernel takes a clearly different time on fresh data."""
        factors = {
            row: max(row.fresh_us / row.used_us, row.used_us / row.fresh_us)
            for row in self.ok
            if row.fresh_us and row.used_us
        }
        # A round that saw no difference in an output records none, and most rounds must have.
        rows = [row for row in factors if 2 * len(self.rounds(row, "fresh_us")) > row.rounds]
        ratios = [paired(self.rounds(row, "fresh_us"), self.rounds(row, "used_us")) for row in rows]
        return [
            row
            for row, differs in zip(rows, holm(ratios), strict=True)
            if factors[row] >= (STATE_MATTERS if differs else STATE_SURELY_MATTERS)
        ]

    def _add(self, stored: StoredRun, name: str) -> list[Values]:
        """Returns the run's cells, which cannot be masked until all runs' secrets are known."""
        table = stored.table("summary")
        facts = list(_facts_of(stored.table("provenance")))
        stored.check_summary()
        self.runs[stored.run_id], self.names[stored.run_id] = stored, name
        self.notices += stored.notices()
        self.provenance += facts
        added = {column_name(key): key for key in ADDED}
        unrecorded = {
            column: key for column, key in added.items() if column not in table.schema.names
        }
        recorded = {fact.key: fact.value for fact in facts}
        settings = settings_in(table.schema, shlex.split(recorded.get("command", "")))
        self.settings += [
            n for n in (*settings, *unrecorded) if n not in (*self.settings, *NOT_COMPARED)
        ]
        self._known.update(table.column_names, unrecorded)
        self.columns += [n for n in table.column_names if n not in (*self.columns, "settings")]

        secret_keys = recorded.get("secret_keys", "").split()
        for fact in facts:  # a release before this one took more of the environment
            if fact.key.startswith("env."):
                shell = {fact.key.removeprefix("env."): fact.value}
                self._secrets += secret_values({"env": shell}, ()).values()
        data_files = {
            key.removeprefix(DATA_FILES): file
            for key, file in recorded.items()
            if key.startswith(DATA_FILES)
        }
        cells, unlaunched = [], []
        for cell in _values_of(table):
            tree = json.loads(cell.pop("settings"))
            cell |= {n: data_files[cell[n]] for n in settings if cell.get(n) in data_files}
            variables = {key: cell.get(column_name(key)) for key in secret_keys}
            self._secrets += secret_values(variables | tree, secret_keys).values()
            for column, key in unrecorded.items():
                cell[column] = trees.get(with_added_defaults(tree), key)
            cell |= {"run": name, "work": sys.intern(work_of(tree, cell.get("launches_per_wait")))}
            cells.append(cell)
            if not protocols.named(cell["protocol"]).launches_own_kernel(tree):
                unlaunched.append(cell)
        _drop_own_kernel(unlaunched, settings)
        return cells

    def settings_of(self, row: Row) -> Tree:
        """A cell's whole settings, with nothing masked."""
        tree: Tree = json.loads(self._settings_texts[row.cell_id])
        return tree

    @functools.cached_property
    def _settings_texts(self) -> dict[str, str]:
        texts: dict[str, str] = {}
        for stored in self.runs.values():
            table = stored.table("summary").select(["cell_id", "settings"])
            texts.update(zip(*table.to_pydict().values(), strict=True))
        return texts

    def has(self, row: Row, table: str) -> bool:
        """Whether `samples` or `events` of this row's run can be trusted."""
        return self.runs[row.run_id].is_sound(table)

    def hosts(self) -> set[str]:
        """Of its rows. One whose rounds were shared out has several."""
        return {host for row in self.rows for host in row.host.split("+")}

    def shell(self, run_id: str | None = None) -> dict[str, str]:
        """The variables that were recorded on the hosts of its rows."""
        hosts = self.hosts()
        of_hosts = (fact for fact in self.provenance if fact.host in hosts)
        facts = {fact.key: fact.value for fact in of_hosts if run_id in (None, fact.run_id)}
        return {key.removeprefix("env."): v for key, v in facts.items() if key.startswith("env.")}

    def suiting(self, view: View) -> list[MeasuredRow]:
        """The measured cells whose protocol asks for this view."""
        return [row for row in self.ok if row.suits(view)]

    def narrowed(self, rows: Collection[Row]) -> "Results":
        """The same runs, as if they had only these cells."""
        fewer = copy.copy(self)
        fewer.rows = [row for row in self.rows if row in rows]
        fewer.ok = [row for row in self.ok if row in rows]
        fewer.used_up = [row for row in self.used_up if row in rows]
        return fewer

    def share_columns(self, other: "Results") -> None:
        """So that the rows of both can stand in one table."""
        for taker, giver in ((self, other), (other, self)):
            taker._known |= giver._known
            taker.columns += [name for name in giver.columns if name not in taker.columns]
            taker.settings += [name for name in giver.settings if name not in taker.settings]

    @functools.cache  # noqa: B019  (a Results lives as long as its command)
    def _rounds(self, column: str) -> dict[Key, dict[int, Any]]:
        by_row: dict[Key, dict[int, Any]] = defaultdict(dict)
        for stored in self.runs.values():
            names = [*KEY, "round", column]
            table = stored.table("rounds", names)
            if column not in table.column_names:
                continue
            table = table.select(names).drop_null()
            for batch in table.to_batches():
                for *key, number, value in zip(*batch.to_pydict().values(), strict=True):
                    by_row[key[0], key[1], key[2]][number] = value
        return by_row

    def rounds(self, row: MeasuredRow, column: str = "median_us") -> dict[int, float]:
        """Each round's figure."""
        if column != "median_us":
            return self._rounds(column).get(row.key, {})
        per = row.launches_per_wait if row.presentation.is_per_launch else 1
        return {n: value / per for n, value in self.rounds(row, "sample_median_us").items()}

    def fingerprints(self, row: Row) -> dict[str, Fingerprint]:
        """Of the outputs that no `expect` gives, by their names."""
        texts = self._rounds("fingerprints").get(row.key, {})
        return from_text(texts[min(texts)]) if texts else {}

    def footprint(self, row: Row) -> Footprint | None:
        """Only a loop has one, and not in the runs of early releases."""
        texts = self._rounds("footprint").get(row.key, {})
        return footprint_in(texts[min(texts)]) if texts else None

    @functools.cached_property
    def _stopped_early(self) -> set[str]:
        """The runs whose results decided their number of rounds."""
        return {fact.run_id for fact in self.provenance if fact.key in STOPPING_EARLY}

    def ratio(self, top: MeasuredRow, bottom: MeasuredRow) -> Ratio:
        if (top.run_id, top.host) == (bottom.run_id, bottom.host):
            allowance = STOPPING_ALLOWANCE if top.run_id in self._stopped_early else 1
            ratio = paired(self.rounds(top), self.rounds(bottom), allowance=allowance)
        else:
            drift = usual_drift(top.device_type, bottom.device_type)
            ratio = welch(self.rounds(top), self.rounds(bottom), drift)
        return replace(ratio, quotient=top.median_us / bottom.median_us)


def by_protocol(rows: Iterable[AnyRow]) -> list[list[AnyRow]]:
    groups = grouped(rows, lambda row: row.protocol)
    return [groups[name] for name in sorted(groups, key=lambda n: protocols.named(n).position)]


def _facts_of(table: pa.Table) -> Iterator[Fact]:
    return map(Fact._make, zip(*table.select(Fact._fields).to_pydict().values(), strict=True))


def _values_of(table: pa.Table) -> Iterator[Values]:
    """Only what is not null, which keeps many cells small."""
    for batch in table.to_batches(ROWS_AT_A_TIME):
        for row in batch.to_pylist():
            yield {name: value for name, value in row.items() if value is not None}


def _drop_own_kernel(cells: list[Values], settings: Iterable[str]) -> None:
    """For cells that never launch it. A key that varies stays, since a formula may use it."""
    for name in settings:
        is_its_key = name.partition("_")[0] == "kernel" or name == "work_items"
        if is_its_key and len({cell.get(name) for cell in cells}) == 1:
            for cell in cells:
                cell.pop(name, None)


def _name_devices(rows: Iterable[Row]) -> None:
    slots: defaultdict[tuple[str, str | None], set[str | None]] = defaultdict(set)
    for row in rows:
        slots[row.host, row.device_name].add(row.device_slot)
    for row in rows:
        is_ambiguous = len(slots[row.host, row.device_name]) > 1
        row.where = f"{row.device_name} ({row.device_slot})" if is_ambiguous else row.device_name
