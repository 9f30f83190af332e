"""A job's entries, appended as they come. It is also a remote job's inbox."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from runner.errors import UsageError
from runner.measuring import wire
from runner.measuring.records.jobs import Entry, Result, read_entry

# A local or SSH job's journal and a Slurm job's description; a Slurm job's journal and log.
JOURNAL_NAME = re.compile(r"[0-9a-f]{8}\.(jsonl|job)|\d+_\d+\.(jsonl|log)")


def journal_files(folder: Path, suffix: str = ".jsonl") -> list[Path]:
    """Those in a run's folder that launchlab wrote. Any other file there is the user's."""
    paths = (folder / "journal").glob(f"*{suffix}")
    return sorted(path for path in paths if JOURNAL_NAME.fullmatch(path.name) and path.is_file())


class Journal:
    """One job's file, and how far it has been read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pending: list[Result] = []  # results whose worker has not exited yet
        self.host: str | None = None
        self.is_finished = False
        self.is_refused = False
        self._offset = 0

    def append(self, entry: Entry) -> None:
        with self.path.open("ab") as stream:
            stream.write(wire.to_line(entry))

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self._offset = 0

    def new_entries(self) -> Iterator[Entry]:
        """Passes over what a login script printed, and leaves a line that is not yet complete."""
        if not self.path.exists():
            return
        with self.path.open("rb") as stream:
            stream.seek(self._offset)
            while (line := stream.readline()).endswith(b"\n"):
                if entry := self._entry_in(line):
                    yield entry
                self._offset += len(line)

    def _entry_in(self, line: bytes) -> Entry | None:
        try:
            fields = json.loads(line)
        except ValueError:
            return None
        if not (isinstance(fields, dict) and fields.keys() >= {"kind", "host"}):
            return None
        try:
            return read_entry(fields)
        except (LookupError, TypeError, ValueError) as error:
            raise self.damage(error) from None

    def damage(self, error: Exception) -> UsageError:
        return UsageError(
            f"{self.path} is damaged ({error!r}). Move it away, and resume: what it holds will be "
            "measured again."
        )
