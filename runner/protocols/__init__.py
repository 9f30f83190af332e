"""What is timed. A file here that sets `PROTOCOL` adds one, under the file's name."""

import importlib
import pkgutil

from runner.protocols.base import Protocol


def _found() -> list[Protocol]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    kinds = (getattr(importlib.import_module(f"{__name__}.{n}"), "PROTOCOL", None) for n in names)
    return [kind(name) for name, kind in zip(names, kinds, strict=True) if kind]


PROTOCOLS = {found.name: found for found in sorted(_found(), key=lambda found: found.position)}


def named(name: str) -> Protocol:
    """Stored results may be of a protocol that is not installed. They get the plain tables."""
    return PROTOCOLS.get(name) or Protocol(name)
