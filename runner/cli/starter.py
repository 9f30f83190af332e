"""A kernel's first YAML file: cautious guesses from its signature, and what to fill in."""

import math
import re
from collections.abc import Callable, Iterator

from runner.kernel_source.preprocessor import OPENCL_C
from runner.kernel_source.source import Source
from runner.programs.dialects import DIALECTS
from runner.programs.geometry import telling_word
from runner.programs.structs import as_tree, members_in_source
from runner.settings.arguments.base import Parameter, Signature
from runner.settings.arguments.numeric import NUMPY_NAMES
from runner.settings.formulas.c_types import TYPES
from runner.settings.keys.flow import flow
from runner.settings.keys.trees import Tree
from runner.settings.schema import Kernel

SIDES = {1: 256, 2: 16, 3: 8}  # `items`, by the number of dimensions
GROUP_SIDES = {1: 16, 2: 4, 3: 2}
# Names that mostly stand for the problem's size, and for a place. Any other number starts as 1.
SIZE_NAME = re.compile(
    r"(?i)[nmkwh]|n[xyz]|(n_?|num_?)\w+s|\w*(count|size|len|length|width|height|rows|cols)"
)
PLACE_NAME = re.compile(r"(?i)\w*(offset|off|start|begin|first|base)[\d_]*[a-z]?|nb\d+")
POINTER_CAST = re.compile(r"\([\w\s]*(global|constant)\b[\w\s]+\*\s*\)")
LATER_AXIS = re.compile(r"(?:get_(?:global|local|group)_id \(|(?:thread|block)Idx \.) ([12yz])")
AXES = "012xyz"
EXTERN_SHARED = re.compile(
    r"(?:extern (?:volatile )?__shared__|__shared__ extern) [^;\[]*?(\w+ \w+) \["
)
WIDEST_CAST = 16  # bytes: a float4
IMAGE_TYPES = {"f": "float4", "h": "half4", "i": "int4", "ui": "uint4"}


class Starter:
    """Writes the YAML for one kernel of a source."""

    def __init__(self, kernel: Kernel, signature: Signature, source: Source) -> None:
        self.kernel = kernel
        self.signature = signature
        self.source = source
        self.code = " ".join(source.used_by(signature.entry))
        used = [AXES.index(axis) % 3 for axis in LATER_AXIS.findall(self.code)]
        demanded = [place for place, size in enumerate(signature.local_size) if size > 1]
        self.dimensions = 1 + max([0, *used, *demanded])
        self.parameters = [*signature.parameters, *self._dynamic_shared_memory()]
        has_local = any(parameter.kind == "local" for parameter in self.parameters)
        self.group = signature.local_size and [*signature.local_size, 1, 1][: self.dimensions]
        if has_local and not self.group:
            self.group = [GROUP_SIDES[self.dimensions]] * self.dimensions
        self.items = math.lcm(SIDES[self.dimensions], *self.group)

    def _dynamic_shared_memory(self) -> Iterator[Parameter]:
        """CUDA's is described as a last argument."""
        if declared := EXTERN_SHARED.search(self.code):
            kind, name = declared[1].split()
            while any(parameter.name == name for parameter in self.signature.parameters):
                name += "_shared"
            yield Parameter("local", kind if kind in TYPES else "double", name=name)

    @property
    def buffers(self) -> list[Parameter]:
        return [p for p in self.parameters if p.kind in ("buffer", "image")]

    def shape_of(self, buffer: Parameter) -> object:
        """Equal for arguments that one buffer can serve."""
        if buffer.kind == "image":
            return self.items, self._image(buffer)
        length = self._length(buffer).get("length", " * ".join(["items"] * self.dimensions))
        return self.items, self._element(buffer), length

    def text(self) -> str:
        lines = ["# The sizes and values are cautious guesses. Make them those of your program."]
        head: Tree = {"file": self.kernel.file, "header": self.kernel.header}
        head |= {"entry": self.signature.entry}
        head |= {"options": self.kernel.options, "defines": self.kernel.defines}
        lines += [f"{flow(key)}: {flow(value)}" for key, value in head.items() if value]
        lines.append(f"items: {self.items}  # the problem's size, which formulas can use")
        lines.append(f"global_size: {flow(['items'] * self.dimensions)}")
        sees_groups = DIALECTS[self.source.language].sees_groups
        if self.group:
            lines.append(f"local_size: {flow(self.group)}")
        elif word := telling_word(self.source, self.signature.entry, sees_groups):
            lines.append(f"# It uses {word}, so set its work-groups, and the lengths that follow.")
            lines.append("# local_size: [64]")
        else:
            lines.append("# local_size: [64]  # as your program launches it; else the driver picks")
        if self.parameters:
            lines.append("args:  # in the kernel's order; a buffer's `length` counts its elements")
            lines += (f"  {line}" for p in self.parameters for line in self._argument(p))
        return "\n".join([*lines, ""])

    def _argument(self, parameter: Parameter) -> Iterator[str]:
        keys, advice = self._keys(parameter)
        name = flow(parameter.name)
        yield f"# {advice}"
        if "fields" not in keys:
            yield f"{name}: {flow(keys)}"
            return
        yield f"{name}:"
        yield from (f"  {key}: {flow(value)}" for key, value in keys.items() if key != "fields")
        yield "  fields:"
        yield from (f"    {flow(key)}: {flow(value)}" for key, value in keys["fields"].items())

    def _keys(self, parameter: Parameter) -> tuple[Tree, str]:
        if parameter.kind == "sampler":
            keys: Tree = {"kind": "sampler", "filter": "nearest", "address": "clamp_to_edge"}
            return (
                keys,
                "Set these as your program does. `normalized: true` is for coordinates to 1.",
            )
        if parameter.kind == "image":
            return self._image(parameter)
        element = self._element(parameter)
        if parameter.kind == "scalar":
            return _with_values(parameter.name, element), "Give it your program's value."
        if parameter.kind == "local":
            keys = {"kind": "local", **element, "length": math.prod(self.group)}
            return keys, "Set its length for one work-group."
        length = self._length(parameter)
        if parameter.access == "read":
            keys = {**_with_random(element), **length, "access": "read"}
            return (
                keys,
                "An input. `init` takes a formula of i, a list, or a file such as data.npy.",
            )
        advice = "To verify it, add `expect`. If the kernel only writes it, add `access: write`."
        return element | length, advice

    def _length(self, parameter: Parameter) -> Tree:
        """Where one element for each work-item may be too few."""
        factors = ["items"] * (2 if self._has_rows() else self.dimensions)
        if parameter.is_raw_bytes and POINTER_CAST.search(self.code):
            factors.append(str(WIDEST_CAST))
        return {"length": " * ".join(factors)} if len(factors) > self.dimensions else {}

    def _has_rows(self) -> bool:
        """Whether a kernel of one dimension strides by a size, as over a matrix."""
        sizes = [p.name for p in self.signature.parameters if p.kind == "scalar"]
        strides = (rf"\*\s*{name}\b|\b{name}\s*\*" for name in sizes if SIZE_NAME.fullmatch(name))
        return self.dimensions == 1 and any(re.search(s, self.code) for s in strides)

    def _element(self, parameter: Parameter) -> Tree:
        scalar, lanes = TYPES.get(parameter.type, ("", 0))
        if lanes == 3 and self.source.language != OPENCL_C:  # CUDA's has no padding
            return {"fields": {name: {"type": scalar} for name in "xyz"}}
        if parameter.type in TYPES or parameter.type == "void":
            return _unambiguous({"type": parameter.type.replace("void", "uint")})
        members = members_in_source(self.source, parameter.type, parameter.size)
        raw = {"bytes": {"type": "uchar", "length": parameter.size or 1}}
        return _unambiguous({"fields": as_tree(members) or raw})

    def _image(self, parameter: Parameter) -> tuple[Tree, str]:
        call = re.search(rf"_image(f|h|i|ui)\s*\(\s*{parameter.name}\b", self.code)
        sides = int(digit[0]) if (digit := re.search(r"\d", parameter.type)) else 2
        keys = {"kind": "image", "type": IMAGE_TYPES[call[1] if call else "f"]}
        shape = {"shape": ["items"] * sides, "access": parameter.access}
        initial = {"init": "random"} if parameter.access == "read" else {}
        return keys | shape | initial, "Set the type of its pixels, and its shape, width first."


def _each_member(element: Tree, change: Callable[[str, Tree], Tree], name: str = "") -> Tree:
    if "fields" not in element:
        return change(name, element)
    fields = {
        member: _each_member(tree, change, member) for member, tree in element["fields"].items()
    }
    return element | {"fields": fields}


def _unambiguous(element: Tree) -> Tree:
    def spelt(_: str, tree: Tree) -> Tree:
        return tree | {"type": f"cl_{tree['type']}"} if tree["type"] in NUMPY_NAMES else tree

    return _each_member(element, spelt)


def _with_values(name: str, element: Tree) -> Tree:
    def valued(member: str, tree: Tree) -> Tree:
        is_count = tree["type"].removeprefix("u") in ("short", "int", "long")
        if is_count and PLACE_NAME.fullmatch(member):
            return tree | {"value": 0}
        return tree | {"value": "items" if is_count and SIZE_NAME.fullmatch(member) else 1}

    return _each_member(element, valued, name)


def _with_random(element: Tree) -> Tree:
    """Integers may be indices, and each below `items` is a safe one."""

    def filled(_: str, tree: Tree) -> Tree:
        is_real = re.match("float|double|half", tree["type"])
        return tree | {"init": "random" if is_real else "random % items"}

    return _each_member(element, filled)
