"""Builds OpenCL C and CUDA C++ with NVRTC, which needs no card."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

from cuda import pathfinder
from cuda.bindings import nvrtc

from runner.backends.cuda import translation
from runner.backends.cuda.options import read_options, split
from runner.backends.cuda.preprocessor import preprocess
from runner.config.schema import Kernel
from runner.errors import KernelError, Unsupported
from runner.programs import signatures

OPENCL_HEADERS = ("types.cuh", "maths.cuh", "memory.cuh", "images.cuh")
# NVRTC has no standard library. What kernels take from these is built in, or in standard.cuh.
STANDARD_HEADERS = (
    *("cuda.h", "cuda_runtime.h", "device_launch_parameters.h", "math.h", "cmath", "stdio.h"),
    *("cstdio", "stddef.h", "cstddef", "stdint.h", "cstdint", "float.h", "cfloat", "limits.h"),
    *("assert.h", "cassert"),
)
# Warnings would be about C++, not the user's C. The two numbers allow narrowing inside braces.
OPENCL_FLAGS = ("--std=c++20", "--device-int128", "--disable-warnings", "--diag-suppress=2361,2362")
NO_CONTRACTION = re.compile(r"#\s*pragma\s+OPENCL\s+FP_CONTRACT\s+OFF")
CUDA_KERNEL = re.compile(r"__global__\s+void\s+(?:__\w+\([^)]*\)\s*)?(\w+)")
MOST_LOG_LINES = 40


def _header(name: str) -> str:
    return resources.files(__package__).joinpath("include", name).read_text("utf-8")


@dataclass(frozen=True)
class Unit:
    """A source as NVRTC gets it."""

    file: str
    code: str
    flags: list[str]  # those that bear on the results or the speed
    entries: dict[str, translation.Entry] | None = None  # if it was OpenCL C
    expanded: str = ""  # the user's own words, in which to look for a struct

    def name_of(self, kernel: Kernel) -> str:
        """Its entry, as a C++ expression."""
        if self._surely_lacks(kernel.entry):
            raise signatures.no_entry(kernel, self.entries or CUDA_KERNEL.findall(self.expanded))
        if self.entries is None:
            return kernel.entry
        return f"{translation.NAMESPACE}::{translation.cpp_name(kernel.entry)}"

    def _surely_lacks(self, entry: str) -> bool:
        """Where no kernel was made out, or a macro may make the name, NVRTC's log says more."""
        if self.entries:
            return entry not in self.entries
        name = entry.partition("<")[0].rpartition(":")[2]
        return not re.search(rf"##|\b{re.escape(name)}\s*\(", self.expanded)


class Built(NamedTuple):
    """What NVRTC made."""

    image: bytes  # machine code, or PTX for an architecture that starts with compute_
    symbols: list[str]  # for the expressions that were asked for


def unit_of(kernel: Kernel, source: bytes) -> Unit:
    options, text = split(kernel), source.decode()
    file = re.sub(r"[^\w .-]", "_", kernel.file)
    if kernel.source.endswith(".cu"):
        code = f'{_header("facts.cuh")}\n#line 1 "{file}"\n{text}\n'
        return Unit(file, code, options, expanded=text)
    wanted = read_options(options)
    expanded = preprocess(text, file, wanted.defines)
    if NO_CONTRACTION.search(expanded):
        wanted.maths["--fmad"] = "false"
    translated = translation.translate(expanded, wanted.has_single_constants)
    headers = "".join(map(_header, ("facts.cuh", *OPENCL_HEADERS)))
    # The source has been expanded once, and the headers' macros are none of its business.
    macros = dict.fromkeys(re.findall(r"#define (\w+)", headers))
    code = "\n".join(
        [
            headers,
            *(f"#undef {name}" for name in macros),
            f"namespace {translation.NAMESPACE} {{",
            f'#line 1 "{file}"',
            translated.code,
            "}",
        ]
    )
    return Unit(file, code, wanted.flags, translated.entries, expanded)


def compile_unit(unit: Unit, architecture: str, expressions: Sequence[str]) -> Built:
    """OpenCL C that fails is Unsupported, since it may be right all the same."""
    is_translated = unit.entries is not None
    flags = [f"--gpu-architecture={architecture}", "--device-as-default-execution-space"]
    flags += [*(OPENCL_FLAGS if is_translated else _cudas_headers()), *unit.flags]
    names = [name.encode() for name in STANDARD_HEADERS]
    contents = [_header("standard.cuh").encode()] * len(names)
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
            if is_translated:
                raise Unsupported(f"{unit.file} is not carried over to CUDA:\n{log}")
            raise KernelError(f"{unit.file} does not build:\n{log}")
        lowered = (nvrtc.nvrtcGetLoweredName(program, e.encode())[1] for e in expressions)
        image = _output(program, "PTX" if architecture.startswith("compute_") else "CUBIN")
        return Built(image, [name.decode() for name in lowered])
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _cudas_headers() -> list[str]:
    """For cuda_fp16.h and its like."""
    folder = pathfinder.find_nvidia_header_directory("cudart")
    return [f"--include-path={folder}"] if folder else []


def _output(program: object, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    getattr(nvrtc, f"nvrtcGet{what}")(program, found := bytearray(size))
    return bytes(found)
