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


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" and dtype.itemsize < INT_BYTES


def _dtype(value: Any) -> np.dtype[Any] | None:
    return value.dtype if isinstance(value, np.ndarray | np.generic) else None


def needs_conversion(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy may compute with this type otherwise than C does."""
    return _is_narrow(dtype) or dtype == np.uint64


def converted(*operands: Any) -> tuple[Any, ...]:
    """C's usual conversions: nothing is narrower than an int, and a ulong stays an integer."""
    dtypes = [dtype for dtype in map(_dtype, operands) if dtype is not None]
    if not any(map(needs_conversion, dtypes)):
        return operands
    common = np.result_type(*dtypes)
    if _is_narrow(common):
        common = np.dtype(np.int32)
    elif common.kind == "f" and all(dtype.kind != "f" for dtype in dtypes):
        common = np.dtype(np.uint64)
    return tuple(
        operand if _dtype(operand) is None else operand.astype(common, copy=False)
        for operand in operands
    )


def _as_in_c(function: Operator) -> Operator:
    return lambda *operands: function(*converted(*operands))


def _bitwise(function: Operator) -> Operator:
    """Conditions that are joined or negated stay conditions."""

    def apply(*operands: Any) -> Any:
        is_logic = all(np.asarray(operand).dtype == bool for operand in operands)
        return function(*(operands if is_logic else converted(*operands)))

    return apply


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
    ast.Add: _as_in_c(operator.add),
    ast.Sub: _as_in_c(operator.sub),
    ast.Mult: _as_in_c(operator.mul),
    ast.MatMult: _as_in_c(operator.matmul),
    ast.FloorDiv: _as_in_c(operator.floordiv),
    ast.Mod: _as_in_c(operator.mod),
    ast.Pow: _as_in_c(_power),
    ast.LShift: _as_in_c(_shift),
    ast.RShift: _as_in_c(operator.rshift),
    ast.USub: _as_in_c(operator.neg),
    ast.BitAnd: _bitwise(operator.and_),
    ast.BitOr: _bitwise(operator.or_),
    ast.BitXor: _bitwise(operator.xor),
    ast.Invert: _bitwise(operator.invert),
}
