"""A driver's objects, each as the bindings hold it (`binding`) and as C does (`handle`)."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runner.errors import Unsupported
from runner.script.buffers import Array, Buffer
from runner.script.steps import Place
from runner.settings.schema import Kernel

PAGE = 4096
ALIGNMENT = 128  # of pointers: that of OpenCL C's widest type


@dataclass(frozen=True)
class Handle:
    """A queue, an event, or a recording of commands."""

    binding: Any
    handle: int


@dataclass(frozen=True)
class Recipe:
    """How Alloc and Free steps make and end a memory: as the bindings' calls, and for steps.c."""

    make: Callable[[Any], tuple[Any, int]]  # from the bindings' queue, its `binding` and `handle`
    free: Callable[["Memory", Any], object]
    owner: int | None = None  # these three mean what the backend's steps.c says
    source: int | None = None
    flags: int = 0


@dataclass
class Memory:
    """What a buffer became on a device, with its places on the host."""

    binding: Any
    handle: int
    nbytes: int  # without the guard that follows them
    is_pointer: bool  # whether `handle` is an address, not a driver's object
    kind: str  # for the column `allocation`
    view: Array | None = None
    is_direct: bool = False  # whether the view stays valid throughout
    promised: bool = True  # whether the standard allows the direct access that was asked for
    outgoing: Array | None = None
    incoming: Array | None = None
    mapping: Any = None  # what the bindings need to unmap it
    region: tuple[int, ...] = ()  # an image's sides
    code: int = 0  # what steps.c must know of its kind, beyond `is_pointer`
    recipe: Recipe | None = None  # if it has a binding and a handle only inside a sample

    def at(self, place: Place) -> Array:
        array: Array | None = getattr(self, place.name.lower())
        assert array is not None
        return array

    def window(self, offset: int, size: int) -> Array:
        """Some bytes of the view."""
        return self.at(Place.VIEW).view(np.uint8)[offset : offset + size]


class BoundArgument(NamedTuple):
    """An argument as the bindings take it, and as the backend's steps.c does."""

    value: Any
    address: int | None
    code: int  # what steps.c must know of its type
    storage: object = None  # what `address` points into


@dataclass(frozen=True)
class BoundKernel:
    """A kernel with its arguments, ready to launch. The sizes are in the driver's own order."""

    binding: Any
    handle: int
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    global_offset: tuple[int, ...] = ()
    arguments: Sequence[BoundArgument] = ()
    local_bytes: int = 0  # where a launch asks for its local arguments' memory as a whole
    # By name, the element from which the driver takes each argument that is passed by value.
    values: Mapping[str, Array] = field(default_factory=dict)
    starts_early: bool = False  # see ThinWrapper


def values_of(kernel: Kernel, arguments: Sequence[BoundArgument]) -> dict[str, Array]:
    """For a BoundKernel, where each argument that is passed by value has its element as storage."""
    pairs = zip(kernel.args, arguments, strict=True)
    return {a.name: bound.storage for a, bound in pairs if isinstance(bound.storage, np.ndarray)}


def require_wait_before_free(buffer: Buffer, what: str) -> None:
    """For memory that goes at once, whatever still uses it."""
    if buffer.freed_in_use:
        problem = f"{what} is freed at once, and at step {buffer.freed_in_use} it may be in use"
        raise Unsupported(f"{problem}: add `finish` before that step")


def bytes_at(address: int, size: int) -> Array:
    """Memory that someone else owns."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def pageable_bytes(size: int) -> Array:
    return np.empty(size, np.uint8)


def page_aligned(
    size: int, offset: int = 0, allocate: Callable[[int], Array] = pageable_bytes
) -> Array:
    """Zeros that start `offset` bytes past a page boundary, with every page touched."""
    raw = allocate(size + offset + PAGE)
    raw[:] = 0
    start = -raw.ctypes.data % PAGE + offset
    return raw[start : start + size]


def as_words(data: Array) -> Array:
    """Steps address 32-bit words."""
    return data.view(np.uint32) if data.nbytes % 4 == 0 else data
