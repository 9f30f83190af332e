"""Takes a job to a host that shares no folder with its parent: its line, then its large files."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from runner.measuring import wire
from runner.measuring.records.jobs import Job
from runner.settings.inputs.arrays import LargeFile, pieces_of

SIZE_BYTES = 8  # before each piece; a size of 0 ends a file


def _large_files(job: Job) -> dict[str, LargeFile]:
    return {name: file for name, file in job.inputs.items() if isinstance(file, LargeFile)}


def packed(job: Job) -> Iterator[bytes]:
    yield wire.to_line(job)
    for file in _large_files(job).values():
        for piece in pieces_of(file):
            yield len(piece).to_bytes(SIZE_BYTES)
            yield piece
        yield bytes(SIZE_BYTES)


@contextlib.contextmanager
def unpacked(job: Job, stream: BinaryIO) -> Iterator[Job]:
    """The job with this host's copies of its large files, which follow its line in `stream`."""
    with contextlib.ExitStack() as stack:
        copies = {}
        for name, file in _large_files(job).items():
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="launchlab-"))
            with (path := Path(folder, name)).open("wb") as copy:
                while size := int.from_bytes(_read(stream, SIZE_BYTES)):
                    copy.write(_read(stream, size))
            copies[name] = replace(file, path=str(path))
        yield replace(job, inputs=job.inputs | copies)


def _read(stream: BinaryIO, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise ConnectionError("the connection ended within a data file")
    return content
