"""Lists of names, short enough for a sentence."""

from collections.abc import Sequence

from runner.analysis.wording import first_few, listed

MOST_NAMED = 5


def named(names: Sequence[str]) -> str:
    return listed(first_few(names, MOST_NAMED))
