"""`waits=needed`: the host waits only where it has something to do, or is at the end."""

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.rewriting import Rewriter
from runner.script.script import Script
from runner.script.steps import (
    Command,
    Finish,
    Free,
    HostTransfer,
    Loop,
    Map,
    Pause,
    Read,
    SetArgument,
    Step,
    Write,
)
from runner.settings.schema import Config
from runner.strategies.shapes import (
    place_of,
    require_in_order,
    require_one_queue,
    steps_of,
    with_steps,
)

SETTING = "waits=needed"


def rewrite(script: Script, config: Config, setting: str) -> Script:
    steps = steps_of(script)
    require_one_queue(steps, setting)
    if free := next((step for step in loops.leaves(steps) if isinstance(step, Free)), None):
        problem = f"{setting} drops waits, and {place_of(free)} may need one of them"
        raise Unsupported(f"{problem}: add allocate=once")
    require_in_order(config, setting)
    dropper = _Dropper(config.access != "copy", script.unforeseen)
    fewer = dropper.take_all([*_unblocked(steps), _End()])
    if setting == SETTING and list(loops.without_loops(fewer)) == list(script.lanes[0].flat.timed):
        raise Unsupported(f"{SETTING} finds no wait that this loop could do without")
    return with_steps(script, fewer)


def _unblocked(steps: Sequence[Step]) -> Iterator[Step]:
    """A write need not block before another command, nor a read before another that blocks."""
    for step, following in itertools.pairwise([*steps, Step()]):
        first = next(loops.leaves([following]))
        is_certain = not (isinstance(following, Loop) and following.formulas)
        is_command = isinstance(first, Command | SetArgument)
        shares = _is_blocking_read(first) if isinstance(step, Read) else is_command
        if isinstance(step, Loop):
            yield replace(step, body=tuple(_unblocked(step.body)))
        elif isinstance(step, HostTransfer) and shares and is_certain:
            yield replace(step, blocking=False)
        else:
            yield step


def _is_blocking_read(step: Step) -> bool:
    return isinstance(step, Read) and step.blocking


class _End(Step):
    """Has the host wait for what is left."""


@dataclass
class _Waiting:
    """What the host has yet to wait for."""

    put_off: Finish | None = None
    has_asked: bool = False  # for data, which it is taken to use as soon as it has waited


class _Dropper(Rewriter[_Waiting]):
    """Puts each finish off until the next step shows whether anything needs it."""

    def __init__(self, writes_in_place: bool, unforeseen: Container[str | None]) -> None:
        super().__init__(_Waiting())
        self.writes_in_place = writes_in_place
        self.unforeseen = unforeseen

    def take(self, step: Step) -> None:
        state = self.state
        if isinstance(step, Finish):
            state.put_off = Finish(queue=step.queue, position=step.position)
            return
        if isinstance(step, Pause) and not state.has_asked and step.position not in self.unforeseen:
            self.steps.append(step)  # the host's own work, for which it needs nothing of the device
            return
        if state.put_off and self._needs_the_wait(step):
            self.steps.append(state.put_off)
            state.has_asked = False
        state.put_off = None
        if isinstance(step, Read | Map):
            state.has_asked = not step.blocking
        if not isinstance(step, _End):
            self.steps.append(step)

    def _needs_the_wait(self, step: Step) -> bool:
        if self.state.has_asked:
            return not _is_blocking_read(step)
        is_by_host = isinstance(step, Write) and self.writes_in_place
        is_by_host |= step.position in self.unforeseen
        return is_by_host or not isinstance(step, Command | SetArgument)
