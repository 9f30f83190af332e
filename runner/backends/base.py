"""What every backend offers."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.config.schema import Kernel, Queue
from runner.errors import DriverError, Unsupported
from runner.script.data import Inputs
from runner.script.layout import Slotted
from runner.script.steps import Array, Buffer, Op

Action = Callable[[], object]
PAGE = 4096


@dataclass(frozen=True)
class DeviceInfo:
    platform_name: str
    device_name: str
    driver_version: str
    device_type: str
    device_slot: str  # the platform and the index in it: the same on like hosts
    device_id: str
    pci_address: str | None = None
    compute_units: int | None = None
    max_work_group_size: int | None = None
    max_buffer_bytes: int | None = None
    timer_resolution_ns: int | None = None
    features: list[str] = field(default_factory=list)
    vendor: str = ""  # of the platform


@dataclass
class Listing:
    """The devices that a backend can use, each with the bindings' object for it."""

    usable: list[tuple[DeviceInfo, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each other one, and what it raised

    @contextlib.contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """One broken driver must not take the others with it."""
        try:
            yield
        except Exception as error:
            self.skipped.append(f"{what} raised {type(error).__name__}: {error}".splitlines()[0])

    def at(self, slot: str) -> tuple[DeviceInfo, Any]:
        for info, device in self.usable:
            if info.device_slot == slot:
                return info, device
        raise DriverError(f"the device {slot} is gone. {'; '.join(self.skipped)}".strip())


@dataclass(frozen=True)
class Handle:
    """A driver object as the bindings hold it, and as C does."""

    binding: Any
    handle: int


@dataclass
class Memory:
    binding: Any
    handle: int
    nbytes: int
    is_pointer: bool
    kind: str
    view: Array | None = None
    is_direct: bool = False  # whether the view stays valid throughout
    promised: bool = True  # whether the standard allows the direct access that was asked for
    source: Array | None = None
    landing: Array | None = None
    mapping: Any = None

    def window(self, offset: int, size: int) -> Array:
        assert self.view is not None
        return self.view.view(np.uint8)[offset : offset + size]


@dataclass(frozen=True)
class BoundKernel:
    binding: Any
    handle: int
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    arguments: Sequence[Any] = ()
    raw_arguments: Sequence[tuple[int, int]] = ()  # address and type code, for SYCL


@dataclass(frozen=True)
class Operands:
    queue: Any
    kernel: BoundKernel | None
    memory: Memory | None


@dataclass(frozen=True)
class EventTable:
    """The Python engine's state."""

    events: list[Any]
    row: list[int]
    held: list[Any]  # dropping the event of a transfer would wait for it

    def release(self) -> None:
        self.events[:] = [None] * len(self.events)


class Backend(ABC):
    name: str
    errors: tuple[type[Exception], ...] = ()

    def __init__(self, info: DeviceInfo, inputs: Inputs) -> None:
        self.info = info
        self.inputs = inputs
        self.lacks: dict[Op, str] = {}
        self.programs: dict[tuple[str, str, str], Any] = {}

    @abstractmethod
    def queue(self, settings: Queue) -> Handle: ...

    @abstractmethod
    def allocate(self, buffer: Buffer, size: int) -> Memory: ...

    @abstractmethod
    def upload(self, memory: Memory, data: Array, offset: int) -> None: ...

    @abstractmethod
    def download(self, memory: Memory, data: Array, offset: int) -> None: ...

    @abstractmethod
    def program(self, kernel: Kernel) -> Any: ...

    @abstractmethod
    def check_signature(self, kernel: Kernel) -> None: ...

    @abstractmethod
    def bind(self, kernel: Kernel, memories: dict[str, Memory]) -> BoundKernel: ...

    @abstractmethod
    def python_actions(self, slotted: Slotted, on: Operands, table: EventTable) -> list[Action]: ...

    def native_calls(self) -> list[int | None]:
        return []

    def context_handle(self) -> int:
        raise Unsupported(f"backend={self.name} has no user events")

    def record(self, queue: Handle, kernels: list[BoundKernel]) -> Handle:
        raise Unsupported(f"backend={self.name} has no command buffers")

    def error_name(self, code: int) -> str:
        return "the runtime refused it"

    def require(self, feature: str, what: str) -> None:
        if feature not in self.info.features:
            raise Unsupported(f"this device has no {what}")


def slots(platforms: list[str]) -> list[str]:
    """A name for each device, given its platform's."""
    seen: Counter[str] = Counter()
    names = []
    for platform in platforms:
        names.append(f"{platform}:{seen[platform]}")
        seen[platform] += 1
    return names


def page_aligned(size: int) -> Array:
    raw = np.full(size + PAGE, 0, np.uint8)
    start = -raw.ctypes.data % PAGE
    return raw[start : start + size]


def as_words(data: Array) -> Array:
    """Steps address 32-bit words."""
    return data.view(np.uint32) if data.nbytes % 4 == 0 else data


def keeping(
    command: Callable[..., Any], slotted: Slotted, table: EventTable, keyword: str
) -> Action:
    """Wraps a command so that it gets its wait list and its event is kept."""
    events, slot, after = table.events, slotted.event, slotted.after

    def run() -> None:
        event = command(**{keyword: [events[other] for other in after]}) if after else command()
        if slot >= 0:
            events[slot] = event
        else:
            table.held.append(event)

    is_plain = slot < 0 and not after and (slotted.step.op is Op.LAUNCH or slotted.step.blocking)
    return command if is_plain else run


def launches(command: Action, slotted: Slotted, table: EventTable, keyword: str) -> list[Action]:
    return [command] * (slotted.step.value - 1) + [keeping(command, slotted, table, keyword)]
