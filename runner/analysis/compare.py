"""Two runs, cell by cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from runner.analysis.contrasts import DERIVED, SIZES
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row, distinct, grouped, present
from runner.analysis.statistics import Ratio, Verdict, usual_drift, verdicts, welch
from runner.planning.cells.identity import canonical
from runner.planning.cells.series import NAMED_BY_A_FILE, outline
from runner.settings.inputs.files import STORED_NAME

# Tried in turn, so that a cell is compared with itself on the same device wherever it can be.
LIKENESS = (
    ("host", "device_id"),
    ("host", "device_slot"),
    ("device_name", "device_slot"),
    ("device_type",),
    (),
)
REGRESSIONS = (Verdict.SLOWER, Verdict.NEWLY_FAILS)
DOUBTS = (Verdict.INCONCLUSIVE, Verdict.MISSING, Verdict.STILL_FAILS)
Cells = dict[str, list[Row]]
Subject = tuple[str | None, ...]  # a cell's protocol, and the names of its kernel and its loop
Identity = Callable[[Results, Row], object]  # equal for cells that are taken for the same
Sides = tuple[list[Row], list[Row]]  # one cell's rows in the old run, and in the new


@dataclass(frozen=True)
class Change:
    """A cell in two runs, either of which may lack it."""

    old: Row | None
    new: Row | None
    verdict: Verdict
    ratio: Ratio | None = None

    @property
    def row(self) -> Row:
        """The one that names it."""
        return present(self.new or self.old)

    @property
    def measured(self) -> tuple[Ratio, MeasuredRow, MeasuredRow] | None:
        """Its ratio, with the new row and the old one, if both were measured."""
        if self.ratio and isinstance(self.new, MeasuredRow) and isinstance(self.old, MeasuredRow):
            return self.ratio, self.new, self.old
        return None


def _match(old: list[Row], new: list[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    """For the rows of one cell."""
    for names in LIKENESS:
        groups: defaultdict[tuple[object, ...], Sides] = defaultdict(lambda: ([], []))
        for side, rows in enumerate((old, new)):
            for row in rows:
                groups[row.values(names)][side].append(row)
        old, new = [], []
        for before, after in groups.values():
            if min(len(before), len(after)) == 1:
                yield from ((first, second) for first in before for second in after)
            else:
                old, new = old + before, new + after
    yield from ((row, None) for row in old)
    yield from ((None, row) for row in new)


def _subject(row: Row) -> Subject:
    return row.values(("protocol", *NAMED_BY_A_FILE))


def _swept(results: Results) -> defaultdict[Subject, set[str]]:
    """For each subject apart, since two kernels differ in much that nobody has swept."""
    groups = grouped(results.rows, _subject)
    return defaultdict(set, {subject: _telling(results, rows) for subject, rows in groups.items()})


def _telling(results: Results, rows: list[Row]) -> set[str]:
    names = {
        name for name in results.settings if len({row.value(name) for row in rows} - {None}) > 1
    }
    names.discard("cell_id")
    # A work-group size may be a formula of what is swept, and then an edit may change it.
    others = names - {*DERIVED, *SIZES}
    return others if distinct(rows, others) == distinct(rows, names) else names


def counterparts(old: Results, new: Results, across_keys: bool = False) -> Iterator[Sides]:
    """Each cell's rows in both runs: under the same id, or else as it was before an edit.

    With `across_keys`, the edit may also be one to a key that the runs do not both sweep.
    """
    old.share_columns(new)
    old_sweep, new_sweep = _swept(old), _swept(new)

    def whole(results: Results, row: Row) -> object:
        return row.cell_id

    def less_files(results: Results, row: Row) -> object:
        return STORED_NAME.sub("", canonical(results.settings_of(row)))

    def swept_in_either(results: Results, row: Row) -> object:
        subject = _subject(row)
        return subject, *row.values(sorted(old_sweep[subject] | new_sweep[subject]))

    def swept_in_both(results: Results, row: Row) -> object:
        subject = _subject(row)
        return subject, *row.values(sorted(old_sweep[subject] & new_sweep[subject]))

    def less_edits(results: Results, row: Row) -> object:
        return outline(results.settings_of(row)), swept_in_either(results, row)

    def pairs(identity: Identity, olds: Cells, news: Cells) -> list[tuple[str, str]]:
        groups: defaultdict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (results, cells) in enumerate(((old, olds), (new, news))):
            for cell, rows in cells.items():
                groups[identity(results, rows[0])][side].append(cell)
        return [(a[0], b[0]) for a, b in groups.values() if len(a) == len(b) == 1]

    before, after = (grouped(results.rows, lambda row: row.cell_id) for results in (old, new))
    # So loose a likeness must be unique among all the cells, and not only among those left over.
    loose = pairs(swept_in_both, before, after) if across_keys else []
    identities = [whole, less_files, less_edits]
    for identity in [*identities, swept_in_either] if across_keys else identities:
        for first, second in pairs(identity, before, after):
            yield before.pop(first), after.pop(second)
    for first, second in loose:
        if first in before and second in after:
            yield before.pop(first), after.pop(second)
    yield from ((rows, []) for rows in before.values())
    yield from (([], rows) for rows in after.values())


def compare(
    old: Results, new: Results, cells: Iterable[Sides], threshold: float, drift: float | None
) -> list[Change]:
    """From the figures that the two runs have stored."""

    def ratio(before: MeasuredRow, after: MeasuredRow) -> Ratio:
        usual = usual_drift(before.device_type, after.device_type)
        return welch(new.rounds(after), old.rounds(before), usual if drift is None else drift)

    return judged(cells, ratio, threshold)


def judged(
    cells: Iterable[Sides], ratio: Callable[[MeasuredRow, MeasuredRow], Ratio], threshold: float
) -> list[Change]:
    measured, others = [], []
    for before, after in (pair for rows in cells for pair in _match(*rows)):
        if isinstance(before, MeasuredRow) and isinstance(after, MeasuredRow):
            measured.append((before, after, ratio(before, after)))
        elif verdict := _without_a_ratio(before, after):
            others.append(Change(before, after, verdict))
    outcomes = zip(measured, verdicts([ratio for _, _, ratio in measured], threshold), strict=True)
    return [Change(a, b, verdict, ratio) for (a, b, ratio), verdict in outcomes] + others


def _without_a_ratio(before: Row | None, after: Row | None) -> Verdict | None:
    if isinstance(before, MeasuredRow):
        return Verdict.MISSING if after is None or after.rounds_missing else Verdict.NEWLY_FAILS
    if isinstance(after, MeasuredRow):
        return Verdict.NEWLY_WORKS if before else Verdict.NEW
    if after is None or after.status == "unsupported":
        return None
    return Verdict.STILL_FAILS if before and before.status != "unsupported" else Verdict.NEWLY_FAILS


def has_failed(changes: list[Change], is_strict: bool) -> bool:
    """A comparison that has compared nothing fails too."""
    failing = REGRESSIONS + DOUBTS if is_strict else REGRESSIONS
    return not any(c.ratio for c in changes) or any(c.verdict in failing for c in changes)
