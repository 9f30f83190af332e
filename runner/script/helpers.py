"""The kernels that protocols and checks use for their own purposes.

They are asked for by role. `Backend.helper_source` gives each role's source, in its own language.
"""

from enum import StrEnum
from importlib import resources

from runner.settings.arguments.base import Argument
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.schema import Kernel


class Role(StrEnum):
    """A helper's purpose. The file of this name in kernels/ shows what it must do."""

    COUNT = "count"
    EVICT = "evict"
    INCREMENT = "increment"
    RESIDENT = "resident"
    TRANSFER = "transfer"

    def opencl_source(self) -> bytes:
        return resources.files("runner.kernels").joinpath(f"{self}.cl").read_bytes()


def words(name: str, length: int, init: str | None = None) -> BufferArgument:
    return BufferArgument(name, type="uint", length=length, init=init)


def scalar(name: str, value: int) -> ScalarArgument:
    return ScalarArgument(name, type="uint", value=value)


def helper_kernel(
    role: Role, *args: Argument, entry: str = "", items: int = 1, group: int = 0
) -> Kernel:
    """`entry` is by default the role's name, and `group` the driver's choice."""
    return Kernel(
        name=entry or role.value,
        file=f"the {role} kernel",
        source=role.value,
        entry=entry or role.value,
        global_size=(items,),
        local_size=(group,) if group else (),
        args=args,
    )
