"""The host as a device: a launch evaluates the kernel's `expect` formulas, on one thread."""

import functools
from collections.abc import Mapping

import numpy as np

from runner import formulas
from runner.arguments.buffer import BufferArgument
from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.devices import Listing
from runner.backends.numpy.spec import SPEC
from runner.backends.objects import BoundKernel, Handle, Memory, page_aligned
from runner.backends.spec import DeviceInfo
from runner.config.schema import Kernel, Queue
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.data import formula_names, scalars_of
from runner.script.layout import PlacedStep
from runner.script.steps import Launch, Place, Write


class HostNumpy(Backend):
    spec = SPEC

    @staticmethod
    def find_devices() -> Listing:
        info = DeviceInfo(
            platform_name="NumPy",
            device_name="NumPy on the host",
            driver_version=np.__version__,
            device_type="cpu",
            device_slot="NumPy:0",
            device_id="NumPy:0",
            features=["double"],
        )
        return Listing([(info, None)])

    def queue(self, settings: Queue) -> Handle:
        return Handle(None, 0)

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        return Memory(None, 0, buffer.nbytes, True, "array", page_aligned(size), is_direct=True)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        memory.window(offset, data.size)[:] = data

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        data[:] = memory.window(offset, data.size)

    def build(self, kernel: Kernel) -> list[BufferArgument]:
        """The outputs that it can compute."""
        outputs = [a for a in kernel.buffers if a.expect and a.expect not in self.inputs]
        if kernel.baseline is False:
            raise Unsupported(
                f"the `expect` formula of {kernel.name} does less work than the kernel"
            )
        if not outputs:
            raise Unsupported(
                "backend=numpy computes a kernel's `expect` formula, and this has none"
            )
        return outputs

    def check_signature(self, kernel: Kernel) -> None:
        """The source is not used."""

    def bind(self, kernel: Kernel, memories: Mapping[str, Memory]) -> BoundKernel:
        arrays = {
            a.name: memories[a.name].window(0, a.nbytes).view(a.dtype) for a in kernel.buffers
        }
        work = []
        for output in self.build(kernel):  # not `program`: one source may have several `expect`
            formula = output.expect or ""
            names = formula_names(formula, output, scalars_of(kernel) | arrays, None)
            work.append((arrays[output.name], formulas.bind(formula, names)))

        def launch() -> None:
            for output, compute in work:
                output[:] = np.ravel(compute())

        return BoundKernel(launch, 0, kernel.global_size, ())

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        if isinstance(placed.step, Write) and on.memory:
            data = on.memory.at(Place.OUTGOING).view(np.uint8)
            return [functools.partial(self.upload, on.memory, data, 0)]
        if isinstance(placed.step, Launch) and on.kernel:
            return [on.kernel.binding] * placed.step.count
        return []  # each launch has ended when it returns, so there is nothing to wait for


BACKEND = HostNumpy
