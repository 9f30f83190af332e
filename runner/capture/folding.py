"""Folds operations into loops. Buffers that change places from pass to pass are swapped."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from runner.capture.operations import Operation
from runner.capture.repeats import Run, runs_of
from runner.capture.slots import Lifespan, Slot

LONGEST_CYCLE = 4  # of buffers that take turns
PASSES_TO_PEEL = 2  # the first ones may differ from the rest
Naming = dict[Slot, Slot]  # the slot whose name each goes by; by default its own


@dataclass(frozen=True, eq=False)
class Leaf:
    """One step. Its position is that of its operation in the first pass of each loop around it."""

    position: int
    names: tuple[Slot, ...]


class Swap(NamedTuple):
    """Two names that change places."""

    first: Slot
    second: Slot


@dataclass(frozen=True)
class Repeat:
    """A loop, each of whose passes has `period` operations."""

    count: int
    period: int
    body: list["Node"]


Node = Leaf | Swap | Repeat


class _Passes(NamedTuple):
    """Operations that fold into a loop."""

    start: int
    period: int
    number: int
    successors: dict[Slot, Slot]  # which slot has each one's role in the next pass

    @property
    def saved(self) -> int:
        return (self.number - 1) * self.period


class Folder:
    """After `folded`, `naming` has the names that the slots end with."""

    def __init__(self, operations: Sequence[Operation], may_swap: bool) -> None:
        self.operations, self.may_swap = operations, may_swap
        shapes: dict[Hashable, int] = {}
        self._tokens = np.array([shapes.setdefault(op.shape, len(shapes)) for op in operations])
        self._ends_a_round = [operation.waits for operation in operations]
        self.naming: Naming = {}

    def folded(self, start: int, stop: int) -> list[Node]:
        nodes: list[Node] = []
        while passes := self._best_passes(start, stop):
            nodes += self.folded(start, passes.start)
            nodes.append(self._repeat(passes))
            start = passes.start + passes.number * passes.period
        for position in range(start, stop):
            nodes.append(Leaf(position, tuple(map(self._name, self.operations[position].slots))))
        return nodes

    def _name(self, slot: Slot) -> Slot:
        return self.naming.get(slot, slot)

    def _repeat(self, passes: _Passes) -> Repeat:
        def a_pass_later(naming: Naming) -> Naming:
            return naming | {to: naming.get(slot, slot) for slot, to in passes.successors.items()}

        first = dict(self.naming)
        body = self.folded(passes.start, passes.start + passes.period)
        body += self._swaps_to(a_pass_later(first))
        self.naming = first
        for _ in range(passes.number if passes.successors else 0):
            self.naming = a_pass_later(self.naming)
        return Repeat(passes.number, passes.period, body)

    def _swaps_to(self, wanted: Naming) -> Iterator[Swap]:
        for slot in [*self.naming, *wanted]:
            if (name := self._name(slot)) != (due := wanted.get(slot, slot)):
                holder = next((s for s, held in self.naming.items() if held == due), due)
                self.naming |= {slot: due, holder: name}
                yield Swap(due, name)

    def _best_passes(self, start: int, stop: int) -> _Passes | None:
        tokens = self._tokens[start:stop]
        runs = [
            Run(start + run.start, start + run.stop, period)
            for period in range(1, len(tokens) // 2 + 1)
            for run in runs_of(tokens, period)
        ]
        best = _Passes(start, 1, 2, {})  # which is no shorter than its operations
        for run in sorted(runs, key=lambda run: (1 - run.passes) * run.period):
            if (run.passes - 1) * run.period <= best.saved:
                break
            first = run.first_pass(self._ends_a_round)
            for peeled in range(min(PASSES_TO_PEEL, run.passes - 2) + 1):
                passes = self._alike(first + peeled * run.period, run.period, run.passes - peeled)
                best = max(best, passes, key=lambda passes: passes.saved)
        return best if best.saved > 1 else None

    def _alike(self, start: int, period: int, most: int) -> _Passes:
        """As many passes as differ from the last one in the same way."""
        successors: dict[Slot, Slot] = {}
        number = 1
        while number < most:
            later, trial = start + number * period, dict(successors)
            steps = zip(
                self.operations[later - period : later],
                self.operations[later : later + period],
                strict=True,
            )
            pairs = (
                pair for one, other in steps for pair in zip(one.slots, other.slots, strict=True)
            )
            if any(trial.setdefault(slot, to) != to for slot, to in pairs):
                break
            successors, number = trial, number + 1
        moved = {slot: to for slot, to in successors.items() if slot != to}
        is_one_to_one = len(set(successors.values())) == len(successors)
        can_swap = self.may_swap and is_one_to_one and all(_comes_back(s, moved) for s in moved)
        return _Passes(start, period, number if can_swap or not moved else 1, moved)


def _comes_back(slot: Slot, successors: dict[Slot, Slot]) -> bool:
    """Renewed slots are handed out as they fall free, so their cycles can have any length."""
    longest = {
        Lifespan.LASTING: LONGEST_CYCLE,
        Lifespan.BRIEF: 0,
        Lifespan.RENEWED: len(successors),
    }
    later: Slot | None = slot
    for _ in range(longest[slot.life]):
        if (later := later and successors.get(later)) == slot:
            return True
    return False


class Placed(NamedTuple):
    """A leaf, and the position of its operation in each pass: an axis for each loop around it."""

    leaf: Leaf
    positions: "np.ndarray[tuple[int, ...], np.dtype[np.int64]]"


def leaves(nodes: Sequence[Node], around: tuple[Repeat, ...] = ()) -> Iterator[Placed]:
    for node in nodes:
        if isinstance(node, Repeat):
            yield from leaves(node.body, (*around, node))
        elif isinstance(node, Leaf):
            positions = np.array(node.position)
            for repeat in around:
                positions = np.add.outer(positions, repeat.period * np.arange(repeat.count))
            yield Placed(node, positions)


def event_groups(nodes: Sequence[Node], operations: Sequence[Operation]) -> dict[Leaf, Leaf] | None:
    """For each leaf that is waited for, the first of those whose events need the same name.

    A name means the latest command that has it. None if a step needs an earlier one.
    """
    leaf_at = {int(at): leaf for leaf, positions in leaves(nodes) for at in positions.flat}
    groups: dict[Leaf, Leaf] = {}
    for leaf, positions in leaves(nodes):
        for back in operations[leaf.position].after:
            sources = [leaf_at[at - back] for at in positions.ravel().tolist()]
            joined = {groups.setdefault(source, source) for source in sources}
            first = min(joined, key=lambda source: source.position)
            groups = {source: first if to in joined else to for source, to in groups.items()}
    latest: dict[Leaf, int] = {}
    for position, operation in enumerate(operations):
        awaited = [position - back for back in operation.after]
        if any(latest[groups[leaf_at[source]]] != source for source in awaited):
            return None
        if leaf_at[position] in groups:
            latest[groups[leaf_at[position]]] = position
    return groups


class Folded(NamedTuple):
    """A sequence's steps, before they have words."""

    nodes: list[Node]
    events: dict[Leaf, Leaf]
    last_names: Naming


def fold(operations: Sequence[Operation]) -> Folded:
    for may_swap in (True, False):
        folder = Folder(operations, may_swap)
        nodes = folder.folded(0, len(operations))
        if (events := event_groups(nodes, operations)) is not None:
            return Folded(nodes, events, folder.naming)
    nodes = [Leaf(position, operation.slots) for position, operation in enumerate(operations)]
    return Folded(nodes, event_groups(nodes, operations) or {}, {})
