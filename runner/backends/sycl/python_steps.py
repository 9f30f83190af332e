"""SYCL's side of each step, as dpctl calls. steps.c makes the same calls from C."""

import ctypes
import sys
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import dpctl
import dpctl.memory

from runner.backends.actions import Action, LaneState, Operands, allocating, keeping, when_due
from runner.backends.objects import BoundKernel, Memory
from runner.backends.sycl.capsules import INTERFACE, as_event
from runner.errors import DriverError
from runner.script.buffers import Array
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Allocation,
    Barrier,
    Collect,
    Copy,
    Fill,
    Finish,
    Flush,
    HostTransfer,
    Launch,
    Poll,
    Prefetch,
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
            submit = _launch(on.queue, kernel, *sizes)
            return [*[submit] * (count - 1), kept(submit)]
        case HostTransfer() | Copy() | Fill() | Prefetch() as step:
            return [kept(when_due(partial(_on_memory, step, on), on))]
        case Allocation() as step if on.memory:
            return [allocating(step, on.memory, on.queue)]
        case Barrier():
            return [kept(on.queue.submit_barrier, "dependent_events")]
        case SetArgument():  # each launch takes all its arguments
            return []
        case Flush():
            return [partial(FLUSH, on.queue.addressof_ref())]
        case Finish():
            return [on.queue.wait]
    return [_event_action(placed, lane)]


def _launch(queue: Any, kernel: BoundKernel, *sizes: object) -> Action:
    """An argument whose memory steps allocate has that Memory for its value."""
    values = [argument.value for argument in kernel.arguments]
    if not any(isinstance(value, Memory) for value in values):
        return partial(queue.submit_async, kernel.binding, values, *sizes)

    def submit(**events: Any) -> Any:
        present = [value.binding if isinstance(value, Memory) else value for value in values]
        return queue.submit_async(kernel.binding, present, *sizes, **events)

    return submit


def _on_memory(step: Step, on: Operands) -> Action:
    assert on.memory
    match step:
        case HostTransfer() if on.host is not None:
            return _host_transfer(step, on.queue, on.memory, on.host)
        case Copy(_, offset, size, _, target_offset) if on.target:
            ends = part_of(on.target, target_offset, size), part_of(on.memory, offset, size)
            return partial(on.queue.memcpy_async, *ends, size)
        case Fill(_, offset, size, pattern) if on.host is not None:
            is_wide = len(pattern) > ctypes.sizeof(ctypes.c_uint64)  # and so passed by its address
            value = on.host.ctypes.data if is_wide else int.from_bytes(pattern, sys.byteorder)
            asked = on.memory.handle + offset, value, size // len(pattern)
            return _through_c(f"Fill{8 * len(pattern)}", on.queue, *asked)
        case Prefetch():
            return _through_c("Prefetch", on.queue, on.memory.handle, on.memory.nbytes)
    raise NotImplementedError(type(step).__name__)


def _through_c(name: str, queue: Any, *arguments: int) -> Action:
    """dpctl has a fill and a prefetch that do not block only in its C interface."""
    function, reference = _queues_function(name, len(arguments)), queue.addressof_ref()

    def submit() -> Any:
        if not (made := function(reference, *arguments)):
            raise DriverError(f"{name.lower()} failed: the runtime refused it")
        event = as_event(made)
        DELETE_EVENT(made)
        return event

    return submit


@cache
def _queues_function(name: str, parameters: int) -> Any:
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_uint64] * parameters)
    return prototype((f"DPCTLQueue_{name}", INTERFACE))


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
