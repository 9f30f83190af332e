"""`dispatch=recorded`: launches in a row are recorded once, and replayed as one command."""

from collections.abc import Sequence
from dataclasses import replace

from runner.script import loops
from runner.script.buffers import Call
from runner.script.loops import Nest
from runner.script.parts import each_queue
from runner.script.script import Lane, Script
from runner.script.steps import Command, Finish, Launch, Replay, Step
from runner.settings.schema import Config
from runner.strategies import access, runs, waits
from runner.strategies.base import Submitting, Target
from runner.strategies.shapes import require_known_arguments, require_launches, steps_of, with_steps


class Recorded(Submitting):
    """An OpenCL command buffer, a SYCL graph or a CUDA graph."""

    position = 3
    advice = "record the launches once and replay them"
    records = True

    def submit(self, steps: Sequence[Step], config: Config, queues: int) -> Lane:
        return Lane(loops.each_replaced(steps, _replayed), after=_drain(config, queues))

    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        target.backend.require(Replay, target.device)
        launches = require_launches(steps_of(loop), self.setting)
        require_known_arguments(launches, loop.buffers, self.setting)
        script = runs.joined(access.rewrite(loop, config), config, _Recorder(), self.setting)
        script = waits.rewrite(script, config)
        return with_steps(script, steps_of(script), _drain(config, script.queues))


def _replayed(step: Step) -> list[Step]:
    if not isinstance(step, Launch) or step.call.helper:
        return [step]
    body = loops.repeated([Launch(step.call)], step.count, "launch number")
    return [Replay(tuple(body), event=step.event, name=step.name)]


def _drain(config: Config, queues: int) -> list[Step]:
    """Untimed. A recording may still count as pending when its event is complete."""
    return each_queue(Finish, queues) if config.sync.name in ("poll", "callback") else []


class _Recorder(runs.Joiner):
    """A recording keeps the arguments, so its launches share no kernel object."""

    takes = (Launch,)

    def __init__(self) -> None:
        self._apart: dict[Call, Call] = {}

    def join(self, run: Sequence[Step], nest: Nest) -> Command:
        return Replay(tuple(loops.each_replaced(run, self._recorded)), name="recording")

    def _recorded(self, step: Step) -> list[Step]:
        assert isinstance(step, Launch)
        if step.call not in self._apart:
            self._apart[step.call] = replace(step.call, shares=None)
        return [Launch(self._apart[step.call])]


STRATEGY = Recorded
