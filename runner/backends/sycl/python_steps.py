"""SYCL's side of each step, as dpctl calls. steps.c makes the same calls from C."""

import ctypes
import sys
from functools import partial
from types import SimpleNamespace
from typing import Any

import dpctl
import dpctl.memory

from runner.backends.actions import Action, LaneState, Operands, keeping
from runner.backends.objects import Memory
from runner.backends.sycl.capsules import INTERFACE, as_event
from runner.errors import DriverError
from runner.script.buffers import Array
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Barrier,
    Collect,
    Copy,
    Fill,
    Finish,
    Flush,
    HostTransfer,
    Launch,
    Poll,
    SetArgument,
    Status,
    Step,
    Wait,
    Write,
)

COMPLETE = dpctl.event_status_type.complete
DELETE_EVENT = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("DPCTLEvent_Delete", INTERFACE))
# sycl::queue::khr_flush, which dpctl does not wrap. Level Zero may hold launches back without it.
FLUSH = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("_ZNK4sycl3_V15queue9khr_flushEv", INTERFACE))


def part_of(memory: Memory, offset: int, size: int) -> Any:
    """Some bytes of USM, as dpctl takes them."""
    whole = memory.binding.__sycl_usm_array_interface__
    part = whole | {"data": (memory.handle + offset, True), "shape": (size,)}
    return dpctl.memory.as_usm_memory(SimpleNamespace(__sycl_usm_array_interface__=part))


def actions_for(placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
    def kept(command: Action, keyword: str = "dEvents") -> Action:
        return keeping(command, placed, lane, keyword)

    match placed.step:
        case Launch(count=count) if kernel := on.kernel:
            sizes = list(kernel.global_size), list(kernel.local_size) or None
            arguments = [argument.value for argument in kernel.arguments]
            submit = partial(on.queue.submit_async, kernel.binding, arguments, *sizes)
            return [*[submit] * (count - 1), kept(submit)]
        case HostTransfer() as step if on.memory and on.host is not None:
            return [kept(_host_transfer(step, on.queue, on.memory, on.host))]
        case Copy(_, offset, size, _, target_offset) if on.memory and on.target:
            ends = part_of(on.target, target_offset, size), part_of(on.memory, offset, size)
            return [kept(partial(on.queue.memcpy_async, *ends, size))]
        case Fill() as step if on.memory and on.host is not None:
            return [kept(_fill(step, on.queue, on.memory, on.host))]
        case Barrier():
            return [kept(on.queue.submit_barrier, "dependent_events")]
        case SetArgument():  # each launch takes all its arguments
            return []
        case Flush():
            return [partial(FLUSH, on.queue.addressof_ref())]
        case Finish():
            return [on.queue.wait]
    return [_event_action(placed, lane)]


def _fill(step: Fill, queue: Any, memory: Memory, pattern: Array) -> Action:
    """dpctl has a fill that does not block only in its C interface."""
    pointer, word = ctypes.c_void_p, ctypes.c_uint64
    prototype = ctypes.CFUNCTYPE(pointer, pointer, pointer, word, ctypes.c_size_t)
    fill = prototype((f"DPCTLQueue_Fill{8 * pattern.size}", INTERFACE))
    is_wide = pattern.size > ctypes.sizeof(word)  # and so passed by its address
    value = pattern.ctypes.data if is_wide else int.from_bytes(step.pattern, sys.byteorder)
    arguments = queue.addressof_ref(), memory.handle + step.offset, value

    def submit() -> Any:
        if not (reference := fill(*arguments, step.nbytes // pattern.size)):
            raise DriverError("fill failed: the runtime refused it")
        event = as_event(reference)
        DELETE_EVENT(reference)
        return event

    return submit


def _host_transfer(step: HostTransfer, queue: Any, memory: Memory, host: Array) -> Action:
    device = part_of(memory, step.offset, host.size)
    ends = (device, host) if isinstance(step, Write) else (host, device)
    copy = partial(queue.memcpy_async, *ends, host.size)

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
        if (event := events[after[0]]) is None:  # a jump passed over the command
            return
        stamps = event.profiling_info_submit, event.profiling_info_start, event.profiling_info_end
        row[column + 1 : column + 4] = [ctypes.c_int64(stamp).value for stamp in stamps]

    actions: dict[type[Step], Action] = {Wait: wait, Poll: poll, Status: status, Collect: collect}
    return actions[type(placed.step)]
