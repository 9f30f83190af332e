"""The host as a device: a launch evaluates the kernel's `expect` formulas, on one thread."""

import dataclasses
import functools

import numpy as np

from runner.backends.base import (
    Action,
    Backend,
    BoundKernel,
    DeviceInfo,
    EventTable,
    Handle,
    Listing,
    Memory,
    Operands,
    page_aligned,
)
from runner.config import formulas
from runner.config.schema import DTYPES, Kernel, Queue
from runner.errors import Unsupported
from runner.script.data import Inputs, formula_names, scalars_of
from runner.script.layout import Slotted
from runner.script.steps import Array, Buffer


def find_devices() -> Listing:
    name = "NumPy:0"
    info = DeviceInfo("NumPy", "NumPy on the host", np.__version__, "cpu", name, name)
    return Listing([(dataclasses.replace(info, features=["double"]), None)])


def open_device(slot: str, inputs: Inputs) -> "HostNumpy":
    return HostNumpy(find_devices().at(slot)[0], inputs)


class HostNumpy(Backend):
    name = "numpy"

    def queue(self, settings: Queue) -> Handle:
        return Handle(None, 0)

    def allocate(self, buffer: Buffer, size: int) -> Memory:
        return Memory(None, 0, buffer.nbytes, True, "array", page_aligned(size), is_direct=True)

    def upload(self, memory: Memory, data: Array, offset: int) -> None:
        memory.window(offset, data.size)[:] = data

    def download(self, memory: Memory, data: Array, offset: int) -> None:
        data[:] = memory.window(offset, data.size)

    def program(self, kernel: Kernel) -> list[tuple[str, str]]:
        outputs = [a for a in kernel.args if a.expect and a.expect not in self.inputs]
        if kernel.baseline is False:
            raise Unsupported(
                f"the `expect` formula of {kernel.name} does less work than the kernel"
            )
        if not outputs:
            raise Unsupported(
                "backend=numpy computes a kernel's `expect` formula, and this has none"
            )
        return [(argument.name, argument.expect or "") for argument in outputs]

    def check_signature(self, kernel: Kernel) -> None:
        """The source is not used."""

    def bind(self, kernel: Kernel, memories: dict[str, Memory]) -> BoundKernel:
        arguments = {argument.name: argument for argument in kernel.args}
        arrays = {
            name: memory.window(0, memory.nbytes).view(DTYPES[arguments[name].type])
            for name, memory in memories.items()
        }
        own = scalars_of(kernel) | arrays
        work = [
            (
                arrays[name],
                formulas.bind(formula, formula_names(formula, arguments[name], own, None)),
            )
            for name, formula in self.program(kernel)
        ]

        def launch() -> None:
            for output, compute in work:
                output[:] = np.ravel(compute())

        return BoundKernel(launch, 0, kernel.global_size, ())

    def python_actions(self, slotted: Slotted, on: Operands, table: EventTable) -> list[Action]:
        if on.memory and on.memory.source is not None:  # the write of a reset
            return [functools.partial(self.upload, on.memory, on.memory.source.view(np.uint8), 0)]
        return [on.kernel.binding] if on.kernel else []
