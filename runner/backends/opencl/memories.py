"""What each value of `memory` becomes on an OpenCL device, and how its bytes are reached."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from runner.backends.objects import ALIGNMENT, Memory, as_words, page_aligned
from runner.backends.opencl import extensions, placements, usm
from runner.backends.opencl.spec import USM_KINDS
from runner.errors import Unsupported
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
        kind = placements.kind_of(
            buffer, self.features, "cl_nv_create_buffer" in self.device.extensions
        )
        if kind in USM_KINDS:
            return self._usm(buffer, size, kind)
        if kind == "shared":
            return self._svm(buffer, size, access)
        if kind == "coherent":
            name = "LOCATION_HOST_NV"
            made = extensions.nvidia_host_buffer(self.context, size, access)
        else:
            name, flags, storage = _placement(kind, size)
            made = cl.Buffer(
                self.context, access | flags, size if storage is None else 0, hostbuf=storage
            )
        memory = Memory(made, made.int_ptr, buffer.nbytes, False, name, promised=not buffer.direct)
        if buffer.direct:
            memory.view, memory.is_direct = as_words(self._mapped(made, size)), True
        return memory

    def _usm(self, buffer: Buffer, size: int, kind: str) -> Memory:
        place = kind.removeprefix("usm_")
        self.require(kind, f"{place} USM, of cl_intel_unified_shared_memory")
        if buffer.needs_map_or_flags:
            raise Unsupported("USM is not mapped, and takes no access flags: use another `memory`")
        if place == "shared" and buffer.polling != Polling.NONE:
            self.require("concurrent_usm", "shared USM that the host may touch while a kernel runs")
        made = usm.Allocation(self.context, place, size)
        memory = Memory(made, made.address, buffer.nbytes, True, f"{place} USM", code=usm.CODE)
        if buffer.direct:
            memory.view, memory.is_direct = as_words(np.asarray(made)), True
        return memory

    def _mapped(self, buffer: Any, size: int) -> Array:
        both = cl.map_flags.READ | cl.map_flags.WRITE
        mapped: Array = cl.enqueue_map_buffer(self._queue, buffer, both, 0, (size,), np.uint8)[0]
        return mapped

    def _svm(self, buffer: Buffer, size: int, flags: int) -> Memory:
        self.require("shared", "shared virtual memory")
        if is_fine := placements.is_fine_grained(buffer):
            self.require("fine_grained", "fine-grained SVM, which direct access needs")
            flags |= cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER
        name = "fine-grained SVM" if is_fine else "coarse-grained SVM"
        if placements.has_svm_atomics(buffer, self.features):
            flags, name = flags | cl.svm_mem_flags.SVM_ATOMICS, f"{name} with atomics"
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
        name, flags, storage = _placement(buffer.memory, buffer.nbytes)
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


def _placement(kind: str, size: int) -> tuple[str, int, Array | None]:
    """The name, the flag and the host's storage, if any, of a kind of cl_mem."""
    if kind == "host_ptr":
        return "USE_HOST_PTR", FLAGS.USE_HOST_PTR, page_aligned(size + -size % CACHE_LINE)
    return ("ALLOC_HOST_PTR", FLAGS.ALLOC_HOST_PTR, None) if kind == "host" else ("buffer", 0, None)
