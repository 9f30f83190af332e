"""Counts and lists, short enough for a sentence."""

from collections.abc import Sequence

from runner.analysis.wording import listed

MOST_NAMED = 5


def counted(count: int, noun: str) -> str:
    ending = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def first_few(names: Sequence[str]) -> list[str]:
    if len(names) <= MOST_NAMED + 1:
        return list(names)
    return [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} more"]


def named(names: Sequence[str]) -> str:
    return listed(first_few(names))
