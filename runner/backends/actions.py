"""What a backend gets and gives when it turns a step into calls for the Python engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.backends.objects import BoundKernel, Memory
from runner.script.buffers import Array
from runner.script.layout import PlacedStep
from runner.script.steps import Alloc, Allocation, Launch, Transfer

LOOK_AGAIN_S = 0.1  # for a failure, in a wait that would not end with one
Action = Callable[[], object]


@dataclass(frozen=True)
class Operands:
    """The objects that a step names."""

    queue: Any  # the bindings' own
    kernel: BoundKernel | None
    memory: Memory | None  # also of a SetArgument step that passes newly allocated memory
    target: Memory | None = None  # of a copy
    host: Array | None = None  # the bytes that a write sends or a read fetches, or a fill's pattern
    recording: Any = None  # that it makes or replays
    event: Any = None  # the step's own, if the backend makes those beforehand
    task: int | None = None  # the C function of a host task, which takes its time's address


@dataclass(frozen=True)
class LaneState:
    """What one thread's actions share."""

    number: int
    events: list[Any]
    row: list[int]  # the sample's readings, which all lanes write to
    held: list[Any]  # until the sample's end, since dropping a transfer's event would wait for it

    def release(self) -> None:
        self.events[:] = [None] * len(self.events)


def when_due(prepare: Callable[[], Callable[..., Any]], on: Operands) -> Callable[..., Any]:
    """A command is prepared ahead, unless its memory is allocated inside the sample."""
    if any(memory and memory.recipe for memory in (on.memory, on.target)):
        return lambda **events: prepare()(**events)
    return prepare()


def allocating(step: Allocation, memory: Memory, queue: Any) -> Action:
    recipe = memory.recipe
    assert recipe

    def allocate() -> None:
        memory.binding, memory.handle = recipe.make(queue)

    def free() -> None:
        recipe.free(memory, queue)
        memory.binding, memory.handle = None, 0

    return allocate if isinstance(step, Alloc) else free


def keeping(
    command: Callable[..., Any], placed: PlacedStep, lane: LaneState, keyword: str
) -> Action:
    """Wraps a command so that it gets its wait list, under `keyword`, and its event is kept."""
    events, slot, after, step = lane.events, placed.event, placed.after, placed.step

    def run() -> None:
        event = command(**{keyword: [events[other] for other in after]}) if after else command()
        if slot is None:
            lane.held.append(event)
        else:
            events[slot] = event

    may_drop_event = isinstance(step, Launch) or (isinstance(step, Transfer) and step.blocking)
    return command if slot is None and not after and may_drop_event else run
