"""What the rewrites ask of a loop, and how they name the step that stands in the way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from runner.config.schema import Config
from runner.errors import Unsupported
from runner.script.script import Script
from runner.script.steps import (
    Add,
    Barrier,
    Command,
    Copy,
    DriverStep,
    Fill,
    Finish,
    Flush,
    HostTransfer,
    JumpIfWithin,
    Launch,
    Mark,
    Poll,
    Read,
    SetArgument,
    Sleep,
    Step,
    Transfer,
    Wait,
    Write,
)

VERBS: dict[type, str] = {Sleep: "idle", JumpIfWithin: "until"}
Work = Launch | Fill | Copy  # what the device does by itself


def place_of(step: Step) -> str:
    """As in "step 2.1 (read y)"."""
    name = step.name if isinstance(step, Command) else ""
    name = name or (step.buffer if isinstance(step, Transfer | Fill | Copy | JumpIfWithin) else "")
    verb = VERBS.get(type(step), type(step).__name__.lower())
    if step.position:
        return f"step {step.position} ({f'{verb} {name}'.strip()})"
    return f"the {verb} of {name}" if name else f"the {verb}"


def steps_of(script: Script) -> Sequence[Step]:
    return script.lanes[0].timed


def with_steps(script: Script, timed: Sequence[Step], after: Sequence[Step] = ()) -> Script:
    (lane,) = script.lanes
    return replace(script, lanes=[replace(lane, timed=timed, after=[*lane.after, *after])])


def require_one_queue(steps: Iterable[Step], config: Config, setting: str) -> None:
    if config.queue.name != "in_order":
        raise Unsupported(f"{setting} needs an in-order queue: use queue=in_order")
    commands = [step for step in steps if isinstance(step, Command)]
    for step in (step for step in commands if step.queue != commands[0].queue):
        problem = f"{setting} needs a single queue, and {place_of(step)} uses a second"
        raise Unsupported(
            f"{problem}: {'leave out its `queue`' if step.position else 'use queue.count=1'}"
        )


def require_direct_access(script: Script, config: Config, setting: str) -> None:
    transfers = (step for step in steps_of(script) if isinstance(step, HostTransfer))
    for step in transfers if config.access != "direct" else ():
        raise Unsupported(
            f"{setting} works on the data in place, and {place_of(step)} would go through the "
            "driver: use access=direct"
        )


@dataclass
class Request:
    """A loop in which the host only writes first and reads last."""

    writes: list[Write] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    # The user's marks, by the last of those three parts to have begun.
    marks: tuple[list[Mark], ...] = field(default_factory=lambda: ([], [], []))


def as_request(script: Script, setting: str) -> Request:
    request = Request()
    turn: Step | None = None  # the first step with which the host takes the results

    def refusal(step: Step) -> Unsupported:
        return Unsupported(
            f"{setting} leaves the host no part between the first command and the last, "
            f"and {place_of(step)} gives it one"
        )

    for step in steps_of(script):
        if isinstance(step, Mark):
            request.marks[2 if turn else bool(request.work)].append(step)
        elif isinstance(step, Write) and not (request.work or turn):
            request.writes.append(step)
        elif isinstance(step, Work):
            if turn:
                raise refusal(turn)
            request.work.append(step)
        elif isinstance(step, Read):
            request.reads.append(step)
            turn = turn or step
        elif isinstance(step, Finish | Wait | Poll):
            turn = turn or (step if request.work else None)
        elif not isinstance(step, Flush | Barrier | SetArgument | Add):
            raise refusal(step)
    return request


def awaited_events(steps: Iterable[Step]) -> set[object]:
    return {event for step in steps if isinstance(step, DriverStep) for event in step.after}
