"""Expands a source's macros. No device's compiler shows its own preprocessor's output."""

import re
import shutil
import subprocess
from importlib import resources

from runner.errors import KernelError, Unsupported

OPENCL_C = ".cl"
# What each language's compiler defines before it reads a source, by the ending of its files.
CPP_MACROS = "#define __cplusplus 201703L\n#define true 1\n#define false 0\n"
PREDEFINED = {
    ".cu": f"{CPP_MACROS}#define __CUDACC__ 1\n#define __CUDACC_RTC__ 1\n#define __CUDA_ARCH__ 750",
    ".cpp": f"{CPP_MACROS}#define SYCL_LANGUAGE_VERSION 202012L\n#define __SYCL_DEVICE_ONLY__ 1",
}
INCLUDE_LINE = re.compile(r"^[ \t]*#[ \t]*include\b", re.M)
# A preprocessor leaves the macros in an unknown pragma alone, unless it is made by one.
UNROLL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+unroll\b([ \t(]*\w[^/\n]*?)(?=\s*(//|/\*|$))", re.M)
LINE_MARKER = re.compile(r'^# (\d+) (".*").*', re.M)


def preprocess(text: str, language: str, file: str = "source") -> str:
    """Raises KernelError for an #error or a missing header, and Unsupported without `cc`."""
    if not (compiler := shutil.which("cc")):
        raise Unsupported(f"{file} needs a C compiler, cc, as its preprocessor: install gcc")
    if language == OPENCL_C:
        predefined = resources.files(__package__).joinpath("opencl_c.h").read_text("utf-8")
        text = UNROLL.sub(r"LAUNCHLAB_UNROLL(\1)", text)
    else:  # the user's own headers are in the text, so any other is the toolkit's
        predefined, text = PREDEFINED[language], INCLUDE_LINE.sub("#pragma header", text)
    command = [compiler, "-E", "-x", "c", "-std=gnu11", "-undef", "-nostdinc", "-w", "-"]
    unit = f'{predefined}\n#line 1 "{file}"\n{text}'
    done = subprocess.run(
        command, input=unit, capture_output=True, encoding="utf-8", cwd="/", check=False
    )
    if done.returncode:
        raise KernelError(f"{file} does not build:\n{done.stderr.strip()}")
    return LINE_MARKER.sub(r"#line \1 \2", done.stdout[done.stdout.index(f'# 1 "{file}"') :])
