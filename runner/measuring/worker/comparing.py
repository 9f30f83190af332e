"""Whether numbers that a device computed are close enough to those that were expected."""

from collections.abc import Iterator

import numpy as np

from runner.script.buffers import Array
from runner.script.requests import integers_agree
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part
from runner.settings.inputs.arrays import PIECE

FLOAT_POISON, INTEGER_POISON = 0xFF, 0xA5  # in every byte; the first makes a NaN


def poisoned(argument: BufferArgument) -> Array:
    """Bytes that no kernel should leave in a buffer."""
    has_floats = any(part.dtype.kind == "f" for part in argument.parts)
    return np.full(argument.nbytes, FLOAT_POISON if has_floats else INTEGER_POISON, np.uint8)


def mismatch(
    actual: Array, expected: Array, argument: BufferArgument, part: Part, known: Array | None = None
) -> str | None:
    """What is wrong with one part of a buffer, where `known` is true or else everywhere."""
    count = wrong = 0
    first, has_nan_due = None, False
    for start, checked, due, places in _stretches(actual, expected, known):
        checked, right = _compared(checked, due, argument, part)
        count, wrong = count + right.size, wrong + int(np.count_nonzero(~right))
        has_nan_due = has_nan_due or bool(argument.spot_checks and np.isnan(due).any())
        if not (first or right.all()):
            at = int(right.argmin())
            element = start + (at if places is None else np.flatnonzero(places)[at]) // part.count
            verb = "has" if part.shape else "is"
            first = f"element {element} {verb} {checked.flat[at]}, not {due.flat[at]}"
    if argument.spot_checks and count and not has_nan_due and np.isnan(actual).any():
        return f"element {np.isnan(actual).argmax() // part.count} is NaN or was not written"
    noun = "numbers" if part.shape else "elements"
    return first and f"{wrong} of {count} {noun} are wrong; {first}"


def _stretches(
    actual: Array, expected: Array, known: Array | None
) -> Iterator[tuple[int, Array, Array, Array | None]]:
    """Each one's first element, both sides' known numbers, and its part of `known`.

    Comparing takes several times the memory of what is compared, so not all is taken at once.
    """
    step = max(PIECE * len(actual) // actual.size, 1)
    for start in range(0, len(actual), step):
        ours, theirs = actual[start : start + step], expected[start : start + step]
        if known is None:
            yield start, ours, theirs, None
        else:
            places = known[start : start + step]
            yield start, ours[places], theirs[places], places


def _compared(
    checked: Array, due: Array, argument: BufferArgument, part: Part
) -> tuple[Array, Array]:
    """The numbers as they were compared, and which of them are right."""
    rtol, atol = argument.tolerances(part)
    if part.dtype.kind != "f":
        return checked, integers_agree(checked, due, atol)
    # Poison is a NaN too, and must not pass for one that the kernel should have computed.
    is_poison = checked.view(f"i{checked.itemsize}") == -1
    if part.scalar == "half":  # whose own arithmetic is too coarse for a tolerance
        checked, due = checked.astype(np.float32), due.astype(np.float32)
    if period := argument.period:
        checked = checked - period * np.round((checked - due) / period)
    right = np.isclose(checked, due, rtol, atol, equal_nan=True)
    return checked, right & (~is_poison | (argument.access != "write"))
