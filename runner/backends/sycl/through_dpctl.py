"""A SYCL device as far as dpctl reaches, and what the C++ part can hand to dpctl."""

import contextlib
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

from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.devices import Listing
from runner.backends.objects import (
    ALIGNMENT,
    BoundArgument,
    BoundKernel,
    Handle,
    Memory,
    Recipe,
    as_words,
    require_wait_before_free,
    values_of,
)
from runner.backends.opencl.driver import OpenCL
from runner.backends.opencl.usm import PLACES
from runner.backends.spec import DeviceInfo
from runner.backends.sycl import capsules, devices, part, python_steps
from runner.backends.sycl.sources import Compiled
from runner.backends.sycl.spec import SPEC
from runner.errors import KernelError, Unsupported
from runner.programs import spirv
from runner.programs.options import atomics_options, source_options, wants_system_atomics
from runner.script.buffers import Array, Buffer, Polling
from runner.script.layout import PlacedStep
from runner.settings.arguments.base import Argument, ByValue, LocalSpace
from runner.settings.formulas.c_types import DTYPES
from runner.settings.inputs.files import SYCLS_SUFFIX, StoredFiles
from runner.settings.schema import Kernel, Queue

# DPCTLKernelArgType numbers the scalars but half in the order of DTYPES, and then these.
POINTER, LOCAL_ACCESSOR, RAW_BYTES = 10, 11, 13
TYPE_CODES = {np.dtype(name): code for code, name in enumerate(DTYPES.values()) if code < POINTER}
PRIORITIES = {"low": -1, "medium": 0, "high": 1}


class ThroughDpctl(Backend):
    """One device, with its buffers in USM."""

    spec = SPEC
    errors = (dpctl.SyclKernelSubmitError, dpctl.SyclKernelInvalidRangeError, RuntimeError)

    def __init__(
        self, info: DeviceInfo, device: Any, inputs: StoredFiles, setup_queue: Any = None
    ) -> None:
        """With another one's `setup_queue`, it shares that one's context."""
        super().__init__(info, device, inputs)
        self.context = setup_queue.sycl_context if setup_queue else dpctl.SyclContext(device)
        self.setup_queue = setup_queue or dpctl.SyclQueue(self.context, device, property="in_order")

    @staticmethod
    def find_devices() -> Listing:
        return devices.find_devices()

    @functools.cached_property
    def _twin(self) -> OpenCL:
        """Gives the build logs and argument types that dpctl does not."""
        return OpenCL.open(self.info.device_slot, self.inputs)

    @property
    def _is_opencl(self) -> bool:
        return bool(self.info.through == dpctl.backend_type.opencl.name)

    def _needs_spirv(self, kernel: Kernel) -> bool:
        return spirv.is_wanted(kernel) or not self._is_opencl

    def queue(self, settings: Queue) -> Handle:
        if settings.throttle:
            raise Unsupported("SYCL has no throttle hint")
        properties = ["in_order"] if settings.name == "in_order" else []
        if settings.profiling:
            self.require("profiling", "profiling")
            properties.append("enable_profiling")
        if settings.priority:
            asked = "in_order" in properties, settings.profiling, PRIORITIES[settings.priority]
            made = part.load("queue.priority").new(
                "queue", self.setup_queue.addressof_ref(), *asked
            )
            queue = capsules.as_queue(made.address)
        else:
            queue = dpctl.SyclQueue(self.context, self.device, property=properties)
        return Handle(queue, queue.addressof_ref())

    def _place_of(self, buffer: Buffer) -> str:
        if buffer.flags:
            raise Unsupported("SYCL's USM takes no access flags")
        kind = "host" if buffer.memory == "coherent" else buffer.memory.removeprefix("usm_")
        self.require(kind, f"USM for memory={kind}")
        if kind == "shared" and buffer.polling != Polling.NONE:
            self.require("concurrent_usm", "shared USM that the host may touch while a kernel runs")
        return kind

    def unallocated(self, buffer: Buffer) -> Memory:
        require_wait_before_free(buffer, "USM")
        place = self._place_of(buffer)
        make = functools.partial(_new_usm, place, buffer.nbytes)
        # dpctl frees it as the last reference goes.
        recipe = Recipe(make, lambda *_: None, flags=PLACES.index(place))
        return Memory(None, 0, buffer.nbytes, True, f"{place} USM", recipe=recipe)

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        place = self._place_of(buffer)
        usm, address = _new_usm(place, size, self.setup_queue)
        memory = Memory(usm, address, buffer.nbytes, True, f"{place} USM")
        if buffer.direct:
            memory.view, memory.is_direct = as_words(np.frombuffer(usm, np.uint8)), True
        return memory

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        some = python_steps.part_of(memory, offset, size)
        return replace(memory, binding=some, handle=memory.handle + offset, nbytes=size)

    def cache_bytes(self) -> int:
        is_told = self.info.device_type != "cpu" and self.device.global_mem_cache_size
        return int(is_told or super().cache_bytes())

    def pinned_bytes(self, size: int) -> Array:
        self.require("host", "host USM")
        return np.frombuffer(dpctl.memory.MemoryUSMHost(size, queue=self.setup_queue), np.uint8)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        self.setup_queue.memcpy(python_steps.part_of(memory, offset, data.size), data, data.size)

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        self.setup_queue.memcpy(data, python_steps.part_of(memory, offset, data.size), data.size)

    def program(self, kernel: Kernel) -> Any:
        if kernel.source.endswith(SYCLS_SUFFIX):
            part.load("a kernel in SYCL C++")  # here, so that g++'s time is not the kernel's
        return super().program(kernel)

    def build(self, kernel: Kernel) -> Any:
        if kernel.source.endswith(SYCLS_SUFFIX):
            if kernel.via == "spirv":
                raise Unsupported("via=spirv is for OpenCL C: name the .spv file that icpx makes")
            self.require("spirv", "SPIR-V support, which SYCL C++ needs")
            return Compiled(kernel, self.source_of(kernel), self.setup_queue)
        try:
            return self._build(kernel)
        except dpctl.program.SyclProgramCompilationError:
            if self._is_opencl:
                self._twin.program(kernel)  # raises, with the log
            raise KernelError(f"the SYCL runtime rejects {kernel.file}, and gives no log") from None

    def _build(self, kernel: Kernel) -> Any:
        queue = self.setup_queue
        source, has_atomics = self.source_of(kernel), "system_atomics" in self.info.features
        if self._needs_spirv(kernel):
            self.require("spirv", "SPIR-V support")
            module = spirv.module_for(kernel, source, has_atomics)
            return dpctl.program.create_program_from_spirv(queue, *module)
        build = functools.partial(dpctl.program.create_program_from_source, queue, source.decode())
        options = source_options(kernel, source)
        if has_atomics and wants_system_atomics(kernel, source):
            # Not all OpenCL C 1.2 is also 2.0.
            with contextlib.suppress(dpctl.program.SyclProgramCompilationError):
                return build(atomics_options(devices.opencl_version(self.info)) + options)
        return build(options)

    def check_signature(self, kernel: Kernel) -> None:
        if kernel.source.endswith(SYCLS_SUFFIX):
            self.program(kernel).check(kernel)
        elif self._needs_spirv(kernel):
            spirv.check_signature(kernel, self.source_of(kernel))
        else:
            self._twin.check_signature(kernel)

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        sizes = self.sizes_of(kernel, like)
        entry = like.binding if like else self._dpctls_kernel(kernel)
        arguments = [_bound(argument, memories) for argument in kernel.args]
        return BoundKernel(
            entry,
            entry.addressof_ref(),
            *sizes,
            arguments=arguments,
            values=values_of(kernel, arguments),
        )

    def _dpctls_kernel(self, kernel: Kernel) -> Any:
        if isinstance(program := self.program(kernel), Compiled):
            return capsules.as_kernel(program.kernel.address, kernel.entry)
        return program.get_sycl_kernel(kernel.entry)

    def sizes_of(
        self, kernel: Kernel, like: BoundKernel | None
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The global and the local size in SYCL's order, whose last is OpenCL's first."""
        if any(kernel.global_offset):
            raise Unsupported("SYCL has no global offset: add it in the kernel")
        has_local = any(isinstance(argument.passing(), LocalSpace) for argument in kernel.args)
        if has_local and not kernel.local_size:
            raise Unsupported("on SYCL a local argument needs kernel.local_size")
        if kernel.source.endswith(SYCLS_SUFFIX):
            if like:  # `check_signature` saw only the first launch, whose sizes may differ
                self.program(kernel).check(kernel)
            return kernel.global_size, kernel.local_size
        return kernel.global_size[::-1], kernel.local_size[::-1]

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane)

    def error_name(self, code: int) -> str:
        return "the runtime refused it. dpctl hides the reason, which queue.events=false shows"

    def address_of(self, name: str) -> int | None:
        function = python_steps.FLUSH if name == "flush" else capsules.INTERFACE[f"DPCTL{name}"]
        return ctypes.cast(function, ctypes.c_void_p).value


def _new_usm(place: str, size: int, queue: Any) -> tuple[Any, int]:
    usm = getattr(dpctl.memory, f"MemoryUSM{place.title()}")(size, alignment=ALIGNMENT, queue=queue)
    return usm, usm._pointer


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
            value = np.ctypeslib.as_ctypes_type(element.dtype).from_buffer(element)
            return BoundArgument(value, element.ctypes.data, TYPE_CODES[element.dtype], element)
        case ByValue(element):
            if not dpctl.RawKernelArg.is_available():
                raise Unsupported("this dpctl passes no vector, struct or half by value")
            raw = dpctl.RawKernelArg(element.tobytes())
            return BoundArgument(raw, raw._ref, RAW_BYTES)
    memory = memories[argument.name]
    return BoundArgument(memory if memory.recipe else memory.binding, memory.handle, POINTER)
