"""The kernels' files, and what each launch says beyond its kernel's file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from runner.capture.buffers import Buffer, Buffers, Use, unique
from runner.capture.elements import BYTE, Element, element_of, image_keys, raw_struct
from runner.capture.operations import Operation
from runner.capture.programs import Library, Program
from runner.capture.repeats import Numbers
from runner.capture.trace import Command
from runner.capture.values import Written, plain, written
from runner.settings.arguments.base import Parameter
from runner.settings.kernels import SIZES
from runner.settings.keys.trees import Tree

# From OpenCL's numbers, in their order.
ADDRESSES = dict(enumerate(("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat"), 0x1130))
FILTERS = dict(enumerate(("nearest", "linear"), 0x1140))


@dataclass(frozen=True)
class Passes:
    """One step's operations, with an axis for each loop around it."""

    operations: Sequence[Operation]
    shape: tuple[int, ...]
    indices: tuple[str, ...]
    used_indices: set[str]  # to which `written` adds

    @property
    def first(self) -> Operation:
        return self.operations[0]

    def written(self, values: Sequence[object] | Numbers) -> Written:
        """One value, or one row of them, for each operation."""
        array = np.asarray(values)
        given = written(array.reshape(self.shape + array.shape[1:]), self.indices)
        self.used_indices.update(re.findall(r"[a-z]\w*", str(given.value)))
        return given


@dataclass
class KernelFile:
    """One entry at one shape of its buffers. Its values are those of its first launch."""

    name: str
    program: Program
    entry: str
    shape: object
    keys: Tree  # its sizes and `args`
    values: dict[str, object]  # by each part of an argument that a step can set


@dataclass
class _Launch:
    """What one step passes."""

    arguments: Tree = field(default_factory=dict)  # as a kernel's file has them
    shapes: list[object] = field(default_factory=list)  # of those, with no values
    values: dict[str, Written] = field(default_factory=dict)
    firsts: dict[str, object] = field(default_factory=dict)
    bind: Tree = field(default_factory=dict)
    is_listed: bool = False


def _first(numbers: Numbers) -> object:
    """A kernel's file takes only finite values."""
    finite = np.nan_to_num(np.asarray(numbers[0]), nan=0, posinf=0, neginf=0)
    return list(map(plain, finite)) if finite.ndim else plain(finite[()])


def _sizes(name: str, launches: Sequence[Operation]) -> list[tuple[int, ...]]:
    """One of SIZES for each, with zeros where the program gave none."""
    commands = [launch.command for launch in launches]
    return [getattr(command, name) or (0,) * len(command.global_size) for command in commands]


class Kernels:
    """Launches that pass like buffers share a file."""

    def __init__(self, library: Library, buffers: Buffers) -> None:
        self.library, self.buffers = library, buffers
        self.files: list[KernelFile] = []
        self._taken = {"custom", "null"}  # which Hydra would not look up
        self._writers = {
            (use.launch.entry, use.number) for use in buffers.uses if not buffers.only_reads(use)
        }

    def step(self, passes: Passes, names: Sequence[Buffer]) -> tuple[Tree, bool]:
        """Also whether any of its values is a list."""
        command = passes.first.command
        assert command.entry
        program, launch = self.library.program(command.entry), _Launch()
        uses = self.buffers.uses_in(passes.first)
        bound = {use.number: (use, name) for use, name in zip(uses, names, strict=True)}
        for number, parameter in enumerate(self.library.parameters(command)):
            if number in bound:
                self._buffer(launch, passes, *bound[number])
            else:
                self._other(launch, passes, number, parameter, program)
        file = self._file_for(launch, command, program)
        arguments = {
            key: given.value
            for key, given in launch.values.items()
            if given.value != file.values[key]
        }
        sizes = {name: passes.written(_sizes(name, passes.operations)) for name in SIZES}
        unset = [0] * len(command.global_size)
        options: Tree = {"bind": launch.bind, "args": arguments}
        options |= {
            name: size.value
            for name, size in sizes.items()
            if size.value != file.keys.get(name, unset)
        }
        step = {"launch": file.name} | {key: value for key, value in options.items() if value}
        has_lists = any(given.is_listed for given in (*launch.values.values(), *sizes.values()))
        return step, launch.is_listed or has_lists

    def _file_for(self, launch: _Launch, command: Command, program: Program) -> KernelFile:
        assert command.entry
        entry = command.entry.name
        shape = launch.shapes, len(command.global_size), bool(command.local_size)
        for file in self.files:
            if (file.program, file.entry, file.shape) == (program, entry, shape):
                return file
        sizes = {name: list(getattr(command, name)) for name in SIZES}
        keys: Tree = {name: size for name, size in sizes.items() if any(size)}
        keys["args"] = launch.arguments
        file = KernelFile(unique(entry, self._taken), program, entry, shape, keys, launch.firsts)
        self.files.append(file)
        return file

    def _buffer(self, launch: _Launch, passes: Passes, use: Use, buffer: Buffer) -> None:
        name, memory, own = use.parameter.name, buffer.slot.memory, buffer.element
        places = [op.command.arguments[use.number].place for op in passes.operations]
        offsets = np.array([place.offset for place in places if place])
        taken = self.buffers.taken_as(use)
        is_any = buffer.is_image or not taken or use.parameter.is_raw_bytes
        element = own if is_any or not taken or taken.scalar == own else taken
        assert places[0]
        nbytes = places[0].part_bytes or memory.nbytes - int(offsets.max())
        only_reads = (use.launch.entry, use.number) not in self._writers
        keys: Tree = (
            image_keys(memory) if buffer.is_image else {"length": max(nbytes // element.size, 1)}
        )
        if only_reads or buffer.is_image:
            keys["access"] = "read" if only_reads else "read_write"
        launch.arguments[name] = element.tree() | keys
        launch.shapes.append(launch.arguments[name])
        if element != own or nbytes != memory.nbytes:
            offset = passes.written(offsets // own.size)
            launch.bind[name] = {"buffer": buffer.name, "offset": offset.value}
            launch.is_listed |= offset.is_listed
        elif buffer.name != name:
            launch.bind[name] = buffer.name

    def _other(
        self, launch: _Launch, passes: Passes, number: int, parameter: Parameter, program: Program
    ) -> None:
        given = [operation.command.arguments[number] for operation in passes.operations]
        name, element = parameter.name, element_of(parameter, program.source)
        if sampler := given[0].sampler:
            keys: Tree = {
                "kind": "sampler",
                "filter": FILTERS[sampler[2]],
                "address": ADDRESSES[sampler[1]],
            }
            shape = keys = keys | ({"normalized": True} if sampler[0] else {})
        elif parameter.kind == "local":
            element = element or BYTE
            lengths = np.array([math.ceil(one.nbytes / element.size) for one in given])
            launch.values[name], launch.firsts[name] = passes.written(lengths), int(lengths[0])
            shape = {"kind": "local"} | element.tree()
            keys = shape | {"length": int(lengths[0])}
        elif parameter.kind != "scalar" or given[0].value is None:
            shape = keys = {"kind": "null_buffer"}
        else:
            data = b"".join(one.value or b"" for one in given)
            element = _by_value(element, data, given[0].nbytes)
            numbers = {part: part.of(element.numbers(data)) for part in element.parts}
            for part, values in numbers.items():
                launch.values[part.dotted(name)] = passes.written(values)
                launch.firsts[part.dotted(name)] = _first(values)
            shape = element.tree()
            keys = element.tree(
                {part: {"value": _first(values)} for part, values in numbers.items()}
            )
        launch.arguments[name] = keys
        launch.shapes.append(shape)


def _by_value(element: Element | None, data: bytes, size: int) -> Element:
    """As raw bytes, if a `value` could not say what its members hold."""
    if not element or element.size != size:
        return raw_struct(size)
    for part in element.parts if element.members else ():
        is_one_list = len(part.shape) <= 1 and (
            not part.lengths or bool(part.member and part.member.length)
        )
        if not is_one_list or np.isnan(part.of(element.numbers(data))).any():
            return raw_struct(size)
    return element
