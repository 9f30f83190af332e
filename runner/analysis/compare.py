"""Two runs, cell by cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from runner.analysis.contrasts import DERIVED, SIZES
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.statistics import Ratio, usual_drift, verdicts, welch
from runner.analysis.work import problem_size
from runner.cells.identity import canonical
from runner.cells.schema import SECTIONS
from runner.inputs.files import STORED_NAME

# Tried in turn, so that a cell is compared with itself on the same device wherever it can be.
LIKENESS = (
    ("host", "device_id"),
    ("host", "device_slot"),
    ("device_name", "device_slot"),
    ("device_type",),
    (),
)
# What an edit between two runs may change, while the cell is still the same one to its user.
OWN_FILES = ("kernel", *(section.key for section in SECTIONS if section.is_group))
EDITABLE = (*OWN_FILES, "kernels", "env")
Cells = dict[str, list[Row]]
Sides = tuple[list[Row], list[Row]]  # one cell's rows in the old run, and in the new


@dataclass(frozen=True)
class Change:
    """A cell in two runs, either of which may lack it."""

    old: Row | None
    new: Row | None
    verdict: str
    ratio: Ratio | None = None


def _match(old: list[Row], new: list[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    """For the rows of one cell."""
    for names in LIKENESS:
        groups: defaultdict[tuple[object, ...], tuple[list[Row], list[Row]]] = defaultdict(
            lambda: ([], [])
        )
        for side, rows in enumerate((old, new)):
            for row in rows:
                groups[tuple(row[name] for name in names)][side].append(row)
        old, new = [], []
        for before, after in groups.values():
            if min(len(before), len(after)) == 1:
                yield from ((first, second) for first in before for second in after)
            else:
                old, new = old + before, new + after
    yield from ((row, None) for row in old)
    yield from ((None, row) for row in new)


def _by_cell(results: Results) -> Cells:
    cells = defaultdict(list)
    for row in results.rows:
        cells[row["cell_id"]].append(row)
    return cells


def _swept(results: Results) -> list[str]:
    def distinct(*names: str) -> int:
        return len({tuple(row[name] for name in names) for row in results.rows})

    names = [
        name
        for name in results.settings
        if name not in (*DERIVED, "cell_id")
        and len({row[name] for row in results.rows} - {None}) > 1
    ]
    # A work-group size may be a formula of what is swept, and then an edit may change it.
    others = [name for name in names if name not in SIZES]
    return others if distinct(*others) == distinct(*names) else names


def counterparts(old: Results, new: Results, across_keys: bool = False) -> Iterator[Sides]:
    """Each cell's rows in both runs: under the same id, or else as it was before an edit.

    With `across_keys`, the edit may also be one to a key that neither run sweeps.
    """
    old.share_columns(new)
    swept = [*_swept(old), *_swept(new)]

    def whole(results: Results, row: Row) -> object:
        return row["cell_id"]

    def less_files(results: Results, row: Row) -> object:
        return STORED_NAME.sub("", canonical(results.settings_of(row)))

    def outline(results: Results, row: Row) -> object:
        settings = results.settings_of(row)
        fixed = {key: value for key, value in settings.items() if key not in EDITABLE}
        named = tuple(row[name] for name in (*OWN_FILES, *swept))
        return canonical(fixed), problem_size(settings), named

    def purpose(results: Results, row: Row) -> object:
        return tuple(row[name] for name in ("protocol", *OWN_FILES, *swept))

    before, after = _by_cell(old), _by_cell(new)
    for identity in (whole, less_files, outline, *[purpose] * across_keys):
        groups: defaultdict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (results, cells) in enumerate(((old, before), (new, after))):
            for cell, rows in cells.items():
                groups[identity(results, rows[0])][side].append(cell)
        for olds, news in groups.values():
            if len(olds) == len(news) == 1:
                yield before.pop(olds[0]), after.pop(news[0])
    yield from ((rows, []) for rows in before.values())
    yield from (([], rows) for rows in after.values())


def compare(
    old: Results, new: Results, cells: Iterable[Sides], threshold: float, drift: float | None
) -> list[Change]:
    """From the figures that the two runs have stored."""

    def ratio(before: Row, after: Row) -> Ratio:
        usual = usual_drift(before["device_type"], after["device_type"])
        return welch(new.rounds(after), old.rounds(before), usual if drift is None else drift)

    return judged(cells, ratio, threshold)


def judged(
    cells: Iterable[Sides], ratio: Callable[[Row, Row], Ratio], threshold: float
) -> list[Change]:
    measured, others = [], []
    for before, after in (pair for rows in cells for pair in _match(*rows)):
        was_ok, is_ok = (row is not None and row["status"] == "ok" for row in (before, after))
        if before and after and was_ok and is_ok:
            measured.append((before, after, ratio(before, after)))
        elif was_ok:
            is_absent = after is None or bool(after["rounds_missing"])
            others.append(Change(before, after, "missing" if is_absent else "newly fails"))
        elif is_ok:
            others.append(Change(before, after, "newly works" if before else "new"))
        elif after and after["status"] != "unsupported":
            was_failing = before is not None and before["status"] != "unsupported"
            others.append(Change(before, after, "still fails" if was_failing else "newly fails"))
    found = verdicts([ratio for _, _, ratio in measured], threshold)
    return [
        Change(a, b, verdict, ratio) for (a, b, ratio), verdict in zip(measured, found, strict=True)
    ] + others
