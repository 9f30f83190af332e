"""Sizes that are nearly equal, and take very different times."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from runner import protocols
from runner.analysis import overrides
from runner.analysis.contrasts import PLACE, SWITCHES, alike, label, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, distinct
from runner.analysis.steps import steps_of
from runner.analysis.wording import Narrator, against
from runner.settings.keys.trees import Tree

NEARLY_EQUAL = 1.125  # the larger size over the smaller
CLIFF = 1.5  # the least factor in time, beyond what the sizes account for
LEAST_SIZE = 16  # smaller numbers that lie so close are mostly those of variants
NO_SIZES: tuple[str, ...] = (*PLACE, *SWITCHES, "label", "cell_id", "affinity")
NO_SIZES += ("kernel_local_size", "kernel_global_offset")
GRID = ("kernel_global_size", "work_items")  # which mostly follow another size


class Neighbours(NamedTuple):
    """Two cells that differ only a little, and only in size."""

    slow: MeasuredRow
    quick: MeasuredRow
    name: str  # of the size
    growth: float  # from the quick one's to the slow one's


def _size(row: MeasuredRow, name: str) -> int | None:
    """A whole number, or the product of a list of them. A define has its number as text."""
    text = shown(row.value(name))
    size = math.prod(map(int, text.split("x"))) if overrides.SIZES.fullmatch(text) else 0
    return size if size >= LEAST_SIZE else None


def _are_near(first: MeasuredRow, second: MeasuredRow, name: str) -> bool:
    ours, theirs = _size(first, name), _size(second, name)
    if not (ours and theirs):
        return bool(first.value(name) == second.value(name))
    return max(ours, theirs) <= NEARLY_EQUAL * min(ours, theirs)


def _neighbours(narrator: Narrator, name: str) -> Iterator[Neighbours]:
    results = narrator.results
    sizes = {row: size for row in narrator.rows if (size := _size(row, name))}
    ordered = sorted(set(sizes.values()))
    if all(large > NEARLY_EQUAL * small for small, large in itertools.pairwise(ordered)):
        return
    # A user's variable sets other keys, which then vary with it.
    rows, count = list(sizes), distinct(sizes, [name])
    followers = [other for other in results.settings if distinct(rows, [name, other]) == count]
    free = list(dict.fromkeys([name, *followers, *GRID]))
    for group in alike(results, rows, *free):
        for pair in itertools.pairwise(sorted(group, key=sizes.__getitem__)):
            quick, slow = sorted(pair, key=lambda row: row.median_us)
            if sizes[slow] != sizes[quick] and all(_are_near(slow, quick, n) for n in free):
                yield Neighbours(slow, quick, name, sizes[slow] / sizes[quick])


def _elements(settings: object) -> int:
    """In all the buffers that a cell describes."""
    if isinstance(settings, dict):
        length = settings.get("length")
        return length if isinstance(length, int) else _elements(list(settings.values()))
    return sum(map(_elements, settings)) if isinstance(settings, list) else 0


def _hold_as_much(results: Results, *rows: MeasuredRow) -> bool:
    """A variable may be an exponent. A matrix grows with the square of its side."""
    least, most = sorted(_elements(results.settings_of(row)) for row in rows)
    return most <= NEARLY_EQUAL**2 * least


def _open_sizes(results: Results, row: MeasuredRow) -> list[list[int]]:
    """The global sizes of the kernels whose work-group size the cell leaves open."""
    settings = results.settings_of(row)
    if row.is_baseline or any("local_size" in step for step in steps_of(settings).values()):
        return []
    kernels: list[Tree] = [*settings.get("kernels", [])]
    if "kernel" in settings and protocols.named(row.protocol).launches_own_kernel(settings):
        kernels.append(settings["kernel"])
    return [kernel["global_size"] for kernel in kernels if not kernel.get("local_size")]


def _largest_group(size: int, limit: int) -> int:
    return next(group for group in range(min(size, limit), 0, -1) if size % group == 0)


def _suspect(results: Results, slow: MeasuredRow, quick: MeasuredRow) -> str:
    """A sentence, if the work-groups may have changed with the size."""
    kernels = zip(_open_sizes(results, slow), _open_sizes(results, quick), strict=False)
    changed = [(a, b) for sizes in kernels for a, b in zip(*sizes, strict=False) if a != b]
    if not changed:
        return ""
    text = " Suspect the work-group size, which was left to the driver and must divide the size"
    if limit := slow.max_work_group_size:
        ours, theirs = changed[0]
        small, large = (_largest_group(size, limit) for size in changed[0])
        if 2 * small <= large:
            text += f": {ours:,} allows at most {small:,}, and {theirs:,} allows {large:,}"
    return f"{text}. Set local_size and round_up, and have the kernel skip the ids past its end."


def cliffs(narrator: Narrator) -> Iterator[Finding]:
    """The steepest first, and each slow size once. The intervals allow for all the neighbours."""
    results = narrator.results
    names = [
        name for name in narrator.names if name not in NO_SIZES and not name.startswith("env_")
    ]
    pairs: dict[tuple[MeasuredRow, MeasuredRow], Neighbours] = {}
    for name in sorted(names, key=lambda name: name in GRID):
        for pair in _neighbours(narrator, name):
            pairs.setdefault((pair.slow, pair.quick), pair)
    said: set[str] = set()
    for slow, quick, name, growth in sorted(
        pairs.values(), key=lambda pair: pair.quick.median_us / pair.slow.median_us
    ):
        ratio, size = results.ratio(slow, quick).among(len(pairs)), label(slow, [name])
        least = min(ratio.low or 0, slow.median_us / quick.median_us)
        is_steep = least >= CLIFF * max(growth, 1)
        if is_steep and size not in said and _hold_as_much(results, slow, quick):
            said.add(size)
            text = (
                f"There is a cliff{narrator.at(slow, name, *GRID)}: {size} takes {ratio} as long "
                f"as {label(quick, [name])}: {against(ratio, slow, quick)}."
                f"{_suspect(results, slow, quick)}"
            )
            yield Finding(Tag.CLIFF, text, [slow, quick], ratio=ratio, growth=growth)
