"""The ratio of cells that the user has picked, whether or not they do the same work."""

from collections.abc import Sequence

from runner.analysis.contrasts import label, shown, varying
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rivals import same_results, why_apart
from runner.analysis.rows import MeasuredRow
from runner.analysis.wording import against, in_brackets
from runner.protocols.base import View

Pair = tuple[MeasuredRow, MeasuredRow]


def _work(results: Results, top: MeasuredRow, bottom: MeasuredRow) -> str:
    if top.work == bottom.work:
        return same_results(results, [top, bottom]) or "They do the same work."
    if apart := why_apart(results, top, bottom):
        verdict = "do different work" if apart.is_proven else "are not known to do the same work"
        return f"They {verdict}: {shown(apart.text)}."
    if all(row.suits(View.COMMANDS) and not results.footprint(row) for row in (top, bottom)):
        return "They are not known to do the same work: the run has no record of their results."
    return "By their settings they do different work."


def _units(top: MeasuredRow, bottom: MeasuredRow) -> str:
    """A sentence, where one time is that of a launch among many and the other of a sample."""
    if top.presentation.is_per_launch == bottom.presentation.is_per_launch:
        return ""
    which = "first" if top.presentation.is_per_launch else "second"
    return f" The {which} time is per launch, and the other per sample."


def quotients(results: Results, pairs: Sequence[Pair]) -> list[Finding]:
    """The user has named each, so no interval is widened for the others."""
    everything = varying(results, [row for pair in pairs for row in pair])
    said = []
    for top, bottom in pairs:
        names = varying(results, [top, bottom])
        shared = in_brackets(label(top, [n for n in everything if n not in names], brief=True))
        first, second = (label(row, names) or "the default" for row in (top, bottom))
        ratio = results.ratio(top, bottom)
        text = f"{first} takes {ratio} as long as {second}{shared}: {against(ratio, top, bottom)}."
        if not ratio.is_telling:
            text += f" That is the medians' quotient: {ratio.doubt} them apart."
        elif ratio.low and ratio.high and ratio.low <= 1 <= ratio.high:
            text += " That is a tie."
        text += f"{_units(top, bottom)} {_work(results, top, bottom)}"
        said.append(Finding(Tag.RATIO, text, [top, bottom], ratio=ratio))
    return said
