"""Intel's unified shared memory, cl_intel_unified_shared_memory, which pyopencl does not know."""

import weakref
from collections.abc import Callable
from ctypes import POINTER, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from runner.backends.objects import ALIGNMENT
from runner.backends.opencl.extensions import check, command, function

CODE = -1  # of its memories and arguments, for steps.c
PLACES = "host", "device", "shared"  # as steps.c numbers them


class Allocation:
    """Some USM, which lasts as long as this object or an array that NumPy has made of it."""

    def __init__(self, context: Any, place: str, size: int) -> None:
        self.address = allocate(context, place, size)
        weakref.finalize(self, _free, context, self.address).atexit = False
        data = self.address, False
        self.__array_interface__ = {"data": data, "shape": (size,), "typestr": "|u1", "version": 3}


def allocate(context: Any, place: str, size: int) -> int:
    device, name, error = context.devices[0], f"cl{place.title()}MemAllocINTEL", c_int()
    owners = [context.int_ptr] if place == "host" else [context.int_ptr, device.int_ptr]
    types = *[c_void_p] * len(owners), c_void_p, c_size_t, c_uint32, POINTER(c_int)
    address: int = function(device, name, c_void_p, *types)(*owners, None, size, ALIGNMENT, error)
    check(error.value, name)
    return address


def free_unused(context: Any, address: int) -> None:
    free = function(context.devices[0], "clMemFreeINTEL", c_int, c_void_p, c_void_p)
    check(free(context.int_ptr, address), "clMemFreeINTEL")


def _free(context: Any, address: int) -> None:
    """After a failed check a kernel may still be running, so this waits."""
    free = function(context.devices[0], "clMemBlockingFreeINTEL", c_int, c_void_p, c_void_p)
    free(context.int_ptr, address)


def argument_setter(kernel: Any, index: int, address: int) -> Callable[[], None]:
    name, handle = "clSetKernelArgMemPointerINTEL", kernel.int_ptr
    call = function(kernel.context.devices[0], name, c_int, c_void_p, c_uint32, c_void_p)
    return lambda: check(call(handle, index, address), name)


def copy(queue: Any, to: int, source: int, size: int, blocking: bool) -> Callable[..., Any]:
    arguments = c_uint32(blocking), c_void_p(to), c_void_p(source), c_size_t(size)
    return command(queue, "clEnqueueMemcpyINTEL", *arguments)


def fill(queue: Any, to: int, pattern: int, pattern_size: int, size: int) -> Callable[..., Any]:
    arguments = c_void_p(to), c_void_p(pattern), c_size_t(pattern_size), c_size_t(size)
    return command(queue, "clEnqueueMemFillINTEL", *arguments)


def migrate(queue: Any, address: int, size: int, flags: int) -> Callable[..., Any]:
    arguments = c_void_p(address), c_size_t(size), c_uint64(flags)
    return command(queue, "clEnqueueMigrateMemINTEL", *arguments)
