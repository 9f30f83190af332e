"""Whether numbers that a device computed are close enough to those that were expected."""

import numpy as np

from runner.script.buffers import Array
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part

FLOAT_POISON, INTEGER_POISON = 0xFF, 0xA5  # in every byte; the first makes a NaN


def poisoned(argument: BufferArgument) -> Array:
    """Bytes that no kernel should leave in a buffer."""
    has_floats = any(part.dtype.kind == "f" for part in argument.parts)
    return np.full(argument.nbytes, FLOAT_POISON if has_floats else INTEGER_POISON, np.uint8)


def mismatch(
    actual: Array, expected: Array, argument: BufferArgument, part: Part, known: Array | None = None
) -> str | None:
    """What is wrong with one part of a buffer, where `known` is true or else everywhere."""
    checked, due = (actual, expected) if known is None else (actual[known], expected[known])
    rtol, atol = argument.tolerances(part)
    if part.dtype.kind == "f":
        is_sampled = argument.spot_checks and checked.size
        if is_sampled and np.isnan(actual).any() and not np.isnan(due).any():
            return f"element {np.isnan(actual).argmax() // part.count} is NaN or was not written"
        # Poison is a NaN too, and must not pass for one that the kernel should have computed.
        is_poison = checked.view(f"i{actual.itemsize}") == -1
        if part.scalar == "half":  # whose own arithmetic is too coarse for a tolerance
            checked, due = checked.astype(np.float32), due.astype(np.float32)
        if period := argument.period:
            checked = checked - period * np.round((checked - due) / period)
        right = np.isclose(checked, due, rtol, atol, equal_nan=True)
        right &= ~is_poison | (argument.access != "write")
    else:
        distance = np.maximum(checked, due) - np.minimum(checked, due)
        right = distance.view(f"u{actual.itemsize}") <= atol
    if right.all():
        return None
    first = int(right.argmin())
    place = first if known is None else np.flatnonzero(known)[first]
    noun = "numbers" if part.shape else "elements"
    return (
        f"{right.size - right.sum()} of {right.size} {noun} are wrong; element "
        f"{place // part.count} {'has' if part.shape else 'is'} {checked.flat[first]}, "
        f"not {due.flat[first]}"
    )
