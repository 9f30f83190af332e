"""Scalars, vectors and structs, laid out by OpenCL C's rules.

A scalar is aligned to its size, and so is a vector, which takes the room of four if it has three
lanes. A struct's members follow each other, each at the next offset that its alignment allows, and
the struct is padded to the widest of those alignments.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.settings.formulas import Numbers
from runner.settings.formulas.c_types import DTYPES, TYPES
from runner.settings.keys.fields import key
from runner.settings.keys.limits import MAX_MEMBERS

STRUCT = "struct"  # the `type` of whatever has `fields`
LANES = "lanes"  # the one field of a vector's dtype
COMPONENTS = "xyzw"


@dataclass(frozen=True)
class Member:
    """One field of a struct. It has a `value` in one that is passed by value, else an `init`."""

    name: str = key(MISSING, "As in the kernel's source", internal=True)
    type: str = key(STRUCT, "A scalar or vector type, or a define", formula=True)
    fields: tuple["Member", ...] = key((), "Its own fields, if it is a struct", by_name=True)
    length: int | None = key(None, "If it is an array", low=1, high=MAX_MEMBERS, formula=True)
    value: Numbers | None = key(None, "A number, or a list", formula=True, may_be_list=True)
    init: str | None = key(None, "As for a buffer", formula=True)
    expect: str | None = key(None, "As for a buffer", formula=True)
    rtol: float | None = key(None, "In place of the buffer's", low=0, formula=True)
    atol: float | None = key(None, "In place of the buffer's", low=0, formula=True)


class Shape(NamedTuple):
    """How a type lies in memory."""

    dtype: np.dtype[Any]
    alignment: int


@functools.lru_cache(maxsize=1024)
def shape_of(type_name: str, members: tuple[Member, ...] = ()) -> Shape:
    if type_name != STRUCT:
        scalar, lanes = TYPES[type_name]
        dtype = np.dtype(DTYPES[scalar])
        size = dtype.itemsize * (4 if lanes == 3 else lanes)
        return Shape(_record({LANES: (dtype, lanes)}, [0], size) if lanes > 1 else dtype, size)
    formats, offsets, end, widest = {}, [], 0, 1
    for member in members:
        dtype, alignment = shape_of(member.type, member.fields)
        formats[member.name] = (dtype, (member.length,) if member.length else ())
        offsets.append(end + -end % alignment)
        end, widest = offsets[-1] + dtype.itemsize * (member.length or 1), max(widest, alignment)
    return Shape(_record(formats, offsets, end + -end % widest), widest)


def _record(formats: dict[str, Any], offsets: list[int], size: int) -> np.dtype[Any]:
    described: Any = {"names": list(formats), "formats": list(formats.values())}
    dtype: np.dtype[Any] = np.dtype(described | {"offsets": offsets, "itemsize": size})
    return dtype


@dataclass(frozen=True)
class Part:
    """The numbers that one formula describes: all of a scalar or vector, or one struct member."""

    type: str  # a scalar or vector type
    names: tuple[str, ...] = ()  # the members that lead to it
    lengths: tuple[int, ...] = ()  # of those that are arrays
    member: Member | None = None

    @property
    def scalar(self) -> str:
        return TYPES[self.type][0]

    @property
    def lanes(self) -> int:
        return TYPES[self.type][1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(DTYPES[self.scalar])

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its numbers in one element."""
        return (*self.lengths, self.lanes) if self.lanes > 1 else self.lengths

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def dotted(self, argument: str) -> str:
        return ".".join([argument, *self.names])

    def of(self, elements: NDArray[Any]) -> NDArray[Any]:
        """A view of its numbers in an array of whole elements."""
        for name in (*self.names, LANES) if self.lanes > 1 else self.names:
            elements = elements[name]
        return elements

    def components(self) -> dict[str, int]:
        """The names of a vector's lanes, as in v.x and v.s0."""
        lanes = range(self.lanes if self.lanes > 1 else 0)
        lettered = dict(zip(COMPONENTS, lanes, strict=False)) if len(lanes) <= 4 else {}
        return lettered | {f"s{lane:x}": lane for lane in lanes}


@functools.lru_cache(maxsize=1024)
def parts_of(type_name: str, members: tuple[Member, ...] = ()) -> tuple[Part, ...]:
    return tuple(_parts(members, (), ())) if type_name == STRUCT else (Part(type_name),)


def _parts(
    members: tuple[Member, ...], names: tuple[str, ...], lengths: tuple[int, ...]
) -> Iterator[Part]:
    for member in members:
        place = (*names, member.name), (*lengths, member.length) if member.length else lengths
        if member.fields:
            yield from _parts(member.fields, *place)
        else:
            yield Part(member.type, *place, member)


def scalars_in(dtype: np.dtype[Any], start: int = 0) -> Iterator[tuple[int, np.dtype[Any]]]:
    """The offset and type of each number in an element."""
    if dtype.fields:
        for field, offset, *_ in dtype.fields.values():
            yield from scalars_in(field, start + offset)
    elif dtype.shape:
        for offset in range(start, start + dtype.itemsize, dtype.base.itemsize):
            yield from scalars_in(dtype.base, offset)
    else:
        yield start, dtype


def holds(dtype: np.dtype[Any], value: float) -> bool:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return abs(value) == math.inf or bool(np.isfinite(dtype.type(float(value))))
    return value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def why_unfit(part: Part, value: Numbers) -> str | None:
    """One number stands for each of a vector's or an array's."""
    if isinstance(value, tuple) and len(value) != part.count:
        return f"has {len(value)} numbers, where {part.count} belong"
    for number in value if isinstance(value, tuple) else [value]:
        if not holds(part.dtype, number):
            return f"{number} is no {part.scalar}"
    return None


def put(part: Part, elements: NDArray[Any], value: Numbers) -> None:
    numbers = np.array(value, part.dtype)
    part.of(elements)[...] = numbers.reshape(part.shape) if numbers.ndim else numbers
