"""The host as a device: a launch evaluates the kernel's `expect` formulas, on one thread."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from runner.backends.actions import Action, LaneState, Operands
from runner.backends.base import Backend
from runner.backends.devices import Listing
from runner.backends.numpy.spec import SPEC
from runner.backends.objects import BoundKernel, Handle, Memory, page_aligned
from runner.backends.spec import DeviceInfo
from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.data import formula_names, named_parts, scalars_of, shaped
from runner.script.layout import PlacedStep
from runner.script.steps import Launch, Write
from runner.settings import formulas
from runner.settings.arguments.buffer import HALF_RTOL, BufferArgument
from runner.settings.arguments.data_types import Part
from runner.settings.schema import Kernel, Queue


class HostNumpy(Backend):
    """A baseline: what the kernel's results cost without a device."""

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

    def build(self, kernel: Kernel) -> list[tuple[BufferArgument, Part, str]]:
        """The outputs that it can compute, each with its formula."""
        parts = ((a, part, a.expect_of(part)) for a in kernel.buffers for part in a.parts)
        outputs = [(a, part, text) for a, part, text in parts if text and text not in self.inputs]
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

    def bind(
        self, kernel: Kernel, memories: Mapping[str, Memory], like: BoundKernel | None = None
    ) -> BoundKernel:
        arrays: dict[str, Array] = {}
        for a in kernel.buffers:
            arrays |= named_parts(a.name, a, memories[a.name].window(0, a.nbytes).view(a.dtype))
        work: list[tuple[Array, Callable[[Any], Array], Callable[[], Any]]] = []
        for argument, part, formula in self.build(kernel):  # one source may have several `expect`
            names = formula_names(formula, argument, part, scalars_of(kernel), arrays)
            fit = functools.partial(shaped, length=argument.length, part=part)
            output = arrays[part.dotted(argument.name)]
            work.append((output, fit if part.shape else np.ravel, _quickest(formula, names, part)))

        def launch() -> None:
            for output, fit, compute in work:
                output[:] = fit(compute())

        return BoundKernel(launch, 0, kernel.global_size, ())

    def python_actions(self, placed: PlacedStep, on: Operands, lane: LaneState) -> list[Action]:
        if isinstance(placed.step, Write) and on.memory and on.host is not None:
            return [functools.partial(self.upload, on.memory, on.host, placed.step.offset)]
        if isinstance(placed.step, Launch) and on.kernel:
            return [on.kernel.binding] * placed.step.count
        return []  # each launch has ended when it returns, so there is nothing to wait for


def _quickest(formula: str, names: Mapping[str, Any], part: Part) -> Callable[[], Any]:
    """C's conversions take NumPy long, so they are left out where they make no difference."""
    exact, plain = formulas.bind(formula, names), formulas.bind(formula, names, as_in_c=False)
    with np.errstate(all="ignore"), contextlib.suppress(*formulas.FAILURES):
        first, second = (np.asarray(compute()).astype(part.dtype) for compute in (exact, plain))
        if np.allclose(first, second, rtol=HALF_RTOL * (part.dtype.kind == "f"), equal_nan=True):
            return plain
    return exact


BACKEND = HostNumpy
