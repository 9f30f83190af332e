"""What a backend offers to `launchlab export`: its driver's calls, as the text of a program."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePath
from typing import ClassVar

from runner.backends.spec import DeviceInfo
from runner.config.schema import Config, Kernel
from runner.inputs.files import StoredFiles
from runner.programs import c_text
from runner.programs.wrapping import text_to_build
from runner.script.buffers import Buffer
from runner.script.helpers import Role
from runner.script.layout import PlacedStep
from runner.script.script import Script
from runner.script.steps import CopyToView, HostCopy, HostTransfer, Write
from runner.script.wrapper import Wrapper


@dataclass(frozen=True)
class MeasuredCell:
    """A cell, and the device on which it was measured."""

    config: Config
    script: Script
    inputs: StoredFiles
    device: DeviceInfo
    allocation: str  # as the column has it


class Writer(ABC):
    """Collects one program's objects as its steps come to need them. It imports no driver.

    The files in the backend's folder exported/ go with each program, and include a `Makefile` and
    `device.h`. That header gives `struct buffer`, with `bytes`, `view`, `outgoing` and `incoming`,
    and the functions `upload`, `download`, `pinned_bytes` and `enter_thread`.
    """

    main_file: ClassVar[str] = "main.c"

    def __init__(self, cell: MeasuredCell) -> None:
        self.cell = cell
        self.files: dict[str, bytes] = {}
        self.declarations: list[str] = []
        self.set_up: list[str] = []
        self._names: set[str] = set()
        self._variables: dict[str, str] = {}
        self._file_names: dict[bytes, str] = {}
        count = cell.script.queues
        self.queues = ["queue"] if count == 1 else [f"queue_{number}" for number in range(count)]
        self.buffers = {name: self.name(name, "_buffer") for name in cell.script.buffers}

    def begin(self) -> None:
        """Opens the device, and makes the queues and the buffers."""
        folder = resources.files(type(self).__module__.rpartition(".")[0]) / "exported"
        self.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
        home = makefile_path(self.home()).encode()
        self.files["Makefile"] = self.files["Makefile"].replace(b"@HOME@", home)
        self.open_device()
        for name, buffer in self.cell.script.buffers.items():
            self.declare("struct buffer", self.buffers[name], self.allocation(buffer))

    @abstractmethod
    def open_device(self) -> None:
        """Adds what opens the device and makes `queues`."""

    @abstractmethod
    def allocation(self, buffer: Buffer) -> str:
        """An expression for its `struct buffer`, with a lasting view if it is direct."""

    @abstractmethod
    def statements(self, placed: PlacedStep, lane: int) -> list[str]:
        """For a driver step. A lane's steps come in their order. Raises Unsupported."""

    def locals(self, events: int) -> list[str]:
        """What a function declares if its steps keep this many events."""
        return []

    def home(self) -> str:
        """Where this installation has the headers and libraries that the Makefile needs."""
        return sys.prefix

    def name(self, hint: str, ending: str) -> str:
        self._names.add(name := c_text.unused_name(hint, ending, self._names))
        return name

    def declare(self, kind: str, name: str, value: str) -> str:
        self.declarations.append(f"static {kind} {name};".replace("* ", "*"))
        self.set_up.append(f"{name} = {value};")
        return name

    def declare_once(self, kind: str, hint: str, ending: str, value: str) -> str:
        """Equal values share one variable."""
        if value not in self._variables:
            self._variables[value] = self.declare(kind, self.name(hint, ending), value)
        return self._variables[value]

    def add_file(self, folder: str, hint: str, ending: str, content: bytes) -> str:
        """Returns its path as a C string. Equal contents share one file."""
        if content not in self._file_names:
            taken = {path.removeprefix(f"{folder}/") for path in self.files}
            path = self._file_names[content] = f"{folder}/{c_text.unused_name(hint, ending, taken)}"
            self.files[path] = content
        return c_text.string(self._file_names[content])

    def source_of(self, kernel: Kernel) -> bytes:
        return text_to_build(kernel, self.cell.inputs, Role.opencl_source)

    def stem_of(self, kernel: Kernel) -> str:
        """For the name of its file."""
        if isinstance(kernel, Wrapper):
            return "wrapper"
        return PurePath(kernel.file).stem if kernel.source in self.cell.inputs else kernel.source

    def host_bytes(self, step: HostTransfer | HostCopy) -> tuple[str, int]:
        """An expression for where they start, and their number."""
        place = "outgoing" if isinstance(step, Write | CopyToView) else "incoming"
        start = plus(f"{self.buffers[step.host or step.buffer]}.{place}", step.offset)
        return start, step.nbytes or self.cell.script.buffers[step.buffer].nbytes

    @property
    def device_index(self) -> int:
        """Among its platform's devices."""
        return int(self.cell.device.device_slot.rpartition(":")[2])


def plus(address: str, offset: int) -> str:
    return f"{address} + {offset}" if offset else address


def checked(function: str, *arguments: object) -> str:
    return f"CHECK({function}({c_text.listed(arguments)}));"


def repeated(statement: str, count: int) -> list[str]:
    if count < 2:
        return [statement] * count
    return [
        "\n".join(
            [f"for (int launch = 0; launch < {count}; launch++)", *c_text.indented([statement])]
        )
    ]


def flags(names: Iterable[str]) -> str:
    return " | ".join(filter(None, names)) or "0"


def makefile_path(path: str) -> str:
    """Make cannot quote, so a path that would need it is left for the user to give."""
    return path if re.fullmatch(r"[\w./+-]+", path) else "/usr/local"
