"""Holds a kernel's YAML arguments to its real parameters, which drivers mostly leave unchecked."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from runner.config.schema import DTYPES, Argument, Kernel
from runner.errors import KernelError, suggest


@dataclass(frozen=True)
class Parameter:
    """What a built kernel takes in one position."""

    kind: str  # one of an argument's kinds, or `image` or `sampler`
    type: str  # for a pointer, what it points to
    size: int | None = None  # of that type, in bytes, where its name does not tell

    @property
    def element(self) -> str:
        """A buffer of float4 is described in floats."""
        return self.type if self.kind == "scalar" else self.type.rstrip("0123456789")


def no_entry(kernel: Kernel, names: Iterable[str]) -> KernelError:
    remedy = suggest(kernel.entry, filter(None, names))
    return KernelError(f"kernel.entry: {kernel.file} has no kernel {kernel.entry}. {remedy}")


def misfit(kernel: Kernel, argument: Argument, wanted: str) -> KernelError:
    return KernelError(
        f"kernel.args.{argument.name}: is a {argument.type} {argument.kind}, but {kernel.entry} in "
        f"{kernel.file} takes {wanted} there. Change its type, or the arguments' order."
    )


def check(kernel: Kernel, parameters: list[Parameter], has_signs: bool = True) -> None:
    if len(parameters) != len(kernel.args):
        raise KernelError(
            f"kernel.args: lists {len(kernel.args)} arguments, but {kernel.entry} in {kernel.file} "
            f"takes {len(parameters)}. List each one, in order."
        )
    for argument, parameter in zip(kernel.args, parameters, strict=True):
        if parameter.kind in ("image", "sampler"):
            raise KernelError(
                f"kernel.args.{argument.name}: {kernel.entry} in {kernel.file} takes "
                f"{parameter.type} there, and `args` describes no {parameter.kind}. "
                "Give the kernel a buffer instead."
            )
        name = parameter.element
        own = argument.type if has_signs else argument.type.removeprefix("u")
        if argument.kind != parameter.kind or (name in DTYPES and name != own):
            raise misfit(kernel, argument, f"a {name} {parameter.kind}")
        size = np.dtype(DTYPES[argument.type]).itemsize
        if parameter.kind == "scalar" and parameter.size not in (None, size):
            raise misfit(kernel, argument, f"a {name} of {parameter.size} bytes, not {size},")
