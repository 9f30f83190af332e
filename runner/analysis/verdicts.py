"""A comparison's verdicts in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.analysis.compare import Change
from runner.analysis.contrasts import PLACE, label, varying, verification
from runner.analysis.finding import Finding, Tag
from runner.analysis.pairs import changes_in
from runner.analysis.problems import as_lines
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.statistics import FEWEST_ROUNDS, TOO_FEW, Verdict
from runner.analysis.table import Table
from runner.analysis.verdict_table import verdict_table
from runner.analysis.warnings import doubts_about_the_work

DEGREES_OF_VERIFICATION = ("no", "partly", "yes")


@dataclass(frozen=True)
class Verdicts:
    """All that a comparison says."""

    changes: list[Change]
    table: Table
    warnings: list[Finding]
    conclusion: list[Finding]  # the tally, and then what to do about it


def of_two_runs(old: Results, new: Results, changes: list[Change], threshold: float) -> Verdicts:
    table = verdict_table(old, changes, "geometric means")
    conclusion = list(_conclusion(changes, threshold, is_rerun=False))
    return Verdicts(changes, table, _warnings(changes, old, new), conclusion)


def of_a_rerun(results: Results, threshold: float, lone: Sequence[Change] = ()) -> Verdicts:
    """`lone` has the cells that only one of the compared runs has, and so were not measured."""
    paired = changes_in(results, threshold)
    changes = [*paired, *lone]
    table = verdict_table(results, paired, "trimmed means")
    conclusion = list(_conclusion(changes, threshold, is_rerun=True))
    return Verdicts(changes, table, _warnings(changes, results), conclusion)


def left_out(old: Results, new: Results, lone: Sequence[Change]) -> Iterator[Finding]:
    names = [name for name in varying(old, [*old.rows, *new.rows]) if name not in PLACE]
    olds, news = [c.old for c in lone if c.old], [c.new for c in lone if c.new]
    for side, rows in (("OLD", olds), ("NEW", news)):
        if cells := dict.fromkeys(label(row, names) or "a cell" for row in rows):
            text = f"Not compared, since only {side} has them: {'; '.join(cells)}."
            yield Finding(Tag.LEFT_OUT, text, rows)


def _rows_with(verdict: Verdict, changes: list[Change]) -> list[Row]:
    return [change.row for change in changes if change.verdict is verdict]


def _warnings(changes: list[Change], *compared: Results) -> list[Finding]:
    failures = [
        Finding(Tag.NEWLY_FAILS, f"{row.status}: {as_lines(row.reason or '')}", [row])
        for row in _rows_with(Verdict.NEWLY_FAILS, changes)
    ]
    doubts = [doubt for results in compared for doubt in doubts_about_the_work(results)]
    return list(dict.fromkeys(failures + doubts))


def _conclusion(changes: list[Change], threshold: float, is_rerun: bool) -> Iterator[Finding]:
    yield _tally(changes, threshold)
    yield from _inconclusive(changes, is_rerun)
    yield from _lost_checks(changes)
    yield from _unjudged(changes)


def _tally(changes: list[Change], threshold: float) -> Finding:
    counts = Counter(change.verdict.value for change in changes)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    text = f"At a threshold of {threshold * 100:g}%: {tally}"
    return Finding(Tag.TALLY, text, (change.row for change in changes), **counts)


def _inconclusive(changes: list[Change], is_rerun: bool) -> Iterator[Finding]:
    rows = _rows_with(Verdict.INCONCLUSIVE, changes)
    if not rows:
        return
    if is_rerun:
        why = (
            "the time ran out, or the change is close to the threshold. Raise --max-time-s, or "
            "pick fewer cells with --where"
        )
    elif any(change.ratio and change.ratio.low is None for change in changes):
        why = f"{TOO_FEW}. A verdict needs {FEWEST_ROUNDS} on each side"
    else:
        why = (
            "noise, or drift between the runs, could explain it. Add --rerun to measure both "
            "again, taking turns"
        )
    yield Finding(Tag.INCONCLUSIVE, f"Inconclusive: {why}.", rows)


def _lost_checks(changes: list[Change]) -> Iterator[Finding]:
    def degree(row: Row) -> int:
        return DEGREES_OF_VERIFICATION.index(verification(row))

    measured = (change.measured for change in changes if change.measured)
    if rows := [new for _, new, old in measured if degree(new) < degree(old)]:
        text = (
            f"In {len(rows)} of these, the new output is checked less than the old was, so it may "
            "be wrong. Give each output an `expect`."
        )
        yield Finding(Tag.CHECK_LOST, text, rows)


def _unjudged(changes: list[Change]) -> Iterator[Finding]:
    missing, new = _rows_with(Verdict.MISSING, changes), _rows_with(Verdict.NEW, changes)
    if not any(change.ratio or change.verdict is Verdict.NEWLY_FAILS for change in changes):
        text = "No cell was measured in both runs, so nothing was compared."
        yield Finding(Tag.NOTHING_COMPARED, text)
    elif missing and new:
        text = (
            "A missing cell and a new one may be the same cell with another name or swept value. "
            "Such an edit has not been judged, and fails only with --strict."
        )
        yield Finding(Tag.MAYBE_RENAMED, text, [*missing, *new])
