"""OpenCL's side of each step, as pyopencl calls. steps.c makes the same calls from C."""

import ctypes
import queue
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from runner.backends.actions import Action, LaneState, Operands, allocating, keeping, when_due
from runner.backends.objects import BoundArgument, Memory, as_words
from runner.backends.opencl import usm
from runner.backends.opencl.extensions import command, error_name
from runner.backends.opencl.memories import at_offset, image_copy
from runner.errors import DriverError, Unsupported
from runner.script.buffers import Array
from runner.script.layout import PlacedStep
from runner.script.steps import (
    Allocation,
    Barrier,
    Callback,
    Collect,
    Copy,
    Fill,
    Finish,
    Flush,
    Gate,
    HostTask,
    HostTransfer,
    Launch,
    Map,
    Open,
    Poll,
    Prefetch,
    Recording,
    Replay,
    SetArgument,
    Status,
    Step,
    Transfer,
    Unmap,
    Wait,
    Write,
)

COMPLETE = cl.command_execution_status.COMPLETE
STAMPS = [getattr(cl.profiling_info, name) for name in ("QUEUED", "SUBMIT", "START", "END")]


def actions_for(placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
    def kept(enqueue: Action) -> Action:
        return keeping(enqueue, placed, lane, "wait_for")

    match placed.step:
        case Launch(count=count) if on.kernel:
            kernel = on.kernel
            sizes = kernel.global_size, kernel.local_size or None, kernel.global_offset or None
            launch = partial(cl.enqueue_nd_range_kernel, on.queue, kernel.binding, *sizes)
            return [*[launch] * (count - 1), kept(launch)]
        case Replay() | Recording():
            raise Unsupported("pyopencl has no command buffers: use engine=native")
        case SetArgument(index=index) if on.kernel and on.memory:
            return [partial(_pass_new_memory, on.kernel.binding, index, on.memory)]
        case SetArgument(index=index) if on.kernel:
            return [argument_setter(on.kernel.binding, index, on.kernel.arguments[index])]
        case Transfer() | Fill() | Copy() as step:
            return [kept(when_due(partial(_on_memory, step, on), on))]
        case Allocation() as step if on.memory:
            return [allocating(step, on.memory, on.queue)]
        case HostTask(nanoseconds):
            time, nothing = ctypes.pointer(ctypes.c_int64(nanoseconds)), ctypes.c_void_p()
            given = ctypes.c_void_p(on.task), time, ctypes.c_size_t(ctypes.sizeof(time.contents))
            no_buffers = ctypes.c_uint32(), nothing, nothing
            return [kept(command(on.queue, "clEnqueueNativeKernel", *given, *no_buffers))]
        case Barrier():
            return [kept(partial(cl.enqueue_barrier, on.queue))]
        case Gate():
            return [kept(partial(cl.UserEvent, on.queue.context))]
        case Flush():
            return [on.queue.flush]
        case Finish():
            return [on.queue.finish]
    return [_event_action(placed, lane)]


def argument_setter(kernel: Any, index: int, argument: BoundArgument) -> Action:
    if argument.code == usm.CODE:
        return usm.argument_setter(kernel, index, argument.value)
    return partial(kernel.set_arg, index, argument.value)


def _pass_new_memory(kernel: Any, index: int, memory: Memory) -> None:
    if memory.code == usm.CODE:
        usm.argument_setter(kernel, index, memory.handle)()
    else:
        kernel.set_arg(index, memory.binding)


def _on_memory(step: Transfer | Fill | Copy, on: Operands) -> Action:
    assert on.memory
    match step:
        case HostTransfer() if on.host is not None:
            return _host_transfer(step, on.queue, on.memory, on.host)
        case Prefetch():
            return _prefetch(step, on.queue, on.memory)
        case Transfer():
            return _mapping(step, on.queue, on.memory)
        case Fill() if on.host is not None:
            return _fill(step, on.queue, on.memory, on.host)
        case Copy() if on.target:
            return _copy(step, on.queue, on.memory, on.target)
    raise NotImplementedError(type(step).__name__)


def _prefetch(step: Prefetch, on: Any, memory: Memory) -> Action:
    flags = cl.mem_migration_flags.HOST if step.to_host else 0
    if memory.code == usm.CODE:
        return usm.migrate(on, memory.handle, memory.nbytes, flags)
    if memory.is_pointer:
        return partial(cl.enqueue_svm_migrate_mem, on, [at_offset(memory, 0, memory.nbytes)], flags)
    return partial(cl.enqueue_migrate_mem_objects, on, [memory.binding], flags)


def _corner(offset: int, pitch: int) -> tuple[int, int]:
    return offset % pitch, offset // pitch


def _host_transfer(step: HostTransfer, on: Any, memory: Memory, host: Array) -> Action:
    is_write, device = isinstance(step, Write), memory.binding
    if memory.code == usm.CODE:
        there, here = memory.handle + step.offset, host.ctypes.data
        to, source = (there, here) if is_write else (here, there)
        return usm.copy(on, to, source, host.size, step.blocking)
    place: dict[str, Any] = {"dst_offset" if is_write else "src_offset": step.offset}
    if step.pitch:
        place = {"buffer_origin": _corner(step.offset, step.pitch), "host_origin": (0, 0)}
        place |= {"buffer_pitches": (step.pitch,), "host_pitches": (step.other_pitch,)}
        place["region"] = step.nbytes, step.rows
    elif memory.is_pointer:
        device, place = at_offset(memory, step.offset, host.size), {}
    elif memory.region:
        return partial(image_copy(on, memory, host, is_write), is_blocking=step.blocking)
    ends = (device, host) if is_write else (host, device)
    return partial(cl.enqueue_copy, on, *ends, is_blocking=step.blocking, **place)


def _fill(step: Fill, on: Any, memory: Memory, pattern: Array) -> Action:
    if memory.code == usm.CODE:
        start = memory.handle + step.offset
        return usm.fill(on, start, pattern.ctypes.data, pattern.size, step.nbytes)
    if memory.is_pointer:
        part = at_offset(memory, step.offset, step.nbytes)
        return partial(cl.enqueue_svm_memfill, on, part, pattern)
    return partial(cl.enqueue_fill_buffer, on, memory.binding, pattern, step.offset, step.nbytes)


def _copy(step: Copy, on: Any, source: Memory, target: Memory) -> Action:
    if source.code == usm.CODE:
        ends = target.handle + step.target_offset, source.handle + step.offset
        return usm.copy(on, *ends, step.nbytes, blocking=False)
    if source.is_pointer:
        to = at_offset(target, step.target_offset, step.nbytes)
        part = at_offset(source, step.offset, step.nbytes)
        return partial(cl.enqueue_copy, on, to, part, is_blocking=False)
    place: dict[str, Any] = {"src_offset": step.offset, "dst_offset": step.target_offset}
    place["byte_count"] = step.nbytes
    if step.pitch:
        place = {"src_origin": _corner(step.offset, step.pitch), "src_pitches": (step.pitch,)}
        place["dst_origin"] = _corner(step.target_offset, step.other_pitch)
        place |= {"dst_pitches": (step.other_pitch,), "region": (step.nbytes, step.rows)}
    return partial(cl.enqueue_copy, on, target.binding, source.binding, **place)


def _mapping(step: Transfer, on: Any, memory: Memory) -> Action:
    target = at_offset(memory, 0, memory.nbytes) if memory.is_pointer else memory.binding
    blocking = step.blocking
    flags = int(step.flags) if isinstance(step, Map) else 0

    def map_buffer(wait_for: Any = None) -> Any:
        mapped, event = cl.enqueue_map_buffer(
            on,
            target,
            flags,
            0,
            (memory.nbytes,),
            np.uint8,
            wait_for=wait_for,
            is_blocking=blocking,
        )
        memory.view, memory.mapping = as_words(mapped), mapped.base
        return event

    def map_svm(wait_for: Any = None) -> Any:
        memory.mapping = target.map(on, flags, is_blocking=blocking, wait_for=wait_for)
        memory.view = as_words(target.mem)
        return memory.mapping.event

    def unmap(wait_for: Any = None) -> Any:
        return memory.mapping.release(on, wait_for)

    return unmap if isinstance(step, Unmap) else map_svm if memory.is_pointer else map_buffer


def _event_action(placed: PlacedStep, lane: LaneState) -> Action:
    events, after, row, column = lane.events, placed.after, lane.row, placed.column
    statuses: queue.SimpleQueue[int] = queue.SimpleQueue()

    def checked(status: int) -> int:
        if status < 0:
            raise DriverError(f"a command failed: {error_name(status)}")
        return status

    def wait() -> None:
        cl.wait_for_events([events[slot] for slot in after])

    def poll() -> None:
        for slot in after:
            while checked(events[slot].command_execution_status) != COMPLETE:
                pass

    def callback() -> None:
        for slot in after:
            events[slot].set_callback(COMPLETE, statuses.put)
        for _ in after:
            checked(statuses.get())

    def open_gate() -> None:
        events[after[0]].set_status(COMPLETE)

    def status() -> None:
        row[column] = checked(events[after[0]].command_execution_status) == COMPLETE

    def collect() -> None:
        for offset, stamp in enumerate(STAMPS if events[after[0]] else ()):  # unless jumped over
            try:
                row[column + offset] = ctypes.c_int64(
                    events[after[0]].get_profiling_info(stamp)
                ).value
            except cl.Error:
                row[column + offset] = 0

    actions: dict[type[Step], Action] = {Wait: wait, Poll: poll, Callback: callback}
    actions |= {Open: open_gate, Status: status, Collect: collect}
    return actions[type(placed.step)]
