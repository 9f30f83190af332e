"""A sequence's steps as users write them. Here they are instructions, since a script has steps."""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from typing import Any

from runner.errors import BadKey, suggest
from runner.keys.fields import key
from runner.keys.numerals import to_number
from runner.keys.trees import Tree

VERBS = (
    *("write", "read", "map", "unmap", "launch", "flush", "finish"),
    *("wait", "poll", "idle", "mark", "repeat"),
)
KEY = "sequence.steps"
COMMAND = ("queue", "event", "after")
OPTIONS = {
    **dict.fromkeys(("write", "read", "map"), (*COMMAND, "blocking")),
    "unmap": COMMAND,
    "launch": (*COMMAND, "bind"),
    "repeat": ("steps",),
}


@dataclass(frozen=True)
class Instruction:
    """One entry of `sequence.steps`: a verb, its value and its options."""

    do: str = key(MISSING, "The verb", choices=VERBS, internal=True)
    what: str | None = key(None, "The verb's value", internal=True)
    queue: str = key("main", "Any name; each name is a queue")
    blocking: bool | None = key(None, "By default `read` and `map` block, and `write` does not")
    event: str | None = key(None, "A name for this command, for `wait`, `poll` and `after`")
    after: tuple[str, ...] = key((), "Events that this command waits for")
    bind: dict[str, str] = key(dict, "For `launch`: argument to buffer")
    steps: tuple["Instruction", ...] = key((), "For `repeat`")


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


def unrolled(steps: tuple[Instruction, ...], parent: str = "") -> Iterator[tuple[str, Instruction]]:
    for number, step in enumerate(steps, 1):
        if step.do == "repeat":
            for _ in range(_times(step, f"{parent}{number}")):
                yield from unrolled(step.steps, f"{parent}{number}.")
        else:
            yield f"{parent}{number}", step


def _times(step: Instruction, position: str) -> int:
    times = to_number(step.what)
    if times is None or times < 1 or times % 1:
        raise refuse(position, f"cannot repeat {step.what} times. Give a whole number from 1.")
    return int(times)


def count_steps(steps: tuple[Instruction, ...], parent: str = "") -> int:
    return sum(
        _times(step, f"{parent}{n}") * count_steps(step.steps, f"{parent}{n}.") if step.steps else 1
        for n, step in enumerate(steps, 1)
    )


def is_blocking(step: Instruction) -> bool:
    return step.do in ("read", "map") if step.blocking is None else step.blocking
