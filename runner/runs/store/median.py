"""The median's distribution-free interval."""

import functools
import math
from collections.abc import Iterable


@functools.cache
def _rank(count: int) -> int:
    """The largest k for which the k-th smallest to the k-th largest covers at least 95%."""
    rank, tail = 0, 0
    while 40 * (tail := tail + math.comb(count, rank)) <= 2**count:
        rank += 1
    return rank


def median_interval(values: Iterable[float]) -> tuple[float, float] | tuple[None, None]:
    ordered = sorted(values)
    rank = _rank(len(ordered))
    return (ordered[rank - 1], ordered[-rank]) if rank else (None, None)
