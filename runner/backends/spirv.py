"""SPIR-V for drivers that take no source: shipped for the built-in kernels, else compiled."""

import functools
import hashlib
import shlex
import shutil
import subprocess
from importlib import resources

from runner.backends import signatures
from runner.backends.spirv_parameters import parameters_of
from runner.config.schema import Kernel
from runner.config.sources import INCLUDE_OPTION, has_includes
from runner.errors import KernelError, Unsupported
from runner.script.data import Inputs
from runner.script.helpers import source_of


def build_options(kernel: Kernel) -> str:
    defines = [f"-D {name}={value}" for name, value in sorted(kernel.defines.items())]
    return " ".join([*filter(None, [kernel.options]), *defines])


def source_options(kernel: Kernel, source: bytes) -> str:
    """Without -I where every header is in the source, as some drivers split a folder's name."""
    options = build_options(kernel)
    if "-I" in options and not has_includes(source.decode()):
        return INCLUDE_OPTION.sub("", options).strip()
    return options


def program_key(kernel: Kernel) -> tuple[str, str, str]:
    return kernel.source, build_options(kernel), kernel.via


def is_wanted(kernel: Kernel) -> bool:
    return kernel.via == "spirv" or kernel.source.endswith(".spv")


def module_options(kernel: Kernel) -> str:
    """What the driver is told when it builds SPIR-V, which has no headers."""
    return INCLUDE_OPTION.sub("", kernel.options or "").strip()


def shipped_name(source: bytes, options: str) -> str:
    return hashlib.sha256(options.encode() + b"\0" + source).hexdigest()[:16] + ".spv"


def module_for(kernel: Kernel, inputs: Inputs) -> bytes:
    source = source_of(kernel, inputs)
    if kernel.source.endswith(".spv"):
        return source
    options = source_options(kernel, source)
    shipped = resources.files("runner.kernels") / "spirv" / shipped_name(source, options)
    return (
        shipped.read_bytes() if shipped.is_file() else compile_source(source, options, kernel.file)
    )


def check_signature(kernel: Kernel, inputs: Inputs) -> None:
    signatures.check(kernel, parameters_of(kernel, module_for(kernel, inputs)), has_signs=False)


@functools.cache
def compile_source(source: bytes, options: str, file: str) -> bytes:
    clang, translator, version = _find_tools()
    # Before LLVM 17 the translator needs typed pointers.
    typed = ["-Xclang", "-no-opaque-pointers"] if version in ("-15", "-16") else []
    to_bitcode = [clang, "-x", "cl", "-cl-std=CL1.2", "-target", "spir64", "-emit-llvm", *typed]
    data = source
    for command in (
        [*to_bitcode, *shlex.split(options), "-c", "-", "-o", "-"],
        [translator, "--spirv-max-version=1.2", "-", "-o", "-"],
    ):
        done = subprocess.run(command, input=data, capture_output=True, check=False)
        if done.returncode:
            raise KernelError(f"{file} does not build:\n{done.stderr.decode(errors='replace')}")
        data = done.stdout
    return data


def _find_tools() -> tuple[str, str, str]:
    for version in (*(f"-{number}" for number in range(30, 13, -1)), ""):
        clang, translator = shutil.which(f"clang{version}"), shutil.which(f"llvm-spirv{version}")
        if clang and translator:
            return clang, translator, version
    raise Unsupported(
        "this kernel must be built from SPIR-V: put clang and llvm-spirv of one version on PATH "
        "(Debian: clang-15 and llvm-spirv-15), or set kernel.file to a .spv file"
    )
