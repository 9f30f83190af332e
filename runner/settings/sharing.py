"""The keys with which a sequence or a graph gives its kernels one size and the same defines."""

from dataclasses import dataclass

from runner.settings.keys.fields import key
from runner.settings.schema import Kernel


@dataclass(frozen=True)
class Variant(Kernel):
    """A kernel as one loop changes it. The planner merges these keys into the kernel's own."""

    like: str | None = key(None, "The kernel that it starts from; by default that of its name")
    items: int | None = key(None, "May be a formula of the loop's `items`", low=1, formula=True)


@dataclass(frozen=True)
class SharedKeys:
    """What a loop says about all of its kernels, and about single ones."""

    items: int | None = key(None, "The `items` of all its kernels", low=1, high=2**32)
    defines: dict[str, str] = key(dict, "Defines for all its kernels")
    kernels: tuple[Variant, ...] = key(
        (), "Keys for single kernels by name; `like: KERNEL` gives one a second name", by_name=True
    )
