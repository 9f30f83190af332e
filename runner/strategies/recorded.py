"""`dispatch=recorded`: launches, fills and copies in a row are recorded, and replayed as one."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.buffers import Call
from runner.script.loops import Irregular, Nest
from runner.script.parts import each_queue
from runner.script.script import Lane, Script
from runner.script.steps import (
    Batches,
    Command,
    Copy,
    Fill,
    Finish,
    Launch,
    Loop,
    Renewal,
    Replay,
    SetArgument,
    Step,
)
from runner.script.thin import REPORT
from runner.settings.schema import Config
from runner.strategies import access, runs, waits
from runner.strategies.base import Submitting, Target
from runner.strategies.foreknowledge import changing_commands, unforeseen_commands
from runner.strategies.shapes import (
    late_arguments,
    require_known_arguments,
    require_launches,
    steps_of,
    with_steps,
)


class Recorded(Submitting):
    """An OpenCL command buffer, a SYCL graph or a CUDA graph."""

    position = 3
    advice = "record the launches once and replay them"
    records = True

    def submit(self, steps: Sequence[Step], config: Config, queues: int) -> Lane:
        return Lane(loops.each_replaced(steps, _replayed), after=_drain(config, queues))

    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        target.backend.require(Replay, target.device)
        renewal = Renewal[config.recording.upper()]
        recorder = _Recorder(loop, target, renewal, self._renewed(loop, renewal, target))
        script = runs.joined(access.rewrite(loop, config), config, recorder, self.setting)
        if "repeated_recordings" in target.device.features:
            script = with_steps(script, list(_repeated_by_the_device(steps_of(script))))
        script = waits.rewrite(script, config)
        return with_steps(script, steps_of(script), _drain(config, script.queues))

    def _renewed(self, loop: Script, renewal: Renewal, target: Target) -> set[str | None]:
        """The positions of the commands that are recorded inside the sample."""
        launches = require_launches(steps_of(loop), self.setting)
        if renewal == Renewal.AHEAD:
            require_known_arguments(launches, loop.buffers, self.setting, ": use recording=again")
            return set()
        if renewal == Renewal.UPDATE and "updated_recordings" not in target.device.features:
            raise Unsupported("only CUDA's recordings are updated: use recording=again")
        changing: list[Step] = [step for step in launches if late_arguments(step, loop.buffers)]
        changing += [step for step, _ in changing_commands(loop)]
        changing += unforeseen_commands(loop)
        if not changing:
            problem = "is for launches whose arguments change, and this loop has none"
            raise Unsupported(f"recording={renewal.name.lower()} {problem}")
        return {step.position for step in changing}


def _replayed(step: Step) -> list[Step]:
    if not isinstance(step, Launch) or step.call.helper:
        return [step]
    body = loops.repeated([Launch(step.call)], step.count, "launch number")
    return [Replay(tuple(body), event=step.event, name=step.name)]


def _drain(config: Config, queues: int) -> list[Step]:
    """Untimed. A recording may still count as pending when its event is complete."""
    return each_queue(Finish, queues) if config.sync.name in ("poll", "callback") else []


def _repeated_by_the_device(steps: Sequence[Step]) -> Iterator[Step]:
    """Batches that are all alike need only one replay, and one look."""
    for step in steps:
        if not isinstance(step, Loop):
            yield step
            continue
        first, *rest = step.body
        others = [other for other in rest if isinstance(other, Command | Loop)]
        only_looks = all(getattr(other, "buffer", None) == REPORT for other in others)
        is_alike = step.index not in loops.free_indices(first)
        is_ahead = isinstance(first, Replay) and first.renewal == Renewal.AHEAD
        if isinstance(step, Batches) and is_ahead and is_alike and only_looks:
            assert isinstance(first, Replay)
            yield from (replace(first, until=REPORT, rounds=len(step.passes)), *rest)
        else:
            yield replace(step, body=tuple(_repeated_by_the_device(step.body)))


class _Recorder(runs.Joiner):
    """Its launches share no kernel object, since PoCL takes the arguments only at a replay."""

    def __init__(
        self, loop: Script, target: Target, renewal: Renewal, renewed: Collection[str | None]
    ) -> None:
        self.buffers = loop.buffers
        self.recordable = target.backend.recordable
        self.renewal = renewal
        self.renewed = renewed
        self._apart: dict[Call, Call] = {}
        # By `Call.shares`: the arguments that are set before each launch.
        self._told: defaultdict[str | None, dict[int, None]] = defaultdict(dict)
        for step in (s for s in loops.leaves(steps_of(loop)) if isinstance(s, SetArgument)):
            self._told[step.call.shares][step.index] = None

    def takes(self, step: Command) -> bool:
        if not isinstance(step, Fill | Copy):
            return isinstance(step, Launch)
        names = [step.buffer, step.target] if isinstance(step, Copy) else [step.buffer]
        buffers = [self.buffers[name] for name in names]
        is_rectangle = isinstance(step, Copy) and step.pitch
        return not is_rectangle and all(b.lasts and b.memory in self.recordable for b in buffers)

    def join(self, run: Sequence[Step], nest: Nest) -> Command:
        if not any(step.position in self.renewed for step in loops.leaves(run)):
            return Replay(tuple(loops.each_replaced(run, self._kept)), name="recording")
        body = tuple(loops.each_replaced(run, self._with_arguments))
        return Replay(body, name="recording", renewal=self.renewal, renews=self._shape(run, nest))

    def _kept(self, step: Step) -> list[Step]:
        assert isinstance(step, Command)
        if not isinstance(step, Launch):
            return [replace(step, event=None, after=())]
        if step.call not in self._apart:
            self._apart[step.call] = replace(step.call, shares=None)
        return [Launch(self._apart[step.call])]

    def _with_arguments(self, step: Step) -> list[Step]:
        (kept,) = self._kept(step)
        if not (isinstance(step, Launch) and isinstance(kept, Launch)):
            return [kept]
        return [*(SetArgument(kept.call, index) for index in self._told[step.call.shares]), kept]

    def _shape(self, run: Sequence[Step], nest: Nest) -> tuple[str | None, ...]:
        """A recording can be updated only from one with the same commands."""
        passes = nest.needed_for(set().union(*map(loops.free_indices, run))).passes()
        shapes = {tuple(s.position for s in loops.without_loops(run, one)) for one in passes}
        if len(shapes) > 1:
            raise Irregular
        return shapes.pop()


STRATEGY = Recorded
