"""The options with which a kernel is built. Its macros are in its text instead."""

from runner.kernel_source.options import INCLUDE_OPTION
from runner.kernel_source.words import names_in
from runner.script.helpers import Role
from runner.script.wrapper import Wrapper
from runner.settings.inputs.files import SYCLS_SUFFIX
from runner.settings.inputs.sources import has_includes
from runner.settings.schema import Kernel

ProgramKey = tuple[str, ...]  # equal for kernels that one build serves


def source_options(kernel: Kernel, source: bytes) -> str:
    """Without -I where every header is in the source, as some drivers split a folder's name."""
    folders = [option[0] for option in INCLUDE_OPTION.finditer(kernel.options or "")]
    needs_folders = folders and has_includes(source.decode())
    return " ".join([*kernel.build.flags, *(folders if needs_folders else ())])


def program_key(kernel: Kernel) -> ProgramKey:
    # SYCL's run-time compiler is told beforehand which kernel is wanted.
    entry = kernel.entry if kernel.source.endswith(SYCLS_SUFFIX) else ""
    defines = repr(sorted(kernel.defines.items()))
    return kernel.source, kernel.options or "", defines, kernel.via, entry


def module_options(kernel: Kernel) -> str:
    """What the driver is told when it builds SPIR-V, which has no headers."""
    return INCLUDE_OPTION.sub("", kernel.options or "").strip()


def wants_system_atomics(kernel: Kernel, source: bytes) -> bool:
    """A kernel that polls does, unless OpenCL C 2.0 could change what the user's code means."""
    polls = kernel.source == Role.RESIDENT or (isinstance(kernel, Wrapper) and kernel.mailbox)
    if not polls or "-cl-std" in (kernel.options or ""):
        return False
    names = names_in(source.decode())
    return not any(name.startswith(("__OPENCL_C_VERSION__", "__opencl_c_")) for name in names)


def atomics_options(opencl_version: int = 2) -> str:
    """They go before the kernel's own. exported/building.h has the same."""
    return f"-cl-std=CL{opencl_version}.0 -D LL_SYSTEM_ATOMICS "
