import zlib
from pathlib import Path

from setuptools import Extension, setup

# engines/native.py computes the same, and so notices a library that is older than its source.
SOURCES = sorted(Path("runner/engines").glob("[!.]*.[ch]"))
CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in SOURCES))

# A plain shared library for ctypes: it includes no Python, OpenCL or SYCL header.
loop = Extension(
    "runner.engines._loop",
    sources=["runner/engines/loop.c"],
    depends=list(map(str, SOURCES)),
    define_macros=[("SOURCE_CHECKSUM", f"{CHECKSUM}u")],
    extra_compile_args=["-O2", "-std=gnu11", "-Wall", "-Wextra"],
    libraries=["pthread"],
)

setup(ext_modules=[loop])
