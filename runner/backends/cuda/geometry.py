"""A launch's grid, its block, and the places in its local memory."""

import math

from runner.backends.objects import ALIGNMENT
from runner.errors import Unsupported
from runner.settings.arguments.base import LocalSpace
from runner.settings.schema import Kernel

WARP, USUAL_GROUP = 32, 256
MOST_IN_GROUP, MOST_GROUPS = (1024, 1024, 64), (2**31 - 1, 65_535, 65_535)
LOCAL_BYTES_UNASKED = 48 * 1024


def chosen_group(global_size: tuple[int, ...], most: int) -> tuple[int, ...]:
    """CUDA leaves it to the program. This is near what NVIDIA's OpenCL driver chooses."""
    group: list[int] = []
    for size, limit in zip(global_size, MOST_IN_GROUP, strict=False):
        room = 1 if math.prod(group) >= WARP else min(most // math.prod(group), limit)
        divisors = [side for side in range(room, 0, -1) if size % side == 0]
        whole_warps = (side for side in divisors if side % WARP == 0 and side <= USUAL_GROUP)
        group.append(next(whole_warps, divisors[0]))
    return tuple(group)


def local_layout(kernel: Kernel) -> tuple[dict[str, int], int]:
    offsets, end = {}, 0
    for argument in kernel.args:
        if isinstance(space := argument.passing(), LocalSpace):
            offsets[argument.name] = end + -end % math.gcd(space.dtype.itemsize, ALIGNMENT)
            end = offsets[argument.name] + space.length * space.dtype.itemsize
    return offsets, end


def grid_and_group(kernel: Kernel, most: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Three sizes of each. `most` is the number of work-items that the built kernel allows."""
    group = kernel.local_size or chosen_group(kernel.global_size, most)
    grid = tuple(size // side for size, side in zip(kernel.global_size, group, strict=True))
    if math.prod(group) > most:
        raise Unsupported(f"a work-group of {math.prod(group)} is past this kernel's {most}")
    for sizes, limits, what in ((group, MOST_IN_GROUP, "items"), (grid, MOST_GROUPS, "groups")):
        if any(size > limit for size, limit in zip(sizes, limits, strict=False)):
            raise Unsupported(f"{list(sizes)} work-{what} are past CUDA's {list(limits)}")
    return (*grid, 1, 1)[:3], (*group, 1, 1)[:3]
