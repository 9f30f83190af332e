"""Holds a kernel's YAML arguments to its real parameters, which drivers mostly leave unchecked."""

from collections.abc import Iterable

from runner.errors import KernelError, suggest
from runner.settings.arguments.base import Argument, Parameter
from runner.settings.schema import Kernel


def no_entry(kernel: Kernel, names: Iterable[str]) -> KernelError:
    remedy = suggest(kernel.entry, filter(None, names))
    return KernelError(f"kernel.entry: {kernel.file} has no kernel {kernel.entry}. {remedy}")


def misfit(kernel: Kernel, argument: Argument, wanted: str) -> KernelError:
    return KernelError(
        f"kernel.args.{argument.name}: is a {argument.description}, but {kernel.entry} in "
        f"{kernel.file} takes {wanted} there. Change its description, or the arguments' order."
    )


def miscounted(kernel: Kernel, listed: int, taken: int) -> KernelError:
    return KernelError(
        f"kernel.args: lists {listed} arguments, but {kernel.entry} in {kernel.file} "
        f"takes {taken}. List each one, in order."
    )


def check(kernel: Kernel, parameters: list[Parameter]) -> None:
    if len(parameters) != len(kernel.args):
        raise miscounted(kernel, len(kernel.args), len(parameters))
    for argument, parameter in zip(kernel.args, parameters, strict=True):
        if wanted := argument.misfit(parameter):
            raise misfit(kernel, argument, wanted)
