"""`dispatch=recorded` and `dispatch=fused`: commands in a row become one."""

from collections.abc import Callable
from dataclasses import replace

from runner.config.schema import Config
from runner.errors import Unsupported
from runner.script.buffers import Call
from runner.script.script import Script
from runner.script.steps import Barrier, Command, Flush, Launch, Mark, Replay, SetArgument, Step
from runner.strategies.fusing import Fuser
from runner.strategies.shapes import Work, awaited_events, require_one_queue, steps_of, with_steps


def rewrite(script: Script, config: Config) -> Script:
    steps, setting = steps_of(script), f"dispatch={config.dispatch}"
    launches = [step for step in steps if isinstance(step, Launch)]
    if not launches:
        raise Unsupported(f"{setting} is for launches, and this loop has none")
    require_one_queue(launches, config, setting)
    queue = launches[0].queue
    # On that queue an event is needed only by the host, and by other queues.
    commands = [step for step in steps if isinstance(step, Command | Barrier)]
    own = {step.event for step in commands if step.queue == queue}
    steps = [
        replace(step, after=tuple(event for event in step.after if event not in own))
        if isinstance(step, Command | Barrier) and step.queue == queue and step.after
        else step
        for step in steps
    ]
    runs = _Runs(queue, awaited_events(steps), *_joiner(script, config))
    for step in steps:
        runs.take(step)
    runs.end()
    return replace(with_steps(script, runs.steps), dependencies=None)


Join = Callable[[list[Work]], Command]


def _joiner(script: Script, config: Config) -> tuple[Join, bool]:
    """What makes one command of a run, and whether it takes fills and copies too."""
    if config.dispatch == "fused":
        fuser = Fuser(script.buffers, "dispatch=fused")
        return lambda run: Launch(fuser.call(run), name="fused"), True
    apart: dict[Call, Call] = {}  # a recording keeps the arguments, so no kernel object is shared

    def record(run: list[Work]) -> Command:
        calls = (step.call for step in run if isinstance(step, Launch))
        own = tuple(apart.setdefault(call, replace(call, shares=None)) for call in calls)
        return Replay(own, name="recording")

    return record, False


class _Runs:
    """A run ends where the host has a part, or where an event ties it to something else."""

    def __init__(self, queue: int, awaited: set[object], join: Join, takes_all_work: bool) -> None:
        self.queue = queue
        self.awaited = awaited
        self.join = join
        self.takes_all_work = takes_all_work
        self.steps: list[Step] = []
        self._run: list[Work] = []
        self._put_off: dict[Step, None] = {}  # marks and flushes, which follow the whole run

    def take(self, step: Step) -> None:
        is_work = isinstance(step, Launch) or self.takes_all_work
        if isinstance(step, Work) and is_work and step.queue == self.queue:
            if step.after:
                self.end()
            self._run.append(step)
            if step.event in self.awaited:
                self.end()
        elif self._run and isinstance(step, Mark | Flush):
            self._put_off[step if isinstance(step, Mark) else Flush(queue=step.queue)] = None
        elif not (isinstance(step, SetArgument) or step == self._plain_barrier(step)):
            self.end()
            self.steps.append(step)

    def _plain_barrier(self, like: Step) -> Barrier:
        """It does nothing in an in-order queue."""
        return Barrier(queue=self.queue, position=like.position)

    def end(self) -> None:
        run, self._run = self._run, []
        if any(isinstance(step, Launch) for step in run):
            first, last = run[0], run[-1]
            event = last.event if last.event in self.awaited else None
            joined = replace(self.join(run), queue=self.queue, position=first.position)
            self.steps.append(replace(joined, after=first.after, event=event))
        else:
            self.steps += run
        self.steps += self._put_off
        self._put_off = {}
