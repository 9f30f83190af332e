"""The types of buffers and arguments, and their numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.capture.repeats import Numbers
from runner.capture.trace import Memory
from runner.kernel_source.source import Source
from runner.programs.structs import as_tree, members_in_source
from runner.settings.arguments.base import Parameter
from runner.settings.arguments.data_types import STRUCT, Member, Part, parts_of, shape_of
from runner.settings.arguments.numeric import NUMPY_NAMES
from runner.settings.formulas.c_types import TYPES
from runner.settings.keys.limits import MAX_MEMBERS
from runner.settings.keys.trees import Tree

# OpenCL's numbers for an image's channel order, and for its channel type.
CHANNELS = {0x10B0: "", 0x10B2: "2", 0x10B5: "4"}
NORMALIZED = {0x10D0: "char", 0x10D1: "short", 0x10D2: "uchar", 0x10D3: "ushort"}
PIXELS = NORMALIZED | dict(
    enumerate(("char", "short", "int", "uchar", "ushort", "uint", "half", "float"), 0x10D7)
)


@dataclass(frozen=True)
class Element:
    """A scalar, a vector or a struct."""

    type: str
    members: tuple[Member, ...] = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return shape_of(self.type, self.members).dtype

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.type, self.members)

    @property
    def scalar(self) -> "Element":
        """A buffer of vectors can be described in these."""
        return self if self.members or self.parts[0].lanes == 3 else Element(self.parts[0].scalar)

    def numbers(self, data: bytes | Numbers) -> Numbers:
        return np.frombuffer(data, self.dtype)

    def tree(self, keys: dict[Part, Tree] | None = None) -> Tree:
        """As YAML has it, with more keys for some of its parts."""
        tree: Tree = {"fields": as_tree(self.members)} if self.members else {"type": self.type}
        for part in self.parts:
            place = tree
            for name in part.names:
                place = place["fields"][name]
            place["type"] = f"cl_{part.type}" if part.type in NUMPY_NAMES else part.type
            place |= (keys or {}).get(part, {})
        return tree


BYTE, WORD = Element("uchar"), Element("uint")


def raw_struct(size: int) -> Element:
    return Element(STRUCT, (Member("bytes", "uchar", length=size),))


def element_of(parameter: Parameter, source: Source | None) -> Element | None:
    """None if it takes any memory."""
    if parameter.type in TYPES:
        return Element(parameter.type)
    if parameter.is_raw_bytes or not parameter.size or parameter.size > MAX_MEMBERS:
        return None
    members = members_in_source(source, parameter.type, parameter.size) if source else ()
    return Element(STRUCT, members) if members else raw_struct(parameter.size)


def pixel_of(image: Memory) -> Element | None:
    order, kind = image.format
    return Element(PIXELS[kind] + CHANNELS[order]) if order in CHANNELS and kind in PIXELS else None


def image_keys(image: Memory) -> Tree:
    normalized = {"normalized": True} if image.format[1] in NORMALIZED else {}
    return {"kind": "image", "shape": list(image.sides), **normalized}
