"""One or more runs, read from their Parquet."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from runner.analysis.statistics import Ratio, paired, usual_drift, welch
from runner.errors import UsageError
from runner.store.description import check_format

Row = dict[str, Any]
Key = tuple[str, str, str]
KEY = ("run_id", "cell_id", "placement")
TABLES = ("summary", "samples", "events", "rounds", "provenance")
# These say how a device was chosen or a cell declared, not what was measured.
NOT_COMPARED = ("device", "device_match", "device_index", "experiment")


def entry(folder: Path, table: str) -> Path:
    return folder / (f"{table}.parquet" if table in ("summary", "provenance") else table)


def read_table(folder: Path, table: str, **options: Any) -> pa.Table:
    try:
        check_format(
            int(pq.read_schema(entry(folder, "summary")).metadata[b"format_version"]), folder
        )
        return ds.dataset(entry(folder, table), format="parquet").to_table(**options)
    except (FileNotFoundError, NotADirectoryError):
        lacking = entry(folder, table if entry(folder, "summary").exists() else "summary").name
        raise UsageError(
            f"{folder} has no {lacking}. Name a run's folder, such as one in results/."
        ) from None
    except (pa.ArrowException, OSError, KeyError, TypeError) as error:
        raise UsageError(
            f"cannot read the results in {folder} ({error}). Copy them again."
        ) from None


def key_of(row: Row) -> Key:
    return row["run_id"], row["cell_id"], row["placement"]


class Results:
    """`rows` are the summaries' rows, with `run` and `where` added to tell them apart by."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders: dict[str, Path] = {}
        self.rows: list[Row] = []
        self.columns = ["run"]
        self.settings: list[str] = []
        self.provenance: list[Row] = []
        names = [folder.resolve().name for folder in folders]
        for folder, name in zip(folders, names, strict=True):
            table, provenance = (
                read_table(folder, "summary"),
                read_table(folder, "provenance").to_pylist(),
            )
            if provenance[0]["run_id"] in self.folders:
                continue
            self.folders[provenance[0]["run_id"]] = folder
            run = {"run": name if names.count(name) == 1 else str(folder)}
            self.provenance += [row | run for row in provenance]
            settings = [f.name for f in table.schema if f.metadata[b"role"] == b"setting"]
            self.settings += [
                name for name in settings if name not in (*self.settings, *NOT_COMPARED)
            ]
            self.columns += [n for n in table.column_names if n not in (*self.columns, "settings")]
            for batch in table.to_batches(1000):
                self.rows += [_Row(_present(row) | run) for row in batch.to_pylist()]
        _name_devices(self.rows)
        # Files can differ in ways that no column shows.
        for name in ("experiment", "cell_id"):
            columns = "run_id", "placement", *self.settings
            if len({tuple(row[c] for c in columns) for row in self.rows}) < len(self.rows):
                self.settings.append(name)
        self.ok = [row for row in self.rows if row["status"] == "ok"]

    def of(self, protocol: str) -> list[Row]:
        return [row for row in self.ok if row["protocol"] == protocol]

    @functools.cache  # noqa: B019  (a Results lives as long as its command)
    def _rounds(self, column: str) -> dict[Key, dict[int, float]]:
        found: dict[Key, dict[int, float]] = defaultdict(dict)
        for folder in self.folders.values():
            names = ds.dataset(entry(folder, "rounds"), format="parquet").schema.names
            if column not in names:
                continue
            table = read_table(
                folder,
                "rounds",
                columns=[*KEY, "round", column],
                filter=ds.field(column).is_valid(),
            )
            for batch in table.to_batches():
                for *key, number, value in zip(*batch.to_pydict().values(), strict=True):
                    found[key[0], key[1], key[2]][number] = value
        return found

    def rounds(self, row: Row, column: str = "median_us") -> dict[int, float]:
        """Each round's figure."""
        if column != "median_us":
            return self._rounds(column).get(key_of(row), {})
        per = row["launches_per_wait"] if row["protocol"] == "launch" else 1
        return {n: value / per for n, value in self.rounds(row, "sample_median_us").items()}

    def ratio(self, top: Row, bottom: Row) -> Ratio:
        if (top["run_id"], top["host"]) == (bottom["run_id"], bottom["host"]):
            return paired(self.rounds(top), self.rounds(bottom))
        drift = usual_drift(top["device_type"], bottom["device_type"])
        return welch(self.rounds(top), self.rounds(bottom), drift)

    def events(self, row: Row, samples: int) -> list[Row]:
        """The commands of the first few steady samples in the cell's most typical round."""
        rounds = self.rounds(row, "concurrency") or self.rounds(row)
        typical = sorted(rounds, key=rounds.__getitem__)[len(rounds) // 2]
        wanted = (ds.field("cell_id") == row["cell_id"]) & (
            ds.field("placement") == row["placement"]
        )
        wanted &= (ds.field("round") == typical) & ~ds.field("warmup")
        per_sample = row["profiled_commands"] // row["samples"]
        source = ds.dataset(entry(self.folders[row["run_id"]], "events"), format="parquet")
        return list(source.head(samples * per_sample, filter=wanted, use_threads=False).to_pylist())


class _Row(dict[str, Any]):
    """Holds only what is not null, which keeps many cells small and lets runs differ in columns."""

    def __missing__(self, _: str) -> None:
        return None


def _present(row: Row) -> Row:
    return {name: value for name, value in row.items() if value is not None and name != "settings"}


def _name_devices(rows: Iterable[Row]) -> None:
    slots: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        slots[row["host"], row["device_name"]].add(row["device_slot"])
    for row in rows:
        is_ambiguous = len(slots[row["host"], row["device_name"]]) > 1
        row["where"] = (
            f"{row['device_name']} ({row['device_slot']})" if is_ambiguous else row["device_name"]
        )
