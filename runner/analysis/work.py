"""How much work a cell does. Only cells that do the same are ranked against each other.

Two cells do the same work if they solve the same problem: the same `items` and `loops`, data and
results of the same lengths, and the same numbers in their `expect`. How they go about it, such as
the work-group size or the elements per work-item, is what a ranking is about.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from runner.config import trees
from runner.config.typed import Tree

Row = dict[str, Any]
# What a resident cell, which has no kernel in its settings, stands for.
ONE_WORD = {"items": 1, "args": [{"name": "value", "length": 1, "expect": "value + 1"}]}
SET_DIRECTLY = re.compile(r"kernels?_(.+_)?args_.+_value")


def _kernels(settings: Tree) -> list[Tree]:
    return [settings.get("kernel", ONE_WORD), *settings.get("kernels", [])]


def _lengths(kernel: Tree) -> tuple[int, ...]:
    """Of the problem's data and results. Scratch space may depend on how the kernel is tuned."""
    buffers = [a for a in kernel.get("args", []) if a.get("kind", "buffer") == "buffer"]
    described = [buffer for buffer in buffers if "init" in buffer or "expect" in buffer]
    if described or "items" in kernel:
        return tuple(sorted(buffer["length"] for buffer in described))
    return tuple(sorted(b["length"] for b in buffers)) or (math.prod(kernel["global_size"]),)


def _numbers_in_results(kernel: Tree) -> tuple[str, ...]:
    arguments = kernel.get("args", [])
    named = set(re.findall(r"\w+", " ".join(a.get("expect", "") for a in arguments)))
    numbers = kernel.get("defines", {}) | {a["name"]: a["value"] for a in arguments if "value" in a}
    return tuple(sorted(str(value) for name, value in numbers.items() if name in named))


def problem_size(settings: Tree) -> Hashable:
    """The part of the work that an edit to a kernel's code or arguments leaves as it is."""
    kernel = _kernels(settings)[0]
    size = kernel.get("items") or max(_lengths(kernel))
    return size, kernel.get("loops"), trees.get(settings, "graph.iterations")


def work_of(settings: Tree, row: Row) -> str:
    kernels = tuple(
        (kernel.get("items"), kernel.get("loops"), _lengths(kernel), _numbers_in_results(kernel))
        for kernel in _kernels(settings)
    )
    # A scalar that is swept by itself may well be a count of steps.
    scalars = tuple(value for name, value in row.items() if SET_DIRECTLY.fullmatch(name))
    launches = row.get("launches_per_wait") if settings.keys() & {"graph", "sequence"} else None
    moved = [buffer["length"] for buffer in trees.get(settings, "sequence.buffers", [])]
    loop = trees.get(settings, "graph.iterations"), launches, moved
    return str((settings["protocol"], settings.get("transfer"), loop, kernels, scalars))


def by_work(rows: Iterable[Row]) -> list[list[Row]]:
    groups: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["work"]].append(row)
    return list(groups.values())
