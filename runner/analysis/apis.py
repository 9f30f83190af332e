"""One kernel on one device through two APIs: how they differ, and in which part."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from runner.analysis.contrasts import alike
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow
from runner.analysis.statistics import Ratio, Verdict, holm, paired, verdicts
from runner.analysis.wording import Narrator, against, api_of
from runner.protocols.base import View

AMOUNTS = ("kernel_items", "kernel_loops")
MUCH_LONGER = 5  # times a cell's time, for what a larger cell adds to be the kernel's own
LONG_KERNEL_US = 200  # CUDA's stamps include some microseconds of the launch


class Pair(NamedTuple):
    """Two cells that differ in their backend alone."""

    slower: MeasuredRow
    faster: MeasuredRow


def _pairs(results: Results, cells: list[MeasuredRow]) -> list[Pair]:
    rows = [row for row in cells if not row.is_baseline and row.rounds > 1]
    return [
        Pair(*sorted(pair, key=lambda row: -row.median_us))
        for group in alike(results, rows, "backend")
        for pair in itertools.combinations(group, 2)
        if pair[0].device_id == pair[1].device_id
    ]


def _kernels_ratio(results: Results, pair: Pair) -> tuple[Ratio, str] | None:
    """Of the kernel's own time through the two, and what it was taken from."""
    if all((row.execution_us or 0) > LONG_KERNEL_US for row in pair):
        return paired(*(results.rounds(row, "execution_us") for row in pair)), "its timestamps"
    groups = alike(results, results.ok, "backend", *AMOUNTS)
    group = next(group for group in groups if pair.slower in group)
    slower, faster = (
        {r.values(AMOUNTS): r for r in group if r.backend == row.backend} for row in pair
    )
    amounts = sorted(slower.keys() & faster.keys(), key=lambda amount: slower[amount].median_us)
    added = []
    for least, most in ((rows[amounts[0]], rows[amounts[-1]]) for rows in (slower, faster)):
        if most.median_us < MUCH_LONGER * least.median_us:
            return None
        long, short = results.rounds(most), results.rounds(least)
        added.append({n: long[n] - short[n] for n in long if long[n] > short.get(n, math.inf)})
    return paired(*added), "the time that more work adds"


def _which_part(of_kernel: tuple[Ratio, str] | None) -> str:
    if not of_kernel:
        return " To tell the launch from the kernel, also sweep kernel.items or kernel.loops."
    ratio, source = of_kernel
    if verdicts([ratio]) == [Verdict.SAME]:
        return (
            f" The difference is in the launch, not in the kernel, which takes {ratio} as long, "
            f"going by {source}."
        )
    return f" The kernel itself takes {ratio} as long, going by {source}."


def same_kernel(narrator: Narrator) -> Iterator[Finding]:
    """The widest difference that stands after allowing for the number of pairs."""
    results, pairs = narrator.results, _pairs(narrator.results, narrator.rows)
    ratios = [results.ratio(*pair) for pair in pairs]
    if not any(ratio.is_telling for ratio in ratios):
        return
    clear = [index for index, differs in enumerate(holm(ratios)) if differs]
    index = max(clear or range(len(pairs)), key=lambda i: abs(math.log(ratios[i].value)))
    slower, faster = pair = pairs[index]
    ratio = ratios[index].among(len(pairs))
    subject = "The same kernel" if slower.kernel else "The same work"
    subject += " on the same card" if slower.device_type == "gpu" else " on the same device"
    text = (
        f"{subject}{narrator.at(slower, 'backend', 'where')} takes "
        f"{ratio} as long through {api_of(slower)} as through "
        f"{api_of(faster)}"
    )
    if not clear:
        yield Finding(Tag.APIS, f"{text}, which does not tell them apart.", pair, ratio=ratio)
        return
    extreme = f", the widest of {len(pairs)} comparisons" if pairs[1:] else ""
    times = against(ratios[index], slower, faster)
    is_launch = slower.suits(View.BATCHES)
    of_kernel = _kernels_ratio(results, pair) if is_launch else None
    text += f": {times}{extreme}.{_which_part(of_kernel) if is_launch else ''}"
    yield Finding(Tag.APIS, text, pair, ratio=ratio, kernel_ratio=of_kernel and of_kernel[0])
