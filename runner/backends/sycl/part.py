"""Builds the C++ in cpp/ when a cell first needs it, keeps it in a cache, and calls it."""

import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import weakref
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from enum import IntEnum, auto
from pathlib import Path
from typing import Any

from runner.backends.spec import OWN_CACHE
from runner.errors import DriverError, Unsupported

SOURCES = Path(__file__).parent / "cpp"
STEPS_HEADER = Path(__file__).parent.parent / "steps.h"
FLAGS = (
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-DSOURCE_CHECKSUM=0"),
    *("-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", "-D__DPCPP_ENABLE_UNFINISHED_KHR_EXTENSIONS"),
)
LOG_LINES = 10
POINTER, SIZE = c_void_p, c_size_t
# Each function's result and parameters. Those with `delete_` take a pointer, and return nothing.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "can_compile": (c_int, POINTER),
    "compile": (POINTER, POINTER, c_char_p, POINTER, POINTER),
    "symbol_of": (c_char_p, POINTER, c_char_p),
    "kernel_of": (POINTER, POINTER, c_char_p),
    "as_drivers_own": (POINTER, POINTER, POINTER),
    "new_queue": (POINTER, POINTER, c_int, c_int, c_int),
    "new_buffer": (POINTER, SIZE),
    "window_alignment": (SIZE, POINTER),
    "new_window": (POINTER, POINTER, SIZE, SIZE),
    "upload": (c_int, POINTER, POINTER, SIZE, POINTER, SIZE),
    "download": (c_int, POINTER, POINTER, SIZE, POINTER, SIZE),
    "new_invocation": (POINTER, POINTER, *[POINTER, SIZE] * 3),
    "has_graphs": (c_int, POINTER),
    "new_recording": (POINTER,),
}


class Form(IntEnum):
    """How the C++ part passes an argument. The last three are the modes of an accessor."""

    VALUE = 0
    POINTER = auto()
    WORK_GROUP_MEMORY = auto()
    LOCAL = auto()
    READ = auto()
    WRITE = auto()
    READ_WRITE = auto()


class CArgument(ctypes.Structure):
    """`Argument` in cpp/objects.hpp."""

    _fields_ = (("form", c_int), ("address", c_void_p), ("count", SIZE), ("element_size", SIZE))


class Owned:
    """A C++ object, which lasts as long as this one."""

    def __init__(self, address: int, delete: Any, needs: object) -> None:
        """`needs` is what the object points into, and so must outlast it."""
        self.address = address
        weakref.finalize(self, lambda _: delete(c_void_p(address)), needs).atexit = False


class Part:
    """The loaded library."""

    def __init__(self, file: Path) -> None:
        self.library = ctypes.CDLL(str(file))
        for name, (result, *parameters) in FUNCTIONS.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, parameters

    @property
    def last_error(self) -> str:
        return str(self.library.last_error().decode(errors="replace").strip())

    def call(self, name: str, *arguments: object) -> Any:
        """For a function that returns 0 or NULL when it fails."""
        if not (result := getattr(self.library, name)(*arguments)):
            raise DriverError(f"SYCL's runtime: {self.last_error}")
        return result

    def own(self, kind: str, address: int, needs: object = None) -> Owned:
        return Owned(address, self.library[f"delete_{kind}"], needs)

    def new(self, kind: str, *arguments: object, needs: object = None) -> Owned:
        return self.own(kind, self.call(f"new_{kind}", *arguments), needs)


def load(purpose: str) -> Part:
    """`purpose` is what the cell needs it for, and starts a sentence."""
    file = _cached_file()
    if not file.exists():
        if not (command := compiler()):
            raise Unsupported(f"{purpose} needs g++ once: install it, or name it in CXX")
        _build(command, file)
    return _loaded(file)


_loaded = functools.cache(Part)


def compiler() -> list[str] | None:
    """The host's, with any flags that CXX has."""
    command = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    return command if shutil.which(command[0]) else None


@functools.cache
def _runtime_file() -> Path:
    """The libsycl that dpctl has loaded. Its headers are in include/, beside its folder."""
    mapped = (line.partition("/")[2] for line in Path("/proc/self/maps").read_text().splitlines())
    return next(Path("/", name) for name in mapped if Path(name).name.startswith("libsycl.so"))


@functools.cache
def _cached_file() -> Path:
    runtime = _runtime_file()
    digest = hashlib.sha256(repr((FLAGS, str(runtime), runtime.stat().st_size)).encode())
    for source in (STEPS_HEADER, *sorted(SOURCES.glob("[!.]*.[ch]pp"))):
        digest.update(source.read_bytes())
    return Path(os.environ[OWN_CACHE], f"sycl-{digest.hexdigest()[:16]}.so")


def _build(command: list[str], file: Path) -> None:
    """Another process may be doing the same, so the file appears whole or not at all."""
    runtime = _runtime_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        built = Path(folder, file.name)
        sources = "-isystem", runtime.parent.parent / "include", SOURCES / "part.cpp", runtime
        done = subprocess.run([*command, *FLAGS, *sources, "-o", built], capture_output=True)
        if done.returncode:
            log = "\n".join(done.stderr.decode(errors="replace").splitlines()[:LOG_LINES])
            raise Unsupported(f"{command[0]} cannot build launchlab's SYCL part:\n{log}")
        built.replace(file)
