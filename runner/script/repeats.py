"""Finds the loops in something that was unrolled, so that generated code can have them back."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
LONGEST_BODY = 32


def rolled(items: Sequence[T]) -> Iterator[tuple[int, Sequence[T]]]:
    """Each stretch, after the number of times that it comes in a row."""
    start = 0
    while start < len(items):
        times, length = 1, 1
        for tried in range(1, min(LONGEST_BODY, (len(items) - start) // 2) + 1):
            if length > 1 and tried % length == 0:  # it cannot reach further than the shorter one
                continue
            stop = start + tried
            while stop < len(items) and items[stop] == items[stop - tried]:
                stop += 1
            count = (stop - start) // tried
            if count > 1 and count * tried > times * length:
                times, length = count, tried
        yield times, items[start : start + length]
        start += times * length
