"""What each value of `memory` becomes on an OpenCL device, and how its bytes are reached."""

import functools
from collections.abc import Callable
from ctypes import c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from runner.backends.objects import (
    ALIGNMENT,
    Memory,
    Recipe,
    as_words,
    bytes_at,
    page_aligned,
    require_wait_before_free,
)
from runner.backends.opencl import extensions, placements, usm
from runner.backends.opencl.spec import USM_KINDS
from runner.errors import DriverError, Unsupported
from runner.script.buffers import Array, Buffer, Polling
from runner.settings.arguments.base import AsImage

FLAGS = cl.mem_flags
ACCESS_FLAGS = {"read": FLAGS.READ_ONLY, "write": FLAGS.WRITE_ONLY}  # SVM has the same bits
CACHE_LINE = 64  # Intel's drivers use a host pointer in place only if its size is a multiple


def at_offset(memory: Memory, offset: int, size: int) -> Any:
    """Some bytes of SVM, as pyopencl takes them."""
    return cl.SVM(memory.binding.mem[offset:][:size])


def image_copy(queue: Any, memory: Memory, host: Array, is_write: bool) -> Callable[..., Any]:
    """Of the whole image. pyopencl's `enqueue_copy` calls these, but not for one dimension."""
    copy = cl._cl._enqueue_write_image if is_write else cl._cl._enqueue_read_image
    return functools.partial(copy, queue, memory.binding, (0, 0, 0), memory.region, host)


class Memories:
    """Makes and fills the memories of one context. `require` is the backend's."""

    def __init__(
        self, context: Any, features: list[str], require: Callable[[str, str], None]
    ) -> None:
        self.context = context
        self.device = context.devices[0]
        self.features = features
        self.require = require

    @functools.cached_property
    def _queue(self) -> Any:
        return cl.CommandQueue(self.context)

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        access = ACCESS_FLAGS.get(buffer.flags or "", FLAGS.READ_WRITE)
        if isinstance(image := buffer.argument.passing(), AsImage):
            return self._image(buffer, image, access)
        kind = self.kind_of(buffer)
        if kind in USM_KINDS:
            return self._usm(buffer, size, kind)
        if kind == "shared":
            return self._svm(buffer, size, access)
        if kind == "coherent":
            name = "LOCATION_HOST_NV"
            made = extensions.nvidia_host_buffer(self.context, size, access)
        else:
            name, flags, storage = _placement(kind, size, buffer.host_offset)
            made = cl.Buffer(
                self.context, access | flags, size if storage is None else 0, hostbuf=storage
            )
        memory = Memory(made, made.int_ptr, buffer.nbytes, False, name, promised=not buffer.direct)
        if buffer.direct:
            memory.view, memory.is_direct = as_words(self._mapped(made, size)), True
        return memory

    def kind_of(self, buffer: Buffer) -> str:
        has_nvidias_buffers = "cl_nv_create_buffer" in self.device.extensions
        return placements.kind_of(buffer, self.features, has_nvidias_buffers)

    def unallocated(self, buffer: Buffer) -> Memory:
        context, size, kind = self.context, buffer.nbytes, self.kind_of(buffer)
        access = ACCESS_FLAGS.get(buffer.flags or "", FLAGS.READ_WRITE)
        if kind == "coherent":
            raise Unsupported("steps allocate no memory=coherent on this device: use memory=host")
        if kind in USM_KINDS:
            require_wait_before_free(buffer, "USM")
            place = self._usm_place(buffer, kind)
            recipe = Recipe(
                lambda _: (None, usm.allocate(context, place, size)),
                lambda memory, _: usm.free_unused(context, memory.handle),
                *(context.int_ptr, self.device.int_ptr, usm.PLACES.index(place)),
            )
            return Memory(None, 0, size, True, f"{place} USM", code=usm.CODE, recipe=recipe)
        if kind == "shared":
            require_wait_before_free(buffer, "SVM")
            name, flags = self._svm_kind(buffer, access)
            return Memory(None, 0, size, True, name, recipe=_svm_recipe(context, flags, size))
        name, flags, storage = _placement(kind, size, buffer.host_offset)

        def make(_: Any) -> tuple[Any, int]:
            made = cl.Buffer(context, access | flags, size, hostbuf=storage)
            return made, made.int_ptr

        source = None if storage is None else storage.ctypes.data
        recipe = Recipe(
            make,
            lambda memory, _: memory.binding.release(),
            context.int_ptr,
            source,
            access | flags,
        )
        return Memory(None, 0, size, False, name, recipe=recipe)

    def _usm_place(self, buffer: Buffer, kind: str) -> str:
        place = kind.removeprefix("usm_")
        self.require(kind, f"{place} USM, of cl_intel_unified_shared_memory")
        if buffer.needs_map_or_flags:
            raise Unsupported("USM is not mapped, and takes no access flags: use another `memory`")
        if place == "shared" and buffer.polling != Polling.NONE:
            self.require("concurrent_usm", "shared USM that the host may touch while a kernel runs")
        return place

    def _usm(self, buffer: Buffer, size: int, kind: str) -> Memory:
        place = self._usm_place(buffer, kind)
        made = usm.Allocation(self.context, place, size)
        memory = Memory(made, made.address, buffer.nbytes, True, f"{place} USM", code=usm.CODE)
        if buffer.direct:
            memory.view, memory.is_direct = as_words(np.asarray(made)), True
        return memory

    def _mapped(self, buffer: Any, size: int) -> Array:
        both = cl.map_flags.READ | cl.map_flags.WRITE
        mapped: Array = cl.enqueue_map_buffer(self._queue, buffer, both, 0, (size,), np.uint8)[0]
        return mapped

    def _svm_kind(self, buffer: Buffer, flags: int) -> tuple[str, int]:
        self.require("shared", "shared virtual memory")
        if is_fine := placements.is_fine_grained(buffer):
            self.require("fine_grained", "fine-grained SVM, which direct access needs")
            flags |= cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER
        name = "fine-grained SVM" if is_fine else "coarse-grained SVM"
        if placements.has_svm_atomics(buffer, self.features):
            flags, name = flags | cl.svm_mem_flags.SVM_ATOMICS, f"{name} with atomics"
        return name, flags

    def _svm(self, buffer: Buffer, size: int, access: int) -> Memory:
        name, flags = self._svm_kind(buffer, access)
        array = cl.svm_empty(self.context, flags, size, np.uint8, alignment=ALIGNMENT)
        memory = Memory(cl.SVM(array), array.ctypes.data, buffer.nbytes, True, name)
        memory.view, memory.is_direct = as_words(array), buffer.direct
        return memory

    def _image(self, buffer: Buffer, image: AsImage, access: int) -> Memory:
        self.require("images", "images")
        if buffer.memory in ("shared", "coherent", *USM_KINDS):
            raise Unsupported(f"an image cannot lie in memory={buffer.memory}")
        order, channel = placements.image_format(image)
        form = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, channel))
        name, flags, storage = _placement(buffer.memory, buffer.nbytes, buffer.host_offset)
        try:
            made = cl.create_image(self.context, access | flags, form, image.shape, hostbuf=storage)
        except cl.Error as error:
            sides = " × ".join(map(str, image.shape))
            problem = f"this device has no image of {sides} pixels in {order} {channel}"
            raise Unsupported(f"{problem} ({extensions.error_name(error.code)})") from None
        name = "image" if name == "buffer" else f"{name} image"
        return Memory(made, made.int_ptr, buffer.nbytes, False, name, region=image.shape)

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        if memory.is_pointer:
            part = memory.binding if memory.code == usm.CODE else at_offset(memory, offset, size)
            return replace(memory, binding=part, handle=memory.handle + offset, nbytes=size)
        if offset % (alignment := self.device.mem_base_addr_align // 8):
            raise Unsupported(
                f"a window starts at byte {offset:,}, but this device's sub-buffers start at "
                f"multiples of {alignment}: move it, or try memory=shared"
            )
        part = memory.binding.get_sub_region(offset, size)
        return replace(memory, binding=part, handle=part.int_ptr, nbytes=size)

    def pinned_bytes(self, size: int) -> Array:
        """OpenCL has no call for it. Drivers pin a mapped buffer that was made in host memory."""
        buffer = cl.Buffer(self.context, FLAGS.READ_WRITE | FLAGS.ALLOC_HOST_PTR, size)
        return self._mapped(buffer, size)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        if memory.is_direct:
            memory.window(offset, data.size)[:] = data
        elif memory.code == usm.CODE:
            usm.copy(self._queue, memory.handle + offset, data.ctypes.data, data.size, True)()
        elif memory.is_pointer:
            cl.enqueue_copy(self._queue, at_offset(memory, offset, data.size), data)
        elif memory.region:
            image_copy(self._queue, memory, data, is_write=True)()
        else:
            cl.enqueue_copy(self._queue, memory.binding, data, dst_offset=offset)
        self._queue.finish()  # a blocking write may return before the device has the data

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        if memory.is_direct:
            data[:] = memory.window(offset, data.size)
        elif memory.code == usm.CODE:
            usm.copy(self._queue, data.ctypes.data, memory.handle + offset, data.size, True)()
        elif memory.is_pointer:
            cl.enqueue_copy(self._queue, data, at_offset(memory, offset, data.size))
        elif memory.region:
            image_copy(self._queue, memory, data, is_write=False)()
        else:
            cl.enqueue_copy(self._queue, data, memory.binding, src_offset=offset)


def _svm_recipe(context: Any, flags: int, size: int) -> Recipe:
    """pyopencl's own allocation would last for as long as any event refers to it."""
    device, owner = context.devices[0], context.int_ptr
    types = c_void_p, c_uint64, c_size_t, c_uint32
    allocate = extensions.function(device, "clSVMAlloc", c_void_p, *types)
    free = extensions.function(device, "clSVMFree", None, c_void_p, c_void_p)

    def make(_: Any) -> tuple[Any, int]:
        if not (address := allocate(owner, flags, size, ALIGNMENT)):
            raise DriverError("clSVMAlloc failed")
        return cl.SVM(bytes_at(address, size)), address

    return Recipe(make, lambda memory, _: free(owner, memory.handle), owner, flags=flags)


def _placement(kind: str, size: int, host_offset: int) -> tuple[str, int, Array | None]:
    """The name, the flag and the host's storage, if any, of a kind of cl_mem."""
    if kind == "host_ptr":
        storage = page_aligned(size + -size % CACHE_LINE, host_offset)
        return "USE_HOST_PTR", FLAGS.USE_HOST_PTR, storage
    return ("ALLOC_HOST_PTR", FLAGS.ALLOC_HOST_PTR, None) if kind == "host" else ("buffer", 0, None)
