"""Writes that a kill or a full disk cannot leave half done."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

DRAFT = ".draft"  # pandas and DuckDB pass over it
PART_ROWS = 100_000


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


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def write_tables(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Gathers small tables into row groups, so that memory stays bounded."""
    with replacing(path) as stream, pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        group, rows = [], 0
        for table in tables:
            group.append(table)
            rows += len(table)
            if rows >= PART_ROWS // 2:
                writer.write_table(pa.concat_tables(group))
                group, rows = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


class Parts:
    """A table as a folder of files. The last grows until it is large, so files stay few."""

    def __init__(self, folder: Path, schema: pa.Schema, part_rows: int = PART_ROWS) -> None:
        self.folder = folder
        self.schema = schema
        self.part_rows = part_rows
        folder.mkdir(exist_ok=True)
        (folder / DRAFT).unlink(missing_ok=True)
        if not self.files():
            write_tables(self._path(0), schema, [])

    def _path(self, number: int) -> Path:
        return self.folder / f"part-{number:05}.parquet"

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("part-*.parquet"))

    def append(self, tables: Iterable[pa.Table]) -> None:
        """All the rows go into one file, so they appear together or not at all."""
        last = self.files()[-1]
        if pq.read_metadata(last).num_rows >= self.part_rows:
            write_tables(self._path(int(last.stem[5:]) + 1), self.schema, tables)
        else:
            write_tables(last, self.schema, itertools.chain(self._batches(last), tables))

    def _batches(self, path: Path) -> Iterator[pa.Table]:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(use_threads=False):
                yield pa.Table.from_batches([batch]).cast(self.schema)

    def keep(self, path: Path, wanted: Callable[[pa.Table], pa.Array]) -> None:
        write_tables(path, self.schema, (t.filter(wanted(t)) for t in self._batches(path)))

    def read(self, names: list[str] | None = None) -> pa.Table:
        return pa.concat_tables(pq.ParquetFile(file).read(names) for file in self.files())
