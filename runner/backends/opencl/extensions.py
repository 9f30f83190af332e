"""OpenCL calls that pyopencl has no binding for."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import pyopencl as cl

from runner.backends.objects import Handle
from runner.backends.opencl.devices import LOADER, command_buffers_version, query
from runner.errors import DriverError

MEM_LOCATION_HOST_NV = 1
QUEUE_PRIORITY, QUEUE_THROTTLE = 0x1096, 0x1097
RECORDING_CAPABILITIES, CAN_BE_PENDING_TWICE = 0x12A9, 1 << 2
RECORDING_FLAGS, SIMULTANEOUS_USE = 0x1293, 1 << 0
VERSION_0_9_5 = 9 << 12 | 5
EVENTS = c_uint32, c_void_p, POINTER(c_void_p)
HINT_BITS = {"high": 1, "medium": 2, "low": 4}


def error_name(code: int) -> str:
    return str(cl.status_code.to_string(code, "error %d"))


def check(code: int, call: str) -> None:
    if code:
        raise DriverError(f"{call} failed: {error_name(code)}")


def address_of(device: Any, name: str) -> int | None:
    if not name.endswith(("KHR", "INTEL", "NV")):
        return ctypes.cast(LOADER[name], c_void_p).value
    prototype = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_char_p)
    look_up = prototype(("clGetExtensionFunctionAddressForPlatform", LOADER))
    address: int | None = look_up(device.platform.int_ptr, name.encode())
    return address


@functools.cache
def function(device: Any, name: str, result: Any, *arguments: Any) -> Any:
    address = address_of(device, name)
    if address is None:
        raise DriverError(f"the driver lists an extension, but lacks its {name}")
    return ctypes.CFUNCTYPE(result, *arguments)(address)


def command(queue: Any, name: str, *arguments: Any) -> Callable[..., Any]:
    """Like one of pyopencl's, it takes `wait_for` and returns an event. `arguments` are ctypes'."""
    call = function(queue.device, name, c_int, c_void_p, *map(type, arguments), *EVENTS)
    handle = queue.int_ptr

    def enqueue(wait_for: Sequence[Any] = ()) -> Any:
        event, count = c_void_p(), len(wait_for)
        earlier = (c_void_p * count)(*(other.int_ptr for other in wait_for)) if count else None
        check(call(handle, *arguments, count, earlier, byref(event)), name)
        return cl.Event.from_int_ptr(event.value, retain=False)

    return enqueue


def nvidia_host_buffer(context: Any, size: int, flags: int) -> Any:
    """The one kind of buffer in which a running NVIDIA kernel sees the host's writes."""
    types = c_void_p, c_uint64, c_uint64, c_size_t, c_void_p, POINTER(c_int)
    create, error = function(context.devices[0], "clCreateBufferNV", c_void_p, *types), c_int()
    handle = create(context.int_ptr, flags, MEM_LOCATION_HOST_NV, size, None, error)
    check(error.value, "clCreateBufferNV")
    return cl.Buffer.from_int_ptr(handle, retain=False)


def hinted_queue(context: Any, flags: int, priority: str | None, throttle: str | None) -> Any:
    properties = [cl.queue_properties.PROPERTIES, flags]
    for name, hint in ((QUEUE_PRIORITY, priority), (QUEUE_THROTTLE, throttle)):
        properties += [name, HINT_BITS[hint]] if hint else []
    prototype = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_void_p, POINTER(c_int))
    create, error = prototype(("clCreateCommandQueueWithProperties", LOADER)), c_int()
    listed = (c_uint64 * (len(properties) + 1))(*properties)
    handle = create(context.int_ptr, context.devices[0].int_ptr, listed, error)
    check(error.value, "clCreateCommandQueueWithProperties")
    return cl.CommandQueue.from_int_ptr(handle, retain=False)


def _recording_properties(device: Any) -> Any:
    """A driver may count a recording as pending for a moment after its event is complete."""
    capabilities = query(device, "cl_khr_command_buffer", RECORDING_CAPABILITIES, 8) or bytes(8)
    if not c_uint64.from_buffer_copy(capabilities).value & CAN_BE_PENDING_TWICE:
        return None
    return (c_uint64 * 3)(RECORDING_FLAGS, SIMULTANEOUS_USE, 0)


class CommandBuffer(ctypes.Structure):
    """`struct recording` in steps.c."""

    _fields_ = (
        *(("commands", c_void_p), ("properties", POINTER(c_uint64))),
        *((name, c_uint32) for name in ("moves_take_properties", "count", "last")),
    )


def new_recording(device: Any) -> Handle:
    recording = CommandBuffer()
    recording.properties = _recording_properties(device)
    recording.moves_take_properties = command_buffers_version(device) >= VERSION_0_9_5
    release = function(device, "clReleaseCommandBufferKHR", c_int, c_void_p)
    made = Handle(recording, ctypes.addressof(recording))
    weakref.finalize(made, lambda: recording.commands and release(recording.commands))
    return made
