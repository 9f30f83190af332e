"""A SYCL device, through dpctl."""

import ctypes
import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

from runner.arguments.base import Argument, ByValue, LocalSpace
from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.devices import Listing
from runner.backends.objects import ALIGNMENT, BoundArgument, BoundKernel, Handle, Memory, as_words
from runner.backends.opencl.driver import OpenCL
from runner.backends.spec import DeviceInfo
from runner.backends.sycl import devices, python_steps
from runner.backends.sycl.spec import SPEC
from runner.config.schema import Kernel, Queue
from runner.errors import KernelError, Unsupported
from runner.formulas.c_types import DTYPES
from runner.inputs.files import StoredFiles
from runner.programs import spirv
from runner.programs.options import module_options, source_options
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep
from runner.script.steps import Fill, Step

# DPCTLKernelArgType numbers the scalars but half in the order of DTYPES, and then these.
POINTER, LOCAL_ACCESSOR, RAW_BYTES = 10, 11, 13
TYPE_CODES = {np.dtype(name): code for code, name in enumerate(DTYPES.values()) if code < POINTER}
LONGEST_PATTERN = 16  # bytes


class Sycl(Backend):
    """One device, with its buffers in USM."""

    spec = SPEC
    errors = (dpctl.SyclKernelSubmitError, dpctl.SyclKernelInvalidRangeError, RuntimeError)

    def __init__(self, info: DeviceInfo, device: Any, inputs: StoredFiles) -> None:
        super().__init__(info, device, inputs)
        self.context = dpctl.SyclContext(device)
        self._setup_queue = dpctl.SyclQueue(self.context, device, property="in_order")

    @staticmethod
    def find_devices() -> Listing:
        return devices.find_devices()

    @functools.cached_property
    def _twin(self) -> OpenCL:
        """Gives the build logs and argument types that dpctl does not."""
        return OpenCL.open(self.info.device_slot, self.inputs)

    def _needs_spirv(self, kernel: Kernel) -> bool:
        return spirv.is_wanted(kernel) or self.device.backend != dpctl.backend_type.opencl

    def queue(self, settings: Queue) -> Handle:
        self.require("device", "USM, which the SYCL backend needs")
        if settings.priority or settings.throttle:
            raise Unsupported("dpctl has no queue priority or throttle hints")
        properties = ["in_order"] if settings.name == "in_order" else []
        if settings.profiling:
            self.require("profiling", "profiling")
            properties.append("enable_profiling")
        queue = dpctl.SyclQueue(self.context, self.device, property=properties)
        return Handle(queue, queue.addressof_ref())

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        if buffer.flags:
            raise Unsupported("SYCL's USM takes no access flags")
        kind = "host" if buffer.memory == "coherent" else buffer.memory
        self.require(kind, f"USM for memory={kind}")
        allocator = getattr(dpctl.memory, f"MemoryUSM{kind.title()}")
        usm = allocator(size, alignment=ALIGNMENT, queue=self._setup_queue)
        memory = Memory(usm, usm._pointer, buffer.nbytes, True, f"{kind} USM")
        if buffer.direct:
            memory.view, memory.is_direct = as_words(np.frombuffer(usm, np.uint8)), True
        return memory

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        part = python_steps.part_of(memory, offset, size)
        return replace(memory, binding=part, handle=memory.handle + offset, nbytes=size)

    def pinned_bytes(self, size: int) -> Array:
        self.require("host", "host USM")
        return np.frombuffer(dpctl.memory.MemoryUSMHost(size, queue=self._setup_queue), np.uint8)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        self._setup_queue.memcpy(python_steps.part_of(memory, offset, data.size), data, data.size)

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        self._setup_queue.memcpy(data, python_steps.part_of(memory, offset, data.size), data.size)

    def build(self, kernel: Kernel) -> Any:
        try:
            return self._build(kernel)
        except dpctl.program.SyclProgramCompilationError:
            if self.device.backend == dpctl.backend_type.opencl:
                self._twin.program(kernel)  # raises, with the log
            raise KernelError(f"the SYCL runtime rejects {kernel.file}, and gives no log") from None

    def _build(self, kernel: Kernel) -> Any:
        queue = self._setup_queue
        if self._needs_spirv(kernel):
            self.require("spirv", "SPIR-V support")
            module = spirv.module_for(kernel, self.source_of(kernel))
            return dpctl.program.create_program_from_spirv(queue, module, module_options(kernel))
        source = self.source_of(kernel)
        options = source_options(kernel, source)
        return dpctl.program.create_program_from_source(queue, source.decode(), options)

    def check_signature(self, kernel: Kernel) -> None:
        if self._needs_spirv(kernel):
            spirv.check_signature(kernel, self.source_of(kernel))
        else:
            self._twin.check_signature(kernel)

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        if any(kernel.global_offset):
            raise Unsupported("SYCL has no global offset: add it in the kernel")
        entry = like.binding if like else self.program(kernel).get_sycl_kernel(kernel.entry)
        arguments = [_bound(argument, memories) for argument in kernel.args]
        if any(bound.code == LOCAL_ACCESSOR for bound in arguments) and not kernel.local_size:
            raise Unsupported("on SYCL a local argument needs kernel.local_size")
        sizes = kernel.global_size[::-1], kernel.local_size[::-1]  # its last is OpenCL's first
        return BoundKernel(entry, entry.addressof_ref(), *sizes, arguments=arguments)

    def check_step(self, step: Step) -> None:
        if isinstance(step, Fill) and step.after:
            raise Unsupported("dpctl's fill waits for no event: put a `barrier` with `after` first")
        if isinstance(step, Fill) and len(step.pattern) > LONGEST_PATTERN:
            raise Unsupported(f"dpctl fills with at most {LONGEST_PATTERN} bytes")

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane)

    def address_of(self, name: str) -> int | None:
        return ctypes.cast(python_steps.INTERFACE[f"DPCTL{name}"], ctypes.c_void_p).value


def _bound(argument: Argument, memories: Mapping[str, Memory]) -> BoundArgument:
    match argument.passing():
        case LocalSpace(dtype, length):
            if dtype not in TYPE_CODES:  # then as the widest scalars that its size allows
                unit = math.gcd(dtype.itemsize, np.dtype(np.uint64).itemsize)
                dtype, length = np.dtype(f"u{unit}"), length * dtype.itemsize // unit
            # MDLocalAccessor: dimensions, element type and three sizes.
            fields = (ctypes.c_size_t * 5)(1, TYPE_CODES[dtype], length, 0, 0)
            accessor = dpctl.LocalAccessor(dtype.str[1:], (length,))
            return BoundArgument(accessor, ctypes.addressof(fields), LOCAL_ACCESSOR, fields)
        case ByValue(element) if element.dtype in TYPE_CODES:
            value = np.ctypeslib.as_ctypes_type(element.dtype)(element.item())
            return BoundArgument(value, ctypes.addressof(value), TYPE_CODES[element.dtype])
        case ByValue(element):
            if not dpctl.RawKernelArg.is_available():
                raise Unsupported("this dpctl passes no vector, struct or half by value")
            raw = dpctl.RawKernelArg(element.tobytes())
            return BoundArgument(raw, raw._ref, RAW_BYTES)
    memory = memories[argument.name]
    return BoundArgument(memory.binding, memory.handle, POINTER)


BACKEND = Sycl
