"""Hydra's override grammar, with `pow2` and a limit on ranges."""

import functools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from hydra._internal.grammar.functions import Functions
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, Override
from hydra.errors import HydraException

from runner.errors import BadKey, UsageError, causes
from runner.settings.keys.limits import MAX_CELLS


def parse_values(key: str, text: str, choices: Sequence[str]) -> list[Any]:
    """`choices` are what a glob picks from."""
    try:
        override = _parser().parse_override(f"key={text}")
    except (HydraException, ArithmeticError, RecursionError) as error:
        raise BadKey(key, _why_unreadable(text, error)) from None
    return list(_expanded(key, override.value(), choices))


def _why_unreadable(text: str, error: Exception) -> str:
    for cause in causes(error):
        if isinstance(cause, UsageError):
            return str(cause)
    detail = str(error).splitlines()[0] if str(error) else "unexpected character"
    return f"cannot read {text!r} ({detail}). Write 8, or 1,8,64, range(1,9) or pow2(1,64)."


def _expanded(key: str, value: Any, choices: Sequence[str]) -> Iterator[Any]:
    if isinstance(value, Glob):
        yield from value.filter(list(choices))
    elif isinstance(value, ChoiceSweep):
        for item in value.list:
            yield from _expanded(key, item, choices)
    elif isinstance(value, IntervalSweep):
        raise BadKey(key, "interval() has no steps to sweep. Use range().")
    else:
        yield Override._convert_value(value)


@functools.cache
def _parser() -> OverridesParser:
    functions = Functions()
    by_name = create_functions().functions | {"pow2": pow2, "range": listed_range}
    for name, function in by_name.items():
        functions.register(name, function)
    return OverridesParser(functions)


def pow2(first: int | float, last: int | float, step: int = 1) -> ChoiceSweep:
    """Every `step`-th power of two from `first` to `last`, both included."""
    powers = [2**exponent for exponent in range(64) if first <= 2**exponent <= last]
    return ChoiceSweep(list=list(powers[::step]))


def listed_range(
    start: int | float, stop: int | float | None = None, step: int | float = 1
) -> ChoiceSweep:
    """Hydra's `range`, as a list and in decimal steps.

    Hydra keeps a range's ends, which its `sort` and casts then move to other values, and its sum
    of floats can reach the end that should be left out.
    """
    ends = (0, start) if stop is None else (start, stop)
    first, end, stride = (Fraction(str(number)) for number in (*ends, step))
    if not stride or (count := math.ceil((end - first) / stride)) > MAX_CELLS:
        raise UsageError(f"the range is past the limit of {MAX_CELLS:,} cells. Try pow2().")
    if all(isinstance(number, int) for number in (*ends, step)):
        return ChoiceSweep(list=list(range(int(first), int(end), int(stride))))
    return ChoiceSweep(list=[float(first + place * stride) for place in range(count)])
