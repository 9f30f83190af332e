"""A SYCL device through the C++ part, for what dpctl lacks. Queues and USM remain dpctl's."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from runner.backends.actions import Action, LaneState, Operands
from runner.backends.objects import BoundKernel, Handle, Memory, Recipe
from runner.backends.sycl import part
from runner.backends.sycl.part import CArgument, Form
from runner.backends.sycl.sources import Compiled, Taken
from runner.backends.sycl.through_dpctl import ThroughDpctl
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep
from runner.script.steps import Replay
from runner.settings.arguments.base import Argument, ByValue, LocalSpace
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.numeric import ArrayArgument
from runner.settings.schema import Kernel, Queue

WIDEST_ELEMENT = 128  # bytes, of the types that cpp/objects.hpp makes accessors of


class Passed(NamedTuple):
    """One argument of a kernel object."""

    argument: CArgument
    owner: Any  # of what it points to
    name: str = ""  # of one of the kernel's own that is passed by value


class ThroughCpp(ThroughDpctl):
    """The same open device, for one cell."""

    def __init__(self, opened: ThroughDpctl, purpose: str, with_events: bool) -> None:
        """`purpose` is what the cell has that dpctl lacks."""
        super().__init__(opened.info, opened.device, opened.inputs, opened.setup_queue)
        self.programs = opened.programs
        self._purpose = purpose
        self._part = part.load(purpose)
        self._table = "with_events" if with_events else "without_events"
        # Each launch depends on the copy that last wrote its input, however long ago. That takes a
        # twentieth longer if the copy had another queue, so buffers are filled through the cell's.
        self._buffers_queue = self.setup_queue

    def own_steps(self) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._part.library, self._table))

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        raise Unsupported(f"{self._purpose} is beyond dpctl: use engine=native")

    def error_name(self, code: int) -> str:
        return self._part.last_error

    def queues(self, settings: Sequence[Queue], wait: str | None) -> list[Handle]:
        made = super().queues(settings, wait)
        self._buffers_queue = made[0].binding
        return made

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        if not buffer.has_accessors:
            return super().allocate(buffer, size)
        if buffer.flags:
            raise Unsupported("a SYCL buffer takes no access flags: its accessors have the modes")
        made = self._part.new("buffer", size + -size % WIDEST_ELEMENT)
        return Memory(made, made.address, buffer.nbytes, False, "SYCL buffer")

    def unallocated(self, buffer: Buffer) -> Memory:
        if not buffer.has_accessors:
            return super().unallocated(buffer)
        # Its steps run only in the native engine, which needs no Python to make a SYCL buffer.
        recipe = Recipe(lambda _: (None, 0), lambda *_: None)
        return Memory(None, 0, buffer.nbytes, False, "SYCL buffer", recipe=recipe)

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
        queue = self._buffers_queue.addressof_ref()
        self._part.call(way, queue, memory.handle, offset, data.ctypes.data, data.size)

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        sizes = self.sizes_of(kernel, like)
        if isinstance(program := self.program(kernel), Compiled):
            entry, passed = _compiled_call(program, kernel, memories)
            address = entry.address
        else:
            entry = program.get_sycl_kernel(kernel.entry)
            address, passed = entry.addressof_ref(), [_as_bytes(a, memories) for a in kernel.args]
        if len(passed) != len(kernel.args) and any(m.recipe for m in memories.values()):
            problem = f"{kernel.entry} takes accessors in a form that is fixed before the sample"
            raise Unsupported(f"{problem}, and so no buffer that a step allocates")
        arguments = (CArgument * len(passed))(*(one.argument for one in passed))
        lists: list[Any] = [arguments, *((ctypes.c_size_t * len(size))(*size) for size in sizes)]
        counted = (item for listed in lists for item in (listed, len(listed)))
        made = self._part.new("invocation", address, *counted, needs=(entry, passed))
        values = {one.name: one.owner for one in passed if one.name}
        return BoundKernel(made, made.address, *sizes, values=values)

    def recording(self, queue: Handle, replay: Replay, until: Memory | None) -> Handle:
        if not self._part.library.has_graphs(queue.handle):
            raise Unsupported("this device has no SYCL graphs")
        made = self._part.new("recording")
        return Handle(made, made.address)


def _compiled_call(
    program: Compiled, kernel: Kernel, memories: Mapping[str, Memory]
) -> tuple[part.Owned, list[Passed]]:
    """A kernel object for a kernel in SYCL C++, and the arguments that this object takes."""
    pairs = list(zip(kernel.args, (fact.form for fact in program.facts), strict=True))
    if any(taken == Taken.ACCESSOR and memories[a.name].is_pointer for a, taken in pairs):
        raise Unsupported(f"{kernel.entry} takes accessors: use memory=accessor")
    declared = [_as_declared(argument, taken, memories) for argument, taken in pairs]
    if all(declared):
        return program.kernel, list(filter(None, declared))
    passed = []
    for argument, taken in pairs:
        passed.append(_as_bytes(argument, memories))
        if taken in (Taken.ACCESSOR, Taken.LOCAL_ACCESSOR):  # its range, its buffer's, its offset
            assert isinstance(argument, ArrayArgument)
            passed += [_value(np.array([n], np.uintp)) for n in (*[argument.length] * 2, 0)]
    return program.as_drivers_own, passed


def _as_declared(argument: Argument, taken: Taken, memories: Mapping[str, Memory]) -> Passed | None:
    """As a SYCL program would pass it, or None if the C++ part cannot do that."""
    passed = _as_bytes(argument, memories)
    if taken == Taken.WORK_GROUP_MEMORY:
        passed.argument.form = Form.WORK_GROUP_MEMORY
    elif taken in (Taken.ACCESSOR, Taken.LOCAL_ACCESSOR):
        assert isinstance(argument, ArrayArgument)
        if WIDEST_ELEMENT % argument.dtype.itemsize:
            return None
        passed.argument.count = argument.length
        passed.argument.element_size = argument.dtype.itemsize
    elif taken == Taken.POINTER and passed.argument.form != Form.POINTER:
        return None
    return passed


def _as_bytes(argument: Argument, memories: Mapping[str, Memory]) -> Passed:
    """For a kernel that the runtime knows nothing of, to which an accessor is a pointer."""
    match argument.passing():
        case ByValue(element):
            return _value(element)._replace(name=argument.name)
        case LocalSpace(dtype, length):
            return Passed(CArgument(Form.LOCAL, None, length * dtype.itemsize, 1), None)
    assert isinstance(argument, BufferArgument)
    memory = memories[argument.name]
    form = Form.POINTER if memory.is_pointer else Form[argument.access.upper()]
    return Passed(CArgument(form, memory.handle, argument.nbytes, 1), memory.binding)


def _value(element: Array) -> Passed:
    return Passed(CArgument(Form.VALUE, element.ctypes.data, element.nbytes, 1), element)
