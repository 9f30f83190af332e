"""Which loops are ways to do one job, by what their samples took in and left."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from runner.analysis.rows import MeasuredRow, grouped
from runner.measuring.records.footprints import Footprint, Input, Product
from runner.planning.cells.identity import canonical, work_settings
from runner.settings.keys.trees import Tree

T = TypeVar("T")


class Difference(NamedTuple):
    """Why two loops are not known to do one job."""

    text: str  # in which they are "the first" and "the second"
    is_proven: bool = True  # or else nothing shows either way


def why_no_evidence(row: MeasuredRow, footprint: Footprint) -> str | None:
    """In words that follow the loop's name. Results that no check could fault prove nothing."""
    if footprint.obstacle:
        return footprint.obstacle
    if row.launches_per_wait and (not row.verified or row.unchecked):
        return "is not verified in full, so its results prove nothing"
    return None if footprint.products else "leaves no results"


def _unmatched(ours: Sequence[T], theirs: Sequence[T], fits: Callable[[T, T], bool]) -> T | None:
    """The first of ours that has no counterpart of its own. Names do not count."""
    free = list(theirs)
    for item in ours:
        place = next((place for place, other in enumerate(free) if fits(item, other)), None)
        if place is None:
            return item
        del free[place]
    return None


def _is_as_wide(ours: Product, theirs: Product) -> bool:
    extents = {ours.written_bytes, theirs.written_bytes} - {None}
    return ours.is_shaped_like(theirs) and len(extents) < 2


def _is_as_often(ours: Product, theirs: Product) -> bool:
    return _is_as_wide(ours, theirs) and ours.times == theirs.times


def _agrees(ours: Product, theirs: Product) -> bool:
    return _is_as_often(ours, theirs) and not ours.fingerprint.first_difference(theirs.fingerprint)


def _is_equal(ours: Input, theirs: Input) -> bool:
    return (ours.checksum, ours.is_prepared) == (theirs.checksum, theirs.is_prepared)


def _is_sent_alike(ours: Input, theirs: Input) -> bool:
    return _is_equal(ours, theirs) and ours.sent_bytes == theirs.sent_bytes


def difference(first: Footprint, second: Footprint) -> Difference | None:
    """The plainest one, if there is any."""
    sides = ("the first", first, second), ("the second", second, first)
    for which, ours, theirs in sides:
        if lone := _unmatched(ours.products, theirs.products, Product.is_shaped_like):
            place = "host" if lone.is_on_host else "device"
            numbers = f"{lone.count:,} {lone.scalar}"
            return Difference(f"only {which} leaves {lone.name} ({numbers}) on the {place}")
    if lone := _unmatched(first.products, second.products, _is_as_wide):
        return Difference(f"they write different amounts of {lone.name}")
    if lone := _unmatched(first.products, second.products, _is_as_often):
        return Difference(f"one makes {lone.name} more often than the other, from the same data")
    for which, ours, theirs in sides:
        if data := _unmatched(ours.inputs, theirs.inputs, _is_equal):
            return Difference(f"only {which} starts from the data in {data.name}", is_proven=False)
    if data := _unmatched(first.inputs, second.inputs, _is_sent_alike):
        return Difference(f"they upload different amounts of {data.name}")
    if lone := _unmatched(first.products, second.products, _agrees):
        return Difference(f"they leave different numbers in {lone.name}")
    return None


def _jobs(footprints: Mapping[MeasuredRow, Footprint]) -> Iterable[list[MeasuredRow]]:
    """Rounding could lead from one result to another in steps, so each must agree with all."""

    def outline(row: MeasuredRow) -> object:
        counts = sorted(product.count for product in footprints[row].products)
        return row.protocol, row.idle_us or 0, row.cache == "cold", row.kernel_loops, *counts

    for rows in grouped(footprints, outline).values():
        jobs: list[list[list[MeasuredRow]]] = []
        for twins in grouped(rows, lambda row: id(footprints[row])).values():
            ours = footprints[twins[0]]
            fitting = (
                job for job in jobs if not any(difference(ours, footprints[t[0]]) for t in job)
            )
            if job := next(fitting, None):
                job.append(twins)
            else:
                jobs.append([twins])
        yield from ([row for twins in job for row in twins] for job in jobs)


def regroup(
    footprints: Mapping[MeasuredRow, Footprint | None], settings_of: Callable[[MeasuredRow], Tree]
) -> None:
    """Gives loops that do one job the same `work`, however they are described.

    Loops that are described alike stay together, unless other steps have led to other results.
    """

    def steps_of(row: MeasuredRow) -> object:
        return settings_of(row).get(row.protocol)

    def loop_of(row: MeasuredRow) -> tuple[str, str]:
        return row.work, canonical(work_settings(settings_of(row)))

    telling = {
        row: left for row, left in footprints.items() if left and not why_no_evidence(row, left)
    }
    moved: dict[MeasuredRow, str] = {}
    keepers: dict[str, MeasuredRow] = {}  # by work, the first cell that stays in it
    for rows in _jobs(telling):
        first = rows[0]
        if all(row.work == first.work for row in rows):
            keeper = keepers.setdefault(first.work, first)
            apart = difference(telling[keeper], telling[first])
            if not (apart and apart.is_proven) or steps_of(keeper) in map(steps_of, rows):
                continue
        moved |= dict.fromkeys(rows, str(first.key))
    # The very same loop in the run of an earlier release has no footprint, and goes along.
    if moved and (unrecorded := [row for row, left in footprints.items() if not left]):
        by_loop = {loop_of(row): work for row, work in moved.items()}
        moved |= {row: by_loop.get(loop_of(row), row.work) for row in unrecorded}
    for row, work in moved.items():
        row.work = work
