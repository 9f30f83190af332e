"""Expands OpenCL C's macros, which the translation must see through and NVRTC does not show."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from importlib import resources

from runner.errors import KernelError, Unsupported

# A preprocessor leaves the macros in an unknown pragma alone, unless it is made by one.
UNROLL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+unroll\b([ \t(]*\w[^/\n]*?)(?=\s*(//|/\*|$))", re.M)
LINE_MARKER = re.compile(r'^# (\d+) (".*").*', re.M)


def preprocess(source: str, file: str, defines: Mapping[str, str | None]) -> str:
    """A define of None is taken away. Raises KernelError for an #error or a missing header."""
    if not (compiler := shutil.which("cc")):
        raise Unsupported(
            "backend=cuda needs a C compiler, cc, to preprocess OpenCL C: install gcc"
        )
    lines = [resources.files(__package__).joinpath("include/macros.cl").read_text("utf-8")]
    for name, value in defines.items():
        lines.append(f"#undef {name.partition('(')[0]}")
        lines += [] if value is None else [f"#define {name} {value}"]
    lines += [f'#line 1 "{file}"', UNROLL.sub(r"LAUNCHLAB_UNROLL(\1)", source)]
    # The headers that were found are in the source, and no other counts.
    command = [compiler, "-E", "-x", "c", "-std=gnu11", "-undef", "-nostdinc", "-w", "-"]
    done = subprocess.run(
        command, input="\n".join(lines), capture_output=True, encoding="utf-8", cwd="/", check=False
    )
    if done.returncode:
        raise KernelError(f"{file} does not build:\n{done.stderr.strip()}")
    own = done.stdout[done.stdout.index(f'# 1 "{file}"') :]
    return LINE_MARKER.sub(r"#line \1 \2", own)
