"""Findings about how cost changes with the amount of work."""

from collections.abc import Iterator

from runner.analysis.contrasts import alike, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, present
from runner.analysis.statistics import Ratio, holm
from runner.analysis.wording import Narrator
from runner.protocols.base import View

BUILD_ONLY = ("kernel_via", "kernel_options")
FLAT = 0.25  # time that grows by less than this share of the growth in work is mostly fixed
LEAST_GROWTH, MOST_FLAT_RATIO = 4, 2  # in work and in time, for that to be said
NEARLY_EMPTY = 0.1  # a share of the work-items that a device takes at once


def _crossing(
    results: Results, pairs: list[tuple[MeasuredRow, MeasuredRow]]
) -> tuple[int | None, list[Ratio], list[bool]]:
    """In pairs ordered by size: the place from which each first cell clearly beats the second."""
    ratios = [results.ratio(second, first) for first, second in pairs]
    differs = holm(ratios)
    wins = [clear and ratio.value > 1 for ratio, clear in zip(ratios, differs, strict=True)]
    return next((place for place in range(len(wins)) if all(wins[place:])), None), ratios, differs


def _items(row: MeasuredRow) -> int:
    return row.kernel_items or present(row.work_items)


def break_even(narrator: Narrator) -> Iterator[Finding]:
    settings = (name for name in narrator.results.settings if name.startswith("kernel"))
    same = ["run", "host", *(name for name in settings if name not in BUILD_ONLY)]
    rows = narrator.suiting(View.BATCHES)
    host = {row.values(same): row for row in rows if row.is_baseline}
    devices = [row for row in rows if not row.is_baseline]
    groups = alike(narrator.results, devices, "kernel_items") if host else []
    said: set[str] = set()  # once for each device, and not for each variant of the kernel
    for group in sorted(groups, key=lambda group: group[0].device_type != "gpu"):
        twins = ((row, host.get(row.values(same))) for row in sorted(group, key=_items))
        pairs = [(row, twin) for row, twin in twins if twin]
        if not pairs or group[0].where in said:
            continue
        if finding := _against_the_host(narrator, pairs):
            said.add(group[0].where)
            yield finding


def _against_the_host(
    narrator: Narrator, pairs: list[tuple[MeasuredRow, MeasuredRow]]
) -> Finding | None:
    place, ratios, differs = _crossing(narrator.results, pairs)
    first, sizes = pairs[0][0], [_items(row) for row, _ in pairs]
    which = shown(first.where) + narrator.at(first, "kernel_items", "where", "backend")
    if place is not None:
        tag, start = Tag.BEATS_HOST, "from" if place else "already at the smallest size,"
        below = f" At {sizes[place - 1]:,} the host takes {ratios[place - 1]}." if place else ""
        text = (
            f"{which} beats NumPy on the host {start} {sizes[place]:,} items, where the host "
            f"takes {ratios[place]} as long; transfers are not counted.{below}"
        )
    elif differs[-1]:
        tag, place = Tag.LOSES_TO_HOST, -1
        text = (
            f"{which} does not beat the host, which takes {ratios[-1]} its time at "
            f"{sizes[-1]:,} items."
        )
    else:
        return None
    device, host = pairs[place]
    return Finding(tag, text, [host, device], ratio=ratios[place], items=sizes[place])


def _flat_growth(narrator: Narrator, group: list[MeasuredRow]) -> Finding | None:
    """Of cells that differ in their size: the largest that takes little longer than the least."""
    small, *larger = sorted(group, key=lambda row: present(row.work_items))
    cause = "bound by dispatch or too small to fill the device: try queue.profiling=true"
    if small.execution_us is not None:
        is_brief = small.execution_us < small.median_us / 2
        cause = "bound by dispatch" if is_brief else "too small to fill the device"
    for large in reversed(larger):
        growth = present(large.work_items) / present(small.work_items)
        ratio = narrator.results.ratio(large, small).among(len(larger))
        is_flat = ratio.high and ratio.high <= min(FLAT * growth, MOST_FLAT_RATIO)
        if growth >= LEAST_GROWTH and is_flat:
            text = (
                f"{growth:,.0f} times the work-items take only {ratio} the "
                f"time{narrator.at(large, 'kernel_items')}. "
                f"At {small.work_items:,} work-items the kernel is {cause}."
            )
            return Finding(Tag.TOO_SMALL, text, [large, small], ratio=ratio, growth=growth)
    return None


def _nearly_empty(narrator: Narrator, row: MeasuredRow) -> Finding | None:
    if row.device_type != "gpu" or (row.execution_us or 0) <= row.median_us / 2:
        return None
    room = present(row.compute_units) * present(row.max_work_group_size)
    if present(row.work_items) >= NEARLY_EMPTY * room:
        return None
    text = (
        f"The kernel is too small to fill the device{narrator.at(row)}: {row.work_items:,} "
        f"work-items, where {row.compute_units} compute units take {room:,} at once."
    )
    return Finding(Tag.TOO_SMALL, text, [row], work_items=row.work_items, room=room)


def too_small(narrator: Narrator) -> Iterator[Finding]:
    """Once for each device."""
    rows = [row for row in narrator.suiting(View.BATCHES) if not row.is_baseline]
    said: set[str] = set()
    groups = alike(narrator.results, rows, "kernel_items")
    for group in sorted(groups, key=lambda group: group[0].device_type != "gpu"):
        if group[0].placement not in said and (finding := _flat_growth(narrator, group)):
            said.add(group[0].placement)
            yield finding
    for row in rows:
        if row.placement not in said and (finding := _nearly_empty(narrator, row)):
            said.add(row.placement)
            yield finding
