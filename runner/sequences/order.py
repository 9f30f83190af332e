"""Refuses a sequence that cannot run, or whose result would be left to chance."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.arguments.buffer import BufferArgument
from runner.config.bindings import Bind, buffers_of, check_bindings
from runner.config.schema import Config, Kernel
from runner.errors import BadKey, suggest
from runner.keys.limits import MAX_STEPS
from runner.keys.numerals import to_number
from runner.sequences.instructions import (
    KEY,
    OPTIONS,
    Instruction,
    count_steps,
    is_blocking,
    refuse,
    unrolled,
)


@dataclass
class _Progress:
    """What the host can know at each step."""

    in_order: bool
    buffers: set[str]
    queues: set[str]
    mapped: dict[str, str] = field(default_factory=dict)
    marks: set[str] = field(default_factory=set)
    events: dict[str, int] = field(default_factory=dict)
    last: dict[str, int] = field(default_factory=dict)
    pending: dict[int, tuple[str, str, list[int]]] = field(default_factory=dict)

    writer: dict[str, int] = field(default_factory=dict)
    readers: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    ordered: set[tuple[int, int]] = field(default_factory=set)

    def follows(self, later: int, first: int) -> bool:
        """Whether one pending command is sure to start after another has ended."""
        seen, front = set(), [later]
        while front:
            command = front.pop()
            if command == first or (command, first) in self.ordered:
                self.ordered.add((later, first))
                return True
            if command > first and command in self.pending and command not in seen:
                seen.add(command)
                front += self.pending[command][2]
        return False

    def check_races(self, index: int, position: str, used: dict[str, bool]) -> None:
        for buffer, writes in used.items():
            rivals = [
                self.writer.get(buffer, -1),
                *(self.readers.pop(buffer, []) if writes else []),
            ]
            for rival in (rival for rival in reversed(rivals) if rival in self.pending):
                is_behind = self.in_order and self.pending[rival][1] == self.pending[index][1]
                if not is_behind and not self.follows(index, rival):
                    problem = f"races with step {self.pending[rival][0]} on buffer {buffer}"
                    raise refuse(position, f"{problem}. Order them with `event` and `after`.")
            if writes:
                self.writer[buffer] = index
            else:
                self.readers[buffer].append(index)

    def complete(self, commands: list[int]) -> None:
        while commands:
            _, _, earlier = self.pending.pop(commands.pop(), ("", "", []))
            commands += earlier

    def event(self, name: str, position: str) -> int:
        if name not in self.events:
            raise refuse(position, f"no earlier step has `event: {name}`. Add it to a command.")
        return self.events[name]

    def command(self, index: int, position: str, step: Instruction, used: dict[str, bool]) -> None:
        """`used` says of each buffer whether the command writes it."""
        for buffer in used:
            if buffer not in self.buffers:
                raise refuse(
                    position, f"unknown buffer {buffer!r}. {suggest(buffer, self.buffers)}"
                )
            if step.do == "unmap" and self.mapped.pop(buffer, None) is None:
                raise refuse(position, f"{buffer} is not mapped. Add `map: {buffer}` before it.")
            if buffer in self.mapped:
                raise refuse(position, f"{buffer} is mapped. Add `unmap: {buffer}` before it.")
            if step.do == "map":
                self.mapped[buffer] = position
        earlier = [self.event(name, position) for name in step.after]
        if self.in_order and step.queue in self.last:
            earlier.append(self.last[step.queue])
        self.pending[index], self.last[step.queue] = (position, step.queue, earlier), index
        self.check_races(index, position, used)
        if step.event:
            self.events[step.event] = index
        if is_blocking(step) and step.do != "write":  # that may return before the device has it
            self.complete([index])

    def host_step(self, position: str, step: Instruction) -> None:
        what = step.what or ""
        if step.do in ("flush", "finish") and what and what not in self.queues:
            raise refuse(position, f"no command uses queue {what!r}. {suggest(what, self.queues)}")
        if step.do == "finish":
            self.complete([i for i, (_, queue, _) in self.pending.items() if what in ("", queue)])
        elif step.do in ("wait", "poll"):
            if not what and not self.last:
                raise refuse(position, "there is nothing to wait for. Put a command before it.")
            self.complete([self.event(what, position) if what else max(self.last.values())])
        elif step.do == "idle" and ((us := to_number(what)) is None or not 0 <= us <= 1e8):
            raise refuse(position, f"cannot idle for {what!r}. Give microseconds, up to 1e8.")
        elif step.do == "mark":
            if not (what.isidentifier() and what.isascii()) or what in self.marks:
                raise refuse(position, "give each mark its own ASCII name, outside any repeat.")
            self.marks.add(what)


def _uses(kernel: Kernel, bind: Bind) -> dict[str, bool]:
    buffers = buffers_of(kernel, bind)
    written = {buffers[a.name] for a in kernel.buffers if a.access != "read"}
    return {buffer: buffer in written for buffer in buffers.values()}


def check_sequence(
    config: Config, instructions: tuple[Instruction, ...], declared: Iterable[BufferArgument]
) -> int:
    """Returns the number of commands in a sample."""
    if count_steps(instructions) > MAX_STEPS:
        raise BadKey(KEY, f"unrolls past the limit of {MAX_STEPS:,} steps. Repeat less.")
    steps = list(unrolled(instructions))
    launches = {p: (config.kernel_named(s.what), s.bind) for p, s in steps if s.do == "launch"}
    check_bindings([(f"step {p}", *use) for p, use in launches.items()], KEY, declared)
    uses = {position: _uses(*use) for position, use in launches.items()}
    buffers = {buffer.name for buffer in declared}
    buffers.update(buffers_of(config.kernel, {}), *uses.values())
    queues = {step.queue for _, step in steps if step.do in OPTIONS}
    progress = _Progress(config.queue.name == "in_order", buffers, queues)
    for index, (position, step) in enumerate(steps):
        if step.do in OPTIONS:
            progress.command(
                index, position, step, uses.get(position, {step.what or "": step.do != "read"})
            )
        else:
            progress.host_step(position, step)
    for buffer, position in progress.mapped.items():
        raise refuse(position, f"{buffer} stays mapped. Add `unmap: {buffer}` after it.")
    for position, _, _ in progress.pending.values():
        raise refuse(position, "nothing waits for it. End with `finish`, or order it with `after`.")
    return sum(step.do in OPTIONS for _, step in steps)
