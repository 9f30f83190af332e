import zlib
from pathlib import Path

from setuptools import Extension, find_packages, setup

HEADER = Path("runner/backends/steps.h")


def native_library(folder):
    """A plain shared library for ctypes: it includes no Python, OpenCL or SYCL header."""
    # engines/structures.py computes the same, and so notices a library older than its source.
    files = [HEADER, *sorted(folder.glob("[!.]*.[ch]"))]
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in files))
    return Extension(
        ".".join([*folder.parts, "_native"]),
        sources=[str(path) for path in files if path.suffix == ".c"],
        depends=list(map(str, files)),
        define_macros=[("SOURCE_CHECKSUM", f"{checksum}u")],
        extra_compile_args=["-O2", "-ftree-vectorize", "-std=gnu11", "-Wall", "-Wextra"],
        libraries=["pthread", "m"],
    )


setup(
    packages=[*find_packages(include=["runner", "runner.*"]), "runner.conf", "runner.kernels"],
    ext_modules=[
        native_library(folder)
        for folder in sorted({path.parent for path in Path("runner").rglob("[!.]*.c")})
    ],
)
