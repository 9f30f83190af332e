"""Finds the parts that a new file adds, and makes a process start sooner."""

import contextlib
import gc
import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any


def set_by_files(package: str, variable: str) -> dict[str, Any]:
    """By the name of each file in the package that sets the variable, its value."""
    names = [
        module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__)
    ]
    modules = {name: importlib.import_module(f"{package}.{name}") for name in names}
    return {name: getattr(m, variable) for name, m in modules.items() if hasattr(m, variable)}


def plug_ins(package: str, variable: str) -> dict[str, Any]:
    """An instance of each class that a file sets there, by its name and in order of `position`."""
    kinds = sorted(set_by_files(package, variable).items(), key=lambda pair: pair[1].position)
    return {name: kind(name) for name, kind in kinds}


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules stay for good, and looking through them for garbage takes a fifth of a start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
