"""A job's records, appended as they come. It is also a remote job's inbox."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from runner.worker.records import Record, to_line

# A local or SSH job's journal and a Slurm job's description; a Slurm job's journal and log.
OWN_NAME = re.compile(r"[0-9a-f]{8}\.(jsonl|job)|\d+_\d+\.(jsonl|log)")


def journal_files(folder: Path, suffix: str = ".jsonl") -> list[Path]:
    """Those in a run's folder that launchlab wrote. Any other file there is the user's."""
    found = (folder / "journal").glob(f"*{suffix}")
    return sorted(path for path in found if OWN_NAME.fullmatch(path.name) and path.is_file())


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.pending: list[Record] = []  # results whose worker has not exited yet
        self.host: str | None = None
        self.is_finished = False
        self.is_refused = False
        self._offset = 0

    def append(self, record: Record) -> None:
        with self.path.open("ab") as stream:
            stream.write(to_line(record))

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self._offset = 0

    def new_records(self) -> Iterator[Record]:
        """Passes over what a login script printed, and leaves a line that is not yet complete."""
        if not self.path.exists():
            return
        with self.path.open("rb") as stream:
            stream.seek(self._offset)
            while (line := stream.readline()).endswith(b"\n"):
                try:
                    record = json.loads(line)
                except ValueError:
                    record = None
                if isinstance(record, dict) and record.keys() >= {"kind", "host"}:
                    yield record
                self._offset += len(line)
