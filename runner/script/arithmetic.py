"""The host's arithmetic in a loop: terms over its scalars, and over what it last read.

Every number is a double. engines/computing.h works terms out in C, and this file in NumPy.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from runner.script.buffers import Array

MOST_OPERANDS_HELD = 16  # at once, while a term is worked out; as in engines/computing.h


@dataclass(frozen=True)
class Constant:
    """A number that is known beforehand."""

    value: float


@dataclass(frozen=True)
class Scalar:
    """A number that an earlier step has worked out."""

    name: str


@dataclass(frozen=True)
class Element:
    """One number of a buffer's incoming copy. A position outside it means the nearest end."""

    buffer: str
    position: "Term"


@dataclass(frozen=True)
class Elements:
    """Inside a Fold: each number of a buffer's incoming copy in turn, from `first` on."""

    buffer: str
    first: int


@dataclass(frozen=True)
class Applied:
    """One of OPERATIONS, with its operands."""

    operation: str
    operands: tuple["Term", ...]


@dataclass(frozen=True)
class Fold:
    """One of FOLDS, over so many values of a term."""

    kind: str
    term: "Term"
    length: int


Term = Constant | Scalar | Element | Elements | Applied | Fold


class Operation(NamedTuple):
    """The same function for NumPy and as C, with {0} for its first operand."""

    in_numpy: Callable[..., Any]
    in_c: str

    @property
    def arity(self) -> int:
        return len({digit for digit in "012" if f"{{{digit}}}" in self.in_c})


def _truth(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(a, b) * 1.0


_SAME_IN_BOTH = "fabs", "sqrt", "exp", "log", "log2", "sin", "cos", "floor", "ceil", "trunc"
OPERATIONS = {
    "add": Operation(np.add, "{0} + {1}"),
    "subtract": Operation(np.subtract, "{0} - {1}"),
    "multiply": Operation(np.multiply, "{0} * {1}"),
    "divide": Operation(np.divide, "{0} / {1}"),
    "modulo": Operation(np.mod, "modulo({0}, {1})"),
    "floor_divide": Operation(np.floor_divide, "floor_divide({0}, {1})"),
    "negative": Operation(np.negative, "-{0}"),
    "square": Operation(np.square, "pow({0}, 2)"),
    "pow": Operation(np.power, "pow({0}, {1})"),
    "fmin": Operation(np.fmin, "fmin({0}, {1})"),
    "fmax": Operation(np.fmax, "fmax({0}, {1})"),
    "less": Operation(_truth(np.less), "(double)({0} < {1})"),
    "less_equal": Operation(_truth(np.less_equal), "(double)({0} <= {1})"),
    "equal": Operation(_truth(np.equal), "(double)({0} == {1})"),
    "not_equal": Operation(_truth(np.not_equal), "(double)({0} != {1})"),
    "where": Operation(lambda a, b, c: np.where(a != 0, b, c), "{0} != 0 ? {1} : {2}"),
    "float32": Operation(lambda a: np.float32(a).astype(float), "(double)(float){0}"),
    **{name: Operation(getattr(np, name), f"{name}({{0}})") for name in _SAME_IN_BOTH},
}
# Extremes pass over a NaN, as a loop of comparisons in C does.
FOLDS: dict[str, Callable[[Array], Any]] = {
    "sum": np.add.reduce,
    "max": lambda values: np.fmax.reduce(values, initial=-np.inf),
    "min": lambda values: np.fmin.reduce(values, initial=np.inf),
    "argmax": lambda values: np.float64(np.fmax(values, -np.inf).argmax()),
    "argmin": lambda values: np.float64(np.fmin(values, np.inf).argmin()),
}


def parts_of(term: Term) -> tuple[Term, ...]:
    match term:
        case Element(_, inner) | Fold(_, inner):
            return (inner,)
        case Applied(_, operands):
            return operands
    return ()


def terms_in(term: Term) -> Iterator[Term]:
    """Each after its parts, and so itself last."""
    for part in parts_of(term):
        yield from terms_in(part)
    yield term


def buffers_in(term: Term) -> set[str]:
    return {inner.buffer for inner in terms_in(term) if isinstance(inner, Element | Elements)}


def operands_held(term: Term) -> int:
    depths = (place + operands_held(part) for place, part in enumerate(parts_of(term)))
    return max(depths, default=1)


def scalars_in(term: Term) -> set[str]:
    return {inner.name for inner in terms_in(term) if isinstance(inner, Scalar)}


def value_beforehand(term: Term, scalars: Mapping[str, float | None]) -> float | None:
    """None where only the device can tell, as for a scalar that is None."""
    if buffers_in(term) or any(scalars[name] is None for name in scalars_in(term)):
        return None
    with np.errstate(all="ignore"):
        return float(in_numpy(term, lambda name: np.array([scalars[name]], float), np.array)())


class Used(NamedTuple):
    """Some numbers of a buffer's incoming copy."""

    buffer: str
    first: float | None  # None, where it may be any
    length: int


def numbers_used(
    term: Term, scalars: Mapping[str, float | None], length: int = 1
) -> Iterator[Used]:
    for part in parts_of(term):
        yield from numbers_used(part, scalars, term.length if isinstance(term, Fold) else length)
    if isinstance(term, Elements):
        yield Used(term.buffer, term.first, length)
    elif isinstance(term, Element):
        yield Used(term.buffer, value_beforehand(term.position, scalars), 1)


def place_within(position: float, length: int) -> int:
    return int(min(position, length - 1)) if position > 0 else 0


def in_numpy(
    term: Term, scalar: Callable[[str], Array], incoming: Callable[[str], Array], length: int = 1
) -> Callable[[], Any]:
    """Works the term out from the arrays that those two give now. A scalar's has one element."""
    match term:
        case Constant(value):
            number = np.float64(value)
            return lambda: number
        case Scalar(name):
            stored = scalar(name)
            return lambda: stored[0]
        case Element(name, position):
            numbers, place = incoming(name), in_numpy(position, scalar, incoming)
            return lambda: np.float64(numbers[place_within(place(), len(numbers))])
        case Elements(name, first):
            some = incoming(name)[first : first + length]
            return lambda: some.astype(np.float64)
        case Fold(kind, inner, count):
            fold, values = FOLDS[kind], in_numpy(inner, scalar, incoming, count)
            return lambda: fold(values())
    function = OPERATIONS[term.operation].in_numpy
    operands = [in_numpy(operand, scalar, incoming, length) for operand in term.operands]
    return lambda: function(*[operand() for operand in operands])
