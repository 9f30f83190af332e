"""What the kinds of argument that hold numbers share: a type, which may be a struct."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.errors import BadKey, suggest
from runner.settings.arguments.base import Argument, Parameter, Scope, with_numbers
from runner.settings.arguments.data_types import (
    STRUCT,
    Member,
    Part,
    parts_of,
    scalars_in,
    shape_of,
)
from runner.settings.formulas.c_types import DTYPES, TYPES
from runner.settings.keys.fields import fields_of, key
from runner.settings.keys.limits import MAX_BYTES, MAX_MEMBERS
from runner.settings.keys.reading import unknown_key
from runner.settings.keys.trees import Tree

# NumPy's int8, int16, uint8 and uint16 are also the names of vectors in OpenCL C.
NUMPY_NAMES = {dtype: name for name, dtype in DTYPES.items() if name != "half"}
SAME_BYTES = {"bool": "uchar", "size_t": "ulong", "unsigned": "uint", "unsigned int": "uint"}
SAME_BYTES |= {f"{dtype}_t": name for dtype, name in NUMPY_NAMES.items() if "int" in dtype}


@dataclass(frozen=True)
class NumericArgument(Argument):
    """An argument that holds scalars, vectors or structs of one type."""

    type: str = key(STRUCT, "A scalar or vector type of OpenCL C, or a define", formula=True)
    fields: tuple[Member, ...] = key((), "In place of `type`: a struct's, by name", by_name=True)

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        return super().resolve(_with_type(given, where, scope), where, scope)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of one element."""
        return shape_of(self.type, self.fields).dtype

    @property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.type, self.fields)

    @property
    def is_raw_bytes(self) -> bool:
        """Whether it is a struct that is described by its size alone, as a union must be."""
        return [(member.type, bool(member.length)) for member in self.fields] == [("uchar", True)]

    @property
    def needs(self) -> Mapping[str, str]:
        has_double = any(part.scalar == "double" for part in self.parts)
        return {"double": "double precision"} if has_double else {}

    @property
    def description(self) -> str:
        return f"{self.type} {self.kind}"

    def names(self) -> Collection[str]:
        whole = {part.dotted(self.name): part for part in self.parts}
        lanes = (f"{name}.{lane}" for name, part in whole.items() for lane in part.components())
        return [*whole, *lanes]

    def key_of(self, part: Part, where: str) -> str:
        return "".join([where, *(f".fields.{name}" for name in part.names)])

    def check(self, where: str) -> None:
        if sum(part.count for part in self.parts) > MAX_MEMBERS:
            problem = f"are past the limit of {MAX_MEMBERS:,} numbers in a struct"
            raise BadKey(f"{where}.fields", f"{problem}. Use a buffer for the large array.")

    def refuse_in_members(self, where: str, *keys: str) -> None:
        for part in self.parts:
            for name in keys:
                if getattr(part.member, name, None) is not None:
                    problem = f"does not apply to a field of a {self.kind}. Remove it."
                    raise BadKey(f"{self.key_of(part, where)}.{name}", problem)

    def misfit(self, parameter: Parameter) -> str | None:
        if self.kind != parameter.kind:
            return parameter.description
        if parameter.is_raw_bytes:
            return None
        if self.fields:
            return self._struct_misfit(parameter)
        (part,) = self.parts

        def plain(name: str) -> str:
            return name if parameter.has_sign else name.removeprefix("u")

        taken = parameter.type if part.lanes > 1 else parameter.element
        # What a vector's name does not tell, its size may. Halves are often held in integers.
        is_told = taken in (TYPES if part.lanes > 1 else DTYPES.keys() - {"half"})
        differs = is_told and plain(taken) != plain(self.type)
        return f"a {taken} {parameter.kind}" if differs else None

    def _struct_misfit(self, parameter: Parameter) -> str | None:
        size = self.dtype.itemsize
        if parameter.type in TYPES:
            return f"a {parameter.type} {parameter.kind}"
        if parameter.size not in (None, size):
            return f"a {parameter.type} of {parameter.size} bytes, not {size},"
        if parameter.scalars is not None and not self.is_raw_bytes:
            for offset, dtype in scalars_in(self.dtype):
                if (offset, dtype.name.removeprefix("u")) not in parameter.scalars:
                    return f"a struct that has no {dtype.name} at byte {offset}"
        return None


@dataclass(frozen=True)
class ArrayArgument(NumericArgument):
    """An argument that points to a row of elements."""

    length: int = key(1, "Elements; by default one per work-item", low=1, formula=True)

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        default = {"length": scope.work_items} if scope.work_items else {}
        return super().resolve(default | given, where, scope)

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize

    def check(self, where: str) -> None:
        super().check(where)
        self.refuse_in_members(where, "value")
        if self.nbytes > MAX_BYTES:
            problem = "is past the limit of 16 GiB a buffer. Use fewer items."
            raise BadKey(f"{where}.length", problem)


def _with_type(given: Tree, where: str, scope: Scope) -> Tree:
    """With the type under its name in OpenCL C, or with its members as a list."""
    if "fields" not in given:
        return given | {"type": _type_name(given, f"{where}.type", scope)}
    named = given["fields"]
    if not isinstance(named, dict) or not named:
        problem = "takes `name: {type: ...}` pairs, in the struct's order."
        raise BadKey(f"{where}.fields", problem)
    if misplaced := given.keys() & {"type", "value", "init", "expect"}:
        problem = "does not go with `fields`. Give it to each field."
        raise BadKey(f"{where}.{min(misplaced)}", problem)
    members = [_member(name, tree, f"{where}.fields.{name}", scope) for name, tree in named.items()]
    return given | {"type": STRUCT, "fields": members}


def _member(name: str, given: Any, where: str, scope: Scope) -> Tree:
    if not name.isidentifier() or not isinstance(given, dict):
        raise BadKey(where, "is no field. Write its name in C, and then {type: ...}.")
    tree = {field: value for field, value in given.items() if value is not None}
    if unknown := tree.keys() - (fields_of(Member).keys() - {"name"}):
        raise unknown_key(Member, f"{where}.", min(unknown))
    return with_numbers(Member, _with_type(tree, where, scope), where, scope) | {"name": name}


def _type_name(given: Tree, key: str, scope: Scope) -> str:
    written = str(given.get("type", ""))
    name = scope.defines.get(written, written)
    value, is_compiled = given.get("value"), name != written and scope.is_in_source(written)
    is_vector = name in TYPES and (
        is_compiled or (isinstance(value, list) and "length" not in given)
    )
    name = name if is_vector else NUMPY_NAMES.get(name, name.removeprefix("cl_"))
    if name not in TYPES:
        problem = f"unknown type {name!r}" if name else "is missing"
        if same := SAME_BYTES.get(name.removeprefix("std::")):
            raise BadKey(key, f"{problem}. Describe it as {same}.")
        raise BadKey(key, f"{problem}. {suggest(name, DTYPES)} A vector is written as in float4.")
    return name
