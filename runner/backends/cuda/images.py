"""An OpenCL image as a CUDA array, with the table of handles that include/images.cuh reads."""

import itertools
import math
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from runner.backends.cuda import formats
from runner.backends.cuda.calls import call, free_with
from runner.backends.cuda.formats import ADDRESS_MODES, FILTERS, SAMPLERS, sampler_number
from runner.backends.cuda.memories import on_device
from runner.backends.objects import Memory
from runner.script.buffers import Array
from runner.settings.arguments.base import AsImage, AsSampler


class Image:
    """The array, and everything through which a kernel reaches it."""

    def __init__(self, image: AsImage) -> None:
        described = cu.CUDA_ARRAY3D_DESCRIPTOR()
        described.Width, described.Height, described.Depth = (*image.shape, 0, 0)[:3]
        described.Format = getattr(cu.CUarray_format, formats.array_format(image))
        described.NumChannels, described.Flags = image.channels, cu.CUDA_ARRAY3D_SURFACE_LDST
        self.array = call(cu.cuArray3DCreate, described)
        self._resource = cu.CUDA_RESOURCE_DESC()
        self._resource.resType = cu.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        self._resource.res.array.hArray = self.array

        surface = call(cu.cuSurfObjectCreate, self._resource)
        free_with(self, cu.cuSurfObjectDestroy, surface)
        facts = int(surface), *(*image.shape, 1, 1)[:3], image.channels
        table = np.array([*[0] * SAMPLERS, *facts], np.uint64)
        gives_integers = formats.gives_integers(image)
        filters = ["nearest"] if gives_integers else FILTERS
        for settings in itertools.product(filters, ADDRESS_MODES, (False, True)):
            sampler = AsSampler(*settings)
            table[sampler_number(sampler)] = int(self._texture(sampler, gives_integers))
        free_with(self, cu.cuArrayDestroy, self.array)
        self.table = on_device(table.nbytes)
        call(cu.cuMemcpyHtoD, self.table.address, table.ctypes.data, table.nbytes)
        call(cu.cuStreamSynchronize, 0)

    def _texture(self, sampler: AsSampler, gives_integers: bool) -> Any:
        described = cu.CUDA_TEXTURE_DESC()
        mode = getattr(cu.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{ADDRESS_MODES[sampler.address]}")
        described.addressMode = [mode] * 3
        described.filterMode = getattr(
            cu.CUfilter_mode, f"CU_TR_FILTER_MODE_{FILTERS[sampler.filter]}"
        )
        described.flags = cu.CU_TRSF_READ_AS_INTEGER if gives_integers else 0
        described.flags |= cu.CU_TRSF_NORMALIZED_COORDINATES if sampler.is_normalized else 0
        texture = call(cu.cuTexObjectCreate, self._resource, described, None)
        free_with(self, cu.cuTexObjectDestroy, texture)
        return texture


def whole_copy(memory: Memory, host: Array, is_write: bool) -> Any:
    """What cuMemcpy3DAsync takes to move an image."""
    copy, kinds = cu.CUDA_MEMCPY3D(), cu.CUmemorytype
    row_bytes = memory.nbytes // math.prod(memory.region[1:])
    copy.WidthInBytes, copy.Height, copy.Depth = row_bytes, *(*memory.region[1:], 1, 1)[:2]
    if is_write:
        copy.srcMemoryType, copy.srcHost = kinds.CU_MEMORYTYPE_HOST, host.ctypes.data
        copy.dstMemoryType, copy.dstArray = kinds.CU_MEMORYTYPE_ARRAY, memory.binding.array
    else:
        copy.srcMemoryType, copy.srcArray = kinds.CU_MEMORYTYPE_ARRAY, memory.binding.array
        copy.dstMemoryType, copy.dstHost = kinds.CU_MEMORYTYPE_HOST, host.ctypes.data
    copy.srcPitch = copy.dstPitch = row_bytes
    copy.srcHeight = copy.dstHeight = copy.Height
    return copy
