"""A SYCL device, through dpctl."""

import ctypes
import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

from runner.arguments.base import Argument, ByReference, ByValue, LocalSpace
from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.devices import Listing
from runner.backends.objects import ALIGNMENT, BoundKernel, Handle, Memory, as_words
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

# DPCTLKernelArgType numbers the scalars in the order of DTYPES, and then these two.
POINTER, LOCAL_ACCESSOR = 10, 11
TYPE_CODES = {name: code for code, name in enumerate(DTYPES.values())}
# dpctl's extension module resolves to the copy of the interface library that it has loaded.
INTERFACE = ctypes.CDLL(dpctl._sycl_queue.__file__)


class Sycl(Backend):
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
        kind = "host" if buffer.memory == "coherent" else buffer.memory
        self.require(kind, f"USM for memory={kind}")
        allocator = getattr(dpctl.memory, f"MemoryUSM{kind.title()}")
        usm = allocator(size, alignment=ALIGNMENT, queue=self._setup_queue)
        memory = Memory(usm, usm._pointer, buffer.nbytes, True, f"{kind} USM")
        if buffer.direct:
            memory.view, memory.is_direct = as_words(np.frombuffer(usm, np.uint8)), True
        return memory

    def _part(self, memory: Memory, offset: int, size: int) -> Any:
        whole = memory.binding.__sycl_usm_array_interface__
        part = whole | {"data": (memory.handle + offset, True), "shape": (size,)}
        return dpctl.memory.as_usm_memory(SimpleNamespace(__sycl_usm_array_interface__=part))

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        self._setup_queue.memcpy(self._part(memory, offset, data.size), data, data.size)

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        self._setup_queue.memcpy(data, self._part(memory, offset, data.size), data.size)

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

    def bind(self, kernel: Kernel, memories: Mapping[str, Memory]) -> BoundKernel:
        entry = self.program(kernel).get_sycl_kernel(kernel.entry)
        forms = [_form_of(argument, memories) for argument in kernel.args]
        if any(form.code == LOCAL_ACCESSOR for form in forms) and not kernel.local_size:
            raise Unsupported("on SYCL a local argument needs kernel.local_size")
        return BoundKernel(
            entry,
            entry.addressof_ref(),
            global_size=kernel.global_size[::-1],  # SYCL's last dimension is OpenCL's first
            local_size=kernel.local_size[::-1],
            arguments=[form.value for form in forms],
            raw_arguments=[(form.address, form.code) for form in forms],
        )

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane)

    def address_of(self, call: str) -> int | None:
        return ctypes.cast(INTERFACE[f"DPCTL{call}"], ctypes.c_void_p).value


class _Form(NamedTuple):
    """An argument for dpctl, and its address and type code for dpctl's C interface."""

    value: Any
    address: int
    code: int


def _form_of(argument: Argument, memories: Mapping[str, Memory]) -> _Form:
    match argument.passing():
        case ByReference():
            return _Form(memories[argument.name].binding, memories[argument.name].handle, POINTER)
        case LocalSpace(dtype, length):
            accessor = dpctl.LocalAccessor(dtype.str[1:], (length,))
            fields = _accessor_fields(TYPE_CODES[dtype.name], length)
            return _Form(accessor, ctypes.addressof(fields), LOCAL_ACCESSOR)
        case ByValue(number):
            value = np.ctypeslib.as_ctypes_type(number.dtype)(number.item())
            return _Form(value, ctypes.addressof(value), TYPE_CODES[number.dtype.name])


@functools.cache
def _accessor_fields(type_code: int, length: int) -> Any:
    """MDLocalAccessor: dimensions, element type and three sizes. The cache keeps it alive."""
    return (ctypes.c_size_t * 5)(1, type_code, length, 0, 0)


BACKEND = Sycl
