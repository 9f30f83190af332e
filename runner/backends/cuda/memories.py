"""What each value of `memory` becomes in CUDA."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from runner.backends.cuda.calls import call, free_with
from runner.backends.objects import PAGE, Memory, as_words, page_aligned
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer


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


def _registered(size: int) -> Allocation:
    storage = page_aligned(size + -size % PAGE)
    call(cu.cuMemHostRegister, storage.ctypes.data, storage.size, cu.CU_MEMHOSTREGISTER_DEVICEMAP)
    return Allocation(
        storage.ctypes.data, size, lambda _: cu.cuMemHostUnregister(storage.ctypes.data)
    )


class Memories:
    """Makes the memories of one context. `require` is the backend's."""

    def __init__(self, require: Callable[[str, str], None]) -> None:
        self.require = require
        self._managed: weakref.WeakSet[Allocation] = weakref.WeakSet()

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        if buffer.memory == "device":
            made, kind = on_device(size), "device"
        elif buffer.memory == "shared":
            made, kind = self._new_managed(size, buffer.direct), "managed"
        elif buffer.memory == "host_ptr":
            made, kind = _registered(size), "registered host"
        elif buffer.memory == "host":
            made, kind = pinned(size), "pinned host"
        else:
            made, kind = pinned(size, is_mapped=True), "mapped host"
        is_on_host = buffer.memory not in ("device", "shared")
        address = (
            call(cu.cuMemHostGetDevicePointer, made.address, 0) if is_on_host else made.address
        )
        memory = Memory(made, int(address), buffer.nbytes, True, kind)
        if buffer.direct:
            memory.view, memory.is_direct = as_words(made.bytes()), True
        return memory

    def _new_managed(self, size: int, is_direct: bool) -> Allocation:
        self.require("shared", "managed memory")
        if is_direct:
            self.require("fine_grained", "concurrent access to managed memory")
        # The driver would grant more, and then page it in and out, or hang.
        wanted, free = size + sum(other.size for other in self._managed), call(cu.cuMemGetInfo)
        if wanted > free:
            raise Unsupported(f"{wanted:,} bytes of managed memory are more than the {free:,} free")
        address = call(cu.cuMemAllocManaged, size, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
        self._managed.add(made := Allocation(address, size, cu.cuMemFree))
        return made
