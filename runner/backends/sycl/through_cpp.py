"""A SYCL device through the C++ part, for what dpctl lacks. Queues and USM remain dpctl's."""

import ctypes
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.arguments.base import Argument, ByValue, LocalSpace
from runner.arguments.buffer import BufferArgument
from runner.backends.actions import Action, LaneState, Operands
from runner.backends.objects import ALIGNMENT, BoundKernel, Handle, Memory
from runner.backends.sycl import part
from runner.backends.sycl.part import CArgument, Form
from runner.backends.sycl.sources import Compiled, Taken
from runner.backends.sycl.through_dpctl import ThroughDpctl
from runner.config.schema import ACCESSOR, Kernel
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep


class ThroughCpp(ThroughDpctl):
    """The same open device, for one cell."""

    def __init__(self, opened: ThroughDpctl, purpose: str, with_events: bool) -> None:
        """`purpose` is what the cell has that dpctl lacks."""
        super().__init__(opened.info, opened.device, opened.inputs, opened.setup_queue)
        self.programs = opened.programs
        self._purpose = purpose
        self._part = part.load(purpose)
        self._table = "with_events" if with_events else "without_events"

    def own_steps(self) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._part.library, self._table))

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        raise Unsupported(f"{self._purpose} is beyond dpctl: use engine=native")

    def error_name(self, code: int) -> str:
        return self._part.last_error

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        if buffer.memory != ACCESSOR:
            return super().allocate(buffer, size)
        if buffer.flags:
            raise Unsupported("a SYCL buffer takes no access flags: its accessors have the modes")
        made = self._part.new("buffer", size + -size % ALIGNMENT)  # a fill sees it as patterns
        return Memory(made, made.address, buffer.nbytes, False, "SYCL buffer")

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        if memory.is_pointer:
            return super().window(memory, offset, size)
        alignment = self._part.call("window_alignment", self.setup_queue.addressof_ref())
        if offset % alignment:
            raise Unsupported(
                f"a window starts at byte {offset:,}, but this device's sub-buffers start at "
                f"multiples of {alignment}: move it, or try memory=device"
            )
        address = self._part.call("new_window", memory.handle, offset, size)
        made = self._part.own("buffer", address, needs=memory.binding)
        return replace(memory, binding=made, handle=made.address, nbytes=size)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        if memory.is_pointer:
            return super().upload(memory, data, offset)
        return self._move("upload", memory, data, offset)

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        if memory.is_pointer:
            return super().download(memory, data, offset)
        return self._move("download", memory, data, offset)

    def _move(self, way: str, memory: Memory, data: Array, offset: int) -> None:
        queue = self.setup_queue.addressof_ref()
        self._part.call(way, queue, memory.handle, offset, data.ctypes.data, data.size)

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        sizes = self.sizes_of(kernel)
        entry, address, forms = self._entry(kernel, memories)
        passed = [
            piece
            for argument, form in zip(kernel.args, forms, strict=True)
            for piece in _pieces(argument, form, memories)
        ]
        arguments = (CArgument * len(passed))(*(argument for argument, _ in passed))
        lists: list[Any] = [arguments, *((ctypes.c_size_t * len(size))(*size) for size in sizes)]
        counted = (item for listed in lists for item in (listed, len(listed)))
        made = self._part.new("invocation", address, *counted, needs=(entry, passed))
        return BoundKernel(made, made.address, *sizes)

    def _entry(
        self, kernel: Kernel, memories: Mapping[str, Memory]
    ) -> tuple[Any, int, list[Taken]]:
        """A kernel object, its address, and the form of each of its parameters."""
        if not isinstance(program := self.program(kernel), Compiled):
            entry = program.get_sycl_kernel(kernel.entry)
            return entry, entry.addressof_ref(), [Taken.VALUE] * len(kernel.args)
        program.check(kernel)
        forms = [fact.form for fact in program.facts]
        is_usm = all(memory.is_pointer for memory in memories.values())
        if is_usm and Taken.ACCESSOR in forms:
            raise Unsupported(f"{kernel.entry} takes accessors: use memory=accessor")
        is_plain = is_usm and program.takes_only_values_and_pointers
        entry = program.kernel if is_plain else program.as_drivers_own
        return entry, entry.address, forms

    def record(self, queue: Handle, kernels: list[BoundKernel]) -> Handle:
        if not self._part.library.has_graphs(queue.handle):
            raise Unsupported("this device has no SYCL graphs")
        launches = (ctypes.c_void_p * len(kernels))(*(kernel.handle for kernel in kernels))
        made = self._part.new("graph", queue.handle, launches, len(kernels), needs=kernels)
        return Handle(made, made.address)


def _pieces(
    argument: Argument, taken: Taken, memories: Mapping[str, Memory]
) -> Iterator[tuple[CArgument, object]]:
    """What the driver gets for one parameter, each with the object that it points into."""
    length = 0
    match argument.passing():
        case ByValue(element):
            yield _value(element)
        case LocalSpace(dtype, length):
            yield CArgument(Form.LOCAL, None, length * dtype.itemsize), None
        case _:
            assert isinstance(argument, BufferArgument)
            memory, length = memories[argument.name], argument.length
            form = Form.POINTER if memory.is_pointer else Form[argument.access.upper()]
            yield CArgument(form, memory.handle, 0), memory.binding
    if taken in (Taken.ACCESSOR, Taken.LOCAL_ACCESSOR):  # its range, its buffer's, and its offset
        yield from (_value(np.array([number], np.uintp)) for number in (length, length, 0))


def _value(element: Array) -> tuple[CArgument, Array]:
    return CArgument(Form.VALUE, element.ctypes.data, element.nbytes), element
