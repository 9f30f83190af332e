"""The options with which a kernel is built."""

from runner.config.schema import Kernel
from runner.inputs.files import SYCLS_SUFFIX
from runner.inputs.sources import INCLUDE_OPTION, has_includes

ProgramKey = tuple[str, ...]  # equal for kernels that one build serves


def build_options(kernel: Kernel) -> str:
    defines = [f"-D {name}={value}" for name, value in sorted(kernel.defines.items())]
    return " ".join([*filter(None, [kernel.options]), *defines])


def source_options(kernel: Kernel, source: bytes) -> str:
    """Without -I where every header is in the source, as some drivers split a folder's name."""
    options = build_options(kernel)
    if "-I" in options and not has_includes(source.decode()):
        return INCLUDE_OPTION.sub("", options).strip()
    return options


def program_key(kernel: Kernel) -> ProgramKey:
    # SYCL's run-time compiler is told beforehand which kernel is wanted.
    entry = kernel.entry if kernel.source.endswith(SYCLS_SUFFIX) else ""
    return kernel.source, build_options(kernel), kernel.via, entry


def module_options(kernel: Kernel) -> str:
    """What the driver is told when it builds SPIR-V, which has no headers."""
    return INCLUDE_OPTION.sub("", kernel.options or "").strip()
