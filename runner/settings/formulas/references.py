"""NumPy versions of the built-in kernels that are too long for a formula."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def busy(index: Array, steps: int) -> Array:
    """The recurrence's closed form, so that checking takes no longer for more steps."""
    multiplier = 4 * steps + 5
    power = pow(multiplier, steps, (multiplier - 1) << 32)
    series = (power - 1) // (multiplier - 1)
    return index.astype(np.uint32) * np.uint32(power % 2**32) + np.uint32(series % 2**32)


def ray_angles(index: Array, rays: int, like: Array) -> Array:
    """Each work-item's sum, in the precision of `like`."""
    state = index.astype(np.uint64) + 1
    real = like.dtype.type

    def draw() -> Array:
        nonlocal state
        state ^= state >> 12
        state ^= state << 25
        state ^= state >> 27
        bits = state * np.uint64(2685821657736338717) >> 40
        drawn: Array = bits.astype(real) / real(2**24) - real(0.5)
        return drawn

    sums = np.zeros(len(index), real)
    for _ in range(rays):
        px, py, dx, dy = draw(), draw(), draw(), draw()
        dz = np.sqrt(1 - dx * dx - dy * dy)
        angle = -np.arctan2(py, px)
        sine, cosine = np.sin(angle), np.cos(angle)
        sums += np.arctan2(dx * sine + dy * cosine, dx * cosine - dy * sine) + np.arccos(dz)
    return sums
