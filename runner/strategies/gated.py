"""`dispatch=gated`: the commands are enqueued before the sample, and released in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.parts import each_queue
from runner.script.rewriting import Rewriter
from runner.script.script import Lane, Script
from runner.script.steps import Barrier, Command, Flush, Gate, Launch, Open, SetArgument, Step
from runner.settings.schema import Config
from runner.strategies.base import Submitting, Target
from runner.strategies.shapes import as_request, require_direct_access, steps_of

GATE = "gate"
Ahead = Command | Barrier | SetArgument | Flush


class Gated(Submitting):
    """It takes the cost of enqueuing out of the time from a request to its reply."""

    position = 2
    advice = "enqueue the commands before the request comes and then release them"
    works_in_place = True
    enqueues_ahead = True

    def submit(self, steps: Sequence[Step], config: Config, queues: int) -> Lane:
        held = _Holder(config.queue.name == "in_order").take_all(steps)
        return Lane([Open(after=(GATE,))], [Gate(event=GATE), *held, *each_queue(Flush, queues)])

    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        target.backend.require(Gate, target.device)
        if not as_request(loop, self.setting).work:
            problem = "is for commands that the device runs, and this loop has none"
            raise Unsupported(f"{self.setting} {problem}")
        require_direct_access(loop, config, self.setting)
        script = super().rewrite(loop, config, target)
        steps = steps_of(script)
        places = [place for place, step in enumerate(steps) if _has_command(step)]
        first, stop = places[0], places[-1] + 1
        held = loops.each_replaced(steps[:stop], lambda s: [s] if isinstance(s, Ahead) else [])
        gate = self.submit(held, config, script.queues)
        timed = [*_hosts(steps[:first]), *gate.timed, *_hosts(steps[first:stop]), *steps[stop:]]
        return replace(script, lanes=[Lane(timed, gate.before, script.lanes[0].after)])


def _has_command(step: Step) -> bool:
    return any(isinstance(inner, Command) for inner in loops.leaves([step]))


def _hosts(steps: Sequence[Step]) -> list[Step]:
    return loops.each_replaced(steps, lambda step: [] if isinstance(step, Ahead) else [step])


@dataclass
class _Held:
    """The in-order queues whose first command holds back the rest."""

    queues: set[int] = field(default_factory=set)


class _Holder(Rewriter[_Held]):
    """Gives the same commands, none of which starts before the gate opens."""

    def __init__(self, in_order: bool) -> None:
        super().__init__(_Held())
        self.in_order = in_order

    def take(self, step: Step) -> None:
        if not isinstance(step, Command) or step.queue in self.state.queues:
            self.steps.append(step)
            return
        if isinstance(step, Launch) and step.count > 1:
            self.steps.append(replace(step, count=1, event=None, after=(GATE,)))
            self.steps.append(replace(step, count=step.count - 1))
        else:
            self.steps.append(replace(step, after=(*step.after, GATE)))
        if self.in_order:
            self.state.queues.add(step.queue)


STRATEGY = Gated
