"""A kernel's sizes and arguments, in the form that cuLaunchKernel takes."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from runner.backends.cuda import units
from runner.backends.cuda.calls import call
from runner.backends.cuda.formats import sampler_number
from runner.backends.cuda.geometry import LOCAL_BYTES_UNASKED, grid_and_group, local_layout
from runner.backends.objects import BoundArgument, BoundKernel, Memory
from runner.errors import DriverError, Unsupported
from runner.programs import signatures
from runner.script.thin import ThinWrapper
from runner.settings.arguments.base import Argument, AsImage, AsSampler, ByValue, LocalSpace
from runner.settings.schema import Kernel

ATTRIBUTES = cu.CUfunction_attribute


def bound(function: Any, kernel: Kernel, memories: Mapping[str, Memory]) -> BoundKernel:
    """Its sizes are the grid's and the block's, three of each."""
    if any(kernel.global_offset):
        raise Unsupported("CUDA has no global offset: add it in the kernel")
    most = call(cu.cuFuncGetAttribute, ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
    grid, group = grid_and_group(kernel, most)
    offsets, local_bytes = local_layout(kernel)
    if local_bytes > LOCAL_BYTES_UNASKED:
        _ask_for_local_memory(function, local_bytes)
    values = {a.name: _value(a, memories, offsets) for a in units.passed(kernel)}
    arguments = [BoundArgument(value, value.ctypes.data, value.nbytes) for value in values.values()]
    starts_early = isinstance(kernel, ThinWrapper) and kernel.starts_early
    return BoundKernel(
        function, int(function), grid, group, (), arguments, local_bytes, values, starts_early
    )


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
            return np.array([sampler_number(sampler)], np.uint32)
        case AsImage():
            return np.array([memories[argument.name].binding.table.address], np.uint64)
    return np.array([memories[argument.name].handle], np.uint64)


def check_sizes(function: Any, kernel: Kernel) -> None:
    """For PTX, which tells no more of its parameters."""
    sizes: list[int] = []
    while not (answer := cu.cuFuncGetParamInfo(function, len(sizes)))[0]:
        sizes.append(answer[2])
    if answer[0] != cu.CUresult.CUDA_ERROR_INVALID_VALUE:  # which is for one past the last
        raise DriverError(f"cuFuncGetParamInfo failed: {answer[0].name}")
    arguments = units.passed(kernel)
    if len(arguments) != len(sizes):
        raise signatures.miscounted(kernel, len(arguments), len(sizes))
    for argument, size in zip(arguments, sizes, strict=True):
        passing = argument.passing()
        described = (
            passing.value.nbytes if isinstance(passing, ByValue) else ctypes.sizeof(ctypes.c_void_p)
        )
        if described != size:
            raise signatures.misfit(kernel, argument, f"{size} bytes, not {described},")


def launch_call(kernel: BoundKernel, stream: Any) -> tuple[tuple[Any, ...], object]:
    """The driver's function and its arguments, and the array that those point to."""
    table = (ctypes.c_void_p * len(kernel.arguments))(*(a.address for a in kernel.arguments))
    tail = ctypes.addressof(table), 0
    if not kernel.starts_early:
        sizes = *kernel.global_size, *kernel.local_size, kernel.local_bytes
        return (cu.cuLaunchKernel, kernel.binding, *sizes, stream, *tail), table
    early, config = cu.CUlaunchAttribute(), cu.CUlaunchConfig()
    early.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = 1
    config.gridDimX, config.gridDimY, config.gridDimZ = kernel.global_size
    config.blockDimX, config.blockDimY, config.blockDimZ = kernel.local_size
    config.sharedMemBytes, config.hStream = kernel.local_bytes, stream
    config.attrs, config.numAttrs = [early], 1
    return (cu.cuLaunchKernelEx, config, kernel.binding, *tail), table
