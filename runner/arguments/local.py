"""A pointer to local memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from runner.arguments.base import ArrayArgument, LocalSpace, Passing
from runner.keys.fields import key


@dataclass(frozen=True)
class LocalArgument(ArrayArgument):
    """Scratch memory that the work-items of one group share."""

    padding: ClassVar[Mapping[str, Any]] = {"access": "read_write", "rtol": 1e-5, "atol": 0.0}

    kind: str = key("local", "")

    def passing(self) -> Passing:
        return LocalSpace(self.dtype, self.length)


KIND = LocalArgument
