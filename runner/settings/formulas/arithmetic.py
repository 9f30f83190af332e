"""A formula's operators, where NumPy's or Python's own would not give what a kernel computes."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

MAX_BITS = 1024  # Python's integers grow without end, and ours refuse to
INT_BYTES = 4
Operator = Callable[..., Any]


def _dtype(value: Any) -> np.dtype[Any] | None:
    return value.dtype if isinstance(value, np.ndarray | np.generic) else None


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize < INT_BYTES


class _Promoted(np.ndarray[Any, Any]):
    """Ints that were narrower, and what is computed from them.

    Beside an unsigned number they become unsigned, as in C, where NumPy would widen both.
    """


def converted(*operands: Any) -> tuple[Any, ...]:
    """C's promotions: nothing is computed in fewer than 32 bits."""
    arrays = [operand for operand in operands if _dtype(operand) is not None]
    wide = [a.dtype for a in arrays if not _is_narrow(a.dtype) and type(a) is not _Promoted]
    if len(wide) == len(arrays):
        return operands
    has_floats = any(array.dtype.kind == "f" for array in arrays)
    # A Python float may have made doubles of promoted ints.
    others = [a.dtype for a in arrays if type(a) is _Promoted and a.dtype != np.int32]
    least = [np.float32] if has_floats else [] if wide else [np.int32]
    common = np.result_type(*least, *wide, *others)
    kind = _Promoted if common == np.int32 and not wide else np.ndarray
    return tuple(
        operand if _dtype(operand) is None else np.asarray(operand, common).view(kind)
        for operand in operands
    )


def as_in_c(function: Operator) -> Operator:
    def apply(*operands: Any, **options: Any) -> Any:
        if any(isinstance(operand, str | tuple) for operand in operands):
            raise TypeError("arithmetic takes numbers, not text or lists")
        return function(*converted(*operands), **options)

    return apply


def _logical(function: Operator) -> Operator:
    """Conditions that are joined or negated stay conditions."""

    def apply(*operands: Any) -> Any:
        is_logic = all(np.asarray(operand).dtype == bool for operand in operands)
        return function(*operands) if is_logic else as_in_c(function)(*operands)

    return apply


def _modular(function: Operator) -> Operator:
    """Beside an unsigned number, a negative int wraps round as in C. NumPy would refuse it."""

    def wrapped(number: Any, other: Any) -> Any:
        dtype = _dtype(other)
        if type(number) is not int or dtype is None or dtype.kind != "u" or _is_narrow(dtype):
            return number
        modulus = 1 << 8 * dtype.itemsize
        return number + modulus if -modulus // 2 <= number < 0 else number

    return lambda x, y: function(wrapped(x, y), wrapped(y, x))


def _power(base: Any, exponent: Any) -> Any:
    is_whole = type(base) is int and type(exponent) is int
    if is_whole and base and exponent * math.log2(abs(base)) > MAX_BITS:
        raise OverflowError
    return base**exponent


def _shift(number: Any, places: Any) -> Any:
    if type(number) is int and type(places) is int and number.bit_length() + places > MAX_BITS:
        raise OverflowError
    return number << places


BOUNDED = (ast.Pow, ast.LShift)
OPERATORS: dict[type, Operator] = {
    ast.Add: as_in_c(_modular(operator.add)),
    ast.Sub: as_in_c(_modular(operator.sub)),
    ast.Mult: _logical(_modular(operator.mul)),
    ast.MatMult: as_in_c(operator.matmul),
    ast.FloorDiv: as_in_c(operator.floordiv),
    ast.Mod: as_in_c(operator.mod),
    ast.Pow: as_in_c(_power),
    ast.LShift: as_in_c(_shift),
    ast.RShift: as_in_c(operator.rshift),
    ast.USub: as_in_c(operator.neg),
    ast.BitAnd: _logical(_modular(operator.and_)),
    ast.BitOr: _logical(_modular(operator.or_)),
    ast.BitXor: _logical(_modular(operator.xor)),
    ast.Invert: _logical(operator.invert),
}
