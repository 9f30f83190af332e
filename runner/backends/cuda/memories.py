"""What each value of `memory` becomes in CUDA."""

import functools
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from runner.backends.cuda.calls import call, free_with
from runner.backends.objects import (
    PAGE,
    Memory,
    Recipe,
    as_words,
    page_aligned,
    require_wait_before_free,
)
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.settings.arguments.data_types import shape_of

ATTACHED = cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL
# For each value of `memory`: its name in the column `allocation`, and its code in steps.c.
KINDS = {
    "device": ("device", 0),
    "pool": ("pool", 1),
    "shared": ("managed", 2),
    "host": ("pinned host", 3),
    "coherent": ("mapped host", 3),
    "host_ptr": ("registered host", 4),
}


class Allocation:
    """Memory that is freed when the last array or Memory that refers to it has gone."""

    def __init__(self, address: Any, size: int, free: Callable[[Any], object]) -> None:
        self.address, self.size = int(address), size
        self.__array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (int(address), False),
        }
        free_with(self, free, address)

    def bytes(self) -> Array:
        return np.asarray(self)


def on_device(size: int) -> Allocation:
    return Allocation(call(cu.cuMemAlloc, size), size, cu.cuMemFree)


def pinned(size: int, is_mapped: bool = False) -> Allocation:
    flags = cu.CU_MEMHOSTALLOC_DEVICEMAP if is_mapped else 0
    return Allocation(call(cu.cuMemHostAlloc, size, flags), size, cu.cuMemFreeHost)


def _registered(size: int, offset: int) -> Allocation:
    storage = _own_pages(size, offset)
    call(cu.cuMemHostRegister, storage.ctypes.data, size, cu.CU_MEMHOSTREGISTER_DEVICEMAP)
    return Allocation(
        storage.ctypes.data, size, lambda _: cu.cuMemHostUnregister(storage.ctypes.data)
    )


def _own_pages(size: int, offset: int) -> Array:
    """A page can be registered only once."""
    return page_aligned(size + -(size + offset) % PAGE, offset)


def _check_alignment(buffer: Buffer) -> None:
    unit = shape_of(buffer.argument.type, buffer.argument.fields).alignment
    if buffer.memory == "host_ptr" and buffer.host_offset % unit:
        problem = f"CUDA's kernels fault on a {buffer.argument.type} that is not aligned"
        raise Unsupported(f"{problem}: make host_offset a multiple of {unit}")


def _new_pool(device: int) -> Any:
    """It keeps what is given back to it, as a program's does once it has been tuned."""
    properties = cu.CUmemPoolProps()
    properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location = location(device)
    pool = call(cu.cuMemPoolCreate, properties)
    threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call(cu.cuMemPoolSetAttribute, pool, threshold, cu.cuuint64_t(2**64 - 1))
    return pool


def location(device: int | None) -> Any:
    """None stands for the host."""
    place, kinds = cu.CUmemLocation(), cu.CUmemLocationType
    is_host = device is None
    place.type = kinds.CU_MEM_LOCATION_TYPE_HOST if is_host else kinds.CU_MEM_LOCATION_TYPE_DEVICE
    place.id = device or 0
    return place


class Memories:
    """Makes the memories of one context. `require` is the backend's."""

    def __init__(self, device: int, stream: Any, require: Callable[[str, str], None]) -> None:
        self.device = device
        self.stream = stream
        self.require = require
        self._managed: weakref.WeakSet[Allocation] = weakref.WeakSet()

    @functools.cached_property
    def _pool(self) -> Any:
        self.require("pool", "memory pools")
        return _new_pool(self.device)

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        _check_alignment(buffer)
        if buffer.memory == "device":
            made = on_device(size)
        elif buffer.memory == "pool":
            address = call(cu.cuMemAllocFromPoolAsync, size, self._pool, self.stream)
            call(cu.cuStreamSynchronize, self.stream)
            made = Allocation(address, size, cu.cuMemFree)
        elif buffer.memory == "shared":
            self._require_managed(size, buffer.direct)
            made = Allocation(call(cu.cuMemAllocManaged, size, ATTACHED), size, cu.cuMemFree)
            self._managed.add(made)
        elif buffer.memory == "host_ptr":
            made = _registered(size, buffer.host_offset)
        else:
            made = pinned(size, is_mapped=buffer.memory == "coherent")
        is_on_host = buffer.memory in ("host", "coherent", "host_ptr")
        address = (
            call(cu.cuMemHostGetDevicePointer, made.address, 0) if is_on_host else made.address
        )
        memory = Memory(made, int(address), buffer.nbytes, True, KINDS[buffer.memory][0])
        if buffer.direct:
            memory.view, memory.is_direct = as_words(made.bytes()), True
        return memory

    def unallocated(self, buffer: Buffer) -> Memory:
        _check_alignment(buffer)
        name, code = KINDS[buffer.memory]
        return Memory(None, 0, buffer.nbytes, True, name, code=code, recipe=self._recipe(buffer))

    def _recipe(self, buffer: Buffer) -> Recipe:
        size = buffer.nbytes
        if buffer.memory == "device":
            return _plain_recipe(cu.cuMemFree, cu.cuMemAlloc, size)
        if buffer.memory == "shared":
            self._require_managed(size, is_direct=False)
            return _plain_recipe(cu.cuMemFree, cu.cuMemAllocManaged, size, ATTACHED)
        if buffer.memory == "pool":
            pool = self._pool
            return Recipe(
                lambda q: (None, int(call(cu.cuMemAllocFromPoolAsync, size, pool, q.handle))),
                lambda memory, queue: call(cu.cuMemFreeAsync, memory.handle, queue.handle),
                owner=int(pool),
            )
        require_wait_before_free(buffer, "host memory")
        if buffer.memory == "host_ptr":
            return _registering_recipe(_own_pages(size, buffer.host_offset), size)
        flags = cu.CU_MEMHOSTALLOC_DEVICEMAP if buffer.memory == "coherent" else 0
        return replace(_plain_recipe(cu.cuMemFreeHost, cu.cuMemHostAlloc, size, flags), flags=flags)

    def _require_managed(self, size: int, is_direct: bool) -> None:
        self.require("shared", "managed memory")
        if is_direct:
            self.require("fine_grained", "concurrent access to managed memory")
        # The driver would grant more, and then page it in and out, or hang.
        wanted, free = size + sum(other.size for other in self._managed), call(cu.cuMemGetInfo)
        if wanted > free:
            raise Unsupported(f"{wanted:,} bytes of managed memory are more than the {free:,} free")


def _plain_recipe(free: Any, allocate: Any, *arguments: object) -> Recipe:
    return Recipe(
        lambda _: (None, int(call(allocate, *arguments))),
        lambda memory, _: call(free, memory.handle),
    )


def _registering_recipe(storage: Array, size: int) -> Recipe:
    address, flags = storage.ctypes.data, cu.CU_MEMHOSTREGISTER_DEVICEMAP

    def register(_: Any) -> tuple[Any, int]:
        call(cu.cuMemHostRegister, address, size, flags)
        return storage, int(call(cu.cuMemHostGetDevicePointer, address, 0))

    return Recipe(register, lambda *_: call(cu.cuMemHostUnregister, address), None, address, flags)
