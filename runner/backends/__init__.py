"""Backends bind steps to a driver.

Each is a folder here. Its `spec.py` says what it can do, and anyone may import that. Its
`driver.py` loads the bindings, so only a worker does. Its `steps.c`, if any, serves the C loop, and
its `writer.py`, if any, writes its calls into an exported program.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING

from runner.backends.spec import Spec
from runner.errors import Unsupported

if TYPE_CHECKING:
    from runner.backends.base import Backend
    from runner.backends.writing import Writer

NAMES = ("opencl", "sycl", "cuda", "numpy")

SPECS: dict[str, Spec] = {
    name: importlib.import_module(f"{__name__}.{name}.spec").SPEC for name in NAMES
}


def load(name: str) -> type["Backend"]:
    spec = SPECS[name]
    spec.prepare()
    try:
        backend: type[Backend] = importlib.import_module(f"{__name__}.{name}.driver").BACKEND
    except ImportError as error:
        raise Unsupported(f"backend={name} cannot load ({error}): install {spec.install}") from None
    return backend


def writer(name: str) -> type["Writer"] | None:
    module = f"{__name__}.{name}.writer"
    if name not in SPECS or not importlib.util.find_spec(module):
        return None
    writer_type: type[Writer] = importlib.import_module(module).WRITER
    return writer_type


def runs_kernels(name: str) -> bool:
    """Stored results may be of a backend that is not installed."""
    return name not in SPECS or SPECS[name].runs_kernels
