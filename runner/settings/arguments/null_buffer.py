"""A null pointer in the place of a buffer."""

from dataclasses import dataclass

import numpy as np

from runner.settings.arguments.base import Argument, ByValue, Parameter
from runner.settings.keys.fields import key


@dataclass(frozen=True)
class NullBufferArgument(Argument):
    """What a program passes for a buffer that its kernel can do without."""

    kind: str = key("null_buffer", "")

    @property
    def description(self) -> str:
        return "null buffer"

    def passing(self) -> ByValue:
        """Each API takes a pointer's worth of zeros as the null pointer."""
        return ByValue(np.zeros(1, np.uint64))

    def misfit(self, parameter: Parameter) -> str | None:
        return None if parameter.kind == "buffer" else parameter.description


KIND = NullBufferArgument
