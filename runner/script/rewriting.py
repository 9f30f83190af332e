"""Goes through steps in their order, and keeps each loop a loop where that gives the same."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from typing import Generic, TypeVar

from runner.script import loops
from runner.script.loops import Irregular, Nest
from runner.script.steps import DriverStep, EventName, Loop, Step

State = TypeVar("State")
MOST_PASSES_APART = 3  # a loop whose passes have not become alike by then is unrolled


class Rewriter(ABC, Generic[State]):
    """A rewrite that is written as if there were no loops.

    `take` gets one step at a time, and adds to `steps`. All that it remembers of earlier steps is
    in `state`, a dataclass of flat collections. If a pass leaves that as it found it, each later
    pass is rewritten alike, and the loop stays. The passes before that one are taken apart.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.steps: list[Step] = []  # of the innermost loop's body
        self.nest = Nest()

    @abstractmethod
    def take(self, step: Step) -> None:
        """May raise Irregular inside a loop."""

    def held_back(self) -> Iterable[Step]:
        """The steps in `state` that it has yet to add."""
        return ()

    def in_every_pass(self, steps: Sequence[Step], holds: Callable[[Iterable[Step]], bool]) -> bool:
        """Whether something holds of these steps. Raises Irregular if only in some passes."""
        passes = self.nest.needed_for(set().union(*map(loops.free_indices, steps))).passes()
        answers = {holds(loops.without_loops(steps, indices)) for indices in passes}
        if len(answers) > 1:
            raise Irregular
        return True in answers

    def take_all(self, steps: Iterable[Step]) -> list[Step]:
        for step in steps:
            if isinstance(step, Loop):
                self.take_loop(step)
            else:
                self.take(step)
        return self.steps

    def take_loop(self, loop: Loop) -> None:
        if loop.formulas and not self.nest.reaches_into(loop):
            return
        for _ in range(MOST_PASSES_APART):
            if len(loop.passes) < 2 and not loop.formulas:
                break
            if self._keeps(loop):
                return
            first, loop = loops.first_and_rest(loop)
            self.take_all(first)
        self.take_all(loops.unrolled(loop))

    def _keeps(self, loop: Loop) -> bool:
        outside = self.state, self.steps, self.nest
        try:
            self.nest = self.nest.inside(loop)
            body, state = self._tried(loop, self.state)
            is_steady = state == outside[0] or (
                bool(loop.passes) and self._tried(loop, state) == (body, state)
            )
        except Irregular:
            is_steady = False
        self.state, self.steps, self.nest = outside
        if is_steady:
            self.state = state
            self.steps += [replace(loop, body=tuple(body))] if body else []
        return is_steady

    def _tried(self, loop: Loop, state: State) -> tuple[list[Step], State]:
        """What one pass becomes, and the state that it leaves."""
        self.state, self.steps = copy.copy(state), []
        vars(self.state).update({name: copy.copy(part) for name, part in vars(state).items()})
        self.take_all(loop.body)
        if any(loop.index in loops.free_indices(step) for step in self.held_back()):
            raise Irregular  # it would be added in a later pass, with that one's index
        return self.steps, self.state


def awaited_events(steps: Iterable[Step]) -> set[EventName]:
    waiting = (step for step in loops.leaves(steps) if isinstance(step, DriverStep))
    return {event for step in waiting for event in step.after}


def with_only_awaited_events(
    steps: Sequence[Step], kept: Set[EventName] = frozenset()
) -> list[Step]:
    """An event costs time, so a command keeps its own only if a step waits for it, or in `kept`."""
    return _pruned(steps, set(), kept)[0]


def _pruned(
    steps: Sequence[Step], awaited_later: Set[EventName], kept: Set[EventName]
) -> tuple[list[Step], set[EventName]]:
    """Goes backwards. Also returns the events that must come from earlier steps."""
    left, pruned, awaited = list(steps), [], set(awaited_later)
    while left:
        step = left.pop()
        if isinstance(step, Loop):
            last, needed = _pruned(step.body, awaited, kept)
            if not step.formulas and last != _pruned(step.body, needed, kept)[0]:
                left += loops.with_last_pass_apart(step)
                continue
            if step.formulas:  # any pass may be its last, and it may have none
                needed |= awaited
                last, _ = _pruned(step.body, needed, kept)
            step, awaited = replace(step, body=tuple(last)), needed
        elif isinstance(step, DriverStep):
            if step.event is not None and step.event not in awaited and step.event not in kept:
                step = replace(step, event=None)
            awaited.discard(step.event)
            awaited.update(step.after)
        pruned.append(step)
    return pruned[::-1], awaited
