"""A kernel's first YAML file: cautious guesses from its signature, and what to fill in."""

import math
import re
import textwrap
from collections.abc import Callable, Iterator

import yaml

from runner.kernel_source.preprocessor import OPENCL_C
from runner.kernel_source.source import Source
from runner.programs.dialects import DIALECTS
from runner.programs.geometry import telling_word
from runner.programs.structs import as_tree, members_in_source
from runner.settings.arguments.base import Parameter, Signature
from runner.settings.arguments.numeric import NUMPY_NAMES
from runner.settings.formulas.c_types import TYPES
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
WIDEST_CAST = 16  # bytes: a float4
IMAGE_TYPES = {"f": "float4", "h": "half4", "i": "int4", "ui": "uint4"}


class Starter:
    """Writes the YAML for one kernel of a source."""

    def __init__(self, kernel: Kernel, signature: Signature, source: Source) -> None:
        self.kernel = kernel
        self.signature = signature
        self.source = source
        self.code = " ".join(source.used_by(signature.entry))
        used = re.findall(r"get_(?:global|local|group)_id\s*\(\s*([12])", self.code)
        demanded = [place for place, size in enumerate(signature.local_size) if size > 1]
        self.dimensions = 1 + max([0, *map(int, used), *demanded])
        has_local = any(parameter.kind == "local" for parameter in signature.parameters)
        self.group = signature.local_size[: self.dimensions]
        if has_local and not self.group:
            self.group = [GROUP_SIDES[self.dimensions]] * self.dimensions

    def text(self, other_entries: list[str]) -> str:
        lines = ["# The sizes and values are cautious guesses. Make them those of your program."]
        if other_entries:
            also = (
                f"The file also has {', '.join(other_entries)}: see `launchlab new --entry NAME`."
            )
            lines += textwrap.wrap(also, 100, initial_indent="# ", subsequent_indent="# ")
        head: Tree = {"file": self.kernel.file, "entry": self.signature.entry}
        head |= {"options": self.kernel.options, "defines": self.kernel.defines}
        lines += [f"{_flow(key)}: {_flow(value)}" for key, value in head.items() if value]
        side = math.lcm(SIDES[self.dimensions], *self.group)
        lines.append(f"items: {side}  # the problem's size, which formulas can use")
        lines.append(f"global_size: {_flow(['items'] * self.dimensions)}")
        if self.group:
            lines.append(f"local_size: {_flow(self.group)}")
        elif word := telling_word(
            self.source, self.signature.entry, DIALECTS[OPENCL_C].sees_groups
        ):
            lines.append(f"# It uses {word}, so set its work-groups, and the lengths that follow.")
            lines.append("# local_size: [64]")
        else:
            lines.append("# local_size: [64]  # as your program launches it; else the driver picks")
        if self.signature.parameters:
            lines.append("args:  # in the kernel's order; a buffer's `length` counts its elements")
            lines += (f"  {line}" for p in self.signature.parameters for line in self._argument(p))
        return "\n".join([*lines, ""])

    def _argument(self, parameter: Parameter) -> Iterator[str]:
        keys, advice = self._keys(parameter)
        name = _flow(parameter.name)
        yield f"# {advice}"
        if "fields" not in keys:
            yield f"{name}: {_flow(keys)}"
            return
        yield f"{name}:"
        yield from (f"  {key}: {_flow(value)}" for key, value in keys.items() if key != "fields")
        yield "  fields:"
        yield from (f"    {_flow(key)}: {_flow(value)}" for key, value in keys["fields"].items())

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


def _flow(value: object) -> str:
    """On one line, and in quotes where YAML needs them."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]
