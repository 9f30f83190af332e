"""An OpenCL device, through pyopencl."""

import ctypes
import functools
import re
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from runner.arguments.base import Argument, ByReference, ByValue, LocalSpace, Parameter
from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.devices import Listing
from runner.backends.objects import ALIGNMENT, BoundKernel, Handle, Memory, as_words, page_aligned
from runner.backends.opencl import devices, extensions, python_steps
from runner.backends.opencl.parameters import parameters_of
from runner.backends.opencl.spec import SPEC
from runner.backends.spec import DeviceInfo
from runner.config.schema import Kernel, Queue
from runner.errors import KernelError
from runner.inputs.files import StoredFiles
from runner.programs import signatures, spirv
from runner.programs.options import module_options, program_key, source_options
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep

FLAGS = cl.mem_flags
CACHE_LINE = 64  # Intel's drivers use a host pointer in place only if its size is a multiple


class OpenCL(Backend):
    spec = SPEC
    errors = (cl.Error,)

    def __init__(self, info: DeviceInfo, device: Any, inputs: StoredFiles) -> None:
        super().__init__(info, device, inputs)
        self.context = cl.Context([device])
        self._signatures: dict[tuple[Any, ...], list[Parameter]] = {}

    @staticmethod
    def find_devices() -> Listing:
        return devices.find_devices()

    @functools.cached_property
    def _setup_queue(self) -> Any:
        return cl.CommandQueue(self.context)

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
        kind = buffer.memory
        if kind == "coherent" and "cl_nv_create_buffer" not in self.device.extensions:
            kind = "shared" if "fine_grained" in self.info.features else "host"
        if kind == "shared":
            return self._allocate_svm(buffer, size, buffer.direct or buffer.memory == "coherent")
        if kind == "coherent":
            name, made = (
                "LOCATION_HOST_NV",
                extensions.nvidia_host_buffer(self.context, size),
            )
        elif kind == "host_ptr":
            flags, storage = (
                FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR,
                page_aligned(size + -size % CACHE_LINE),
            )
            name, made = "USE_HOST_PTR", cl.Buffer(self.context, flags, hostbuf=storage)
        elif kind == "host":
            flags = FLAGS.READ_WRITE | FLAGS.ALLOC_HOST_PTR
            name, made = "ALLOC_HOST_PTR", cl.Buffer(self.context, flags, size)
        else:
            name, made = "buffer", cl.Buffer(self.context, FLAGS.READ_WRITE, size)
        memory = Memory(made, made.int_ptr, buffer.nbytes, False, name, promised=not buffer.direct)
        if buffer.direct:
            both = cl.map_flags.READ | cl.map_flags.WRITE
            mapped, _ = cl.enqueue_map_buffer(self._setup_queue, made, both, 0, (size,), np.uint8)
            memory.view, memory.is_direct = as_words(mapped), True
        return memory

    def _allocate_svm(self, buffer: Buffer, size: int, fine: bool) -> Memory:
        self.require("shared", "shared virtual memory")
        flags = cl.svm_mem_flags.READ_WRITE
        if fine:
            self.require("fine_grained", "fine-grained SVM, which direct access needs")
            flags |= cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER
        array = cl.svm_empty(self.context, flags, size, np.uint8, alignment=ALIGNMENT)
        name = "fine-grained SVM" if fine else "coarse-grained SVM"
        memory = Memory(cl.SVM(array), array.ctypes.data, buffer.nbytes, True, name)
        memory.view, memory.is_direct = as_words(array), buffer.direct
        return memory

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        if memory.is_direct:
            memory.window(offset, data.size)[:] = data
        elif memory.is_pointer:
            cl.enqueue_copy(
                self._setup_queue, cl.SVM(memory.binding.mem[offset:][: data.size]), data
            )
        else:
            cl.enqueue_copy(self._setup_queue, memory.binding, data, dst_offset=offset)
        # A blocking write may return before the device has the data.
        self._setup_queue.finish()

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        if memory.is_direct:
            data[:] = memory.window(offset, data.size)[:]
        elif memory.is_pointer:
            cl.enqueue_copy(
                self._setup_queue, data, cl.SVM(memory.binding.mem[offset:][: data.size])
            )
        else:
            cl.enqueue_copy(self._setup_queue, data, memory.binding, src_offset=offset)

    def build(self, kernel: Kernel) -> Any:
        return self._build(kernel)

    def _build(self, kernel: Kernel, options: str = "", cache_dir: str | None = None) -> Any:
        source: bytes | str
        if spirv.is_wanted(kernel):
            self.require("spirv", "SPIR-V support")
            source, options = (
                spirv.module_for(kernel, self.source_of(kernel)),
                module_options(kernel),
            )
        else:
            text = self.source_of(kernel)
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
        if spirv.is_wanted(kernel):
            spirv.check_signature(kernel, self.source_of(kernel))
            return
        key = *program_key(kernel), kernel.entry
        if not self._entry(self.program(kernel), kernel).num_args:
            self._signatures[key] = []  # NVIDIA cannot build argument information for none
        elif key not in self._signatures:
            # A program from pyopencl's cache has lost its argument information.
            with tempfile.TemporaryDirectory(prefix="launchlab-") as empty:
                entry = self._entry(self._build(kernel, "-cl-kernel-arg-info ", empty), kernel)
            source = self.source_of(kernel)
            options = source_options(kernel, source)
            self._signatures[key] = parameters_of(entry, source.decode(), options)
        signatures.check(kernel, self._signatures[key])

    def bind(self, kernel: Kernel, memories: Mapping[str, Memory]) -> BoundKernel:
        entry = self._entry(self.program(kernel), kernel)
        for index, argument in enumerate(kernel.args):
            try:
                entry.set_arg(index, _value_of(argument, memories))
            except cl.Error as error:
                raise signatures.misfit(kernel, argument, f"another type ({error})") from None
        return BoundKernel(entry, entry.int_ptr, kernel.global_size, kernel.local_size)

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane)

    def address_of(self, call: str) -> int | None:
        if call.endswith("KHR"):
            return extensions.address_of(self.device, call)
        return ctypes.cast(devices.LOADER[call], ctypes.c_void_p).value

    def context_handle(self) -> int:
        return int(self.context.int_ptr)

    def record(self, queue: Handle, kernels: list[BoundKernel]) -> Handle:
        self.require("recorded", "cl_khr_command_buffer of version 0.9 to 1.x")
        return extensions.record(self.device, queue, kernels)

    def error_name(self, code: int) -> str:
        return extensions.error_name(code)


def _value_of(argument: Argument, memories: Mapping[str, Memory]) -> Any:
    match argument.passing():
        case ByReference():
            return memories[argument.name].binding
        case LocalSpace(dtype, length):
            return cl.LocalMemory(length * dtype.itemsize)
        case ByValue(value):
            return value


BACKEND = OpenCL
