"""A scalar, vector or struct that is passed by value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from runner.errors import BadKey, suggest
from runner.settings.arguments.base import ByValue, Parameter
from runner.settings.arguments.data_types import Member, Part, put, why_unfit
from runner.settings.arguments.numeric import NumericArgument
from runner.settings.formulas import Numbers
from runner.settings.keys.fields import key
from runner.settings.keys.trees import Tree


@dataclass(frozen=True)
class ScalarArgument(NumericArgument):
    """A scalar, vector or struct that is passed by value."""

    padding: ClassVar[Mapping[str, Any]] = {
        "length": 1,
        "access": "read_write",
        "rtol": 1e-5,
        "atol": 0.0,
    }

    kind: str = key("scalar", "")
    value: Numbers | None = key(
        None, "A scalar's value, or a list for a vector", formula=True, may_be_list=True
    )

    @classmethod
    def is_implied_by(cls, given: Tree) -> bool:
        members = given["fields"].values() if isinstance(given.get("fields"), dict) else ()
        return "value" in given or any(
            isinstance(m, dict) and cls.is_implied_by(m) for m in members
        )

    def value_of(self, part: Part) -> Numbers | None:
        return part.member.value if part.member else self.value

    @property
    def needs(self) -> Mapping[str, str]:
        has_half = any(part.scalar == "half" for part in self.parts)
        half = {"half": "half precision, so it takes halves only in buffers"} if has_half else {}
        return {**super().needs, **half}

    def check(self, where: str) -> None:
        super().check(where)
        self.refuse_in_members(where, "init", "expect", "rtol", "atol")
        for part in self.parts:
            key = f"{self.key_of(part, where)}.value"
            if (value := self.value_of(part)) is None:
                raise BadKey(key, "is missing. What is passed by value needs one.")
            if problem := why_unfit(part, value):
                raise BadKey(key, f"{problem}. Change the value or the type.")

    def changed(self, part: str, value: Numbers) -> "ScalarArgument":
        parts = {each.dotted(self.name): each for each in self.parts}
        if part not in parts:
            raise ValueError(f"is no value of {self.name}. {suggest(part, parts)}")
        if problem := why_unfit(parts[part], value):
            raise ValueError(f"does not fit: {problem}. Change the value.")
        if self.fields:
            return replace(self, fields=_with_value(self.fields, parts[part].names, value))
        return replace(self, value=value)

    def field_at(self, names: Sequence[str]) -> tuple[np.dtype[Any], int]:
        """The type of a field, which may lie in inner structs, and the byte at which it starts."""
        dtype, offset = self.dtype, 0
        for name in names:
            places = dtype.fields
            assert places
            dtype, offset = dtype[name], offset + places[name][1]
        return dtype, offset

    def passing(self) -> ByValue:
        element = np.zeros(1, self.dtype)
        for part in self.parts:
            if (value := self.value_of(part)) is not None:
                put(part, element, value)
        return ByValue(element)

    def misfit(self, parameter: Parameter) -> str | None:
        size = self.dtype.itemsize
        if wanted := super().misfit(parameter):
            return wanted
        if parameter.size not in (None, size):
            return f"a {parameter.type} of {parameter.size} bytes, not {size},"
        return None


def _with_value(
    members: tuple[Member, ...], names: tuple[str, ...], value: Numbers
) -> tuple[Member, ...]:
    def changed(member: Member) -> Member:
        if member.fields:
            return replace(member, fields=_with_value(member.fields, names[1:], value))
        return replace(member, value=value)

    return tuple(changed(member) if member.name == names[0] else member for member in members)


KIND = ScalarArgument
