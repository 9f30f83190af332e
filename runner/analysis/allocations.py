"""What the calls of a loop's `alloc` and `free` cost."""

from collections.abc import Iterator

from runner.analysis.contrasts import figure
from runner.analysis.finding import Finding, Tag
from runner.analysis.wording import Narrator, estimate


def allocations(narrator: Narrator) -> Iterator[Finding]:
    for row in narrator.rows:
        if not (row.has("alloc_us") and row.has("first_alloc_us")):
            continue
        names = "first_alloc_us", "alloc_us", "free_us"
        medians = {name: row.value(name) for name in names if row.has(name)}
        first, later, *free = (
            estimate(narrator.results.rounds(row, name).values()) or f"{figure(median)} µs"
            for name, median in medians.items()
        )
        text = f"The call to allocate{narrator.at(row)} takes {first} the first time"
        text += f", and {later} later."
        text += f" The call to free takes {free[0]}." if free else ""
        yield Finding(Tag.ALLOCATION, text, [row], **medians)
