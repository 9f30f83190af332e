"""Reads a user's sequence, and binds its and a graph's kernels to buffers."""

from collections.abc import Iterator
from typing import Any

from runner.config.numerals import to_number
from runner.config.schema import VERBS, Config, Kernel, Step
from runner.config.typed import Tree
from runner.errors import BadKey, suggest

KEY = "sequence.steps"
COMMAND = ("queue", "event", "after")
OPTIONS = {
    **dict.fromkeys(("write", "read", "map"), (*COMMAND, "blocking")),
    "unmap": COMMAND,
    "launch": (*COMMAND, "bind"),
    "repeat": ("steps",),
}


def refuse(position: str, problem: str) -> BadKey:
    return BadKey(KEY, f"step {position}: {problem}")


def normalise_steps(steps: Any, parent: str = "") -> list[Tree]:
    """`- read: out` becomes `{do: read, what: out}`."""
    if not isinstance(steps, list) or not steps:
        if parent:
            raise refuse(parent[:-1], "has no steps. Write `{repeat: 3, steps: [launch, finish]}`.")
        raise BadKey(KEY, "takes a list with at least one step. Start each with `- `.")
    normal = []
    for number, given in enumerate(steps, 1):
        position = f"{parent}{number}"
        step = given if isinstance(given, dict) and given else {str(given): None}
        verb = next((name for name in step if name in VERBS), next(iter(step)))
        if verb not in VERBS:
            raise refuse(position, f"unknown step {verb!r}. {suggest(verb, VERBS)}")
        options = {name: value for name, value in step.items() if name != verb}
        for name in options.keys() - OPTIONS.get(verb, ()):
            raise refuse(
                position, f"{verb} takes no {name}. {suggest(name, OPTIONS.get(verb, ()))}"
            )
        if isinstance(step[verb], dict | list):
            raise refuse(position, f"{verb} takes one value. Put options beside it, not under it.")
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
        raise refuse(position, f"cannot repeat {step.what} times. Give a whole number from 1.")
    return int(times)


def count_steps(steps: tuple[Step, ...], parent: str = "") -> int:
    return sum(
        _times(step, f"{parent}{n}") * count_steps(step.steps, f"{parent}{n}.") if step.steps else 1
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
