"""Which of the host's times between calls get a `busy` step of their own."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.capture.folding import Leaf, Node, Repeat, leaves
from runner.capture.operations import Operation

# Shorter times are taken together, since a step between two launches keeps them out of one
# recording. After a wait the device is idle, so there it matters less where they stand.
OWN_STEP_NS, OWN_STEP_AFTER_A_WAIT_NS = 4000, 10_000


@dataclass(frozen=True)
class HostTime:
    """What the host spends before one step, in a pass."""

    ns: float
    follows_a_wait: bool

    @property
    def is_long(self) -> bool:
        return self.ns >= (OWN_STEP_AFTER_A_WAIT_NS if self.follows_a_wait else OWN_STEP_NS)


def gathered(in_a_row: Iterable[HostTime]) -> list[HostTime]:
    """A short one joins the last long one since a wait, where the device may still hide it."""
    times: list[HostTime] = []
    last_long = None
    for place, time in enumerate(in_a_row):
        times.append(time)
        if time.is_long:
            last_long = place
        elif time.follows_a_wait:
            last_long = None
        elif last_long is not None:
            times[last_long] = replace(times[last_long], ns=times[last_long].ns + time.ns)
            times[place] = replace(time, ns=0)
    return times


def _in_a_row(nodes: Sequence[Node]) -> Iterator[list[Leaf]]:
    """The leaves that follow each other with no loop's start or end between them."""
    for loop in (node for node in nodes if isinstance(node, Repeat)):
        yield from _in_a_row(loop.body)
    for _, between_loops in itertools.groupby(nodes, lambda node: isinstance(node, Repeat)):
        yield [node for node in between_loops if isinstance(node, Leaf)]


def times_before(nodes: Sequence[Node], operations: Sequence[Operation]) -> dict[Leaf, HostTime]:
    """The mean over each leaf's passes, with the short ones gathered."""
    times: dict[Leaf, HostTime] = {}
    for leaf, positions in leaves(nodes):
        places = positions.ravel().tolist()
        mean_ns = float(np.mean([operations[at].gap_ns for at in places]))
        times[leaf] = HostTime(mean_ns, follows_a_wait=operations[places[-1] - 1].waits)
    for row in _in_a_row(nodes):
        times.update(zip(row, gathered(times[leaf] for leaf in row), strict=True))
    return times
