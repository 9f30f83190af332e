"""SPIR-V for drivers that take no source: shipped for the built-in kernels, else compiled."""

import contextlib
import functools
import hashlib
import shlex
import shutil
import subprocess
from importlib import resources
from typing import NamedTuple

from runner.errors import KernelError, Unsupported
from runner.programs import signatures
from runner.programs.options import (
    atomics_options,
    module_options,
    source_options,
    wants_system_atomics,
)
from runner.programs.spirv_parameters import parameters_of
from runner.settings.schema import Kernel

NEWEST_CLANG, OLDEST_CLANG = 30, 14


def is_wanted(kernel: Kernel) -> bool:
    return kernel.via == "spirv" or kernel.source.endswith(".spv")


def shipped_name(source: bytes, options: str) -> str:
    return hashlib.sha256(options.encode() + b"\0" + source).hexdigest()[:16] + ".spv"


class Module(NamedTuple):
    """SPIR-V, and what the driver is told when it builds that."""

    code: bytes
    options: str


def module_for(kernel: Kernel, source: bytes, has_system_atomics: bool = False) -> Module:
    """The last argument says whether the device has those."""
    if kernel.source.endswith(".spv"):
        return Module(source, module_options(kernel))
    options, flags = source_options(kernel, source), " ".join(kernel.build.flags)
    if has_system_atomics and wants_system_atomics(kernel, source):
        with contextlib.suppress(KernelError):  # not all OpenCL C 1.2 is also 2.0
            code = _module(source, atomics_options() + options, kernel.file)
            return Module(code, atomics_options() + flags)
    return Module(_module(source, options, kernel.file), flags)


def _module(source: bytes, options: str, file: str) -> bytes:
    shipped = resources.files("runner.kernels") / "spirv" / shipped_name(source, options)
    return shipped.read_bytes() if shipped.is_file() else compile_source(source, options, file)


def check_signature(kernel: Kernel, source: bytes) -> None:
    signatures.check(kernel, parameters_of(kernel, module_for(kernel, source).code))


@functools.cache
def compile_source(source: bytes, options: str, file: str) -> bytes:
    clang, translator, version = _find_tools()
    # Before LLVM 17 the translator needs typed pointers.
    pointers = ["-Xclang", "-no-opaque-pointers"] if version in ("-15", "-16") else []
    to_bitcode = [clang, "-x", "cl", "-cl-std=CL1.2", "-target", "spir64", "-emit-llvm", *pointers]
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
    for version in (*(f"-{number}" for number in range(NEWEST_CLANG, OLDEST_CLANG - 1, -1)), ""):
        clang, translator = shutil.which(f"clang{version}"), shutil.which(f"llvm-spirv{version}")
        if clang and translator:
            return clang, translator, version
    raise Unsupported(
        "this kernel must be built from SPIR-V: put clang and llvm-spirv of one version on PATH "
        "(Debian: clang-15 and llvm-spirv-15), or set kernel.file to a .spv file"
    )
