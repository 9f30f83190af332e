"""A comparison's verdicts, as a table and in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.analysis.compare import Change
from runner.analysis.contrasts import (
    MANY_SETTINGS,
    PLACE,
    entry,
    figure,
    heading,
    label,
    short_labels,
    shown,
    varying,
    verification,
)
from runner.analysis.pairs import changes_in
from runner.analysis.problems import as_lines
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row
from runner.analysis.statistics import FEWEST_ROUNDS, TOO_FEW
from runner.analysis.tables import Table, verification_notes
from runner.analysis.warnings import doubts_about_the_work
from runner.analysis.wording import device_and_driver, on_their_device, ratio_notes


@dataclass(frozen=True)
class Verdicts:
    """All that a comparison says."""

    changes: list[Change]
    table: Table
    warnings: list[str]
    conclusion: list[str]  # the tally, and then what to do about it


def of_two_runs(old: Results, new: Results, changes: list[Change], threshold: float) -> Verdicts:
    warnings = [*_failures(changes), *doubts_about_the_work(old), *doubts_about_the_work(new)]
    table = _table(old, changes, "geometric means")
    conclusion = _conclusion(changes, threshold, is_rerun=False)
    return Verdicts(changes, table, list(dict.fromkeys(warnings)), conclusion)


def of_a_rerun(results: Results, threshold: float, lone: Sequence[Change] = ()) -> Verdicts:
    """`lone` has the cells that only one of the compared runs has, and so were not measured."""
    paired = changes_in(results, threshold)
    changes = [*paired, *lone]
    warnings = [*_failures(changes), *doubts_about_the_work(results)]
    table = _table(results, paired, "trimmed means")
    conclusion = _conclusion(changes, threshold, is_rerun=True)
    return Verdicts(changes, table, list(dict.fromkeys(warnings)), conclusion)


def left_out(old: Results, new: Results, lone: Sequence[Change]) -> Iterator[str]:
    names = [name for name in varying(old, [*old.rows, *new.rows]) if name not in PLACE]
    for side, rows in (("OLD", [c.old for c in lone]), ("NEW", [c.new for c in lone])):
        if cells := dict.fromkeys(label(row, names) or "a cell" for row in rows if row):
            yield f"Not compared, since only {side} has them: {'; '.join(cells)}."


def _side(row: Row | None) -> str:
    """With no interval: that of the ratio is the one on which the verdict rests."""
    if row is None:
        return ""
    return f"{figure(row.median_us)} µs" if row.status == "ok" else str(row.status)


def _verification(change: Change) -> str:
    rows = [row for row in (change.old, change.new) if row]
    is_measured = all(row.status == "ok" for row in rows)
    return ", then ".join(dict.fromkeys(map(verification, rows))) if is_measured else ""


def _has_lost_its_check(change: Change) -> bool:
    if not (change.ratio and change.old and change.new):
        return False
    degrees = ["no", "partly", "yes"]
    return degrees.index(verification(change.new)) < degrees.index(verification(change.old))


def _devices(side: str, rows: list[Row]) -> list[str]:
    named = dict.fromkeys(device_and_driver([row]) for row in rows if row.device_name)
    return [f"{side} ran on {'; '.join(named)}."] if named else []


def _table(results: Results, changes: list[Change], means: str) -> Table:
    rows = [row for change in changes if (row := change.new or change.old)]
    olds, news = [c.old for c in changes if c.old], [c.new for c in changes if c.new]
    names = [name for name in varying(results, rows) if name not in PLACE]
    names[:0] = [
        n for n in PLACE if any(len({row.value(n) for row in own}) > 1 for own in (olds, news))
    ]
    earlier = [
        n
        for n in ("host", "where")
        if any(c.old and c.new and c.old.value(n) != c.new.value(n) for c in changes) and n in names
    ]
    header, notes = list(map(heading, names)), verification_notes(rows)
    named = [[entry(row, name) for name in names] for row in rows]
    if len(names) > MANY_SETTINGS:
        labels, usual = short_labels(rows, names)
        header, named = ["cell"], [[text] for text in labels]
        notes += filter(None, [usual])
    body = [
        own
        + [shown(change.old and change.old.value(name)) for name in earlier]
        + [change.verdict, str(change.ratio or "")]
        + [_side(change.old), _side(change.new), _verification(change)]
        for change, own in zip(changes, named, strict=True)
    ]
    header += [f"old {heading(name)}" for name in earlier]
    ratios = (
        (c.ratio, c.new, c.old)
        for c in changes
        if c.ratio and isinstance(c.new, MeasuredRow) and isinstance(c.old, MeasuredRow)
    )
    notes += ratio_notes(ratios, means)
    if not (place := on_their_device([*olds, *news])):
        notes += [*_devices("Old", olds), *_devices("New", news)]
    figures = ["verdict", "new over old", "old", "new", "verified"]
    return Table(f"Verdicts{place}", header + figures, body, len(header), notes)


def _failures(changes: list[Change]) -> list[str]:
    failed = (change.new for change in changes if change.verdict == "newly fails")
    return [f"{row.status}: {as_lines(row.reason or '')}" for row in failed if row]


def _conclusion(changes: list[Change], threshold: float, is_rerun: bool) -> list[str]:
    counts = Counter(change.verdict for change in changes)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    lines = [f"At a threshold of {threshold * 100:g}%: {tally}"]
    if is_rerun and counts["inconclusive"]:
        lines.append(
            "Inconclusive: the time ran out, or the change is close to the threshold. Raise "
            "--max-time-s, or pick fewer cells with --where."
        )
    elif any(change.ratio and change.ratio.low is None for change in changes):
        lines.append(f"Inconclusive: {TOO_FEW}. A verdict needs {FEWEST_ROUNDS} on each side.")
    elif counts["inconclusive"]:
        lines.append(
            "Inconclusive: noise, or drift between the runs, could explain it. Add --rerun to "
            "measure both again, taking turns."
        )
    if lost := sum(map(_has_lost_its_check, changes)):
        lines.append(
            f"In {lost} of these, the new output is checked less than the old was, so it may be "
            "wrong. Give each output an `expect`."
        )
    if not (counts["newly fails"] or any(change.ratio for change in changes)):
        lines.append("No cell was measured in both runs, so nothing was compared.")
    elif counts["missing"] and counts["new"]:
        lines.append(
            "A missing cell and a new one may be the same cell with another name or swept value. "
            "Such an edit has not been judged, and fails only with --strict."
        )
    return lines
