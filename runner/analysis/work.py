"""How much work a cell does. Only cells that do the same are ranked against each other.

Two cells do the same work if they solve the same problem: the same `items` and `loops`, data and
results of the same lengths, the same scalars, and the same `expect`. How they go about it, such as
the work-group size or the elements per work-item, is what a ranking is about.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable

from runner import protocols
from runner.analysis.rows import Row
from runner.keys.trees import Tree
from runner.protocols.base import Protocol

# What a resident cell, which has no kernel in its settings, stands for.
ONE_WORD = {"items": 1, "args": [{"name": "value", "length": 1, "expect": "value + 1"}]}


def _protocol(settings: Tree) -> Protocol:
    return protocols.named(settings["protocol"]["name"])


def _kernels(settings: Tree) -> list[Tree]:
    return [settings.get("kernel", ONE_WORD), *settings.get("kernels", [])]


def _lengths(kernel: Tree) -> tuple[int, ...]:
    """Of the problem's data and results. Scratch space may depend on how the kernel is tuned."""
    buffers = [a for a in kernel.get("args", []) if a.get("kind", "buffer") == "buffer"]
    if any("expect" in buffer for buffer in buffers):
        buffers = [buffer for buffer in buffers if "init" in buffer or "expect" in buffer]
    return tuple(sorted(b["length"] for b in buffers)) or (math.prod(kernel["global_size"]),)


def _scalars(kernel: Tree) -> list[float]:
    """Any may be a count of steps. One that only repeats a size says nothing new."""
    sizes = {kernel.get("items"), kernel.get("loops"), *_lengths(kernel)}
    values = (argument["value"] for argument in kernel.get("args", []) if "value" in argument)
    return sorted(value for value in values if value not in sizes)


def _results(kernel: Tree) -> list[str]:
    """Each `expect`, in a spelling that does not depend on what the kernel calls things."""
    arguments = kernel.get("args", [])
    numbers = kernel.get("defines", {}) | {a["name"]: a["value"] for a in arguments if "value" in a}
    buffers = {argument["name"] for argument in arguments} - numbers.keys()

    def respelt(formula: str) -> str:
        words = re.findall(r"[\w.]+|\S", formula)
        order = list(dict.fromkeys(word for word in words if word in buffers))
        meanings = numbers | {name: f"buffer {place}" for place, name in enumerate(order)}
        return " ".join(str(meanings.get(word, word)) for word in words)

    return sorted(respelt(argument["expect"]) for argument in arguments if "expect" in argument)


def problem_size(settings: Tree) -> Hashable:
    """The part of the work that an edit to a kernel's code or arguments leaves as it is."""
    kernel = _kernels(settings)[0]
    size = kernel.get("items") or max(_lengths(kernel))
    return size, kernel.get("loops"), str(_protocol(settings).amount_of_work(settings))


def work_of(settings: Tree, launches: int | None) -> str:
    kernels = tuple(
        (
            kernel.get("items"),
            kernel.get("loops"),
            _lengths(kernel),
            _scalars(kernel),
            _results(kernel),
        )
        for kernel in _kernels(settings)
    )
    protocol = _protocol(settings)
    launches = launches if protocol.kernels_key else None  # where the user lists them
    return str((protocol.name, protocol.amount_of_work(settings), launches, kernels))


def by_work(rows: Iterable[Row]) -> list[list[Row]]:
    groups: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["work"]].append(row)
    return list(groups.values())
