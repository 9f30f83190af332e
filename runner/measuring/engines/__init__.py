"""Engines replay a script and read the clock."""

from runner.backends.spec import Spec
from runner.errors import Unsupported
from runner.measuring.engines.engine import Engine
from runner.measuring.engines.native import NativeEngine
from runner.measuring.engines.python import PythonEngine

ENGINES: dict[str, type[Engine]] = {"native": NativeEngine, "python": PythonEngine}


def engine_for(backend: Spec, name: str) -> type[Engine]:
    if "engine" in backend.unused_keys:
        return ENGINES[backend.engines[0]]
    if name not in backend.engines:
        raise Unsupported(f"backend={backend.name} has only engine={backend.engines[0]}")
    return ENGINES[name]
