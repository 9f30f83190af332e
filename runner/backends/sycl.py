"""SYCL, through dpctl."""

import ctypes
import functools
from types import SimpleNamespace
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

from runner.backends import opencl, spirv, sycl_steps
from runner.backends.base import (
    Action,
    Backend,
    BoundKernel,
    DeviceInfo,
    EventTable,
    Handle,
    Listing,
    Memory,
    Operands,
    as_words,
    slots,
)
from runner.config.schema import DTYPES, Argument, Kernel, Queue
from runner.errors import KernelError, Unsupported
from runner.script.data import Inputs
from runner.script.helpers import source_of
from runner.script.layout import Slotted
from runner.script.steps import Array, Buffer, Op

# DPCTLKernelArgType numbers the scalars in the order of DTYPES, and then these two.
POINTER, LOCAL_ACCESSOR = 10, 11
ASPECTS = {
    "device": "usm_device_allocations",
    "host": "usm_host_allocations",
    "shared": "usm_shared_allocations",
    "double": "fp64",
    "profiling": "queue_profiling",
}


@functools.cache
def find_devices() -> Listing:
    listing, distinct = Listing(), {}
    for number, platform in enumerate(dpctl.get_platforms()):
        with listing.trying(f"SYCL platform {number}"):
            distinct[platform.name, platform.version, platform.backend] = platform.get_devices()
    devices = [(name, device) for (name, *_), found in distinct.items() for device in found]
    for (_, device), slot in zip(devices, slots([name for name, _ in devices]), strict=True):
        with listing.trying(slot):
            listing.usable.append((_describe(device, slot), device))
    return listing


def _describe(device: Any, slot: str) -> DeviceInfo:
    # dpctl reports no UUID and no PCI address. OpenCL's view of the same device has them.
    known = [info for info, _ in opencl.find_devices().usable]
    twin = next((info for info in known if info.device_slot == slot), None)
    alike = [info for info in known if info.device_name == device.name.strip()]
    located = twin or (alike[0] if len(alike) == 1 else None)
    features = [name for name, aspect in ASPECTS.items() if getattr(device, f"has_aspect_{aspect}")]
    return DeviceInfo(
        platform_name=device.sycl_platform.name,
        device_name=device.name.strip(),
        driver_version=device.driver_version,
        device_type="gpu" if device.is_gpu else "cpu" if device.is_cpu else "other",
        device_slot=slot,
        device_id=twin.device_id if twin else slot,
        pci_address=located.pci_address if located else None,
        compute_units=device.max_compute_units,
        max_work_group_size=device.max_work_group_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        timer_resolution_ns=device.profiling_timer_resolution,
        features=[
            *features,
            "out_of_order",
            *(["spirv"] if not twin or "spirv" in twin.features else []),
        ],
        vendor=device.sycl_platform.vendor,
    )


def open_device(slot: str, inputs: Inputs) -> "Sycl":
    return Sycl(*find_devices().at(slot), inputs)


class Sycl(Backend):
    name = "sycl"
    errors = (dpctl.SyclKernelSubmitError, dpctl.SyclKernelInvalidRangeError, RuntimeError)

    def __init__(self, info: DeviceInfo, device: Any, inputs: Inputs) -> None:
        super().__init__(info, inputs)
        self.lacks = {
            Op.MAP: "SYCL's USM is not mapped: use access=copy or access=direct",
            Op.CALLBACK: "dpctl has no event callbacks",
            Op.GATE: "SYCL has no user events to gate a launch with",
            Op.REPLAY: "dpctl has no command graphs",
        }
        self.device = device
        self.context = dpctl.SyclContext(device)
        self._setup_queue = dpctl.SyclQueue(self.context, device, property="in_order")

    @functools.cached_property
    def _twin(self) -> opencl.OpenCL:
        """Gives the build logs and argument types that dpctl does not."""
        return opencl.open_device(self.info.device_slot, self.inputs)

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
        usm = allocator(size, alignment=128, queue=self._setup_queue)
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

    def program(self, kernel: Kernel) -> Any:
        key = spirv.program_key(kernel)
        if key not in self.programs:
            try:
                self.programs[key] = self._build(kernel)
            except dpctl.program.SyclProgramCompilationError:
                if self.device.backend == dpctl.backend_type.opencl:
                    self._twin.program(kernel)  # raises, with the log
                raise KernelError(
                    f"the SYCL runtime rejects {kernel.file}, and gives no log"
                ) from None
        return self.programs[key]

    def _build(self, kernel: Kernel) -> Any:
        queue = self._setup_queue
        if self._needs_spirv(kernel):
            self.require("spirv", "SPIR-V support")
            module = spirv.module_for(kernel, self.inputs)
            return dpctl.program.create_program_from_spirv(
                queue, module, spirv.module_options(kernel)
            )
        source = source_of(kernel, self.inputs)
        options = spirv.source_options(kernel, source)
        return dpctl.program.create_program_from_source(queue, source.decode(), options)

    def check_signature(self, kernel: Kernel) -> None:
        if self._needs_spirv(kernel):
            spirv.check_signature(kernel, self.inputs)
        else:
            self._twin.check_signature(kernel)

    def bind(self, kernel: Kernel, memories: dict[str, Memory]) -> BoundKernel:
        entry = self.program(kernel).get_sycl_kernel(kernel.entry)
        forms = [_argument(argument, memories) for argument in kernel.args]
        # SYCL's last dimension is OpenCL's first.
        sizes = kernel.global_size[::-1], kernel.local_size[::-1]
        if any(argument.kind == "local" for argument in kernel.args) and not kernel.local_size:
            raise Unsupported("on SYCL a local argument needs kernel.local_size")
        values, raw = [value for value, _, _ in forms], [(a, code) for _, a, code in forms]
        return BoundKernel(entry, entry.addressof_ref(), *sizes, values, raw)

    def python_actions(self, slotted: Slotted, on: Operands, table: EventTable) -> list[Action]:
        return sycl_steps.python_actions(slotted, on, table)

    def native_calls(self) -> list[int | None]:
        return sycl_steps.native_calls()


def _argument(argument: Argument, memories: dict[str, Memory]) -> tuple[Any, int, int]:
    """The argument for dpctl, and its address and type code for dpctl's C interface."""
    dtype = np.dtype(DTYPES[argument.type])
    if argument.kind == "buffer":
        return memories[argument.name].binding, memories[argument.name].handle, POINTER
    if argument.kind == "local":
        accessor = dpctl.LocalAccessor(dtype.str[1:], (argument.length,))
        fields = _accessor_fields(argument.type, argument.length)
        return accessor, ctypes.addressof(fields), LOCAL_ACCESSOR
    value = np.ctypeslib.as_ctypes_type(dtype)(dtype.type(argument.value).item())
    return value, ctypes.addressof(value), list(DTYPES).index(argument.type)


@functools.cache
def _accessor_fields(c_type: str, length: int) -> Any:
    """MDLocalAccessor: dimensions, element type and three sizes. The cache keeps it alive."""
    return (ctypes.c_size_t * 5)(1, list(DTYPES).index(c_type), length, 0, 0)
