"""Writes a number that changes from pass to pass: as a formula of the indices, or else a list."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runner.capture.repeats import Numbers
from runner.settings import formulas

Plain = int | float
DOUBLES_DRIFT = 1e-13  # of a time that a program adds up step by step


class Written(NamedTuple):
    """As YAML has it."""

    value: Plain | str | list[Plain | str]
    is_listed: bool = False  # whether no formula foresees it


def plain(number: "np.generic") -> Plain:
    """With no more digits than its type needs."""
    return float(str(number)) if isinstance(number, np.floating) else int(number.item())


def _text(number: Plain) -> str:
    return "inf - inf" if math.isnan(number) else repr(number)


def _sum(first: Plain, steps: Sequence[Plain], indices: Sequence[str]) -> str:
    terms = [
        (step < 0, index if abs(step) == 1 else f"{abs(step)!r} * {index}")
        for step, index in zip(steps, indices, strict=True)
        if step
    ]
    terms += [(first < 0, repr(abs(first)))] if first else []
    terms.sort(key=lambda term: term[0])
    text = " ".join(f"{'-' if is_negative else '+'} {term}" for is_negative, term in terms)
    return text.removeprefix("+ ") if text.startswith("+") else f"-{text[2:]}"


def _guesses(values: Numbers, indices: Sequence[str]) -> list[str]:
    first = plain(values.flat[0])
    seconds = [plain(values.take(1, axis).flat[0]) for axis in range(values.ndim)]
    if not all(map(math.isfinite, [first, *seconds])):
        return []
    steps = [second - first for second in seconds]
    if values.dtype.kind == "f":
        short = [float(f"{step:.5g}") for step in steps]
        in_single = [f"float32({short[0]!r}) * {indices[0]}"] if values.ndim == 1 else []
        return [_sum(first, short, indices), *in_single]
    guesses = [_sum(first, steps, indices)]
    if values.ndim == 1 and seconds[0] == 2 * first:
        guesses.append(f"{first} * 2 ** {indices[0]}".removeprefix("1 * "))
    if values.ndim == 1 and first == 2 * seconds[0]:
        guesses.append(f"{first} // 2 ** {indices[0]}")
    if values.ndim == 1 and steps[0] and len(values) > 3:
        period = next((at for at in range(2, len(values) - 1) if values[at] == values[0]), 0)
        guesses += [_sum(first, steps, [f"({indices[0]} % {period})"])] if period else []
    if values.ndim == 1 and (drops := np.flatnonzero(values != values[0])).size:
        unit = first - plain(values[drops[0]])  # a size that shrinks, in whole work-groups
        guesses += (
            [f"round_up({first - unit + drops[0]} - {indices[0]}, {unit})"] if unit > 1 else []
        )
    return guesses


def _gives(text: str, values: Numbers, indices: Sequence[str]) -> bool:
    for place in itertools.product(*map(range, values.shape)):
        number = formulas.evaluate_numbers(text, dict(zip(indices, place, strict=True)), "")
        assert not isinstance(number, tuple)
        given = values.dtype.type(number).item() if values.dtype.kind == "f" else number
        tolerance = DOUBLES_DRIFT if values.dtype == np.float64 else 0
        if given != (due := values[place].item()) and not abs(given - due) < tolerance * abs(due):
            return False
    return True


def written(values: Numbers, indices: Sequence[str]) -> Written:
    """`values` has an axis for each index, and may have one more for the lanes of a vector."""
    if values.ndim > len(indices):
        lanes = [written(values[..., lane], indices) for lane in range(values.shape[-1])]
        plains = [lane.value for lane in lanes if not isinstance(lane.value, list)]
        return Written(plains, any(lane.is_listed for lane in lanes))
    for axis in reversed(range(values.ndim)):
        if np.array_equal(values, np.broadcast_to(values.take([0], axis), values.shape), True):
            values, indices = (
                np.asarray(values.take(0, axis)),
                [*indices[:axis], *indices[axis + 1 :]],
            )
    if not indices:
        number = plain(values.flat[0])
        return Written(number if math.isfinite(number) else _text(number))
    is_telling = values.size > 2  # a line fits any two numbers
    for text in _guesses(values, indices) if is_telling else ():
        if _gives(text, values, indices):
            return Written(text)
    strides = [math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim)]
    listed = ", ".join(_text(plain(number)) for number in values.flat)
    return Written(f"({listed})[{_sum(0, strides, indices)}]", is_listed=True)
