"""What a report reads of each run beside its figures: its facts, its kernels and its files."""

import itertools
import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from runner import protocols
from runner.analysis.pairs import side_of
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.measuring import wire
from runner.measuring.host.variables import belongs_to_its_host, driver_variables
from runner.planning.originals import MOST_BYTES
from runner.runs.store.description import ORIGINALS, RECIPE
from runner.settings.inputs.files import STORED_NAME, Original, Recipe, stored_name
from runner.settings.keys.trees import Tree

T = TypeVar("T")
FOLDER_FLAGS = ("--config-path", "--config-dir")
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0d-\x1f\x7f-\x9f]")  # would not survive being copied
FILE_KEY = re.compile(r"""\bfile["']?\s*[:=]\s*["']?([^\s"',}]+)""")


@dataclass(frozen=True)
class Source:
    """The code of one or more kernels, as it was built."""

    file: str  # the name that it had
    stored: str
    text: str | None  # None if it is binary, large, or no longer in the run's folder
    side: str | None  # of a comparison, if only one has it


@dataclass(frozen=True)
class Run:
    """One run of a report. Its facts are masked, but not the texts of its files."""

    name: str
    folder: Path
    rows: list[Row]
    facts: dict[str, str]  # of the whole run, not of a host
    sources: list[Source]
    shell: dict[str, str]  # the variables that drivers read, and that hold on another machine

    @property
    def words(self) -> list[str]:
        """Those of its command that follow the program's name."""
        words = shlex.split(self.facts.get("command", ""))
        return words[words.index("runner") + 1 :] if "runner" in words else words[1:]

    @property
    def is_sweep(self) -> bool:
        """Whether its command needs only the user's files, which one of compare does not."""
        return self.words[:1] != ["compare"]

    @property
    def config_folders(self) -> list[str]:
        return [word for flag, word in itertools.pairwise(self.words) if flag in FOLDER_FLAGS]

    def recorded_files(self) -> list[Original] | None:
        return self._record(ORIGINALS, list[Original])

    def recorded_recipe(self) -> Recipe | None:
        return self._record(RECIPE, Recipe)

    def _record(self, name: str, kind: type[T]) -> T | None:
        """None where the folder has no record that can be read."""
        try:
            return wire.decode(kind, json.loads((self.folder / "inputs" / name).read_bytes()))
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def inferred_files(self) -> Iterator[Original]:
        """Without a record: the config folder's copy, and the sources that it names."""
        copies = self.folder / "inputs" / "conf"
        start = Path(next(iter(self.config_folders), "/conf"))
        yield from self._sources_named(" ".join(self.words), start.parent, None)
        for copy in sorted(copies.rglob("*.yaml")):
            path, text = start / copy.relative_to(copies), _read_text(copy)
            yield Original(str(path), len(text or ""), text)
            yield from self._sources_named(text or "", path.parent, str(path))

    def _sources_named(self, text: str, start: Path, named_in: str | None) -> Iterator[Original]:
        for written in FILE_KEY.findall(text):
            for source in (s for s in self.sources if s.file == Path(written).name):
                path = os.path.normpath(start / written)
                yield Original(path, len(source.text or ""), source.text, written, named_in)


def runs_of(results: Results) -> list[Run]:
    runs = []
    for run_id, stored in results.runs.items():
        of_run = (fact for fact in results.provenance if fact.run_id == run_id)
        facts = {fact.key: fact.value for fact in of_run if fact.host is None}
        rows = [row for row in results.rows if row.run_id == run_id]
        sources = list(_sources(results, rows, stored.folder))
        recorded = driver_variables(results.shell(run_id), set_by_cells=())
        shell = {name: v for name, v in recorded.items() if not belongs_to_its_host(name, v)}
        runs.append(Run(results.names[run_id], stored.folder, rows, facts, sources, shell))
    return runs


def _sources(results: Results, rows: list[Row], folder: Path) -> Iterator[Source]:
    files: dict[str, str] = {}
    sides = defaultdict(set)
    for row in rows:
        for kernel in _launched(results.settings_of(row)):
            files[kernel["source"]] = kernel["file"]
            sides[kernel["source"]].add(side_of(row))
    for name, file in files.items():
        side = sides[name].pop() if len(sides[name]) == 1 else None
        yield Source(file, name, _source_text(folder, name), side)


def _launched(settings: Tree) -> list[Tree]:
    is_used = protocols.named(settings["protocol"]["name"]).launches_own_kernel(settings)
    of_cell = [settings["kernel"]] if is_used and "kernel" in settings else []
    return [*of_cell, *settings.get("kernels", [])]


def _source_text(folder: Path, name: str) -> str | None:
    text = _read_text(folder / "inputs" / name) if STORED_NAME.fullmatch(name) else None
    is_intact = text is not None and stored_name(text.encode(), Path(name).suffix) == name
    return text if is_intact else None


def _read_text(path: Path) -> str | None:
    try:
        text = path.read_text("utf-8-sig") if path.stat().st_size <= MOST_BYTES else None
    except (OSError, UnicodeDecodeError):
        return None
    return None if text is None or CONTROLS.search(text) else text
