"""What every kind of kernel argument offers to the planner, the checks and the backends."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass
from typing import Any, ClassVar

import numpy as np

from runner import formulas
from runner.errors import BadKey, suggest
from runner.formulas.c_types import DTYPES
from runner.inputs.files import InputFiles, Locate
from runner.keys.fields import OneOf, fields_of, key
from runner.keys.limits import MAX_BYTES
from runner.keys.trees import Tree


@dataclass(frozen=True)
class Scope:
    """What an argument's description may refer to, and the means to read its files."""

    locate: Locate
    files: InputFiles
    defines: Mapping[str, str]
    numbers: Mapping[str, float]  # `items`, `loops` and the numeric defines
    work_items: int | None = None
    readable: Collection[str] = ()  # the arguments that hold something before a launch


@dataclass(frozen=True)
class Parameter:
    """What a built kernel takes in one position."""

    kind: str  # buffer, scalar, local, image or sampler
    type: str  # for a pointer, what it points to
    size: int | None = None  # of that type, in bytes, where its name does not tell
    has_sign: bool = True  # SPIR-V gives an unsigned type as the signed one

    @property
    def element(self) -> str:
        """A buffer of float4 is described in floats."""
        return self.type if self.kind == "scalar" else self.type.rstrip("0123456789")


@dataclass(frozen=True)
class ByValue:
    """Bytes that the driver copies."""

    value: Any  # a NumPy scalar


@dataclass(frozen=True)
class ByReference:
    """The memory that a call binds to the argument."""


@dataclass(frozen=True)
class LocalSpace:
    """Memory that each work-group gets for itself."""

    dtype: np.dtype[Any]
    length: int


# The ways in which drivers take an argument. Backends know these, and not the kinds.
Passing = ByValue | ByReference | LocalSpace


@dataclass(frozen=True)
class Argument(OneOf, ABC):
    """One argument of a kernel. Each file beside this one defines a kind, as a subclass."""

    kinds: ClassVar[dict[str, type["Argument"]]] = {}

    name: str = key(MISSING, "For formulas, and the name of its buffer", internal=True)
    kind: str = key("buffer", "`scalar` if it has a `value`")

    @classmethod
    def is_implied_by(cls, given: Tree) -> bool:
        """Whether a description that names no kind is of this one."""
        return False

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        """The description with numbers for its formulas, and stored names for its files."""
        fields = fields_of(cls)
        return given | {
            name: formulas.number_or_formula(value, scope.numbers, f"{where}.{name}")
            for name, value in given.items()
            if fields[name].rules.get("formula") and fields[name].kind is not str
        }

    def check(self, where: str) -> None:
        """Raises BadKey where its keys do not go together."""

    @property
    def needs(self) -> Mapping[str, str]:
        """The features that a device must have for it, each with its name in a message."""
        return {}

    @property
    def description(self) -> str:
        return self.kind

    @abstractmethod
    def passing(self) -> Passing:
        """How a backend hands it to the driver."""

    @abstractmethod
    def misfit(self, parameter: Parameter) -> str | None:
        """What the kernel takes instead, if this argument would not do."""


@dataclass(frozen=True)
class NumericArgument(Argument):
    """An argument that holds numbers of one type."""

    type: str = key("", "An OpenCL C type, or a define", choices=tuple(DTYPES), formula=True)

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        written = str(given.get("type", ""))
        name = scope.defines.get(written, written)
        name = {dtype: c_name for c_name, dtype in DTYPES.items()}.get(name, name)
        if name not in DTYPES:
            problem = f"unknown type {name!r}" if name else "is missing"
            raise BadKey(f"{where}.type", f"{problem}. {suggest(name, DTYPES)}")
        return super().resolve(given | {"type": name}, where, scope)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(DTYPES[self.type])

    @property
    def needs(self) -> Mapping[str, str]:
        return {"double": "double precision"} if self.type == "double" else {}

    @property
    def description(self) -> str:
        return f"{self.type} {self.kind}"

    def misfit(self, parameter: Parameter) -> str | None:
        name = parameter.element
        own = self.type if parameter.has_sign else self.type.removeprefix("u")
        if self.kind != parameter.kind or (name in DTYPES and name != own):
            return f"a {name} {parameter.kind}"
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
        if self.nbytes > MAX_BYTES:
            problem = "is past the limit of 16 GiB a buffer. Use fewer items."
            raise BadKey(f"{where}.length", problem)
