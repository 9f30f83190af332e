"""A kernel's sizes and arguments, in the form that cuLaunchKernel takes."""

import ctypes
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from runner.arguments.base import Argument, AsImage, AsSampler, ByValue, LocalSpace
from runner.backends.cuda import images, parameters
from runner.backends.cuda.calls import call
from runner.backends.objects import ALIGNMENT, BoundArgument, BoundKernel, Memory
from runner.config.schema import Kernel
from runner.errors import DriverError, Unsupported
from runner.programs import signatures

WARP, USUAL_GROUP = 32, 256
MOST_IN_GROUP, MOST_GROUPS = (1024, 1024, 64), (2**31 - 1, 65_535, 65_535)
LOCAL_BYTES_UNASKED = 48 * 1024
ATTRIBUTES = cu.CUfunction_attribute


def chosen_group(global_size: tuple[int, ...], most: int) -> tuple[int, ...]:
    """CUDA leaves it to the program. This is near what NVIDIA's OpenCL driver chooses."""
    group: list[int] = []
    for size, limit in zip(global_size, MOST_IN_GROUP, strict=False):
        room = 1 if math.prod(group) >= WARP else min(most // math.prod(group), limit)
        divisors = [side for side in range(room, 0, -1) if size % side == 0]
        whole_warps = (side for side in divisors if side % WARP == 0 and side <= USUAL_GROUP)
        group.append(next(whole_warps, divisors[0]))
    return tuple(group)


def bound(function: Any, kernel: Kernel, memories: Mapping[str, Memory]) -> BoundKernel:
    """Its sizes are the grid's and the block's, three of each."""
    if any(kernel.global_offset):
        raise Unsupported("CUDA has no global offset: add it in the kernel")
    most = call(cu.cuFuncGetAttribute, ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
    group = kernel.local_size or chosen_group(kernel.global_size, most)
    grid = tuple(size // side for size, side in zip(kernel.global_size, group, strict=True))
    if math.prod(group) > most:
        raise Unsupported(f"a work-group of {math.prod(group)} is past this kernel's {most}")
    for sizes, limits, what in ((group, MOST_IN_GROUP, "items"), (grid, MOST_GROUPS, "groups")):
        if any(size > limit for size, limit in zip(sizes, limits, strict=False)):
            raise Unsupported(f"{list(sizes)} work-{what} are past CUDA's {list(limits)}")
    offsets, local_bytes = _local_layout(kernel)
    if local_bytes > LOCAL_BYTES_UNASKED:
        _ask_for_local_memory(function, local_bytes)
    values = [_value(argument, memories, offsets) for argument in parameters.passed(kernel)]
    arguments = [BoundArgument(value, value.ctypes.data, value.nbytes) for value in values]
    grid, group = (*grid, 1, 1)[:3], (*group, 1, 1)[:3]
    return BoundKernel(function, int(function), grid, group, (), arguments, local_bytes)


def _local_layout(kernel: Kernel) -> tuple[dict[str, int], int]:
    offsets, end = {}, 0
    for argument in kernel.args:
        if isinstance(space := argument.passing(), LocalSpace):
            offsets[argument.name] = end + -end % math.gcd(space.dtype.itemsize, ALIGNMENT)
            end = offsets[argument.name] + space.length * space.dtype.itemsize
    return offsets, end


def _ask_for_local_memory(function: Any, size: int) -> None:
    wanted = ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    is_granted = call(cu.cuFuncGetAttribute, wanted, function) >= size
    if not is_granted and cu.cuFuncSetAttribute(function, wanted, size)[0]:
        raise Unsupported(f"{size:,} bytes of local memory are more than this device has")


def _value(argument: Argument, memories: Mapping[str, Memory], offsets: Mapping[str, int]) -> Any:
    match argument.passing():
        case ByValue(element):
            return element
        case LocalSpace():
            return np.array([offsets[argument.name]], np.uint64)
        case AsSampler() as sampler:
            return np.array([images.sampler_number(sampler)], np.uint32)
        case AsImage():
            return np.array([memories[argument.name].binding.table.address], np.uint64)
    return np.array([memories[argument.name].handle], np.uint64)


def check_sizes(function: Any, kernel: Kernel) -> None:
    """For PTX, which tells no more of its parameters."""
    sizes: list[int] = []
    while not (found := cu.cuFuncGetParamInfo(function, len(sizes)))[0]:
        sizes.append(found[2])
    if found[0] != cu.CUresult.CUDA_ERROR_INVALID_VALUE:  # which is for one past the last
        raise DriverError(f"cuFuncGetParamInfo failed: {found[0].name}")
    arguments = parameters.passed(kernel)
    if len(arguments) != len(sizes):
        raise signatures.miscounted(kernel, len(arguments), len(sizes))
    for argument, size in zip(arguments, sizes, strict=True):
        passing = argument.passing()
        own = (
            passing.value.nbytes if isinstance(passing, ByValue) else ctypes.sizeof(ctypes.c_void_p)
        )
        if own != size:
            raise signatures.misfit(kernel, argument, f"{size} bytes, not {own},")


def launch_arguments(kernel: BoundKernel, stream: Any) -> tuple[tuple[Any, ...], object]:
    """Those of cuLaunchKernel, and the array that they point to."""
    table = (ctypes.c_void_p * len(kernel.arguments))(*(a.address for a in kernel.arguments))
    sizes = *kernel.global_size, *kernel.local_size, kernel.local_bytes
    return (kernel.binding, *sizes, stream, ctypes.addressof(table), 0), table
