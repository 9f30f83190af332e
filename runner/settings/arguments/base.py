"""What every kind of kernel argument offers to the planner, the checks and the backends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from runner.settings import formulas
from runner.settings.formulas import Numbers
from runner.settings.inputs.files import InputFiles, Locate
from runner.settings.keys.fields import OneOf, fields_of, key
from runner.settings.keys.trees import Tree


@dataclass(frozen=True)
class Scope:
    """What an argument's description may refer to, and the means to read its files."""

    locate: Locate
    files: InputFiles
    defines: Mapping[str, str]
    numbers: Mapping[str, float]  # `items`, `loops` and the numeric defines
    work_items: int | None = None
    readable: Collection[str] = ()  # the arguments that hold something before a launch
    is_in_source: Callable[[str], bool] = lambda _: False  # for the name of a define


@dataclass(frozen=True)
class Parameter:
    """What a built kernel takes in one position."""

    kind: str  # buffer, scalar, local, image or sampler
    type: str  # for a pointer, what it points to
    size: int | None = None  # of that type, in bytes, where its name does not tell
    has_sign: bool = True  # whether `type` tells signed from unsigned; in SPIR-V it does not
    access: str | None = None  # where its declaration tells
    # Of a struct, where the module tells: the offset and NumPy's signed type of each number.
    scalars: frozenset[tuple[int, str]] | None = None
    name: str = ""

    @property
    def element(self) -> str:
        """A buffer of float4 is described in floats."""
        return self.type if self.kind == "scalar" else self.type.rstrip("0123456789")

    @property
    def is_raw_bytes(self) -> bool:
        """C passes any memory through such a pointer."""
        return self.kind in ("buffer", "local") and self.type in ("char", "uchar", "void")

    @property
    def description(self) -> str:
        if self.kind in ("image", "sampler"):
            return f"{'an' if self.kind == 'image' else 'a'} {self.type}"
        return f"a {self.element} {self.kind}"


@dataclass(frozen=True)
class Signature:
    """What a built kernel says of itself."""

    entry: str
    parameters: list[Parameter]
    local_size: list[int]  # empty unless its source demands one


@dataclass(frozen=True)
class ByValue:
    """Bytes that the driver copies."""

    value: NDArray[Any]  # one element


@dataclass(frozen=True)
class ByReference:
    """The memory that a call binds to the argument."""


@dataclass(frozen=True)
class LocalSpace:
    """Memory that each work-group gets for itself."""

    dtype: np.dtype[Any]
    length: int


@dataclass(frozen=True)
class AsImage:
    """The memory that a call binds to the argument, which is an image."""

    shape: tuple[int, ...]  # width first
    scalar: str
    channels: int
    is_normalized: bool


@dataclass(frozen=True)
class AsSampler:
    """The way in which an image is read."""

    filter: str
    address: str
    is_normalized: bool


# The ways in which drivers take an argument. Backends know these, and not the kinds.
Passing = ByValue | ByReference | LocalSpace | AsImage | AsSampler


@dataclass(frozen=True)
class Argument(OneOf, ABC):
    """One argument of a kernel. Each file beside this one defines a kind, as a subclass."""

    kinds: ClassVar[dict[str, type["Argument"]]] = {}

    name: str = key(MISSING, "For formulas, and the name of its buffer", internal=True)
    kind: str = key("buffer", "`scalar` if it, or one of its `fields`, has a `value`")

    @classmethod
    def is_implied_by(cls, given: Tree) -> bool:
        """Whether a description that names no kind is of this one."""
        return False

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        """The description with numbers for its formulas, and stored names for its files."""
        return with_numbers(cls, given, where, scope)

    def check(self, where: str) -> None:
        """Raises BadKey where its keys do not go together."""

    @property
    def needs(self) -> Mapping[str, str]:
        """The features that a device must have for it, each with its name in a message."""
        return {}

    @property
    def description(self) -> str:
        return self.kind

    def formulas(self) -> Mapping[str, str]:
        """Those that may name other arguments, each by the rest of its key."""
        return {}

    def names(self) -> Collection[str]:
        """What formulas can call it and its parts."""
        return ()

    def changed(self, part: str, value: Numbers) -> "Argument":
        """As one launch of a loop gives it. Raises ValueError with the problem."""
        raise ValueError(f"is a {self.kind}, which takes no value. Use `bind` for a buffer.")

    @abstractmethod
    def passing(self) -> Passing:
        """How a backend hands it to the driver."""

    @abstractmethod
    def misfit(self, parameter: Parameter) -> str | None:
        """What the kernel takes instead, if this argument would not do."""


def with_numbers(section: type, given: Tree, where: str, scope: Scope) -> Tree:
    """With each formula worked out whose key takes a number or a list of them."""

    def number(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [number(item, key) for item in value]
        return formulas.number_or_formula(value, scope.numbers, key)

    fields = fields_of(section)
    return given | {
        name: number(value, f"{where}.{name}")
        for name, value in given.items()
        if fields[name].rules.get("formula") and fields[name].kind is not str
    }
