"""Bind steps to a driver. Only a worker imports the modules that load one."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from runner.errors import Unsupported

MODULES = {"opencl": "opencl", "sycl": "sycl", "numpy": "host_numpy"}


def load(name: str) -> Any:
    """The backend's module, with `find_devices()` and `open_device(slot, inputs)`."""
    # The Intel runtime's wheel registers a path that does not exist.
    embedded = Path(sys.prefix, "lib", "libintelocl.so")
    drivers = [*filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(":"))]
    if embedded.exists() and str(embedded) not in drivers:
        os.environ["OCL_ICD_FILENAMES"] = ":".join([*drivers, str(embedded)])
    try:
        return importlib.import_module(f"runner.backends.{MODULES[name]}")
    except ImportError as error:
        remedy = 'the sycl extra, pip install ".[sycl]"' if name == "sycl" else "pyopencl"
        raise Unsupported(f"backend={name} cannot load ({error}): install {remedy}") from None
