"""Finds where a row of tokens repeats itself."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]


class Run(NamedTuple):
    """A stretch in which each token equals the one a period before it, for two periods or more."""

    start: int
    stop: int
    period: int

    @property
    def passes(self) -> int:
        return (self.stop - self.start) // self.period

    def first_pass(self, ends_a_round: Sequence[bool] | Numbers) -> int:
        """Where the whole passes start. If there is a choice, then just after a wait."""
        choices = range(self.start, self.stop - self.passes * self.period + 1)
        return next((at for at in choices if ends_a_round[at + self.period - 1]), self.start)


def runs_of(tokens: Numbers, period: int) -> Iterator[Run]:
    """Each is as long as it can be. Two may overlap, by less than a period."""
    repeats = tokens[period:] == tokens[:-period]
    block = (period + 1) // 2  # each run holds a whole one, and most rows have none
    if period > 8 and not repeats[: len(repeats) // block * block].reshape(-1, block).all(1).any():
        return
    edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= period].tolist():
        yield Run(start, stop + period, period)


class Stint(NamedTuple):
    """One time that a loop ran, as places in the row. Inner loops can make its passes differ."""

    start: int
    stop: int  # these two take in the parts of passes at its edges
    edges: Numbers  # where each whole pass starts, and where the last one stops

    @property
    def passes(self) -> int:
        return len(self.edges) - 1

    @property
    def whole_passes(self) -> slice:
        """A part of a pass can be far longer than they are, since it may hold an inner loop."""
        return slice(self.edges[0], self.edges[-1])


def stints_by_body(
    tokens: Numbers, ends_a_round: Numbers, longest: int
) -> dict[tuple[int, ...], list[Stint]]:
    """The shortest loops are cut down to one pass first, so an outer one shows whatever their
    counts. A body is the sorted tokens of a pass in which each inner loop runs once."""
    found: dict[tuple[int, ...], list[Stint]] = {}
    places = np.arange(len(tokens) + 1)  # of the tokens that are left, and of the end
    for period in range(1, longest + 1):
        if 2 * period > len(tokens):
            break
        if not (runs := list(runs_of(tokens, period))):
            continue
        is_kept, taken_to = np.ones(len(tokens), bool), 0
        for run in runs:
            if (run := run._replace(start=max(run.start, taken_to))).passes < 2:
                continue
            first = run.first_pass(ends_a_round)
            taken_to = first + run.passes * period
            edges = places[first : taken_to + 1 : period].copy()
            body = tuple(sorted(tokens[first : first + period].tolist()))
            stint = Stint(int(places[run.start]), int(places[run.stop]), edges)
            found.setdefault(body, []).append(stint)
            is_kept[first + period : taken_to] = False
        tokens, ends_a_round = tokens[is_kept], ends_a_round[is_kept]
        places = places[np.append(is_kept, True)]
    return found
