"""Whether a graph's kernels ran at once, and what that gained."""

from collections import defaultdict
from collections.abc import Iterator

from runner.analysis import studies
from runner.analysis.contrasts import alike, cost, fastest, label, shown, varying
from runner.analysis.rows import MeasuredRow, present
from runner.analysis.wording import Narrator, against, estimate
from runner.protocols.base import View

MOST_PAIRS_NAMED, MOST_CELLS_NAMED = 6, 3


def stamped(narrator: Narrator) -> list[MeasuredRow]:
    return [row for row in narrator.suiting(View.OVERLAP) if row.concurrency]


def _overlaps(narrator: Narrator, row: MeasuredRow) -> bool:
    return studies.overlap_verdict(narrator.results, row).startswith("overlapped")


def _is_free_to(row: MeasuredRow) -> bool:
    return row.queue != "in_order" or present(row.queue_count) > 1


def _gain(narrator: Narrator, best: MeasuredRow, candidates: int) -> str:
    """Against the same cell on one in-order queue."""
    for group in alike(narrator.results, stamped(narrator), "queue", "queue_count"):
        for plain in (row for row in group if not _is_free_to(row) and row is not best):
            if best in group:
                ratio = narrator.results.ratio(plain, best).among(candidates)
                doubt = "" if ratio.low and ratio.low > 1 else ", so the gain is not clear"
                times = against(ratio, plain, best)
                return f"One in-order queue takes {ratio} as long{doubt}: {times}."
    return f"A pass takes {cost(best)}."


def _cells(rows: list[MeasuredRow], names: list[str]) -> str:
    more = f"; and {len(rows) - MOST_CELLS_NAMED} more" if rows[MOST_CELLS_NAMED:] else ""
    return "; ".join(label(row, names) for row in rows[:MOST_CELLS_NAMED]) + more


def verdict(narrator: Narrator) -> Iterator[str]:
    """Yes or no, and then the cells that were free to overlap and did not."""
    results, rows = narrator.results, stamped(narrator)
    names = varying(results, rows)
    if overlapping := [row for row in rows if _overlaps(narrator, row)]:
        best = fastest(overlapping)
        rounds = results.rounds(best, "concurrency").values()
        degree = estimate(rounds, "") or f"{best.concurrency:.2f}"
        yield (
            f"Yes, the kernels {studies.overlap_verdict(results, best)}{narrator.at(best)}: on "
            f"average {degree} ran at once. {_gain(narrator, best, len(overlapping))}"
        )
        if others := [row for row in overlapping if row is not best]:
            yield f"They also overlapped with {_cells(others, names)}."
    serial = [row for row in rows if not _overlaps(narrator, row)]
    by_verdict: defaultdict[str, list[MeasuredRow]] = defaultdict(list)
    for row in list(filter(_is_free_to, serial)) or ([] if overlapping else serial):
        by_verdict[studies.overlap_verdict(results, row)].append(row)
    for number, (text, own) in enumerate(by_verdict.items()):
        cells = _cells(own, names)
        lead = "They" if overlapping or number else "No, the kernels did not overlap. They"
        yield f"{lead} {text}" + (f" ({cells})." if cells else f", in {cost(own[0])} a pass.")


def pairs(narrator: Narrator) -> Iterator[str]:
    if overlapping := [row for row in stamped(narrator) if _overlaps(narrator, row)]:
        row = fastest(overlapping)
        kinds = "within an iteration", "between iterations, as their dependencies allow"
        found = zip(kinds, studies.overlapping_pairs(narrator.results, row), strict=True)
        parts = [f"{kind}, {', '.join(own[:MOST_PAIRS_NAMED])}" for kind, own in found if own]
        if parts:
            yield f"These ran at once{narrator.at(row)}: {shown('; '.join(parts))}."
