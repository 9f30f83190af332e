"""Reads a user's sequence, and refuses one that cannot run, naming the step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from runner.config.schema import MAX_STEPS, VERBS, Config, Kernel, Step
from runner.config.typed import Tree, to_number
from runner.errors import BadKey, suggest

KEY = "sequence.steps"
COMMAND = ("queue", "event", "after")
OPTIONS = {
    **dict.fromkeys(("write", "read", "map"), (*COMMAND, "blocking")),
    "unmap": COMMAND,
    "launch": (*COMMAND, "bind"),
    "repeat": ("steps",),
}


def _refuse(position: str, problem: str) -> BadKey:
    return BadKey(KEY, f"step {position}: {problem}")


def normalise_steps(steps: Any, parent: str = "") -> list[Tree]:
    """`- read: out` becomes `{do: read, what: out}`."""
    if not isinstance(steps, list) or not steps:
        raise BadKey(KEY, "takes a list with at least one step. Start each with `- `.")
    normal = []
    for number, given in enumerate(steps, 1):
        position = f"{parent}{number}"
        step = given if isinstance(given, dict) and given else {str(given): None}
        verb = next((name for name in step if name in VERBS), next(iter(step)))
        if verb not in VERBS:
            raise _refuse(position, f"unknown step {verb!r}. {suggest(verb, VERBS)}")
        options = {name: value for name, value in step.items() if name != verb}
        for name in options.keys() - OPTIONS.get(verb, ()):
            raise _refuse(
                position, f"{verb} takes no {name}. {suggest(name, OPTIONS.get(verb, ()))}"
            )
        if verb == "repeat":
            options["steps"] = normalise_steps(options.get("steps"), position + ".")
        normal.append({"do": verb, "what": step[verb], **options})
    return normal


def unrolled(steps: tuple[Step, ...], parent: str = "") -> Iterator[tuple[str, Step]]:
    for number, step in enumerate(steps, 1):
        if step.do == "repeat":
            for _ in range(_times(step, f"{parent}{number}")):
                yield from unrolled(step.steps, f"{parent}{number}.")
        else:
            yield f"{parent}{number}", step


def _times(step: Step, position: str) -> int:
    times = to_number(step.what)
    if times is None or times < 1 or times % 1:
        raise _refuse(position, f"cannot repeat {step.what} times. Give a whole number from 1.")
    return int(times)


def _count(steps: tuple[Step, ...], parent: str = "") -> int:
    return sum(
        _times(step, f"{parent}{n}") * _count(step.steps, f"{parent}{n}.") if step.steps else 1
        for n, step in enumerate(steps, 1)
    )


def is_blocking(step: Step) -> bool:
    return step.do in ("read", "map") if step.blocking is None else step.blocking


def kernel_named(config: Config, name: str | None) -> Kernel:
    return next((kernel for kernel in config.kernels if kernel.name == name), config.kernel)


def buffers_of(kernel: Kernel, bind: dict[str, str]) -> dict[str, str]:
    """Each buffer argument's buffer."""
    return {a.name: bind.get(a.name, a.name) for a in kernel.args if a.kind == "buffer"}


def check_bindings(
    config: Config, uses: list[tuple[str, Kernel, dict[str, str]]], key: str
) -> None:
    shapes = {buffer.name: (buffer.type, buffer.length) for buffer in config.sequence.buffers}
    for place, kernel, bind in uses:
        buffers = buffers_of(kernel, bind)
        for name in bind.keys() - buffers.keys():
            raise BadKey(
                key, f"{place}: {kernel.name} has no buffer {name}. {suggest(name, buffers)}"
            )
        for argument in kernel.args:
            shape, buffer = (argument.type, argument.length), buffers.get(argument.name)
            if buffer and shapes.setdefault(buffer, shape) != shape:
                problem = f"buffer {buffer} is {shapes[buffer]} elsewhere and {shape} here"
                raise BadKey(key, f"{place}: {problem}. Bind it to a buffer of its own.")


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

    def complete(self, commands: list[int]) -> None:
        while commands:
            _, _, earlier = self.pending.pop(commands.pop(), ("", "", []))
            commands += earlier

    def event(self, name: str, position: str) -> int:
        if name not in self.events:
            raise _refuse(position, f"no earlier step has `event: {name}`. Add it to a command.")
        return self.events[name]

    def command(self, index: int, position: str, step: Step, used: list[str]) -> None:
        for buffer in used:
            if buffer not in self.buffers:
                raise _refuse(
                    position, f"unknown buffer {buffer!r}. {suggest(buffer, self.buffers)}"
                )
            if step.do == "unmap" and self.mapped.pop(buffer, None) is None:
                raise _refuse(position, f"{buffer} is not mapped. Add `map: {buffer}` before it.")
            if buffer in self.mapped:
                raise _refuse(position, f"{buffer} is mapped. Add `unmap: {buffer}` before it.")
            if step.do == "map":
                self.mapped[buffer] = position
        earlier = [self.event(name, position) for name in step.after]
        if self.in_order and step.queue in self.last:
            earlier.append(self.last[step.queue])
        self.pending[index], self.last[step.queue] = (position, step.queue, earlier), index
        if step.event:
            self.events[step.event] = index
        if is_blocking(step) and step.do != "write":  # that may return before the device has it
            self.complete([index])

    def host_step(self, position: str, step: Step) -> None:
        what = step.what or ""
        if step.do in ("flush", "finish") and what and what not in self.queues:
            raise _refuse(position, f"no command uses queue {what!r}. {suggest(what, self.queues)}")
        if step.do == "finish":
            self.complete([i for i, (_, queue, _) in self.pending.items() if what in ("", queue)])
        elif step.do in ("wait", "poll"):
            if not what and not self.last:
                raise _refuse(position, "there is nothing to wait for. Put a command before it.")
            self.complete([self.event(what, position) if what else max(self.last.values())])
        elif step.do == "idle" and ((us := to_number(what)) is None or not 0 <= us <= 1e8):
            raise _refuse(position, f"cannot idle for {what!r}. Give microseconds, up to 1e8.")
        elif step.do == "mark":
            if not (what.isidentifier() and what.isascii()) or what in self.marks:
                raise _refuse(position, "give each mark its own ASCII name, outside any repeat.")
            self.marks.add(what)


def check_sequence(config: Config) -> None:
    if _count(config.sequence.steps) > MAX_STEPS:
        raise BadKey(KEY, f"unrolls past the limit of {MAX_STEPS:,} steps. Repeat less.")
    steps = list(unrolled(config.sequence.steps))
    launches = {p: (kernel_named(config, s.what), s.bind) for p, s in steps if s.do == "launch"}
    check_bindings(config, [(f"step {p}", *use) for p, use in launches.items()], KEY)
    uses = {position: list(buffers_of(*use).values()) for position, use in launches.items()}
    buffers = {buffer.name for buffer in config.sequence.buffers}
    buffers.update(buffers_of(config.kernel, {}), *uses.values())
    queues = {step.queue for _, step in steps if step.do in OPTIONS}
    progress = _Progress(config.queue.name == "in_order", buffers, queues)
    for index, (position, step) in enumerate(steps):
        if step.do in OPTIONS:
            progress.command(index, position, step, uses.get(position, [step.what or ""]))
        else:
            progress.host_step(position, step)
    for buffer, position in progress.mapped.items():
        raise _refuse(position, f"{buffer} stays mapped. Add `unmap: {buffer}` after it.")
    for position, _, _ in progress.pending.values():
        raise _refuse(
            position, "nothing waits for it. End with `finish`, or order it with `after`."
        )
