"""Limits and rules that involve more than one key."""

import numpy as np

from runner.config.schema import DTYPES, MAX_BYTES, MAX_LAUNCHES, MAX_SAMPLES, MAX_STEPS, Config
from runner.config.step_order import check_sequence
from runner.config.steps import check_bindings, kernel_named
from runner.errors import BadKey, suggest


def launches_per_wait(config: Config) -> int:
    return config.batch * (config.sync.window if config.sync.name == "flush" else 1)


def may_overlap(config: Config) -> bool:
    return config.queue.name == "out_of_order" or config.queue.count > 1


def check_config(config: Config) -> None:
    for name in config.env:
        if not name or "=" in name:
            raise BadKey(f"env.{name}", "is no name for a variable. Write +env.NAME=VALUE.")
    protocol, commands = config.protocol.name, 3
    if protocol == "launch":
        commands = _check_launch(config)
    elif protocol == "graph":
        commands = _check_graph(config)
    elif protocol == "sequence":
        commands = check_sequence(config)
    elif protocol == "transfer" and config.transfer.bytes % 4:
        raise BadKey("transfer.bytes", f"{config.transfer.bytes} is no multiple of 4. Round it up.")
    if config.queue.profiling and (config.samples or 0) * commands > MAX_SAMPLES:
        problem = f"would profile over {MAX_SAMPLES:,} commands, which is the limit"
        raise BadKey("samples", f"{problem}. Use {MAX_SAMPLES // commands} or less.")


def _check_launch(config: Config) -> int:
    launches = launches_per_wait(config)
    is_unrolled = may_overlap(config) or config.queue.profiling or config.dispatch == "recorded"
    limit = MAX_STEPS if is_unrolled else MAX_LAUNCHES
    if launches > limit:
        problem = f"gives {launches:,} launches a sample, past the limit of {limit:,}"
        raise BadKey("batch", f"{problem}. Lower it or sync.window.")
    copies = {"read": 1, "write": launches, "read_write": launches} if may_overlap(config) else {}
    size = sum(
        argument.length * np.dtype(DTYPES[argument.type]).itemsize * copies.get(argument.access, 1)
        for argument in config.kernel.args
    )
    if copies and size > MAX_BYTES:
        problem = "needs over 16 GiB, as launches that may overlap each get their own output"
        raise BadKey("batch", f"{problem}. Lower it or kernel.items.")
    return launches


def _check_graph(config: Config) -> int:
    graph, key = config.graph, "graph.nodes"
    if not graph.nodes:
        raise BadKey(key, "is empty. List the graph's kernels.")
    if len(graph.nodes) * graph.iterations > MAX_STEPS:
        raise BadKey("graph.iterations", f"gives over {MAX_STEPS:,} launches. Use fewer.")
    earlier: set[str] = set()
    for node in graph.nodes:
        for name in set(node.after) - earlier:
            problem = f"{node.name} waits for {name}, which is not listed before it"
            raise BadKey(key, f"{problem}. {suggest(name, earlier)}")
        if node.name in earlier:
            raise BadKey(key, f"two nodes are called {node.name}. Rename one.")
        earlier.add(node.name)
    uses = [(node.name, kernel_named(config, node.kernel), node.bind) for node in graph.nodes]
    check_bindings(config, uses, key)
    return len(graph.nodes) * graph.iterations
