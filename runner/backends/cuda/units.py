"""A source as NVRTC gets it. Making one needs no bindings."""

import re
from dataclasses import dataclass
from importlib import resources

from runner.backends.cuda import translation
from runner.backends.cuda.options import read_options
from runner.kernel_source.options import Build
from runner.kernel_source.preprocessor import OPENCL_C, preprocess
from runner.kernel_source.source import Source, read
from runner.programs import signatures
from runner.settings.arguments.base import Argument, LocalSpace
from runner.settings.inputs.files import CUDAS_SUFFIXES
from runner.settings.inputs.sources import shown_name
from runner.settings.schema import Kernel

OPENCL_HEADERS = ("types.cuh", "maths.cuh", "memory.cuh", "images.cuh")
# NVRTC has no standard library. What kernels take from these is built in, or in standard.cuh.
STANDARD_HEADERS = (
    *("cuda.h", "cuda_runtime.h", "device_launch_parameters.h", "math.h", "cmath", "stdio.h"),
    *("cstdio", "stddef.h", "cstddef", "stdint.h", "cstdint", "float.h", "cfloat", "limits.h"),
    *("assert.h", "cassert"),
)
# Warnings would be about C++, not the user's C. The two numbers allow narrowing inside braces.
OPENCL_FLAGS = ("--std=c++20", "--device-int128", "--disable-warnings", "--diag-suppress=2361,2362")
GO_ON = Kernel(file="go_on.cu", source="go_on.cu", entry="go_on", global_size=(1,))  # in include/
NO_CONTRACTION = re.compile(r"#\s*pragma\s+OPENCL\s+FP_CONTRACT\s+OFF")


def header(name: str) -> str:
    return resources.files(__package__).joinpath("include", name).read_text("utf-8")


@dataclass(frozen=True)
class Unit:
    """A source as NVRTC gets it."""

    file: str
    prelude: str  # our own headers
    body: str
    flags: list[str]  # those that bear on the results or the speed
    entries: dict[str, translation.Entry] | None = None  # if it was OpenCL C
    text: str = ""  # the user's own
    has_bool: bool = False

    @property
    def source(self) -> Source:
        """It is read only for a check or an error, so that no build's time includes that."""
        return read(self.text, ".cu" if self.entries is None else OPENCL_C)

    @property
    def code(self) -> str:
        return f"{self.prelude}\n{self.body}"

    @property
    def all_flags(self) -> list[str]:
        """But for the architecture, and where CUDA's headers are."""
        of_language = () if self.entries is None else OPENCL_FLAGS
        macros = ["-DLAUNCHLAB_HAS_BOOL"] if self.has_bool else []
        return ["--device-as-default-execution-space", *of_language, *macros, *self.flags]

    def name_of(self, kernel: Kernel) -> str:
        """Its entry, as a C++ expression."""
        if self.entries is None:
            return kernel.entry
        if self.entries and kernel.entry not in self.entries:  # with none, NVRTC's log says more
            raise signatures.no_entry(kernel, self.entries)
        return f"{translation.NAMESPACE}::{translation.cpp_name(kernel.entry)}"


def unit_of(kernel: Kernel, source: bytes) -> Unit:
    options, text = list(kernel.build.flags), source.decode()
    file = shown_name(kernel.file)
    if kernel.source.endswith(".cu"):
        return Unit(file, header("facts.cuh"), f'#line 1 "{file}"\n{text}\n', options, text=text)
    wanted = read_options(options)
    expanded = preprocess(Build(wanted.defines, ()).applied_to(text), OPENCL_C, file)
    if NO_CONTRACTION.search(expanded):
        wanted.maths["--fmad"] = "false"
    translated = translation.translate(expanded, wanted.has_single_constants)
    headers = "".join(map(header, ("facts.cuh", *OPENCL_HEADERS)))
    # The source has been expanded once, and the headers' macros are none of its business.
    macros = dict.fromkeys(re.findall(r"#define (\w+)", headers))
    prelude = "\n".join([headers, *(f"#undef {name}" for name in macros)])
    body = f'namespace {translation.NAMESPACE} {{\n#line 1 "{file}"\n{translated.code}\n}}'
    return Unit(file, prelude, body, wanted.flags, translated.entries, text, translated.has_bool)


def passed(kernel: Kernel) -> list[Argument]:
    """In CUDA's own languages a local argument is no parameter. It sizes `extern __shared__`."""
    if not kernel.source.endswith(CUDAS_SUFFIXES):
        return list(kernel.args)
    return [argument for argument in kernel.args if not isinstance(argument.passing(), LocalSpace)]
