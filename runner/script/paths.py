"""The ways through steps that jump, and what each step touches."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from runner.script.buffers import Buffer
from runner.script.steps import (
    Copy,
    Fill,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Step,
    Write,
    users_calls,
)

# What a sample of a script that jumps records: its launches, which of `endings` it came to, and how
# many loops ran out of passes.
LAUNCH_COUNT, ENDING, UNENDED = "launch count", "ending", "unended loops"


def follow(
    steps: Iterable[Step], jumps: Callable[[JumpIfWithin], bool] = lambda _: False
) -> Iterator[tuple[int, Step]]:
    """The steps that run, with their places. By default no loop ends early.

    `jumps` is asked once the caller has handled all the steps up to the one in question.
    """
    target: Hashable = None
    for index, step in enumerate(steps):
        if target is not None and not (isinstance(step, Label) and step.name == target):
            continue
        yield index, step
        target = None
        if isinstance(step, Jump) or (isinstance(step, JumpIfWithin) and jumps(step)):
            target = step.to


def without_jumps(steps: Iterable[Step]) -> list[Step]:
    """The way on which no loop ends early."""
    return [step for _, step in follow(steps) if not isinstance(step, Jump | JumpIfWithin | Label)]


class Touch(NamedTuple):
    """The bytes of a buffer that a command reads, writes or does both to."""

    buffer: str
    start: int
    stop: int
    access: str


def touches(step: Step, buffers: Mapping[str, Buffer]) -> list[Touch]:
    """What is read comes first. Helpers and maps are left out."""
    match step:
        case HostTransfer(buffer=name, offset=start, nbytes=nbytes):
            stop = start + (nbytes or buffers[name].nbytes)
            return [Touch(name, start, stop, "write" if isinstance(step, Write) else "read")]
        case Fill(name, start, nbytes):
            return [Touch(name, start, start + nbytes, "write")]
        case Copy(name, start, nbytes, target, target_start):
            written = Touch(target, target_start, target_start + nbytes, "write")
            return [Touch(name, start, start + nbytes, "read"), written]
    touched = []
    for call in dict.fromkeys(users_calls(step)):
        for argument in sorted(call.kernel.buffers, key=lambda a: a.access == "write"):
            name, start = call.buffers[argument.name], call.windows.get(argument.name, 0)
            touched.append(Touch(name, start, start + argument.nbytes, argument.access))
    return touched
