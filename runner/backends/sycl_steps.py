"""SYCL's side of each step: addresses for the C loop, and dpctl calls for Python's."""

import ctypes
import functools
from functools import partial
from typing import Any

import dpctl

from runner.backends.base import Action, EventTable, Operands, keeping, launches
from runner.script.layout import Slotted
from runner.script.steps import Op

# In the order of `struct sycl_calls`.
CALLS = (
    *("Queue_SubmitRange", "Queue_SubmitNDRange", "Queue_Memcpy", "Queue_MemcpyWithEvents"),
    *("Queue_Wait", "Event_Wait", "Event_GetCommandExecutionStatus"),
    *(f"Event_GetProfilingInfo{stamp}" for stamp in ("Submit", "Start", "End")),
    "Event_Delete",
)
COMPLETE = dpctl.event_status_type.complete


@functools.cache
def native_calls() -> list[int | None]:
    # dpctl's extension module resolves to the copy of the interface library that it has loaded.
    library = ctypes.CDLL(dpctl._sycl_queue.__file__)
    return [ctypes.cast(library[f"DPCTL{name}"], ctypes.c_void_p).value for name in CALLS]


def python_actions(slotted: Slotted, on: Operands, table: EventTable) -> list[Action]:
    step, kernel, memory = slotted.step, on.kernel, on.memory
    if kernel:
        sizes = list(kernel.global_size), list(kernel.local_size) or None
        submit = partial(on.queue.submit_async, kernel.binding, list(kernel.arguments), *sizes)
        return launches(submit, slotted, table, "dEvents")
    if memory:
        assert memory.source is not None and memory.landing is not None
        source, landing = memory.source.view("u1"), memory.landing.view("u1")
        ends = (memory.binding, source) if step.op is Op.WRITE else (landing, memory.binding)
        copy = partial(on.queue.memcpy_async, *ends, memory.nbytes)

        def copy_and_wait(**after: Any) -> Any:
            event = copy(**after)
            event.wait()
            return event

        return [keeping(copy_and_wait if step.blocking else copy, slotted, table, "dEvents")]
    if step.op in (Op.FLUSH, Op.FINISH):
        return [] if step.op is Op.FLUSH else [on.queue.wait]
    return [_event_action(slotted, table)]


def _event_action(slotted: Slotted, table: EventTable) -> Action:
    events, after, row, column = table.events, slotted.after, table.row, slotted.column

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

    return {Op.WAIT: wait, Op.POLL: poll, Op.STATUS: status, Op.COLLECT: collect}[slotted.step.op]
