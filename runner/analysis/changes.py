"""What differs between two runs, beside their figures."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from runner.analysis.compare import Sides
from runner.analysis.contrasts import shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import DATA_FILES, Results
from runner.analysis.rows import Row
from runner.analysis.table import Table
from runner.measuring.host.variables import DEBUG_SWITCH, needs_debug_keys
from runner.planning.cells.schema import by_name
from runner.settings.inputs.files import STORED_NAME
from runner.settings.keys import trees

ALWAYS_DIFFERENT = ("run_id", "started", "format_version", "command", "question", "notes", "tags")
MOST_LETTERS, HASH_LETTERS = 200, 8  # of a value, and of a stored file's name
MOST_DIFFS, MOST_UNFOLDED = 5, 3
Values = defaultdict[str, set[str]]


@dataclass(frozen=True)
class Difference:
    """A setting or a fact of the provenance, with its values in both runs."""

    key: str
    old: str
    new: str

    @property
    def is_of_sources(self) -> bool:
        """Whether both sides are stored files of a kernel."""
        are_files = all(map(STORED_NAME.fullmatch, (self.old, self.new)))
        return self.key.endswith(".source") and are_files


def _differences(before: Values, after: Values) -> list[Difference]:
    keys = [key for key in sorted(before.keys() | after.keys()) if before[key] != after[key]]
    return [Difference(key, *(", ".join(sorted(s[key])) for s in (before, after))) for key in keys]


def _provenance(results: Results) -> Values:
    hosts = results.hosts()
    values: Values = defaultdict(set, host=hosts)
    for fact in results.provenance:
        if fact.key not in ALWAYS_DIFFERENT and fact.host in (None, *hosts):
            values[fact.key].add(fact.value)
    return values


def _reads_debug_keys(results: Results) -> bool:
    column = f"env_{DEBUG_SWITCH}"
    return DEBUG_SWITCH in results.shell() or any(
        row.has(column) and row.value(column) for row in results.rows
    )


def provenance_changes(old: Results, new: Results) -> list[Difference]:
    changes = _differences(_provenance(old), _provenance(new))
    # Not every release has recorded the effort.
    changes = [d for d in changes if (d.old and d.new) or not d.key.startswith("effort.")]
    # A run that did not read Intel's debug keys has no record of them, whatever its shell had.
    if not all(map(_reads_debug_keys, (old, new))):
        variables = (d for d in changes if d.key.startswith("env."))
        unknown = {d.key for d in variables if needs_debug_keys(d.key.removeprefix("env."))}
        changes = [d for d in changes if d.key not in unknown]
    return [d for d in changes if not d.key.startswith(DATA_FILES)]  # the settings show those


def _settings(results: Results, rows: Iterable[Row]) -> Values:
    values: Values = defaultdict(set)
    for row in rows:
        for key, value in trees.leaves(_numbered(by_name(results.settings_of(row)))):
            values[key].add(str(value))
    return values


def _numbered(value: Any) -> Any:
    """Steps and nodes get a key each, so that an edit to one is shown alone."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = {str(number): item for number, item in enumerate(value, 1)}
    return {k: _numbered(item) for k, item in value.items()} if isinstance(value, dict) else value


def _folded(before: Values, after: Values) -> tuple[Values, Values]:
    """A whole section that only one side has, such as a kernel, becomes one line."""

    def sections(key: str) -> list[str]:
        parts = key.split(".")
        return [".".join(parts[:end]) for end in range(2, len(parts))]

    def folded(side: Values, other: Values) -> Values:
        shared = {section for key in other for section in sections(key)}
        sizes = Counter(section for key in side for section in sections(key))
        lines: Values = defaultdict(set)
        for key, values in side.items():
            lone = [s for s in sections(key) if s not in shared and sizes[s] > MOST_UNFOLDED]
            lines[lone[0] if lone else key] |= {"(present)"} if lone else values
        return lines

    return folded(before, after), folded(after, before)


def setting_changes(old: Results, new: Results, cells: list[Sides]) -> list[Difference]:
    """Between the cells that were compared across an edit, and those that have no counterpart."""
    edited = [(a[:1], b[:1]) for a, b in cells if a and b and a[0].cell_id != b[0].cell_id]
    only_old = [olds[0] for olds, news in cells if not news]
    only_new = [news[0] for olds, news in cells if not olds]
    before: Values = defaultdict(set)
    after: Values = defaultdict(set)
    for olds, news in [*edited, (only_old, only_new)]:
        if not (olds and news):
            continue
        for change in _differences(*_folded(_settings(old, olds), _settings(new, news))):
            before[change.key].add(change.old)
            after[change.key].add(change.new)
    return [
        Difference(change.key, old.mask.text(change.old), new.mask.text(change.new))
        for change in _differences(before, after)
    ]


def short(value: str) -> str:
    text = STORED_NAME.sub(lambda name: f"file {name[0][:HASH_LETTERS]}", shown(value))
    return text if len(text) <= MOST_LETTERS else f"{text[:MOST_LETTERS]}…"


def _diff_command(old: Results, new: Results, change: Difference) -> str:
    folders = (stored.folder for results in (old, new) for stored in results.runs.values())
    files = zip(folders, (change.old, change.new), strict=True)
    return shown(shlex.join(["diff", *(str(folder / "inputs" / name) for folder, name in files)]))


def what_changed(old: Results, new: Results, cells: list[Sides]) -> Table | None:
    differences = setting_changes(old, new, cells) + provenance_changes(old, new)
    body = [[shown(change.key), short(change.old), short(change.new)] for change in differences]
    sources = [change for change in differences if change.is_of_sources]
    commands = dict.fromkeys(_diff_command(old, new, change) for change in sources)
    notes = [Finding(Tag.COMMAND, f"  {command}") for command in commands][:MOST_DIFFS]
    return Table("What changed", ["", "old", "new"], body, 3, notes) if differences else None
