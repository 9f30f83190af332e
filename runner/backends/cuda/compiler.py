"""Builds OpenCL C and CUDA C++ with NVRTC, which needs no card."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cuda import pathfinder
from cuda.bindings import nvrtc

from runner.backends.cuda.units import STANDARD_HEADERS, Unit, header
from runner.errors import KernelError, Unsupported
from runner.programs import signatures
from runner.settings.schema import Kernel

MOST_LOG_LINES = 40
IN_AN_EXPRESSION = re.compile(r"does not build:\n__nv_name_map.*?error: (.*)")


class Built(NamedTuple):
    """What NVRTC made."""

    image: bytes  # machine code, or PTX for an architecture that starts with compute_
    symbols: list[str]  # for the expressions that were asked for


def compile_unit(unit: Unit, architecture: str, expressions: Sequence[str]) -> Built:
    """OpenCL C that fails is Unsupported, since it may be right all the same."""
    is_translated = unit.entries is not None
    flags = [f"--gpu-architecture={architecture}", *unit.all_flags]
    flags += [] if is_translated else _cudas_headers()
    names = [name.encode() for name in STANDARD_HEADERS]
    contents = [header("standard.cuh").encode()] * len(names)
    _, program = nvrtc.nvrtcCreateProgram(
        unit.code.encode(), b"launchlab", len(names), contents, names
    )
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        if status:
            log = _output(program, "ProgramLog").decode(errors="replace").strip("\0\n")
            log = "\n".join(log.splitlines()[:MOST_LOG_LINES])
            if "--gpu-architecture" in log:
                problem = f"this NVRTC does not build for the card's architecture, {architecture}"
                raise Unsupported(f"{problem}: install a newer one, or use backend=opencl")
            if is_translated:
                raise Unsupported(f"{unit.file} is not carried over to CUDA:\n{log}")
            raise KernelError(f"{unit.file} does not build:\n{log}")
        lowered = (nvrtc.nvrtcGetLoweredName(program, e.encode())[1] for e in expressions)
        image = _output(program, "PTX" if architecture.startswith("compute_") else "CUBIN")
        return Built(image, [name.decode() for name in lowered])
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_entry(
    kernel: Kernel, unit: Unit, architecture: str, expressions: Sequence[str]
) -> Built:
    """The same, for expressions that name this kernel, which the source may lack."""
    try:
        return compile_unit(unit, architecture, expressions)
    except KernelError as error:
        if unit.source.kernels and not unit.source.definitions(kernel.entry):
            raise signatures.no_entry(kernel, unit.source.kernels) from None
        if first := IN_AN_EXPRESSION.search(str(error)):
            detail = "" if "launchlab::" in first[1] else f" ({first[1]})"
            raise KernelError(
                f"kernel.entry: {kernel.entry} is not one kernel of {kernel.file}{detail}. Give "
                "its namespace and its template arguments, as in lib::scale<float>. If it is "
                "overloaded, rename it."
            ) from None
        raise


def _cudas_headers() -> list[str]:
    """For cuda_fp16.h and its like."""
    folder = pathfinder.find_nvidia_header_directory("cudart")
    return [f"--include-path={folder}"] if folder else []


def _output(program: object, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    getattr(nvrtc, f"nvrtcGet{what}")(program, content := bytearray(size))
    return bytes(content)
