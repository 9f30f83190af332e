"""The bindings return a status beside each result, and raise nothing."""

import weakref
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from runner.errors import DriverError

NOT_READY = cu.CUresult.CUDA_ERROR_NOT_READY


def call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """Its first result, if it has one."""
    returned = function(*arguments)
    if returned[0]:
        raise DriverError(f"{function.__name__} failed: {returned[0].name}")
    return returned[1] if len(returned) > 1 else None


def is_complete(event: Any) -> bool:
    return _has_ended(*cu.cuEventQuery(event))


def check_for_failure() -> None:
    """A kernel's fault is the whole context's, so the default stream tells of it."""
    _has_ended(*cu.cuStreamQuery(0))


def _has_ended(status: Any) -> bool:
    if status and status != NOT_READY:
        raise DriverError(f"a command failed: {status.name}")
    return not status


def free_with(owner: object, free: Callable[..., object], handle: Any) -> None:
    """A process that ends leaves the rest to the driver."""
    weakref.finalize(owner, free, handle).atexit = False
