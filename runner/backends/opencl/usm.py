"""Intel's unified shared memory, cl_intel_unified_shared_memory, which pyopencl does not know."""

import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

import pyopencl as cl

from runner.backends.objects import ALIGNMENT
from runner.backends.opencl.extensions import check, function

CODE = -1  # of its memories and arguments, for steps.c
EVENTS = c_uint32, c_void_p, POINTER(c_void_p)
PARAMETERS = {
    "clEnqueueMemcpyINTEL": (c_uint32, c_void_p, c_void_p, c_size_t),
    "clEnqueueMemFillINTEL": (c_void_p, c_void_p, c_size_t, c_size_t),
}


class Allocation:
    """Some USM, which lasts as long as this object or an array that NumPy has made of it."""

    def __init__(self, context: Any, place: str, size: int) -> None:
        """`place` is device, host or shared."""
        device, name, error = context.devices[0], f"cl{place.title()}MemAllocINTEL", c_int()
        owners = [context.int_ptr] if place == "host" else [context.int_ptr, device.int_ptr]
        types = *[c_void_p] * len(owners), c_void_p, c_size_t, c_uint32, POINTER(c_int)
        self.address: int = function(device, name, c_void_p, *types)(
            *owners, None, size, ALIGNMENT, error
        )
        check(error.value, name)
        weakref.finalize(self, _free, context, self.address).atexit = False
        data = self.address, False
        self.__array_interface__ = {"data": data, "shape": (size,), "typestr": "|u1", "version": 3}


def _free(context: Any, address: int) -> None:
    """After a failed check a kernel may still be running, so this waits."""
    free = function(context.devices[0], "clMemBlockingFreeINTEL", c_int, c_void_p, c_void_p)
    free(context.int_ptr, address)


def argument_setter(kernel: Any, index: int, address: int) -> Callable[[], None]:
    name, handle = "clSetKernelArgMemPointerINTEL", kernel.int_ptr
    call = function(kernel.context.devices[0], name, c_int, c_void_p, c_uint32, c_void_p)
    return lambda: check(call(handle, index, address), name)


def copy(queue: Any, to: int, source: int, size: int, blocking: bool) -> Callable[..., Any]:
    return _command(queue, "clEnqueueMemcpyINTEL", blocking, to, source, size)


def fill(queue: Any, to: int, pattern: int, pattern_size: int, size: int) -> Callable[..., Any]:
    return _command(queue, "clEnqueueMemFillINTEL", to, pattern, pattern_size, size)


def _command(queue: Any, name: str, *arguments: int) -> Callable[..., Any]:
    """Like one of pyopencl's, it takes `wait_for` and returns an event."""
    call = function(queue.device, name, c_int, c_void_p, *PARAMETERS[name], *EVENTS)
    handle = queue.int_ptr

    def enqueue(wait_for: Sequence[Any] = ()) -> Any:
        event, count = c_void_p(), len(wait_for)
        earlier = (c_void_p * count)(*(other.int_ptr for other in wait_for)) if count else None
        check(call(handle, *arguments, count, earlier, byref(event)), name)
        return cl.Event.from_int_ptr(event.value, retain=False)

    return enqueue
