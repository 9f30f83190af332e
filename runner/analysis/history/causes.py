"""What differed between the two runs of a change, and how to find out whether it is to blame."""

import difflib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.analysis.changes import Difference, provenance_changes, setting_changes, short
from runner.analysis.contrasts import shown
from runner.analysis.history.moves import Move
from runner.analysis.history.runs import Archive, PastRun
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.measuring.host.variables import belongs_to_its_host

COMMIT, DIRTY, DRIVER = "git.commit", "git.dirty", "driver"
COMMIT_LETTERS = 8
MOST_DIFFS, MOST_DIFF_LINES, MOST_CELLS_PICKED = 3, 200, 4
WORDS = {
    DRIVER: "the driver",
    "device": "the device",
    "device_id": "the card",
    "host": "the host",
    "os_kernel": "the host's kernel",
    "cpu": "the host's CPU",
    "cpu_count": "the host's number of cores",
    "cpu_governor": "the host's CPU governor",
    "launchlab": "launchlab's version",
}


@dataclass(frozen=True)
class SourceDiff:
    """An edit to a kernel's file."""

    file: str
    text: str  # a unified diff


@dataclass(frozen=True)
class Cause:
    """All that is recorded of two runs and differs, as far as it concerns some of their cells."""

    edits: tuple[Difference, ...]  # to those cells' settings, and to variables that can be restored
    others: tuple[Difference, ...]
    diffs: tuple[SourceDiff, ...]

    @property
    def differences(self) -> tuple[Difference, ...]:
        return *self.edits, *self.others

    def of(self, key: str) -> Difference | None:
        return next((difference for difference in self.others if difference.key == key), None)

    def in_words(self) -> list[str]:
        """What may have changed a figure. A commit does so only through a cell's files."""
        words = [f"the source of {diff.file}" for diff in self.diffs]
        for difference in self.differences:
            key, values = difference.key, f"{short(difference.old)} to {short(difference.new)}"
            values = values if difference.old and difference.new else _set_or_unset(difference)
            if key.startswith("env."):
                words.append(f"the variable {shown(key.removeprefix('env.'))} ({values})")
            elif key.startswith("versions."):
                words.append(f"the version of {key.removeprefix('versions.')} ({values})")
            elif key not in (COMMIT, DIRTY) and not (difference.is_of_sources and self.diffs):
                words.append(f"{WORDS.get(key, shown(key))} ({values})")
        return words

    def commits(self) -> str | None:
        """As `git log` takes them."""
        if (commit := self.of(COMMIT)) and commit.old and commit.new:
            return shown(f"{commit.old}..{commit.new}")
        return None


def _set_or_unset(difference: Difference) -> str:
    return f"now {short(difference.new)}" if difference.new else f"was {short(difference.old)}"


def cause_of(moves: Sequence[Move], archive: Archive) -> Cause:
    """For moves between the same two runs, in the same place."""
    edited = [move for move in moves if move.is_edited]
    telling = edited or moves[:1]
    old = archive.results_of(move.before.row for move in telling)
    new = archive.results_of(move.after.row for move in telling)
    olds, news = ({row.key: row for row in results.rows} for results in (old, new))
    sides = [([olds[move.before.row.key]], [news[move.after.row.key]]) for move in edited]
    edits, others = setting_changes(old, new, sides), list(_of_devices(old.rows[0], new.rows[0]))
    for difference in provenance_changes(old, new):
        name, values = difference.key.removeprefix("env."), (difference.old, difference.new)
        if name != difference.key and not any(belongs_to_its_host(name, text) for text in values):
            edits.append(difference)
        elif difference.key == COMMIT:
            others.append(Difference(COMMIT, *(text[:COMMIT_LETTERS] for text in values)))
        elif not difference.key.startswith(("devices.", "versions.launchlab", "secret_keys")):
            others.append(difference)
    runs = moves[0].before.run, moves[0].after.run
    sources = {(edit.old, edit.new): edit for edit in edits if edit.is_of_sources}
    diffs = (_diff(edit, runs, old, new) for edit in list(sources.values())[:MOST_DIFFS])
    return Cause(tuple(edits), tuple(others), tuple(filter(None, diffs)))


def _of_devices(old: Row, new: Row) -> Iterator[Difference]:
    """The provenance has every device of a host, and only a cell's own matters."""
    names = {DRIVER: "driver_version", "device": "device_name"}
    names |= {"device_id": "device_id"} if old.host == new.host else {}
    for key, column in names.items():
        if old.value(column) != new.value(column):
            yield Difference(key, old.value(column) or "", new.value(column) or "")


def _diff(
    edit: Difference, runs: tuple[PastRun, PastRun], old: Results, new: Results
) -> SourceDiff | None:
    """None for compiled code, or where a folder has lost its copy."""
    files = (
        run.folder / "inputs" / name for run, name in zip(runs, (edit.old, edit.new), strict=True)
    )
    try:
        before, after = (file.read_text("utf-8").splitlines() for file in files)
    except (OSError, UnicodeError):
        return None
    settings = (new.settings_of(row) for row in new.rows)
    kernels = (k for tree in settings for k in (tree.get("kernel", {}), *tree.get("kernels", [])))
    file = next((k["file"] for k in kernels if k.get("source") == edit.new), edit.key)
    lines = list(difflib.unified_diff(before, after, runs[0].name, runs[1].name, n=2, lineterm=""))
    lines[MOST_DIFF_LINES:] = ["…"] if lines[MOST_DIFF_LINES:] else []
    text = "\n".join(shown(line.expandtabs(4)) for line in lines)
    return SourceDiff(shown(file), new.mask.text(old.mask.text(text)))


def rerun_command(moves: Sequence[Move]) -> str:
    """For the cells that moved most, in the first one's place."""
    first = moves[0]
    words = ["launchlab", "compare", str(first.before.run.folder), str(first.after.run.folder)]
    for side, point in (("old", first.before), ("new", first.after)):
        words += [f"--{side}-host", point.row.host] if len(point.run.hosts) > 1 else []
    cells = list(dict.fromkeys(move.after.row.cell_id for move in moves))[:MOST_CELLS_PICKED]
    return shown(shlex.join([*words, "--rerun", "--where", f"cell_id={','.join(cells)}"]))
