"""A pointer to local memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from runner.settings.arguments.base import LocalSpace, Passing
from runner.settings.arguments.numeric import ArrayArgument
from runner.settings.formulas import Numbers
from runner.settings.keys.fields import key
from runner.settings.keys.limits import MAX_BYTES


@dataclass(frozen=True)
class LocalArgument(ArrayArgument):
    """Scratch memory that the work-items of one group share."""

    padding: ClassVar[Mapping[str, Any]] = {"access": "read_write", "rtol": 1e-5, "atol": 0.0}

    kind: str = key("local", "")

    def check(self, where: str) -> None:
        super().check(where)
        self.refuse_in_members(where, "init", "expect", "rtol", "atol")

    def changed(self, part: str, value: Numbers) -> "LocalArgument":
        if part != self.name or not isinstance(value, int) or not 1 <= value <= MAX_BYTES:
            raise ValueError("is local memory. Give its length, as a whole number from 1.")
        return replace(self, length=value)

    def passing(self) -> Passing:
        return LocalSpace(self.dtype, self.length)


KIND = LocalArgument
