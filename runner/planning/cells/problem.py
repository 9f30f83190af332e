"""The settings that decide what a cell's results should be, apart from those that say how.

A kernel's code and its options say how. A define or a work-group's size may be either, and counts.
"""

import re
from collections.abc import Iterator

from runner.planning.cells.identity import canonical
from runner.planning.cells.schema import CellConfig, by_name
from runner.protocols import PROTOCOLS
from runner.settings.keys import trees
from runner.settings.keys.reading import to_plain
from runner.settings.keys.trees import Tree
from runner.settings.schema import Kernel

Problem = dict[str, str]  # by key, the most telling first
# These change no result. Any other key of a buffer, a step or a loop may.
OF_CHECKS = ("name", "access", "expect", "rtol", "atol", "period", "spot_checks")
OF_ORDER = ("name", "queue", "event", "after", "blocking", "depends_on")
IDLE_STEPS = (
    *("barrier", "flush", "finish", "wait", "poll", "idle", "busy", "mark"),
    *("prefetch", "host_task", "alloc", "free"),
)
OF_LOOPS = (*OF_CHECKS, "queues", "items", "defines")  # the kernels have the last two
MAY_ONLY_TUNE = re.compile(r"(kernel|kernels\..+)\.(defines(\.\w+)?|local_size)")


def loop_key(config: CellConfig) -> str | None:
    """`sequence` or `graph`, where the results are those of a loop and not of one launch."""
    protocol = PROTOCOLS[config.protocol.name]
    return protocol.section.key if protocol.section and protocol.kernels_key else None


def problem_of(config: CellConfig) -> Problem:
    tree: Tree = {"kernel": _of_kernel(config.kernel)}
    if key := loop_key(config):
        loop = by_name(to_plain(config))[key]
        tree["kernel"] = {"name": config.kernel.name} | tree["kernel"]
        tree["kernels"] = {kernel.name: _of_kernel(kernel) for kernel in config.kernels}
        tree[key] = {name: _of_steps(v) for name, v in loop.items() if name not in OF_LOOPS}
        tree[key]["buffers"] = _of_arguments(loop.get("buffers", {}))
    return dict(_as_texts(tree))


def _of_kernel(kernel: Kernel) -> Tree:
    return {
        "items": kernel.items,
        "loops": kernel.loops,
        "defines": dict(kernel.build.macros),
        "global_size": None if kernel.items else kernel.global_size,
        "global_offset": kernel.global_offset or None,
        "args": _of_arguments(by_name(to_plain(kernel), Kernel).get("args", {})),
        "local_size": kernel.local_size or None,
    }


def _of_arguments(arguments: Tree) -> Tree:
    """Or of a struct's fields."""
    return {
        name: {key: value for key, value in keys.items() if key not in OF_CHECKS}
        | {"fields": _of_arguments(keys.get("fields", {}))}
        for name, keys in arguments.items()
        if keys.get("kind") != "local"
    }


def _of_steps(steps: object) -> object:
    """Or of a graph's nodes."""
    if not isinstance(steps, list):
        return steps
    return [
        {key: _of_steps(value) for key, value in step.items() if key not in OF_ORDER}
        if isinstance(step, dict)
        else step
        for step in steps
        if trees.get(step, "do") not in IDLE_STEPS
    ]


def _as_texts(tree: Tree) -> Iterator[tuple[str, str]]:
    for key, value in trees.leaves(tree):
        if value is not None:
            text = value if isinstance(value, str) else canonical(value)
            yield key, text.replace(" ", "") if key.endswith(".init") else text
