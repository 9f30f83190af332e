"""What a backend offers to `launchlab export`: its driver's calls, as the text of a program."""

import functools
import re
import sys
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePath
from typing import ClassVar

import numpy as np

from runner.backends.declaring import Declarations
from runner.backends.spec import DeviceInfo
from runner.errors import Unsupported
from runner.programs import c_text
from runner.programs.c_text import plus
from runner.programs.wrapping import text_to_build
from runner.script.buffers import Array, Buffer, Call
from runner.script.expressions import formulas_of
from runner.script.helpers import Role
from runner.script.indexed import Indices, Number, indices_in
from runner.script.layout import PlacedStep
from runner.script.loops import step_at
from runner.script.parts import recording_steps
from runner.script.script import Script
from runner.script.steps import (
    Copy,
    CopyToView,
    Fill,
    HostCopy,
    HostTask,
    HostTransfer,
    Loop,
    Renewal,
    Replay,
    Step,
    Write,
)
from runner.script.wrapper import Wrapper
from runner.settings.arguments.base import Argument, ByValue
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Config, Kernel


@dataclass(frozen=True)
class MeasuredCell:
    """A cell, and the device on which it was measured."""

    config: Config
    script: Script
    inputs: StoredFiles
    device: DeviceInfo
    allocation: str  # as the column has it


class Writer(Declarations):
    """Writes one backend's steps, and declares the objects that they need. It imports no driver.

    The files in the backend's folder exported/ go with each program, and include a `Makefile` and
    `device.h`. That header gives `struct buffer`, with `bytes`, `view`, `outgoing`, `incoming` and
    `is_absent`, and the functions `upload`, `download`, `pinned_bytes` and `enter_thread`.
    """

    main_file: ClassVar[str] = "main.c"
    recording_type: ClassVar[str]  # as C, if it has recordings

    def __init__(self, cell: MeasuredCell) -> None:
        super().__init__()
        self.cell = cell
        count = cell.script.queues
        self.queues = ["queue"] if count == 1 else [f"queue_{number}" for number in range(count)]
        self.queue_settings = dict(
            zip(self.queues, cell.script.queue_settings(cell.config.queue), strict=True)
        )
        self._structs: dict[tuple[Hashable, str], str] = {}  # that have fields from the host
        self._recordings: dict[Hashable, str] = {}  # by a replay's `renews`
        self.buffers = {name: self.name(name, "_buffer") for name in cell.script.buffers}

    def begin(self) -> None:
        """Opens the device, and makes the queues and the buffers."""
        folder = resources.files(type(self).__module__.rpartition(".")[0]) / "exported"
        self.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
        home = makefile_path(self.home()).encode()
        self.files["Makefile"] = self.files["Makefile"].replace(b"@HOME@", home)
        self.open_device()
        for name, buffer in self.cell.script.buffers.items():
            size = self.size_of(name)
            made = self.allocation(buffer, size) if buffer.lasts else f"absent({size})"
            self.declare("struct buffer", self.buffers[name], made)

    @abstractmethod
    def open_device(self) -> None:
        """Adds what opens the device and makes `queues`."""

    @abstractmethod
    def allocation(self, buffer: Buffer, size: str) -> str:
        """An expression for its `struct buffer`, with a lasting view if it is direct."""

    @abstractmethod
    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        """For a driver step. A lane's steps come in their order, and a loop's only once.

        It ends in `raise unwritten(step)`, so that a step is never left out unless it says so.
        """

    def locals(self, events: int) -> list[str]:
        """What a function declares if its steps keep this many events."""
        return []

    def home(self) -> str:
        """Where this installation has the headers and libraries that the Makefile needs."""
        return sys.prefix

    def source_of(self, kernel: Kernel) -> bytes:
        return text_to_build(kernel, self.cell.inputs, Role.opencl_source)

    def stem_of(self, kernel: Kernel) -> str:
        """For the name of its file."""
        if isinstance(kernel, Wrapper):
            return kernel.entry.removeprefix("launchlab_")
        return PurePath(kernel.file if kernel.source in self.cell.inputs else kernel.source).stem

    def size_of(self, buffer: str) -> str:
        return self.constant(buffer, "_BYTES", self.cell.script.buffers[buffer].nbytes)

    def nbytes(self, step: HostTransfer | HostCopy | Fill | Copy) -> Number:
        nbytes = self.field(step, "nbytes")
        is_whole = nbytes in (None, self.cell.script.buffers[step.buffer].nbytes)
        return self.size_of(step.buffer) if is_whole else nbytes

    def host_start(self, step: HostTransfer | HostCopy) -> str:
        """Where its bytes start in the host's copy."""
        place = "outgoing" if isinstance(step, Write | CopyToView) else "incoming"
        start = self.field(step, "offset" if step.host_start is None else "host_start")
        return plus(f"{self.buffers[step.host or step.buffer]}.{place}", start)

    def incoming_numbers(self, buffer: str) -> str:
        """Its incoming copy, as an array of its own type."""
        kind = c_text.type_of(self.cell.script.buffers[buffer].dtype)
        return f"(({kind} *){self.buffers[buffer]}.incoming)"

    def rectangle(self, step: HostTransfer | Copy) -> list[Number]:
        """The bytes in a row, the rows, and the two pitches."""
        return [self.field(step, name) for name in ("nbytes", "rows", "pitch", "other_pitch")]

    def task_time(self, step: HostTask) -> str:
        """The address of its nanoseconds, which must last until the driver has called it."""

        def time(indices: Indices) -> Array:
            return np.array(step_at(step, indices).nanoseconds, np.int64)

        if step.formulas:
            return self.address(indices_in(step.formulas), time, "host task")
        return "&" + self.declare_once("int64_t", "host_task", "_ns", str(step.nanoseconds))

    def supplying(self, call: Call, part: str) -> list[str]:
        """A plain number is converted where it is passed. A field goes into a struct's bytes."""
        name, *fields = part.split(".")
        if not fields:
            return []
        argument = call.kernel.scalar_named(name)
        (dtype, offset), size = argument.field_at(fields), argument.dtype.itemsize
        if (key := (call.shares or call, name)) not in self._structs:
            made = f"pageable_bytes({size})"
            self._structs[key] = self.declare("char *", self.name(name, "_struct"), made)
        struct, value = self._structs[key], self.scalar_name(call.computed[part])
        is_first = part == next(other for other in call.computed if other.startswith(f"{name}."))
        fixed = f"memcpy({struct}, {self._fixed_address(call, argument)}, {size});"
        own = f"*({c_text.type_of(dtype)} *)({plus(struct, offset)}) = {value};"
        return [fixed, own] if is_first else [own]

    def plain_value(self, call: Call, argument: Argument) -> tuple[str, str] | None:
        """The C type and the value of an argument that is one plain number."""
        passing = argument.passing()
        assert isinstance(passing, ByValue)
        plain = c_text.scalar(passing.value)
        if plain and argument.name in call.computed:
            return plain[0], self.scalar_name(call.computed[argument.name])
        if not (plain and formulas_of(call, argument)):
            return plain
        value = self.scalar(call, argument)
        return (plain[0], value) if value else None

    def value_address(self, call: Call, argument: Argument) -> str:
        """Of any argument that is passed by value. Only C can take that of a plain one."""
        if plain := self.plain_value(call, argument):
            return "&({}){{{}}}".format(*plain)
        struct = self._structs.get((call.shares or call, argument.name))
        return struct or self._fixed_address(call, argument)

    def _fixed_address(self, call: Call, argument: Argument) -> str:
        if formulas_of(call, argument):
            return self.argument_address(call, argument)
        passing = argument.passing()
        assert isinstance(passing, ByValue)
        return c_text.string(passing.value.tobytes())

    def local_length(self, call: Call, argument: Argument, length: int) -> Number:
        return self.whole(call.formulas, f"args.{argument.name}", length)

    def pattern_address(self, step: Fill) -> str | None:
        """None unless the pattern changes from pass to pass."""

        def pattern(indices: Indices) -> Array:
            return np.frombuffer(step_at(step, indices).pattern, np.uint8)

        if not any(formula.target == "pattern" for formula in step.formulas):
            return None
        return self.address(indices_in(step.formulas), pattern, f"{step.buffer} fill")

    def window_object(self, call: Call, argument: BufferArgument, kind: str, whole: str) -> str:
        """The driver's own object for a window. `whole` is what `window_into` takes it from."""
        name = call.buffers[argument.name]
        made = f"window_into({whole}, {self.window(call, argument.name)}, {argument.nbytes})"
        indices = indices_in(f for f in call.formulas if f.target == f"windows.{argument.name}")
        if not indices:
            return self.declare_once(kind, name, "_window", made)
        nest, windows = self.nest.needed_for(indices), self.name(name, "_windows")
        return self.declare_for_each_pass(nest, kind, windows, lambda one: [f"{one} = {made};"])

    def recorded(self, step: Replay) -> str:
        """Its recording, which is made at the start for each pass, unless the sample makes it."""

        def make(name: str) -> list[str]:
            self._recordings[None] = name
            return self._recording_statements(recording_steps(step))

        if step.renewal != Renewal.AHEAD:
            return self.recording_of(step)
        name = self.name("commands", "_recording")
        return self.declare_for_each_pass(self.nest, self.recording_type, name, make)

    def recording_of(self, step: Replay) -> str:
        """The variable that its BeginRecording and EndRecording fill."""
        if step.renews not in self._recordings:
            name = self._recordings[step.renews] = self.name("commands", "_recording")
            self.declarations.append(f"static {self.recording_type} {name};".replace("* ", "*"))
        return self._recordings[step.renews]

    def _recording_statements(self, steps: Sequence[Step]) -> list[str]:
        statements = []
        for step in steps:
            if isinstance(step, Loop):
                body = functools.partial(self._recording_statements, step.body)
                statements += self.loop(step, body)
            else:
                statements += self.statements(PlacedStep(step), 0)
        return statements

    @property
    def device_index(self) -> int:
        """Among its platform's devices."""
        return int(self.cell.device.device_slot.rpartition(":")[2])


def unwritten(step: Step) -> Unsupported:
    return Unsupported(f"export has no code for the step {type(step).__name__}")


def checked(function: str, *arguments: object) -> str:
    return f"CHECK({function}({c_text.listed(arguments)}));"


def repeated(statement: str, count: int) -> list[str]:
    if count < 2:
        return [statement] * count
    return [c_text.block(f"for (int launch = 0; launch < {count}; launch++)", [statement])]


def flags(names: Iterable[str]) -> str:
    return " | ".join(filter(None, names)) or "0"


def makefile_path(path: str) -> str:
    """Make cannot quote, so a path that would need it is left for the user to give."""
    return path if re.fullmatch(r"[\w./+-]+", path) else "/usr/local"
