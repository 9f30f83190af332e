"""Where a cell's checks would have let a kernel's mistake pass."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Output:
    """An argument through which a kernel may write."""

    kernel: str
    argument: str


@dataclass(frozen=True)
class Gap:
    """Something that a kernel wrote, and that is not known to be put to the test."""

    name: str  # for the column `unchecked`
    problem: str  # a sentence, which names the kernel
    # Where only the device can tell: the gap closes if the loop fails its check without this.
    trial: Output | None = None
    may_be_input: bool = False  # whether the argument may turn out not to be written at all
    has_other_outputs: bool = False  # whether its kernel surely writes something else


class Trial(StrEnum):
    """How a loop went when all that a kernel wrote through one argument was thrown away."""

    NOTICED = "noticed"
    MISSED = "missed"
    MASKED = "masked"  # that was noticed, but a small mistake would not be
    NOTHING_WRITTEN = "nothing written"
