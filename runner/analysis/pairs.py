"""The verdicts of a run that `compare --rerun` has made, from that run's folder alone."""

from collections import defaultdict

from runner.analysis.compare import Change, Sides, judged
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row, present
from runner.analysis.statistics import Ratio, Verdict, trimmed
from runner.settings.keys.numerals import to_share

SIDES = ("old", "new")  # a cell's label starts with its side
MOST_LOOKS = 8  # each interval allows for them all, so that stopping at any one is safe
FIRST_ROUNDS, FEWEST_TO_STOP = 3, 6


def threshold_of(results: Results) -> float | None:
    """None unless they are those of one such run."""
    facts = {fact.key: fact.value for fact in results.provenance}
    return to_share(facts.get("effort.threshold", "")) if len(results.runs) == 1 else None


def side_of(row: Row) -> str | None:
    return present(row.label).partition(": ")[0] if row.pairing else None


def changes_in(results: Results, threshold: float) -> list[Change]:
    """Their rows have the labels that the compared runs gave them."""
    cells: defaultdict[str, Sides] = defaultdict(lambda: ([], []))
    for row in results.rows:
        side, _, label = present(row.label).partition(": ")
        cells[present(row.pairing)][SIDES.index(side)].append(row.replaced(label=label or None))

    def ratio(before: MeasuredRow, after: MeasuredRow) -> Ratio:
        return trimmed(results.rounds(after), results.rounds(before)).among(MOST_LOOKS)

    return judged(cells.values(), ratio, threshold)


def undecided(results: Results, threshold: float) -> set[str]:
    """The pairings that need more rounds."""
    return {
        present(change.new.pairing)
        for change in changes_in(results, threshold)
        if change.new and change.ratio
        if change.new.rounds < FEWEST_TO_STOP
        or not is_settled(change.verdict, change.ratio, threshold)
    }


def is_settled(verdict: Verdict, ratio: Ratio, threshold: float) -> bool:
    """An estimate that is past the threshold only by chance must not end a comparison early."""
    if verdict in (Verdict.SAME, Verdict.INCONCLUSIVE) or ratio.low is None or ratio.high is None:
        return verdict == Verdict.SAME
    return max(ratio.low, 1 / ratio.high) > 1 + threshold / 2
