"""Says why two cells are ranked together, or why they are not."""

from collections.abc import Iterator, Sequence
from itertools import islice

from runner.analysis.contrasts import SIZES, alike, label, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, by_work
from runner.analysis.sameness import Difference, difference, why_no_evidence
from runner.analysis.wording import Narrator, listed
from runner.planning.cells.identity import canonical, work_settings
from runner.protocols.base import View
from runner.settings.keys.numerals import to_number

AMOUNTS = ("kernel_items", "kernel_loops", "idle_us", *SIZES)  # nobody expects these to be ranked
MOST_REASONS, MOST_NAMED = 8, 3


def why_apart(results: Results, first: MeasuredRow, second: MeasuredRow) -> Difference | None:
    """None if their results agree, or if they are no loops whose results were recorded."""
    for which, row in (("the first", first), ("the second", second)):
        if row in results.used_up:
            return Difference(f"{which} ran on data that it had used up", is_proven=False)
    ours, theirs = results.footprint(first), results.footprint(second)
    if not (ours and theirs):
        return None
    for which, row, footprint in (("the first", first, ours), ("the second", second, theirs)):
        if lack := why_no_evidence(row, footprint):
            return Difference(f"{which} {lack}", is_proven=False)
    return difference(ours, theirs)


def same_results(results: Results, rows: Sequence[MeasuredRow]) -> str:
    """A sentence, if the cells are different loops and their results show that they do one job."""
    footprint = results.footprint(first := rows[0])
    if not footprint or any(not results.footprint(r) or why_apart(results, first, r) for r in rows):
        return ""
    if len({canonical(work_settings(results.settings_of(row))) for row in rows}) == 1:
        return ""
    names = list(dict.fromkeys(product.name for product in footprint.products))
    names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED} more"] if names[MOST_NAMED:] else []
    return f"They leave the same results in {shown(listed(names))}."


def _unranked(narrator: Narrator, name: str) -> Iterator[Finding]:
    """Each pair of the setting's values once. A number is mostly a size, and gets one pair."""
    results, said = narrator.results, set[frozenset[str]]()
    # A cell that has used up its data has a warning of its own.
    loops = (row for row in narrator.suiting(View.COMMANDS) if row not in results.used_up)
    for group in alike(results, loops, name):
        # A reader expects a loop to be with the largest group of its rivals.
        (second, *_), *others = sorted(by_work(group), key=len, reverse=True)
        for first, *_ in others:
            one, other = (label(row, [name]) or "the default" for row in (first, second))
            pair = frozenset((one, other))
            if pair in said or not (apart := why_apart(results, first, second)):
                continue
            said.add(pair)
            text = f"{one} is not ranked against {other}{narrator.at(first, name)}"
            yield Finding(Tag.NOT_RANKED, f"{text}: {shown(apart.text)}.", [first, second])
            if to_number(shown(first.value(name))) is not None:
                return


def unranked(narrator: Narrator) -> list[Finding]:
    """Of loops that differ in one setting."""
    names = (name for name in narrator.names if name not in AMOUNTS)
    return list(
        islice((said for name in names for said in _unranked(narrator, name)), MOST_REASONS)
    )
