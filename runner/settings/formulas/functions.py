"""The functions that formulas may call. One that OpenCL C has means what it means there."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.settings.formulas import references
from runner.settings.formulas.arithmetic import as_in_c
from runner.settings.formulas.c_types import DTYPES

Function = Callable[..., Any]
LONGEST_RANGE = 2**27  # which takes 1 GiB


def _plain(result: Any, *arguments: Any) -> Any:
    """Python's numbers give one of Python's, which cannot overflow in the rest of a formula."""
    return result.item() if all(type(a) in (int, float) for a in arguments) else result


# A ufunc would take one more argument as the place for its result, and overwrite it.
def _of_one(function: Function) -> Function:
    return lambda x, /: _plain(function(x), x)


def _of_two(function: Function) -> Function:
    return lambda x, y, /: _plain(function(x, y), x, y)


def _of_three(function: Function) -> Function:
    return lambda x, y, z, /: _plain(function(x, y, z), x, y, z)


def _extreme(of_pair: Function, of_all: Function) -> Function:
    """Element by element for several arguments. Of a single one, its extreme element."""

    def extreme(x: Any, /, *others: Any, axis: Any = None, keepdims: bool = False) -> Any:
        if not others:
            return of_all(x, axis=axis, keepdims=keepdims)
        if axis is not None:
            raise TypeError("axis= goes with a single argument")
        return functools.reduce(_of_two(of_pair), others, x)

    return extreme


def _reduction(function: Function) -> Function:
    return lambda x, /, axis=None, *, keepdims=False: function(x, axis=axis, keepdims=keepdims)


def _round(x: Any) -> Any:
    """Halves go away from zero, where NumPy's go to the even neighbour."""
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def _smoothstep(low: Any, high: Any, x: Any) -> Any:
    share = np.clip((x - low) / (high - low), 0, 1)
    return share * share * (3 - 2 * share)


def _sum(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(x, axis, dtype, keepdims=keepdims)


def check_range(start: Any, stop: Any = None, step: Any = 1, /) -> None:
    """Raises ValueError where `arange` would give no array, or would fill the memory."""
    start, stop = (0, start) if stop is None else (start, stop)
    if any(map(np.ndim, (start, stop, step))) or not step:
        raise ValueError("arange takes single numbers, and a step other than 0")
    if not (float(stop) - float(start)) / float(step) <= LONGEST_RANGE:
        raise ValueError(f"arange is past the limit of {LONGEST_RANGE:,} numbers")


def _arange(start: Any, stop: Any = None, step: Any = 1, /) -> Any:
    check_range(start, stop, step)
    return np.arange(start, stop, step)


_SAME_IN_NUMPY = (
    *("abs", "fabs", "sign", "ceil", "floor", "rint", "trunc", "sqrt", "cbrt", "isnan"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan"),
)
_OF_ONE: dict[str, Function] = {name: getattr(np, name) for name in _SAME_IN_NUMPY} | {
    "round": _round,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: np.float_power(10, x),
    "erf": np.vectorize(math.erf, otypes=[float]),
}
_OF_TWO: dict[str, Function] = {
    name: getattr(np, name)
    for name in (
        *("atan2", "arctan2", "copysign", "fmax", "fmin", "fmod", "hypot"),
        *("maximum", "minimum", "dot", "matmul"),
    )
} | {
    "pow": np.float_power,
    "round_up": lambda x, multiple: np.add(x, np.negative(x) % multiple),
    "step": lambda edge, x: np.where(x < edge, 0.0, 1.0),
}
_OF_THREE: dict[str, Function] = {
    "clamp": np.clip,
    "clip": np.clip,
    "fma": lambda a, b, c: np.add(a * b, c),
    "mad": lambda a, b, c: np.add(a * b, c),
    "mix": lambda x, y, share: np.add(x, (y - x) * share),
    "select": lambda if_false, if_true, condition: np.where(condition, if_true, if_false),
    "smoothstep": _smoothstep,
    "where": np.where,
}

FUNCTIONS: dict[str, Function] = {
    **{name: _of_one(function) for name, function in _OF_ONE.items()},
    **{name: _of_two(function) for name, function in _OF_TWO.items()},
    **{name: _of_three(function) for name, function in _OF_THREE.items()},
    "max": _extreme(np.maximum, np.max),
    "min": _extreme(np.minimum, np.min),
    **{name: _reduction(getattr(np, name)) for name in ("argmax", "argmin", "mean", "prod")},
    **{name: _reduction(getattr(np, name)) for name in ("all", "any")},
    "arange": _arange,
    "ravel": lambda x, /: np.ravel(x),
    "sum": _sum,
    "cumsum": lambda x, /, axis=None, dtype=None: np.cumsum(x, axis, dtype),
    "sort": lambda x, /, axis=-1: np.sort(x, axis),
    "repeat": lambda x, /, repeats, axis=None: np.repeat(x, repeats, axis),
    "reshape": lambda x, /, shape: np.reshape(x, shape),
    "roll": lambda x, /, shift, axis=None: np.roll(x, shift, axis),
    "tile": lambda x, /, reps: np.tile(x, reps),
    "transpose": lambda x, /, axes=None: np.transpose(x, axes),
    "busy": references.busy,
    "ray_angles": references.ray_angles,
}
# The same, with those that work element by element promoting their arguments as C would.
FUNCTIONS_AS_IN_C = FUNCTIONS | {
    name: as_in_c(FUNCTIONS[name]) for name in (*_OF_ONE, *_OF_TWO, *_OF_THREE, "max", "min")
}
CONVERSIONS: dict[str, Any] = {name: getattr(np, name) for name in DTYPES.values()}
CONVERSIONS["half"] = np.float16
CONSTANTS = {
    **dict.fromkeys(("inf", "INFINITY"), math.inf),
    **dict.fromkeys(("M_PI", "M_PI_F"), math.pi),
    "FLT_MAX": float(np.finfo(np.float32).max),
    "INT_MAX": 2**31 - 1,
    "UINT_MAX": 2**32 - 1,
}
