"""What the rewrites ask of a loop, and how they name the step that stands in the way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.buffers import Buffer
from runner.script.script import Script
from runner.script.steps import (
    Add,
    Allocation,
    Barrier,
    Command,
    Copy,
    Fill,
    Finish,
    Flush,
    HostTask,
    HostTransfer,
    JumpIfWithin,
    Label,
    Launch,
    Loop,
    Mark,
    NoteIndex,
    Pause,
    Poll,
    Prefetch,
    Read,
    SetArgument,
    Sleep,
    Step,
    Transfer,
    Wait,
    Write,
)
from runner.script.wrapper import ARGUMENT_PREFIX
from runner.settings.schema import Config

VERBS: dict[type, str] = {
    Sleep: "idle",
    Pause: "busy",
    JumpIfWithin: "until",
    HostTask: "host_task",
    NoteIndex: "compute",
}
Work = Launch | Fill | Copy  # what the device does by itself
Ordering = Flush | Barrier | SetArgument | Add | Label  # what gives the host no part of its own


def place_of(step: Step) -> str:
    """As in "step 2.1 (read y)"."""
    name = step.name if isinstance(step, Command) else ""
    if isinstance(step, Transfer | Fill | Copy | Allocation):
        name = name or step.buffer
    elif isinstance(step, JumpIfWithin) and not step.tests_scalar:
        name = step.buffer
    verb = VERBS.get(type(step), type(step).__name__.lower())
    if step.position:
        return f"step {step.position} ({f'{verb} {name}'.strip()})"
    return f"the {verb} of {name}" if name else f"the {verb}"


def steps_of(script: Script) -> Sequence[Step]:
    return script.lanes[0].timed


def with_steps(script: Script, timed: Sequence[Step], after: Sequence[Step] = ()) -> Script:
    (lane,) = script.lanes
    return replace(script, lanes=[replace(lane, timed=timed, after=[*lane.after, *after])])


def require_launches(steps: Iterable[Step], setting: str) -> list[Launch]:
    launches = [step for step in loops.leaves(steps) if isinstance(step, Launch)]
    if not launches:
        raise Unsupported(f"{setting} is for launches, and this loop has none")
    return launches


def require_known_arguments(
    launches: Iterable[Launch], buffers: Mapping[str, Buffer], setting: str, remedy: str = ""
) -> None:
    """For a strategy that fixes them before the sample."""
    for step in launches:
        if late := late_arguments(step, buffers):
            problem = f"{setting} fixes each argument before the sample"
            raise Unsupported(f"{problem}, and {place_of(step)} gets {late[0]}{remedy}")


def late_arguments(step: Launch, buffers: Mapping[str, Buffer]) -> list[str]:
    """Those that are known only as the sample runs, in words."""
    names = (part.removeprefix(ARGUMENT_PREFIX) for part in step.call.computed)
    allocated = (name for name in step.call.buffers.values() if not buffers[name].lasts)
    return [
        *(f"{name} from the host's arithmetic" for name in names),
        *(f"{name} from an `alloc`" for name in allocated),
    ]


def require_one_queue(steps: Iterable[Step], setting: str) -> None:
    commands = [step for step in loops.leaves(steps) if isinstance(step, Command)]
    if step := next((step for step in commands if step.queue != commands[0].queue), None):
        problem = f"{setting} needs a single queue, and {place_of(step)} uses a second"
        remedy = "leave out its `queue`" if step.position else "use queue.count=1"
        raise Unsupported(f"{problem}: {remedy}")


def require_in_order(config: Config, setting: str) -> None:
    if config.queue.name != "in_order":
        raise Unsupported(f"{setting} needs an in-order queue: use queue=in_order")


def require_direct_access(script: Script, config: Config, setting: str) -> None:
    transfers = (step for step in loops.leaves(steps_of(script)) if isinstance(step, HostTransfer))
    if config.access != "direct" and (step := next(transfers, None)):
        raise Unsupported(
            f"{setting} works on the data in place, and {place_of(step)} would go through the "
            "driver: use access=direct"
        )


@dataclass
class Request:
    """A loop in which the host only writes first and reads last."""

    writes: list[Write] = field(default_factory=list)
    work: list[Step] = field(default_factory=list)  # and loops of it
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

    for step in _with_only_loops_of_work(steps_of(script)):
        if isinstance(step, Mark):
            request.marks[2 if turn else bool(request.work)].append(step)
        elif isinstance(step, Write) and not (request.work or turn):
            request.writes.append(step)
        elif isinstance(step, Work | Loop):
            if turn:
                raise refusal(turn)
            request.work.append(step)
        elif isinstance(step, Read):
            request.reads.append(step)
            turn = turn or step
        elif isinstance(step, Finish | Wait | Poll):
            turn = turn or (step if request.work else None)
        elif isinstance(step, Prefetch | HostTask):
            raise Unsupported(
                f"{setting} takes only launches, fills and copies, and not {place_of(step)}"
            )
        elif not isinstance(step, Ordering):
            raise refusal(step)
    return request


def _with_only_loops_of_work(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        if not isinstance(step, Loop):
            yield step
        elif all(isinstance(inner, Work | Ordering) for inner in loops.leaves(step.body)):
            yield from loops.each_replaced([step], lambda s: [s] if isinstance(s, Work) else [])
        else:
            yield from _with_only_loops_of_work(loops.unrolled(step))
