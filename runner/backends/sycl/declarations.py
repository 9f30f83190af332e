"""What a SYCL source declares of its kernels, whose kinds the compiler keeps to itself."""

import math

from runner.errors import KernelError
from runner.kernel_source.declarations import Declaration
from runner.kernel_source.source import Source
from runner.settings.schema import Kernel

SINGLE_TASK = ""  # in the place of a number of dimensions


def check_sizes(kernel: Kernel, source: Source) -> None:
    """A driver launches any kernel on any range. Several kernels may have this one's name."""
    definitions = source.definitions(kernel.entry)
    declared = {_dimensions(definition) for definition in definitions if definition.is_kernel}
    if declared == {SINGLE_TASK} and (items := math.prod(kernel.global_size)) > 1:
        problem = f"{kernel.entry} is a single_task_kernel, which would run {items:,} times"
        raise KernelError(f"kernel.global_size: {problem}. Set it to [1].")
    is_known = declared and all(written.isdecimal() for written in declared)
    if is_known and str(len(kernel.global_size)) not in declared:
        problem = f"{kernel.entry} is an nd_range_kernel<{min(declared)}>"
        raise KernelError(f"kernel.global_size: {problem}. Give as many sizes.")


def _dimensions(kernel: Declaration) -> str:
    """As they are written."""
    return "".join(kernel.head).partition("nd_range_kernel<")[2].partition(">")[0]


def compiler_options(kernel: Kernel) -> list[str]:
    flags = kernel.build.flags
    if any(flag.startswith(("-include", "--include")) for flag in flags):
        problem = "SYCL's run-time compiler ignores -include"
        raise KernelError(f"kernel.options: {problem}. Put an #include in {kernel.file}.")
    return ["-Wno-pragma-once-outside-header", *flags]  # its headers stand in the source
