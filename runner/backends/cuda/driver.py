"""An NVIDIA card, through CUDA's driver API."""

import ctypes
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.cuda import (
    devices,
    graphs,
    images,
    launches,
    memories,
    python_steps,
    streams,
    units,
)
from runner.backends.cuda.calls import call, check_for_failure
from runner.backends.cuda.parameters import signature_of
from runner.backends.cuda.programs import Program
from runner.backends.cuda.spec import SPEC
from runner.backends.devices import Listing
from runner.backends.objects import BoundKernel, Handle, Memory
from runner.backends.spec import DeviceInfo
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep
from runner.script.paths import touches
from runner.script.script import Script
from runner.script.steps import Alloc, DriverStep, Fill, Free, Gate, Prefetch, Replay
from runner.settings.arguments.base import AsImage, Signature
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Kernel, Queue

API_VERSION = 12_000  # whose signatures steps.c declares
LATER_VERSIONS = {"cuMemPrefetchAsync": 13_000, "cuStreamBeginCaptureToGraph": 12_030}


class Cuda(Backend):
    """One card, in its primary context. Queues are streams."""

    spec = SPEC

    def __init__(self, info: DeviceInfo, device: Any, inputs: StoredFiles) -> None:
        super().__init__(info, device, inputs)
        self.context = call(cu.cuDevicePrimaryCtxRetain, device)
        self.enter_thread()
        self._architecture = "".join(map(str, devices.capability(device)))
        self._setup_stream = call(cu.cuStreamCreate, streams.NON_BLOCKING)
        self._memories = memories.Memories(int(device), self._setup_stream, self.require)
        self._epoch = streams.new_event(self)
        self._streams: dict[tuple[int, str | None], streams.Stream] = {}  # by number and priority

    @staticmethod
    def find_devices() -> Listing:
        return devices.find_devices()

    @classmethod
    def describe(cls, slot: str, kernel: Kernel, inputs: StoredFiles) -> list[Signature]:
        return [signature_of(kernel, inputs)]

    def enter_thread(self) -> None:
        call(cu.cuCtxSetCurrent, self.context)

    def queue(self, settings: Queue) -> Handle:
        return self.queues([settings], None)[0]

    def queues(self, settings: Sequence[Queue], wait: str | None) -> list[Handle]:
        shared = settings[0]  # they differ only in their priorities
        if shared.name == "out_of_order":
            raise Unsupported("a CUDA stream keeps its order: use several, with queue.count")
        if shared.throttle:
            raise Unsupported("CUDA has no throttle hint: try sync.wait=block")
        if shared.profiling:  # times between events are floats, which are finer the shorter
            call(cu.cuEventRecord, self._epoch, self._setup_stream)
            call(cu.cuStreamSynchronize, self._setup_stream)
        # Once a process has used two streams, each launch in a graph takes a sixth longer on an
        # H100. So a worker's cells, which agree in `worker_keys`, share their streams.
        wanted = [(number, queue.priority) for number, queue in enumerate(settings)]
        for key in (key for key in wanted if key not in self._streams):
            self._streams[key] = streams.new_stream(key[1], wait, self._epoch)
        self.is_spent = len(self._streams) > shared.count  # a sequence names its own queues
        return [Handle(self._streams[key], int(self._streams[key].handle)) for key in wanted]

    def event(self, queue: Handle, users: Collection[type]) -> Handle:
        marker = streams.new_marker(queue.binding, users)
        return Handle(marker, ctypes.addressof(marker))

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        if buffer.flags:
            raise Unsupported("CUDA's allocations take no access flags")
        if not isinstance(shape := buffer.argument.passing(), AsImage):
            return self._memories.allocate(buffer, size)
        if buffer.memory != "device":
            raise Unsupported(f"an image cannot lie in memory={buffer.memory}")
        image = images.Image(shape)
        return Memory(image, int(image.array), buffer.nbytes, False, "array", region=shape.shape)

    def unallocated(self, buffer: Buffer) -> Memory:
        if buffer.flags:
            raise Unsupported("CUDA's allocations take no access flags")
        return self._memories.unallocated(buffer)

    def place_of_argument(self, kernel: Kernel, index: int) -> int:
        return units.passed(kernel).index(kernel.args[index])

    def cache_bytes(self) -> int:
        return devices.attribute(self.device, "L2_CACHE_SIZE")

    def window(self, memory: Memory, offset: int, size: int) -> Memory:
        return replace(memory, handle=memory.handle + offset, nbytes=size)

    def pinned_bytes(self, size: int) -> Array:
        return memories.pinned(size).bytes()

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        python_steps.host_transfer(memory, offset, data, True, self._setup_stream)()
        call(cu.cuStreamSynchronize, self._setup_stream)

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        python_steps.host_transfer(memory, offset, data, False, self._setup_stream)()
        call(cu.cuStreamSynchronize, self._setup_stream)

    def build(self, kernel: Kernel) -> Program:
        if kernel.via == "spirv":
            raise Unsupported("CUDA takes no SPIR-V")
        return Program(kernel, self.source_of(kernel), self._architecture)

    def options_used(self, kernel: Kernel) -> str:
        unit = self.program(kernel).unit
        return " ".join(unit.flags) if unit else ""

    def check_signature(self, kernel: Kernel) -> None:
        self.program(kernel).check_signature(kernel)

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        return launches.bound(self.program(kernel).function(kernel), kernel, memories)

    def serving(self, script: Script, queue: Queue) -> Backend:
        patterns = (step.pattern for step in script.work() if isinstance(step, Fill))
        if any(pattern[4:] != pattern[:-4] for pattern in patterns):
            raise Unsupported("CUDA fills with at most 4 bytes, or with a value that repeats them")
        for step in (step for step in script.work() if isinstance(step, Prefetch)):
            if script.buffers[step.buffer].memory != "shared":
                raise Unsupported("CUDA prefetches only managed memory: use memory=shared")
            self.require(
                "fine_grained", "concurrent access to managed memory, which a prefetch needs"
            )
        _require_one_queue_in_a_pool(script)
        return self

    def recording(self, queue: Handle, replay: Replay, until: Memory | None) -> Handle:
        made = graphs.new_graph()
        if until:
            go_on = self._go_on.function(units.GO_ON)
            graphs.make_repeating(made.binding, self.context, go_on, until.handle, replay.rounds)
        return made

    @functools.cached_property
    def _go_on(self) -> Program:
        return Program(units.GO_ON, units.header(units.GO_ON.file).encode(), self._architecture)

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane, int(self.device))

    def check_for_failure(self, queues: list[Handle]) -> None:
        check_for_failure()

    def address_of(self, name: str) -> int | None:
        version = LATER_VERSIONS.get(name, API_VERSION)
        return int(call(cu.cuGetProcAddress, name.encode(), version, 0))

    def handle_for(self, step: Gate | Prefetch) -> int:
        return int(self.device)

    def error_name(self, code: int) -> str:
        return str(cu.CUresult(-code).name)


def _require_one_queue_in_a_pool(script: Script) -> None:
    """A pool's memory comes and goes in the order of one stream."""
    queues: dict[str, int] = {}  # of each such buffer's latest Alloc
    for step in (step for step in script.work() if isinstance(step, DriverStep)):
        if isinstance(step, Alloc) and script.buffers[step.buffer].memory == "pool":
            queues[step.buffer] = step.queue
        used = [touch.buffer for touch in touches(step, script.buffers)] if queues else []
        for name in [step.buffer] if isinstance(step, Free) else used:
            if queues.get(name, step.queue) != step.queue:
                raise Unsupported(
                    f"a pool allocates {name} in one stream's order, and step {step.position} uses "
                    "another: give its `alloc`, its `free` and its commands one `queue`"
                )


BACKEND = Cuda
