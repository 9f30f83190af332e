"""A number that is passed by value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from runner.arguments.base import ByValue, NumericArgument, Parameter, Passing
from runner.errors import BadKey
from runner.keys.fields import key
from runner.keys.trees import Tree


@dataclass(frozen=True)
class ScalarArgument(NumericArgument):
    """A number that is passed by value."""

    padding: ClassVar[Mapping[str, Any]] = {
        "length": 1,
        "access": "read_write",
        "rtol": 1e-5,
        "atol": 0.0,
    }

    kind: str = key("scalar", "")
    value: int | float | None = key(None, "A scalar's value", formula=True)

    @classmethod
    def is_implied_by(cls, given: Tree) -> bool:
        return "value" in given

    def check(self, where: str) -> None:
        if self.value is None:
            raise BadKey(f"{where}.value", "is missing. A scalar needs one.")
        if not _holds(self.dtype, self.value):
            problem = f"{self.value} is no {self.type}. Change the value or the type."
            raise BadKey(f"{where}.value", problem)

    def passing(self) -> Passing:
        return ByValue(self.dtype.type(self.value))

    def misfit(self, parameter: Parameter) -> str | None:
        size = self.dtype.itemsize
        if wanted := super().misfit(parameter):
            return wanted
        if parameter.size not in (None, size):
            return f"a {parameter.type} of {parameter.size} bytes, not {size},"
        return None


def _holds(dtype: np.dtype[Any], value: float) -> bool:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(np.isfinite(dtype.type(float(value))))
    return value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


KIND = ScalarArgument
