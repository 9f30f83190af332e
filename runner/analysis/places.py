"""The same cell on several devices or hosts: which is faster, for little work and for much."""

from collections.abc import Iterator

from runner.analysis.contrasts import PLACE, alike, fastest, label, varying
from runner.analysis.finding import Finding, Tag
from runner.analysis.rows import MeasuredRow, grouped
from runner.analysis.wording import Narrator, against


def _contest(narrator: Narrator, rows: list[MeasuredRow], sizes: int, lead: str) -> Finding | None:
    """The fastest place against the slowest, each through its fastest API."""
    places = grouped(rows, lambda row: row.values(PLACE))
    if len(places) < 2:
        return None
    quick, *_, slow = sorted(map(fastest, places.values()), key=lambda row: row.median_us)
    names = [name for name in varying(narrator.results, rows) if name in (*PLACE, "backend")]
    ratio = narrator.results.ratio(slow, quick).among(sizes * len(rows) * (len(rows) - 1) // 2)
    times = f"{ratio} as long: {against(ratio, slow, quick)}"
    if ratio.is_clearly_above_one:
        tag = Tag.FASTEST_PLACE
        text = f"{label(quick, names)} is fastest, and {label(slow, names)} takes {times}"
    else:
        tag = Tag.TIED if ratio.is_telling else Tag.UNSURE
        doubt = "none is clearly fastest" if ratio.is_telling else ratio.doubt
        text = f"{doubt}. Against {label(quick, names)}, {label(slow, names)} takes {times}"
    return Finding(tag, f"{lead}, {text}.", [slow, quick], ratio=ratio)


def fastest_device(narrator: Narrator) -> Iterator[Finding]:
    """At the least and the greatest size, for the first cell that ran in several places."""
    rows = [row for row in narrator.rows if not row.is_baseline]
    free = *PLACE, "backend", "kernel_items"
    for group in alike(narrator.results, rows, *free):
        sizes = sorted({row.kernel_items or 0 for row in group})
        ends = list(dict.fromkeys((sizes[0], sizes[-1])))
        said = False
        for size in ends:
            cells = [row for row in group if (row.kernel_items or 0) == size]
            lead = f"At {size:,} items" if sizes[1:] else "For the same work"
            if finding := _contest(narrator, cells, len(ends), lead + narrator.at(cells[0], *free)):
                yield finding
                said = True
        if said:
            return
