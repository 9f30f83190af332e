"""SYCL's side of each step, as dpctl calls. steps.c makes the same calls from C."""

import ctypes
from functools import partial
from typing import Any

import dpctl

from runner.backends.actions import Action, LaneState, Operands, keeping
from runner.backends.objects import Memory
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Collect,
    Finish,
    Flush,
    Launch,
    Place,
    Poll,
    Status,
    Step,
    Transfer,
    Wait,
    Write,
)

COMPLETE = dpctl.event_status_type.complete


def actions_for(placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
    match placed.step:
        case Launch(count=count) if kernel := on.kernel:
            sizes = list(kernel.global_size), list(kernel.local_size) or None
            submit = partial(on.queue.submit_async, kernel.binding, list(kernel.arguments), *sizes)
            return [*[submit] * (count - 1), keeping(submit, placed, lane, "dEvents")]
        case Transfer() as step if on.memory:
            return [keeping(_copy(step, on.queue, on.memory), placed, lane, "dEvents")]
        case Flush():  # SYCL has none
            return []
        case Finish():
            return [on.queue.wait]
    return [_event_action(placed, lane)]


def _copy(step: Transfer, queue: Any, memory: Memory) -> Action:
    ends = memory.at(Place.INCOMING).view("u1"), memory.binding
    if isinstance(step, Write):
        ends = memory.binding, memory.at(Place.OUTGOING).view("u1")
    copy = partial(queue.memcpy_async, *ends, memory.nbytes)

    def copy_and_wait(**after: Any) -> Any:
        event = copy(**after)
        event.wait()
        return event

    return copy_and_wait if step.blocking else copy


def _event_action(placed: PlacedStep, lane: LaneState) -> Action:
    events, after, row, column = lane.events, placed.after, lane.row, placed.column

    def wait() -> None:
        for slot in after:
            events[slot].wait()

    def poll() -> None:
        for slot in after:
            while events[slot].execution_status != COMPLETE:
                pass

    def status() -> None:
        row[column] = events[after[0]].execution_status == COMPLETE

    def collect() -> None:
        event = events[after[0]]
        stamps = event.profiling_info_submit, event.profiling_info_start, event.profiling_info_end
        row[column + 1 : column + 4] = [ctypes.c_int64(stamp).value for stamp in stamps]

    actions: dict[type[Step], Action] = {Wait: wait, Poll: poll, Status: status, Collect: collect}
    return actions[type(placed.step)]
