"""Whether a graph's kernels ran at once, and what that gained."""

from collections.abc import Iterator

from runner.analysis import studies
from runner.analysis.contrasts import alike, cost, fastest, label, shown, varying
from runner.analysis.finding import Finding, Tag
from runner.analysis.rows import MeasuredRow, grouped, present
from runner.analysis.wording import Narrator, against, estimate
from runner.protocols.base import View

MOST_PAIRS_NAMED, MOST_CELLS_NAMED = 6, 3


def stamped(narrator: Narrator) -> list[MeasuredRow]:
    return [row for row in narrator.suiting(View.OVERLAP) if row.concurrency]


def _overlaps(narrator: Narrator, row: MeasuredRow) -> bool:
    return studies.overlap_verdict(narrator.results, row).tag is Tag.OVERLAPPED


def _is_free_to(row: MeasuredRow) -> bool:
    return row.queue != "in_order" or present(row.queue_count) > 1


def _on_one_queue(narrator: Narrator, best: MeasuredRow) -> MeasuredRow | None:
    """The same cell on one in-order queue."""
    groups = alike(narrator.results, stamped(narrator), "queue", "queue_count")
    others = (row for group in groups if best in group for row in group if row is not best)
    return next((row for row in others if not _is_free_to(row)), None)


def _yes(narrator: Narrator, best: MeasuredRow, candidates: int) -> Finding:
    results = narrator.results
    degree = estimate(results.rounds(best, "concurrency").values(), "") or f"{best.concurrency:.2f}"
    text = (
        f"Yes, the kernels {studies.overlap_verdict(results, best)}{narrator.at(best)}: on "
        f"average {degree} ran at once."
    )
    if not (plain := _on_one_queue(narrator, best)):
        text += f" A pass takes {cost(best)}."
        return Finding(Tag.OVERLAPPED, text, [best], concurrency=best.concurrency)
    gain = results.ratio(plain, best).among(candidates)
    doubt = "" if gain.is_clearly_above_one else ", so the gain is not clear"
    text += f" One in-order queue takes {gain} as long{doubt}: {against(gain, plain, best)}."
    return Finding(Tag.OVERLAPPED, text, [best, plain], concurrency=best.concurrency, gain=gain)


def _cells(rows: list[MeasuredRow], names: list[str]) -> str:
    more = f"; and {len(rows) - MOST_CELLS_NAMED} more" if rows[MOST_CELLS_NAMED:] else ""
    return "; ".join(label(row, names) for row in rows[:MOST_CELLS_NAMED]) + more


def verdict(narrator: Narrator) -> Iterator[Finding]:
    """Yes or no, and then the cells that were free to overlap and did not."""
    results, rows = narrator.results, stamped(narrator)
    names = varying(results, rows)
    if overlapping := [row for row in rows if _overlaps(narrator, row)]:
        best = fastest(overlapping)
        yield _yes(narrator, best, len(overlapping))
        if others := [row for row in overlapping if row is not best]:
            yield Finding(
                Tag.OVERLAPPED, f"They also overlapped with {_cells(others, names)}.", others
            )
    serial = [row for row in rows if not _overlaps(narrator, row)]
    notable = list(filter(_is_free_to, serial)) or ([] if overlapping else serial)
    by_verdict = grouped(notable, lambda row: studies.overlap_verdict(results, row))
    for number, (how, group) in enumerate(by_verdict.items()):
        cells = _cells(group, names)
        lead = "They" if overlapping or number else "No, the kernels did not overlap. They"
        end = f" ({cells})" if cells else f", in {cost(group[0])} a pass"
        yield Finding(how.tag, f"{lead} {how}{end}.", group)


def pairs(narrator: Narrator) -> Iterator[Finding]:
    if overlapping := [row for row in stamped(narrator) if _overlaps(narrator, row)]:
        row = fastest(overlapping)
        kinds = "within an iteration", "between iterations, as their dependencies allow"
        by_kind = zip(kinds, studies.overlapping_pairs(narrator.results, row), strict=True)
        parts = [
            f"{kind}, {', '.join(names[:MOST_PAIRS_NAMED])}" for kind, names in by_kind if names
        ]
        if parts:
            text = f"These ran at once{narrator.at(row)}: {shown('; '.join(parts))}."
            yield Finding(Tag.OVERLAPPING_PAIRS, text, [row])
