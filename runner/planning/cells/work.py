"""How much work a cell does. Only cells that do the same are ranked against each other.

Two cells do the same work if they solve the same problem: the same `items` and `loops`, data and
results of the same sizes, the same scalars, and the same `expect`. How they go about it, such as
the work-group size or the elements per work-item, is what a ranking is about.
"""

import functools
import json
import math
import re
from collections.abc import Hashable

import numpy as np

from runner import protocols
from runner.errors import BadKey
from runner.protocols.base import Protocol, View
from runner.script.data import scalars_of
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.settings.schema import Kernel

# What a resident cell, which has no kernel in its settings, stands for.
ONE_WORD = {"items": 1, "args": [{"name": "value", "type": "uint", "expect": "value + 1"}]}


def _protocol(settings: Tree) -> Protocol:
    return protocols.named(settings["protocol"]["name"])


def _expects(buffer: BufferArgument) -> list[str]:
    return list(filter(None, map(buffer.expect_of, buffer.parts)))


def _lengths(kernel: Kernel) -> list[int]:
    """Of the problem's data and results, in numbers, so that a vector's width does not count."""
    buffers, work_items = kernel.buffers, [math.prod(kernel.global_size)]
    if any(map(_expects, buffers)):  # the rest is scratch space, which may depend on the tuning
        buffers = [b for b in buffers if _expects(b) or any(map(b.init_of, b.parts))]
        work_items = []
    elif buffers and kernel.items:
        work_items = []
    return [*sorted(b.length * sum(part.count for part in b.parts) for b in buffers), *work_items]


def _scalars(kernel: Kernel) -> list[float]:
    """Any may be a count of steps. One that only repeats a size says nothing new."""
    sizes = {kernel.items, kernel.loops, *_lengths(kernel), *(b.length for b in kernel.buffers)}
    values = (scalar.value_of(part) or 0 for scalar in kernel.scalars for part in scalar.parts)
    return sorted(n for value in values for n in np.ravel(value).tolist() if n not in sizes)


def _results(kernel: Kernel) -> list[str]:
    """Each `expect`, in a spelling that does not depend on what the kernel calls things."""
    numbers = kernel.defines | scalars_of(kernel)
    buffers = {buffer.name for buffer in kernel.buffers}

    def respelt(formula: str) -> str:
        words = re.findall(r"[\w.]+|\S", formula)
        order = list(dict.fromkeys(word for word in words if word in buffers))
        meanings = numbers | {name: f"buffer {place}" for place, name in enumerate(order)}
        return " ".join(str(meanings.get(word, word)) for word in words)

    return sorted(respelt(formula) for buffer in kernel.buffers for formula in _expects(buffer))


@functools.lru_cache(maxsize=4096)
def _work_and_size(stored: str) -> tuple[str, Hashable]:
    try:
        kernel = read(Kernel, json.loads(stored))
    except BadKey:  # it has a kind of argument that is not installed
        return stored, stored
    work = kernel.items, kernel.loops, _lengths(kernel), _scalars(kernel), _results(kernel)
    return str(work), (kernel.items or max(_lengths(kernel)), kernel.loops)


def problem_size(settings: Tree) -> Hashable:
    """The part of the work that an edit to a kernel's code or arguments leaves as it is."""
    _, size = _work_and_size(json.dumps(settings.get("kernel", ONE_WORD)))
    return size, str(_protocol(settings).problem_size(settings))


def work_of(settings: Tree, launches: int | None) -> str:
    kernels = settings.get("kernel", ONE_WORD), *settings.get("kernels", [])
    works = [_work_and_size(json.dumps(kernel))[0] for kernel in kernels]
    protocol = _protocol(settings)
    launches = launches if protocol.kernels_key else None  # where the user lists them
    # How a request arrives is a part of the problem, and no way to solve it.
    pause = settings.get("idle_us") if View.ADVICE in protocol.presentation.views else None
    start = pause, settings.get("cache")  # a warm cache is no way to speed up a cold one
    part = settings.get("part")
    return str((protocol.name, protocol.amount_of_work(settings), launches, works, start, part))
