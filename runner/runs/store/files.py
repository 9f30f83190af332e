"""Parquet files: writes that a kill cannot leave half done, and reads that name a bad file."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runner.errors import UsageError
from runner.runs.store.columns import FORMAT_VERSION
from runner.script.buffers import Array
from runner.settings.inputs.arrays import Content, pieces_of

DRAFT = ".draft"  # pandas and DuckDB pass over it
PART_ROWS = 100_000
PART_NAME = re.compile(r"part-\d{5,}\.parquet")


class Damaged(UsageError):
    """A file of a run that cannot be trusted."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} {problem}")
        self.path = path


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, past {FORMAT_VERSION}. Upgrade launchlab."
        )


@contextlib.contextmanager
def opened(path: Path, **options: Any) -> Iterator[pq.ParquetFile]:
    """A file that launchlab wrote. Whatever goes wrong while it is read is put down to it."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, **options) as file:
            schema = file.schema_arrow
            version = (schema.metadata or {}).get(b"format_version", b"")
            if not version.isdigit() or not all(b"role" in (f.metadata or {}) for f in schema):
                raise Damaged(path, "was written or changed by another program")
            check_format(int(version), path)
            yield file
    except FileNotFoundError:
        raise Damaged(path, "is missing") from None
    except PermissionError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check its permissions.") from None
    except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise Damaged(path, f"is cut short or damaged ({cause})") from None


def read_file(path: Path, names: list[str] | None = None) -> pa.Table:
    """Of `names`, the columns that it has."""
    with opened(path) as file:
        return file.read(names, use_threads=False)


def stretches(path: Path, keys: list[str], name: str) -> Iterator[tuple[tuple[Any, ...], Array]]:
    """One column without warm-up, in stretches of rows with equal keys, a batch at a time."""
    with opened(path, read_dictionary=keys) as file:
        for batch in file.iter_batches(columns=[*keys, "warmup", name], use_threads=False):
            codes = (batch[key].dictionary_encode().indices.to_numpy() for key in keys)
            starts = np.flatnonzero(sum(np.diff(code, prepend=-1) != 0 for code in codes))
            labels = zip(*(batch[key].take(starts).to_pylist() for key in keys), strict=True)
            values = np.split(batch[name].to_numpy(), starts[1:])
            warmups = np.split(batch["warmup"].to_numpy(zero_copy_only=False), starts[1:])
            for label, stretch, is_warmup in zip(labels, values, warmups, strict=False):
                yield label, stretch[~is_warmup]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(DRAFT)
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def write_bytes(path: Path, content: Content) -> None:
    with replacing(path) as stream:
        stream.writelines(pieces_of(content))


def write_tables(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Gathers small tables into row groups, so that memory stays bounded."""
    options = {"compression": "zstd", "write_page_checksum": True}
    with replacing(path) as stream, pq.ParquetWriter(stream, schema, **options) as writer:
        group, rows = [], 0
        for table in tables:
            group.append(table)
            rows += len(table)
            if rows >= PART_ROWS // 2:
                writer.write_table(pa.concat_tables(group))
                group, rows = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _batches(path: Path) -> Iterator[pa.Table]:
    with opened(path) as file:
        for batch in file.iter_batches(use_threads=False):
            yield pa.Table.from_batches([batch])


def filter_file(path: Path, wanted: Callable[[pa.Table], Any]) -> None:
    """Keeps the rows for which `wanted` gives true."""
    tables = (table.filter(wanted(table)) for table in _batches(path))
    write_tables(path, pq.read_schema(path), tables)


def part_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05}.parquet"


def part_files(folder: Path) -> list[Path]:
    """Without what file managers and sync tools leave beside them."""
    return sorted(path for path in folder.glob("part-*") if PART_NAME.fullmatch(path.name))


class Parts:
    """A table as a folder of files. The last grows until it is large, so files stay few."""

    def __init__(self, folder: Path, schema: pa.Schema, part_rows: int = PART_ROWS) -> None:
        self.folder = folder
        self.schema = schema
        self.part_rows = part_rows
        folder.mkdir(exist_ok=True)
        (folder / DRAFT).unlink(missing_ok=True)
        if not self.files():
            write_tables(part_path(folder, 0), schema, [])

    def files(self) -> list[Path]:
        return part_files(self.folder)

    def append(self, tables: Iterable[pa.Table]) -> None:
        """All the rows go into one file, so they appear together or not at all."""
        last = self.files()[-1]
        with opened(last) as file:
            is_full = file.metadata.num_rows >= self.part_rows
            # Rewriting it would lose the columns of a later release.
            fits = all(field in list(self.schema) for field in file.schema_arrow)
        if is_full or not fits:
            write_tables(part_path(self.folder, int(last.stem[5:]) + 1), self.schema, tables)
        else:
            earlier = (_with_columns(table, self.schema) for table in _batches(last))
            write_tables(last, self.schema, itertools.chain(earlier, tables))

    def read(self, names: list[str] | None = None) -> pa.Table:
        schema = pa.schema(map(self.schema.field, names)) if names else self.schema
        return pa.concat_tables(_with_columns(read_file(f, names), schema) for f in self.files())


def _with_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Columns that were added since the table was written are null."""
    present = set(table.column_names)
    arrays = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.Table.from_arrays(arrays, schema=schema)
