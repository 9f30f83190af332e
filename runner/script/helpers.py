"""The kernels that protocols and checks use for their own purposes."""

import functools
from importlib import resources

from runner.config.schema import Argument, Kernel
from runner.script.data import Inputs


def words(name: str, length: int, init: str | None = None) -> Argument:
    return Argument(name, "uint", length=length, init=init)


def scalar(name: str, value: int) -> Argument:
    return Argument(name, "uint", kind="scalar", value=value)


def helper_kernel(file: str, entry: str, *args: Argument, items: int = 1, group: int = 0) -> Kernel:
    local_size = (group,) if group else ()
    return Kernel(entry, file, file, entry, global_size=(items,), local_size=local_size, args=args)


@functools.cache
def _built_in(file: str) -> bytes:
    return resources.files("runner.kernels").joinpath(file).read_bytes()


def source_of(kernel: Kernel, inputs: Inputs) -> bytes:
    return inputs[kernel.source] if kernel.source in inputs else _built_in(kernel.source)
