"""An NVIDIA card, through CUDA's driver API."""

import ctypes
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.cuda import devices, images, launches, memories, python_steps, streams
from runner.backends.cuda.calls import call, check_for_failure, free_with
from runner.backends.cuda.programs import Program
from runner.backends.cuda.spec import SPEC
from runner.backends.devices import Listing
from runner.backends.objects import BoundKernel, Handle, Memory
from runner.backends.spec import DeviceInfo
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.layout import PlacedStep
from runner.script.script import Script
from runner.script.steps import Fill
from runner.settings.arguments.base import AsImage
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Kernel, Queue

API_VERSION = 12_000  # whose signatures steps.c declares


class Cuda(Backend):
    """One card, in its primary context. Queues are streams."""

    spec = SPEC

    def __init__(self, info: DeviceInfo, device: Any, inputs: StoredFiles) -> None:
        super().__init__(info, device, inputs)
        self.context = call(cu.cuDevicePrimaryCtxRetain, device)
        self.enter_thread()
        self._architecture = "".join(map(str, devices.capability(device)))
        self._memories = memories.Memories(self.require)
        self._setup_stream = call(cu.cuStreamCreate, streams.NON_BLOCKING)
        self._epoch = streams.new_event(self)
        self._streams: list[streams.Stream] = []

    @staticmethod
    def find_devices() -> Listing:
        return devices.find_devices()

    def enter_thread(self) -> None:
        call(cu.cuCtxSetCurrent, self.context)

    def queue(self, settings: Queue) -> Handle:
        return self.queues(settings, 1, None)[0]

    def queues(self, settings: Queue, count: int, wait: str | None) -> list[Handle]:
        if settings.name == "out_of_order":
            raise Unsupported("a CUDA stream keeps its order: use several, with queue.count")
        if settings.throttle:
            raise Unsupported("CUDA has no throttle hint: try sync.wait=block")
        if settings.profiling:  # times between events are floats, which are finer the shorter
            call(cu.cuEventRecord, self._epoch, self._setup_stream)
            call(cu.cuStreamSynchronize, self._setup_stream)
        # Once a process has used two streams, each launch in a graph takes a sixth longer on an
        # H100. So a worker's cells, which agree in `worker_keys`, share their streams.
        while len(self._streams) < count:
            self._streams.append(streams.new_stream(settings.priority, wait, self._epoch))
        self.is_spent = len(self._streams) > settings.count  # a sequence names its own queues
        return [Handle(stream, int(stream.handle)) for stream in self._streams[:count]]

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
        return self

    def record(self, queue: Handle, kernels: list[BoundKernel]) -> Handle:
        stream = queue.binding.handle
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        for kernel in kernels:
            python_steps.launch(kernel, stream)()
        graph = call(cu.cuStreamEndCapture, stream)
        runnable = call(cu.cuGraphInstantiate, graph, 0)
        call(cu.cuGraphDestroy, graph)
        call(cu.cuGraphUpload, runnable, stream)
        call(cu.cuStreamSynchronize, stream)
        made = Handle(runnable, int(runnable))
        free_with(made, cu.cuGraphExecDestroy, runnable)
        return made

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        return python_steps.actions_for(placed, on, lane)

    def check_for_failure(self, queues: list[Handle]) -> None:
        check_for_failure()

    def address_of(self, name: str) -> int | None:
        return int(call(cu.cuGetProcAddress, name.encode(), API_VERSION, 0))

    def context_handle(self) -> int:
        return int(self.context)

    def error_name(self, code: int) -> str:
        return str(cu.CUresult(-code).name)


BACKEND = Cuda
