"""Finds the commands in a row that a strategy can make one of."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from runner.script import loops
from runner.script.loops import Nest
from runner.script.rewriting import Rewriter, awaited_events
from runner.script.script import Script
from runner.script.steps import (
    Barrier,
    Batches,
    Command,
    EventName,
    Flush,
    Launch,
    Loop,
    Mark,
    SetArgument,
    Step,
)
from runner.settings.schema import Config
from runner.strategies.shapes import require_in_order, require_one_queue, steps_of, with_steps


class Joiner(ABC):
    """Makes one command of a run."""

    @abstractmethod
    def takes(self, step: Command) -> bool:
        """Whether a run can hold it."""

    @abstractmethod
    def join(self, run: Sequence[Step], nest: Nest) -> Command:
        """`run` has commands and loops of them, and lies in `nest`. May raise Irregular.

        Equal runs must get equal commands, or else no loop around them can stay one.
        """


def joined(script: Script, config: Config, joiner: Joiner, setting: str) -> Script:
    steps = steps_of(script)
    launches = [step for step in loops.leaves(steps) if isinstance(step, Launch)]
    require_one_queue(launches, setting)
    steps = without_waits_within(steps, launches[0].queue)
    runs = _Runs(launches[0].queue, awaited_events(steps), joiner)
    runs.take_all([*steps, _End()])
    require_in_order(config, setting)
    return replace(with_steps(script, runs.steps), dependencies=None)


def without_waits_within(steps: Sequence[Step], queue: int) -> list[Step]:
    """On an in-order queue an event is needed only by the host, and by other queues."""
    commands = (step for step in loops.leaves(steps) if isinstance(step, Command | Barrier))
    events = {step.event for step in commands if step.queue == queue}

    def unchained(step: Step) -> list[Step]:
        if isinstance(step, Command | Barrier) and step.queue == queue and step.after:
            return [replace(step, after=tuple(name for name in step.after if name not in events))]
        return [step]

    return loops.each_replaced(steps, unchained)


class _End(Step):
    """Ends a run, and does nothing else."""


@dataclass
class _Run:
    """The commands that have come since the host last had a part."""

    work: list[Step] = field(default_factory=list)
    put_off: dict[Step, None] = field(default_factory=dict)  # marks and flushes, which follow them


class _Runs(Rewriter[_Run]):
    """A run ends where the host has a part, or where an event ties it to something else."""

    def __init__(self, queue: int, awaited: set[EventName], joiner: Joiner) -> None:
        super().__init__(_Run())
        self.queue = queue
        self.awaited = awaited
        self.joiner = joiner

    def held_back(self) -> Iterable[Step]:
        return self.state.work

    def take(self, step: Step) -> None:
        if isinstance(step, Command) and self._is_work(step):
            if step.after:
                self._end()
            self.state.work.append(step)
            if step.event in self.awaited:
                self._end()
        elif self.state.work and isinstance(step, Mark | Flush):
            self._put_off(step)
        elif not self._does_nothing(step):
            self._end()
            self.steps += [] if isinstance(step, _End) else [step]

    def take_loop(self, loop: Loop) -> None:
        if isinstance(loop, Batches):  # so that all its passes are alike
            self._end()
        inner = [step for step in loops.leaves(loop.body) if not self._does_nothing(step)]
        others = [step for step in inner if not self._is_untied_work(step)]
        if len(others) < len(inner) and all(isinstance(step, Flush) for step in others):
            self.state.work += loops.each_replaced(
                [loop], lambda s: [s] if self._is_work(s) else []
            )
            for flush in others:
                self._put_off(flush)
        elif self._ends_a_run(loop) and loop.passes:
            # The next pass would end the run in any case, and so nothing is left over for it.
            self._end()
            super().take_loop(replace(loop, body=(*loop.body, _End())))
        else:
            super().take_loop(loop)

    def take_all(self, steps: Iterable[Step]) -> list[Step]:
        for step, following in itertools.pairwise([*steps, _End()]):
            # The run in which its last pass ends goes on after it.
            goes_on = self._ends_a_run(step) and not self._ends_a_run(following)
            if (
                isinstance(step, Loop)
                and goes_on
                and not step.formulas
                and self._ends_in_work(step)
            ):
                super().take_all(loops.with_last_pass_apart(step))
            else:
                super().take_all([step])
        return self.steps

    def _ends_a_run(self, step: Step) -> bool:
        """Whether it, or its first pass, begins with something that no run can take."""
        inner = (leaf for leaf in loops.leaves([step]) if not self._does_nothing(leaf))
        first = next(inner, Flush())
        return not (self._is_work(first) or isinstance(first, Mark | Flush))

    def _ends_in_work(self, loop: Loop) -> bool:
        inner = [s for s in loops.leaves(loop.body) if not isinstance(s, Mark | Flush)]
        return self._is_work(inner[-1])

    def _is_work(self, step: Step) -> bool:
        return isinstance(step, Command) and step.queue == self.queue and self.joiner.takes(step)

    def _is_untied_work(self, step: Step) -> bool:
        is_tied = isinstance(step, Command) and (step.after or step.event in self.awaited)
        return self._is_work(step) and not is_tied

    def _does_nothing(self, step: Step) -> bool:
        """The joined command has its arguments, and its queue keeps the order with no barrier."""
        plain_barrier = Barrier(queue=self.queue, position=step.position)
        return isinstance(step, SetArgument) or step == plain_barrier

    def _put_off(self, step: Step) -> None:
        self.state.put_off[Flush(queue=step.queue) if isinstance(step, Flush) else step] = None

    def _end(self) -> None:
        run, self.state = self.state, _Run()
        commands = [step for step in loops.leaves(run.work) if isinstance(step, Command)]
        if _has_launch(run.work) or self.in_every_pass(run.work, _has_launch):
            first, last = commands[0], commands[-1]
            event = last.event if last.event in self.awaited else None
            command = self.joiner.join(run.work, self.nest)
            self.steps.append(
                replace(
                    command,
                    queue=self.queue,
                    position=first.position,
                    after=first.after,
                    event=event,
                )
            )
        else:
            self.steps += run.work
        self.steps += run.put_off


def _has_launch(steps: Iterable[Step]) -> bool:
    return any(isinstance(step, Launch) for step in steps)
