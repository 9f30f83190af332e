"""An OpenCL device, through pyopencl."""

import contextlib
import ctypes
import re
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.cache_sizes import nvidias_cache_bytes
from runner.backends.devices import Listing
from runner.backends.objects import BoundArgument, BoundKernel, Handle, Memory, values_of
from runner.backends.opencl import devices, extensions, python_steps, usm
from runner.backends.opencl.memories import Memories
from runner.backends.opencl.parameters import Prober
from runner.backends.opencl.spec import SPEC, USM_KINDS
from runner.backends.spec import DeviceInfo
from runner.errors import DriverError, KernelError, Unsupported
from runner.programs import signatures, spirv
from runner.programs.options import (
    atomics_options,
    module_options,
    program_key,
    source_options,
    wants_system_atomics,
)
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep
from runner.script.script import Script
from runner.script.steps import Copy, Gate, HostTransfer, Prefetch, Replay
from runner.settings.arguments.base import (
    Argument,
    AsSampler,
    ByValue,
    LocalSpace,
    Parameter,
    Signature,
)
from runner.settings.inputs.files import BINARYS_SUFFIX, StoredFiles
from runner.settings.schema import Kernel, Queue

POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
SVM_POINTER = 0  # for steps.c; the code of an argument that is no pointer is its size


class OpenCL(Backend):
    """One device in a context of its own."""

    spec = SPEC
    errors = (cl.Error,)

    def __init__(self, info: DeviceInfo, device: Any, inputs: StoredFiles) -> None:
        super().__init__(info, device, inputs)
        self.context = cl.Context([device])
        self._memories = Memories(self.context, info.features, self.require)
        self._signatures: dict[tuple[Any, ...], list[Parameter]] = {}

    @staticmethod
    def find_devices() -> Listing:
        return devices.find_devices()

    def queue(self, settings: Queue) -> Handle:
        flags = 0
        if settings.name == "out_of_order":
            self.require("out_of_order", "out-of-order queues")
            flags |= cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        if settings.profiling:
            self.require("profiling", "profiling")
            flags |= cl.command_queue_properties.PROFILING_ENABLE
        hints = {"priority": settings.priority, "throttle": settings.throttle}
        for name in filter(hints.get, hints):
            self.require(name, f"cl_khr_{name}_hints")
        if any(hints.values()):
            queue = extensions.hinted_queue(self.context, flags, **hints)
        else:
            queue = cl.CommandQueue(self.context, properties=flags)
        return Handle(queue, queue.int_ptr)

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        return self._memories.allocate(buffer, size)

    def unallocated(self, buffer: Buffer) -> Memory:
        return self._memories.unallocated(buffer)

    def cache_bytes(self) -> int:
        if self.info.device_type == "cpu":
            return super().cache_bytes()
        if "cl_nv_device_attribute_query" in self.device.extensions and self.info.pci_address:
            return nvidias_cache_bytes(self.info.pci_address)
        return int(self.device.global_mem_cache_size) or super().cache_bytes()

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        return self._memories.window(memory, offset, size)

    def pinned_bytes(self, size: int) -> Array:
        return self._memories.pinned_bytes(size)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        self._memories.upload(memory, data, offset)

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        self._memories.download(memory, data, offset)

    def build(self, kernel: Kernel) -> Any:
        text, is_text = self.source_of(kernel), not spirv.is_wanted(kernel)
        if kernel.source.endswith(BINARYS_SUFFIX):
            return self._load(kernel, text)
        if self._has_atomics and is_text and wants_system_atomics(kernel, text):
            with contextlib.suppress(KernelError):  # not all OpenCL C 1.2 is also 2.0
                return self._build(
                    kernel, text, atomics_options(devices.major_version(self.device))
                )
        return self._build(kernel, text)

    def _load(self, kernel: Kernel, binary: bytes) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                program = cl.Program(self.context, [self.device], [binary])
                return program.build(module_options(kernel))
        except cl.Error:
            problem = f"{kernel.file} is no binary for this device and driver"
            raise Unsupported(f"{problem}: use those that made it, or name the source") from None

    @property
    def _has_atomics(self) -> bool:
        return "system_atomics" in self.info.features

    def _build(
        self, kernel: Kernel, text: bytes, options: str = "", cache_dir: str | None = None
    ) -> Any:
        source: bytes | str
        if spirv.is_wanted(kernel):
            self.require("spirv", "SPIR-V support")
            source, options = spirv.module_for(kernel, text, self._has_atomics)
        else:
            source, options = text.decode(), options + source_options(kernel, text)
        try:
            with warnings.catch_warnings(action="ignore"):
                return cl.Program(self.context, source).build(options, cache_dir=cache_dir)
        except cl.Error as error:
            log = re.sub(r"(?s)^.*?Build on <.*?>:|\n\(options:.*", "", str(error)).strip()
            raise KernelError(f"{kernel.file} does not build:\n{log}") from None

    def _entry(self, program: Any, kernel: Kernel) -> Any:
        try:
            return cl.Kernel(program, kernel.entry)
        except cl.Error:
            raise signatures.no_entry(kernel, program.kernel_names.split(";")) from None

    def check_signature(self, kernel: Kernel) -> None:
        if kernel.source.endswith(BINARYS_SUFFIX):  # which need tell no more than their number
            if (taken := self._entry(self.program(kernel), kernel).num_args) != len(kernel.args):
                raise signatures.miscounted(kernel, len(kernel.args), taken)
            return
        if spirv.is_wanted(kernel):
            spirv.check_signature(kernel, self.source_of(kernel))
            return
        key = *program_key(kernel), kernel.entry
        if key not in self._signatures:
            self._signatures[key] = self._parameters(kernel)
        signatures.check(kernel, self._signatures[key])
        for argument, parameter in zip(kernel.args, self._signatures[key], strict=True):
            if wanted := self._prober(kernel).struct_misfit(argument, parameter):
                raise signatures.misfit(kernel, argument, wanted)

    def _parameters(self, kernel: Kernel) -> list[Parameter]:
        if not self._entry(self.program(kernel), kernel).num_args:
            return []  # NVIDIA cannot build argument information for none
        entry = self._entry(self._with_argument_info(kernel), kernel)
        return self._prober(kernel).parameters_of(entry)

    def _with_argument_info(self, kernel: Kernel) -> Any:
        """A program from pyopencl's cache has lost that."""
        with tempfile.TemporaryDirectory(prefix="launchlab-") as empty:
            return self._build(kernel, self.source_of(kernel), "-cl-kernel-arg-info ", empty)

    def _prober(self, kernel: Kernel) -> Prober:
        source = self.source_of(kernel)
        return Prober(self.context, source.decode(), source_options(kernel, source))

    def signatures(self, kernel: Kernel) -> list[Signature]:
        program, described = self.program(kernel), []
        entries = program.all_kernels() if program.num_kernels else []
        if any(entry.num_args for entry in entries):
            entries = self._with_argument_info(kernel).all_kernels()
        for entry in entries:
            query = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
            group = [size for size in entry.get_work_group_info(query, self.device) if size]
            described.append(
                Signature(entry.function_name, self._prober(kernel).parameters_of(entry), group)
            )
        return described

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        entry = like.binding if like else self._entry(self.program(kernel), kernel)
        arguments = [self._bound(argument, memories) for argument in kernel.args]
        for index, argument in enumerate([] if like else kernel.args):
            try:
                python_steps.argument_setter(entry, index, arguments[index])()
            except (cl.Error, DriverError) as error:
                raise signatures.misfit(kernel, argument, f"another type ({error})") from None
        sizes = kernel.global_size, kernel.local_size, kernel.global_offset
        return BoundKernel(
            entry, entry.int_ptr, *sizes, arguments, values=values_of(kernel, arguments)
        )

    def _bound(self, argument: Argument, memories: Mapping[str, Memory]) -> BoundArgument:
        match argument.passing():
            case ByValue(element):
                as_bytes = element.view(np.uint8)
                return BoundArgument(as_bytes, element.ctypes.data, element.nbytes, element)
            case LocalSpace(dtype, length):
                size = length * dtype.itemsize
                return BoundArgument(cl.LocalMemory(size), None, size)
            case AsSampler(filter, address, is_normalized):
                addressing = getattr(cl.addressing_mode, address.upper())
                filtering = getattr(cl.filter_mode, filter.upper())
                return _handle_of(cl.Sampler(self.context, is_normalized, addressing, filtering))
        memory = memories[argument.name]
        if memory.recipe:  # a null buffer, until a step sets it
            return BoundArgument(None, None, POINTER_BYTES)
        if memory.code == usm.CODE:
            return BoundArgument(memory.handle, memory.handle, usm.CODE)
        if memory.is_pointer:
            return BoundArgument(memory.binding, memory.handle, SVM_POINTER)
        return _handle_of(memory.binding)

    def serving(self, script: Script, queue: Queue) -> Backend:
        for step in script.work():
            if not (isinstance(step, HostTransfer | Copy) and step.pitch):
                continue
            if self._memories.kind_of(script.buffers[step.buffer]) in ("shared", *USM_KINDS):
                raise Unsupported("OpenCL moves rectangles of no SVM or USM: use another `memory`")
        return self

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane)

    def check_for_failure(self, queues: list[Handle]) -> None:
        for queue in queues:
            queue.binding.flush()

    def address_of(self, name: str) -> int | None:
        return extensions.address_of(self.device, name)

    def handle_for(self, step: Gate | Prefetch) -> int:
        return int(self.context.int_ptr)

    def recording(self, queue: Handle, replay: Replay, until: Memory | None) -> Handle:
        return extensions.new_recording(self.device)

    def error_name(self, code: int) -> str:
        return extensions.error_name(code)


def _handle_of(binding: Any) -> BoundArgument:
    handle = ctypes.c_void_p(binding.int_ptr)
    return BoundArgument(binding, ctypes.addressof(handle), POINTER_BYTES, handle)


BACKEND = OpenCL
