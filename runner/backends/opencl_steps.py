"""OpenCL's side of each step: addresses for the C loop, and pyopencl calls for Python's."""

import ctypes
import queue
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from runner.backends.base import Action, EventTable, Memory, Operands, as_words, keeping, launches
from runner.backends.opencl_devices import LOADER
from runner.backends.opencl_extensions import address_of, error_name
from runner.errors import DriverError, Unsupported
from runner.script.layout import Slotted
from runner.script.steps import Op, Step

# In the order of `struct opencl_calls`.
CALLS = (
    *("clEnqueueNDRangeKernel", "clEnqueueWriteBuffer", "clEnqueueReadBuffer"),
    *("clEnqueueMapBuffer", "clEnqueueUnmapMemObject"),
    *("clEnqueueSVMMemcpy", "clEnqueueSVMMap", "clEnqueueSVMUnmap"),
    *("clFlush", "clFinish", "clWaitForEvents", "clGetEventInfo", "clGetEventProfilingInfo"),
    *("clSetEventCallback", "clCreateUserEvent", "clSetUserEventStatus", "clReleaseEvent"),
)
COMPLETE = cl.command_execution_status.COMPLETE
STAMPS = [getattr(cl.profiling_info, name) for name in ("QUEUED", "SUBMIT", "START", "END")]


def native_calls(device: Any) -> list[int | None]:
    core = [ctypes.cast(getattr(LOADER, name), ctypes.c_void_p).value for name in CALLS]
    return [*core, address_of(device, "clEnqueueCommandBufferKHR")]


def python_actions(slotted: Slotted, on: Operands, table: EventTable) -> list[Action]:
    step = slotted.step
    if step.op is Op.REPLAY:
        raise Unsupported("pyopencl has no command buffers: use engine=native")
    if on.kernel:
        sizes = on.kernel.global_size, on.kernel.local_size or None
        launch = partial(cl.enqueue_nd_range_kernel, on.queue, on.kernel.binding, *sizes)
        return launches(launch, slotted, table, "wait_for")
    if on.memory:
        return [keeping(_transfer(step, on.queue, on.memory), slotted, table, "wait_for")]
    if step.op is Op.GATE:
        return [keeping(partial(cl.UserEvent, on.queue.context), slotted, table, "wait_for")]
    if step.op in (Op.FLUSH, Op.FINISH):
        return [on.queue.flush if step.op is Op.FLUSH else on.queue.finish]
    return [_event_action(slotted, table)]


def _transfer(step: Step, on: Any, memory: Memory) -> Any:
    target, blocking = memory.binding, step.blocking
    if memory.is_pointer:
        target = cl.SVM(memory.binding.mem[: memory.nbytes])
    if step.op is Op.WRITE:
        return partial(cl.enqueue_copy, on, target, memory.source, is_blocking=blocking)
    if step.op is Op.READ:
        return partial(cl.enqueue_copy, on, memory.landing, target, is_blocking=blocking)

    def map_buffer(wait_for: Any = None) -> Any:
        mapped, event = cl.enqueue_map_buffer(
            on,
            target,
            step.value,
            0,
            (memory.nbytes,),
            np.uint8,
            wait_for=wait_for,
            is_blocking=blocking,
        )
        memory.view, memory.mapping = as_words(mapped), mapped.base
        return event

    def map_svm(wait_for: Any = None) -> Any:
        memory.mapping = target.map(on, step.value, is_blocking=blocking, wait_for=wait_for)
        memory.view = as_words(target.mem)
        return memory.mapping.event

    def unmap(wait_for: Any = None) -> Any:
        return memory.mapping.release(on, wait_for)

    return unmap if step.op is Op.UNMAP else map_svm if memory.is_pointer else map_buffer


def _event_action(slotted: Slotted, table: EventTable) -> Action:
    events, after, row, column = table.events, slotted.after, table.row, slotted.column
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
        for offset, stamp in enumerate(STAMPS):
            try:
                row[column + offset] = ctypes.c_int64(
                    events[after[0]].get_profiling_info(stamp)
                ).value
            except cl.Error:
                row[column + offset] = 0

    actions = {Op.WAIT: wait, Op.POLL: poll, Op.CALLBACK: callback, Op.OPEN: open_gate}
    return (actions | {Op.STATUS: status, Op.COLLECT: collect})[slotted.step.op]
