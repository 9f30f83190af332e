"""What every backend offers."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, ClassVar, Self

from runner import backends
from runner.backends.actions import Action, LaneState, Operands
from runner.backends.cache_sizes import hosts_cache_bytes
from runner.backends.devices import Listing
from runner.backends.objects import BoundKernel, Handle, Memory
from runner.backends.spec import DeviceInfo, Spec
from runner.errors import KernelError, Unsupported
from runner.programs.options import ProgramKey, module_options, program_key
from runner.programs.wrapping import text_to_build
from runner.script.buffers import Array, Buffer
from runner.script.helpers import Role
from runner.script.layout import PlacedStep
from runner.script.script import Script
from runner.script.steps import Gate, Prefetch, Replay
from runner.script.wrapper import Wrapper
from runner.settings.arguments.base import Signature
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Kernel, Queue


@dataclass
class Programs:
    """Those that have been built for a device, and the time that all builds have taken."""

    built: dict[ProgramKey, Any] = field(default_factory=dict)
    spent_ns: int = 0
    users: Iterator[int] = field(default_factory=itertools.count)  # numbers the workspaces


class Backend(ABC):
    """One open device. Nothing here is timed but the steps, and the phases of a cold start.

    What a device cannot do raises Unsupported, with the reason. No method substitutes silently.
    """

    spec: ClassVar[Spec]
    errors: ClassVar[tuple[type[Exception], ...]] = ()  # what the bindings raise for a failed call

    def __init__(self, info: DeviceInfo, device: Any, inputs: StoredFiles) -> None:
        """`device` is the bindings' object that `find_devices` listed with `info`."""
        self.info = info
        self.device = device
        self.inputs = inputs
        self.programs = Programs()
        self.is_spent = False  # once its driver is in a state that would bend later cells' figures

    @staticmethod
    @abstractmethod
    def find_devices() -> Listing:
        """The devices, in a steady order. One that raises is named and skipped."""

    @classmethod
    def open(cls, slot: str, inputs: StoredFiles) -> Self:
        return cls(*cls.find_devices().at(slot), inputs)

    @abstractmethod
    def queue(self, settings: Queue) -> Handle:
        """A queue with exactly these properties."""

    @abstractmethod
    def allocate(self, buffer: Buffer, size: int) -> Memory:
        """`size` bytes of the buffer's kind of memory, with a lasting view if it is `direct`."""

    @abstractmethod
    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        """Writes bytes between samples, and returns once the device has them."""

    @abstractmethod
    def download(self, memory: Memory, data: Array, offset: int) -> None:
        """Fills `data` with bytes. The caller has waited for the commands that wrote them."""

    @abstractmethod
    def build(self, kernel: Kernel) -> Any:
        """The kernel's program. Raises KernelError, with the compiler's log, if it has errors."""

    @abstractmethod
    def check_signature(self, kernel: Kernel) -> None:
        """Raises KernelError unless the built kernel takes the arguments that are described."""

    @abstractmethod
    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        """A kernel object of its own, with its arguments set. `memories` are by argument.

        With `like`, that one's kernel object, to which SetArgument steps give these arguments.
        """

    @abstractmethod
    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        """The calls with which a Python program would perform a driver step, prepared ahead."""

    def serving(self, script: Script, queue: Queue) -> "Backend":
        """What will run this script on this device: itself, unless it has several ways to.

        Raises Unsupported for a form of a step that it lacks, although it has the step.
        """
        return self

    def own_steps(self) -> int | None:
        """The address of a `struct backend` that takes the place of the one in its `steps.c`."""
        return None

    def enter_thread(self) -> None:  # noqa: B027  (most need nothing)
        """Lets the calling thread, which is a new one, perform steps."""

    def check_for_failure(self, queues: list[Handle]) -> None:  # noqa: B027  (not all can tell)
        """Raises the driver's error if a command has failed. It never blocks."""

    def queues(self, settings: Sequence[Queue], wait: str | None) -> list[Handle]:
        """A cell's queues. A thread that waits for one of them does as `sync.wait` says."""
        if wait:
            raise Unsupported(f"{self.spec.title} leaves it to the driver how a thread waits")
        return list(map(self.queue, settings))

    def event(self, queue: Handle, users: Collection[type]) -> Handle | None:
        """A step's event, where those are made beforehand. `users` are the steps that name it."""
        return None

    def options_used(self, kernel: Kernel) -> str:
        """Those that its compiler was given, and that bear on the kernel's arithmetic or speed."""
        return module_options(kernel)

    def unallocated(self, buffer: Buffer) -> Memory:
        """A memory with only a `recipe`, for a buffer that steps allocate."""
        raise Unsupported(f"backend={self.spec.name} allocates nothing inside a sample")

    def place_of_argument(self, kernel: Kernel, index: int) -> int:
        """Among those that a launch passes, for an argument that gets newly allocated memory."""
        return index

    def cache_bytes(self) -> int:
        """The size of the device's last-level cache."""
        if self.info.device_type != "cpu":
            raise Unsupported("this device does not tell the size of its cache")
        return hosts_cache_bytes()

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        """Some bytes of a memory, for a kernel to take as a buffer of their own."""
        raise Unsupported(f"backend={self.spec.name} has no windows into buffers")

    def pinned_bytes(self, size: int) -> Array:
        """Host memory that the driver can copy to and from directly. It lasts as the array does."""
        raise Unsupported(f"backend={self.spec.name} has no pinned memory")

    def signatures(self, kernel: Kernel) -> list[Signature]:
        """Those of all the kernels in a source, with their parameters' names."""
        raise Unsupported(f"backend={self.spec.name} does not tell a kernel's parameters")

    @classmethod
    def describe(cls, slot: str, kernel: Kernel, inputs: StoredFiles) -> list[Signature]:
        """As `signatures`. A backend whose compiler needs no device opens none."""
        return cls.open(slot, inputs).signatures(kernel)

    def address_of(self, name: str) -> int | None:
        """The address of a function that its `steps.c` names, if this driver has it."""
        return None

    def handle_for(self, step: Gate | Prefetch) -> int | None:
        """What `steps.c` needs for such a step beside its queue and its memory."""
        return None

    def recording(self, queue: Handle, replay: Replay, until: Memory | None) -> Handle:
        """An empty one, which steps fill. `until` is the memory of the replay's `until`."""
        raise Unsupported(f"backend={self.spec.name} has no command buffers")

    def error_name(self, code: int) -> str:
        """For a code that its `steps.c` returned."""
        return "the runtime refused it"

    def helper_source(self, role: Role) -> bytes:
        """A helper kernel, in a language that `build` takes."""
        return role.opencl_source()

    def source_of(self, kernel: Kernel) -> bytes:
        return text_to_build(kernel, self.inputs, self.helper_source)

    def program(self, kernel: Kernel) -> Any:
        """As `build`, but only once for each source and its options."""
        if (key := program_key(kernel)) not in self.programs.built:
            self._require_language(kernel)
            began = time.perf_counter_ns()
            try:
                self.programs.built[key] = self.build(kernel)
            except KernelError as error:
                # A wrapper's kernels have been built by themselves, so the user is not at fault.
                raise (Unsupported(str(error)) if isinstance(kernel, Wrapper) else error) from None
            self.programs.spent_ns += time.perf_counter_ns() - began
        return self.programs.built[key]

    def _require_language(self, kernel: Kernel) -> None:
        if (ending := PurePath(kernel.source).suffix) and ending not in self.spec.languages:
            others = [name for name, spec in backends.SPECS.items() if ending in spec.languages]
            problem = f"backend={self.spec.name} builds no {ending} files"
            raise Unsupported(f"{problem}: use backend={others[0]}")

    def require(self, feature: str, what: str) -> None:
        self.info.require(feature, what)
