"""The kinds of kernel argument. A file here that sets `KIND` adds one, under the file's name."""

import importlib
import pkgutil

from runner.arguments.base import Argument

for _module in pkgutil.iter_modules(__path__):
    if _kind := getattr(importlib.import_module(f"{__name__}.{_module.name}"), "KIND", None):
        Argument.kinds[_module.name] = _kind
