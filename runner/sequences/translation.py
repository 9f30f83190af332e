"""Turns a checked sequence into a script."""

from collections.abc import Iterable
from dataclasses import replace

from runner.arguments.buffer import BufferArgument
from runner.config.schema import Config
from runner.script.buffers import Buffer, Call
from runner.script.layout import USERS_MARK
from runner.script.parts import bind, nanoseconds
from runner.script.script import Lane, Script
from runner.script.steps import (
    Command,
    Finish,
    Flush,
    Launch,
    Map,
    Mark,
    Poll,
    Read,
    Sleep,
    Step,
    Transfer,
    Unmap,
    Wait,
    Write,
)
from runner.sequences.instructions import OPTIONS, Instruction, is_blocking, unrolled

TRANSFERS: dict[str, type[Transfer]] = {"write": Write, "read": Read, "map": Map, "unmap": Unmap}


class _Translation:
    """The steps so far."""

    def __init__(self, buffers: dict[str, Buffer], queues: list[str]) -> None:
        self.buffers = buffers
        self.queues = queues
        self.steps: list[Step] = []
        # The latest command, and the latest with each event's name, by their places in `steps`.
        self._commands: dict[int, Command] = {}
        self._latest: dict[str | None, int] = {}

    def command(self, given: Instruction, call: Call | None) -> None:
        queue = self.queues.index(given.queue)
        after = tuple(self._event_of(name, queue) for name in given.after)
        command: Command
        if call:
            command = Launch(call, queue=queue, after=after, name=call.kernel.name)
        else:
            name = given.what or ""
            command = TRANSFERS[given.do](name, is_blocking(given), queue=queue, after=after)
            self.buffers[name] = replace(self.buffers[name], has_host_copies=True)
        self._latest[None] = self._latest[given.event] = len(self.steps)
        self._commands[len(self.steps)] = command
        self.steps.append(command)

    def host_step(self, given: Instruction) -> None:
        what = given.what or None
        if given.do in ("flush", "finish"):
            named = [self.queues.index(what)] if what else range(len(self.queues))
            self.steps += [(Flush if given.do == "flush" else Finish)(queue=n) for n in named]
        elif given.do == "wait":
            self.steps.append(Wait(after=(self._kept(what),)))
        elif given.do == "poll":
            event = self._event_of(what, waiting_queue=None)
            self.steps.append(Poll(after=(event,)))
        elif given.do == "idle":
            self.steps.append(Sleep(nanoseconds(float(what or 0))))
        else:
            self.steps.append(Mark(f"{USERS_MARK}{what}"))

    def _kept(self, name: str | None) -> int:
        """Has a command keep its event, which is named by the command's place."""
        place = self._latest[name]
        self.steps[place] = replace(self._commands[place], event=place)
        return place

    def _event_of(self, name: str | None, waiting_queue: int | None) -> int:
        """For a wait that does not flush the command's queue by itself, and so may never end."""
        place = self._kept(name)
        if (queue := self._commands[place].queue) != waiting_queue:
            self.steps.append(Flush(queue=queue))
        return place


def translate(
    config: Config, instructions: tuple[Instruction, ...], declared: Iterable[BufferArgument]
) -> Script:
    given = list(unrolled(instructions))
    buffers = {buffer.name: Buffer(buffer, config.memory) for buffer in declared}
    calls = {
        position: bind(config.kernel_named(step.what), step.bind, config.memory, buffers)
        for position, step in dict(given).items()
        if step.do == "launch"
    }
    bind(config.kernel, {}, config.memory, buffers)
    queues = list(dict.fromkeys(step.queue for _, step in given if step.do in OPTIONS)) or ["main"]
    translation = _Translation(buffers, queues)
    for position, step in given:
        if step.do in OPTIONS:
            translation.command(step, calls.get(position))
        else:
            translation.host_step(step)
    return Script(buffers, [Lane(translation.steps)], len(queues))
