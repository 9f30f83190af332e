"""OpenCL, through pyopencl."""

import functools
import os
import re
import tempfile
import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from runner.backends import opencl_extensions, opencl_steps, signatures, spirv
from runner.backends.base import (
    Action,
    Backend,
    BoundKernel,
    DeviceInfo,
    EventTable,
    Handle,
    Memory,
    Operands,
    as_words,
    page_aligned,
)
from runner.backends.opencl_devices import find_devices as find_devices
from runner.backends.opencl_parameters import parameters_of
from runner.config.schema import DTYPES, Kernel, Queue
from runner.errors import KernelError
from runner.script.data import Inputs
from runner.script.helpers import source_of
from runner.script.layout import Slotted
from runner.script.steps import Array, Buffer

FLAGS = cl.mem_flags
# pyopencl reads this whenever a driver refuses a build's options, and raises KeyError if unset.
os.environ.setdefault("PYOPENCL_CACHE_FAILURE_FATAL", "")


def open_device(slot: str, inputs: Inputs) -> "OpenCL":
    return OpenCL(*find_devices().at(slot), inputs)


class OpenCL(Backend):
    name = "opencl"
    errors = (cl.Error,)

    def __init__(self, info: DeviceInfo, device: Any, inputs: Inputs) -> None:
        super().__init__(info, inputs)
        self.device = device
        self.context = cl.Context([device])
        self._signatures: dict[tuple[Any, ...], list[signatures.Parameter]] = {}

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
            queue = opencl_extensions.hinted_queue(self.context, flags, **hints)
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
                opencl_extensions.nvidia_host_buffer(self.context, size),
            )
        elif kind == "host_ptr":
            flags, storage = FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, page_aligned(size + -size % 64)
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
        array = cl.svm_empty(self.context, flags, size, np.uint8, alignment=128)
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

    def program(self, kernel: Kernel) -> Any:
        key = spirv.program_key(kernel)
        if key not in self.programs:
            self.programs[key] = self._build(kernel)
        return self.programs[key]

    def _build(self, kernel: Kernel, options: str = "", cache_dir: str | None = None) -> Any:
        source: bytes | str
        if spirv.is_wanted(kernel):
            self.require("spirv", "SPIR-V support")
            source, options = spirv.module_for(kernel, self.inputs), spirv.module_options(kernel)
        else:
            text = source_of(kernel, self.inputs)
            source, options = text.decode(), options + spirv.source_options(kernel, text)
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
            spirv.check_signature(kernel, self.inputs)
            return
        key = *spirv.program_key(kernel), kernel.entry
        if not self._entry(self.program(kernel), kernel).num_args:
            self._signatures[key] = []  # NVIDIA cannot build argument information for none
        elif key not in self._signatures:
            # A program from pyopencl's cache has lost its argument information.
            with tempfile.TemporaryDirectory(prefix="launchlab-") as empty:
                entry = self._entry(self._build(kernel, "-cl-kernel-arg-info ", empty), kernel)
            source = source_of(kernel, self.inputs)
            options = spirv.source_options(kernel, source)
            self._signatures[key] = parameters_of(entry, source.decode(), options)
        signatures.check(kernel, self._signatures[key])

    def bind(self, kernel: Kernel, memories: dict[str, Memory]) -> BoundKernel:
        entry = self._entry(self.program(kernel), kernel)
        for index, argument in enumerate(kernel.args):
            dtype = np.dtype(DTYPES[argument.type])
            if argument.kind == "buffer":
                value = memories[argument.name].binding
            elif argument.kind == "local":
                value = cl.LocalMemory(argument.length * dtype.itemsize)
            else:
                value = dtype.type(argument.value)
            try:
                entry.set_arg(index, value)
            except cl.Error as error:
                raise signatures.misfit(kernel, argument, f"another type ({error})") from None
        return BoundKernel(entry, entry.int_ptr, kernel.global_size, kernel.local_size)

    def python_actions(self, slotted: Slotted, on: Operands, table: EventTable) -> list[Action]:
        return opencl_steps.python_actions(slotted, on, table)

    def native_calls(self) -> list[int | None]:
        return opencl_steps.native_calls(self.device)

    def context_handle(self) -> int:
        return int(self.context.int_ptr)

    def record(self, queue: Handle, kernels: list[BoundKernel]) -> Handle:
        self.require("recorded", "cl_khr_command_buffer of version 0.9 to 1.x")
        return opencl_extensions.record(self.device, queue, kernels)

    def error_name(self, code: int) -> str:
        return opencl_extensions.error_name(code)
