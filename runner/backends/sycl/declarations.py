"""The kernels that a SYCL source declares. The compiler keeps their kinds to itself."""

import functools
import math
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Mapping

from runner.backends.sycl import part
from runner.config.schema import Kernel
from runner.errors import KernelError
from runner.inputs.sources import without_comments
from runner.programs.options import module_options

DECLARED = re.compile(
    r"(?:nd_range_kernel\s*<([^>]*)>|single_task_kernel)[^;{]*?\bvoid\s+(\w+)\s*\("
)
INCLUDE_LINE = re.compile(r"^[ \t]*#[ \t]*include\b.*", re.M)
PREPROCESS = ("-E", "-P", "-w", "-DSYCL_LANGUAGE_VERSION", "-D__SYCL_DEVICE_ONLY__", "-xc++", "-")
SINGLE_TASK = ""  # in the place of a number of dimensions


class Declarations:
    """They are read only for a check or an error, so that no build's time includes that."""

    def __init__(self, text: str, defines: Mapping[str, str]) -> None:
        self._text = text
        self._defines = defines

    @functools.cached_property
    def dimensions(self) -> Mapping[str, set[str]]:
        """As they are written, by each kernel's name without its namespace."""
        found: defaultdict[str, set[str]] = defaultdict(set)
        for written, name in DECLARED.findall(_with_macros_expanded(self._text, self._defines)):
            found[name].add(written.strip())
        return found

    def of(self, kernel: Kernel) -> set[str]:
        """Several kernels may have its name."""
        name = kernel.entry.partition("<")[0].rpartition("::")[2].strip()
        return self.dimensions.get(self._defines.get(name, name), set())

    def check_sizes(self, kernel: Kernel) -> None:
        """A driver launches any kernel on any range."""
        declared = self.of(kernel)
        if declared == {SINGLE_TASK} and (items := math.prod(kernel.global_size)) > 1:
            problem = f"{kernel.entry} is a single_task_kernel, which would run {items:,} times"
            raise KernelError(f"kernel.global_size: {problem}. Set it to [1].")
        is_known = declared and all(written.isdecimal() for written in declared)
        if is_known and str(len(kernel.global_size)) not in declared:
            problem = f"{kernel.entry} is an nd_range_kernel<{min(declared)}>"
            raise KernelError(f"kernel.global_size: {problem}. Give as many sizes.")


def define_lines(defines: Mapping[str, str]) -> list[str]:
    return [f"#define {name} {value}" for name, value in defines.items()]


def _with_macros_expanded(text: str, defines: Mapping[str, str]) -> str:
    """People hide the long property in a macro. Their own headers are in the text already."""
    text = INCLUDE_LINE.sub("", without_comments(text))
    if not (compiler := part.compiler()):
        return text
    command, unit = [*compiler, *PREPROCESS], "\n".join([*define_lines(defines), text])
    done = subprocess.run(command, input=unit, capture_output=True, encoding="utf-8")
    return done.stdout


def defines_and_options(kernel: Kernel) -> tuple[dict[str, str], list[str]]:
    """A macro such as N or T would break SYCL's own headers, so none goes on the command line."""
    try:
        words = iter(shlex.split(module_options(kernel)))
    except ValueError as error:
        raise KernelError(f"kernel.options: {error}. Check its quotes.") from None
    defines, options = {}, ["-Wno-pragma-once-outside-header"]  # its headers stand in the source
    for word in words:
        if word.startswith("-D"):
            name, sign, value = (word[2:] or next(words, "")).partition("=")
            defines[name] = value if sign else "1"
        elif word.startswith(("-include", "--include")):
            problem = "SYCL's run-time compiler ignores -include"
            raise KernelError(f"kernel.options: {problem}. Put an #include in {kernel.file}.")
        else:
            options.append(word)
    return defines | kernel.defines, options
