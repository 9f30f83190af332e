"""Kernels with dependencies, for several iterations, and one wait at the very end."""

from collections import defaultdict
from dataclasses import MISSING, dataclass, replace

from runner import strategies
from runner.config.bindings import Use, check_bindings
from runner.config.schema import Config, Sync
from runner.errors import BadKey, suggest
from runner.keys import trees
from runner.keys.fields import key
from runner.keys.limits import MAX_STEPS
from runner.keys.trees import Tree
from runner.protocols.base import HOST_COPY_KEYS, LAUNCH_S, Presentation, Protocol, Section, View
from runner.script.buffers import Buffer, Call
from runner.script.parts import bind, wait
from runner.script.script import Lane, Script
from runner.script.steps import Flush, Launch, Step

NODES = "graph.nodes"


@dataclass(frozen=True)
class Node:
    """One launch in each iteration of a graph."""

    name: str = key(MISSING, "Shown in `events/`")
    kernel: str | None = key(None, "A file in `kernel/`; by default the cell's kernel")
    bind: dict[str, str] = key(dict, "Argument to buffer; by default the argument's own name")
    after: tuple[str, ...] = key((), "Earlier nodes to wait for, beyond what buffers imply")
    queue: int | None = key(
        None, "Its queue's index, modulo `queue.count`; by default its position", low=0
    )


@dataclass(frozen=True)
class GraphKeys:
    """The keys under `graph`."""

    name: str = key("custom", "A file in `graph/`")
    iterations: int = key(1, "Passes over the nodes in one sample", low=1, high=MAX_STEPS)
    nodes: tuple[Node, ...] = key((), "The kernels, in submission order")


GRAPH = Section("graph", GraphKeys, "For `protocol=graph`", is_group=True)


class Graph(Protocol):
    """Whether kernels that are free to overlap do so."""

    position = 4
    section = GRAPH
    presentation = Presentation(views=[View.OVERLAP, View.COMMANDS, View.ADVICE])
    unused_keys = ("access", "batch", "threads", *HOST_COPY_KEYS)
    added_keys = strategies.KEYS
    kernels_key = NODES
    rebuilds_programs = True

    def keys_without_effect(self, config: Config) -> list[str]:
        # Graphs are profiled by default, and a resident kernel's calls have no timestamps.
        of_commands = ["queue.profiling"] if config.dispatch == "resident" else []
        return [*self.unused_keys, *of_commands, *strategies.keys_without_effect(config)]

    def kernels_named(self, section: Tree) -> list[str | None]:
        nodes = section.get("nodes")
        return [trees.get(node, "kernel") for node in nodes] if isinstance(nodes, list) else []

    def sample_seconds(self, settings: Tree) -> float:
        return float(LAUNCH_S * settings["graph"]["iterations"])

    def problem_size(self, settings: Tree) -> object:
        return settings["graph"]["iterations"]

    def check(self, config: Config) -> int:
        graph = GRAPH.of(config)
        if not graph.nodes:
            raise BadKey(NODES, "is empty. List the graph's kernels.")
        if len(graph.nodes) * graph.iterations > MAX_STEPS:
            raise BadKey("graph.iterations", f"gives over {MAX_STEPS:,} launches. Use fewer.")
        earlier: set[str] = set()
        for node in graph.nodes:
            for name in set(node.after) - earlier:
                problem = f"{node.name} waits for {name}, which is not listed before it"
                raise BadKey(NODES, f"{problem}. {suggest(name, earlier)}")
            if node.name in earlier:
                raise BadKey(NODES, f"two nodes are called {node.name}. Rename one.")
            earlier.add(node.name)
        uses = [Use(node.name, config.kernel_named(node.kernel), node.bind) for node in graph.nodes]
        check_bindings(uses, NODES, config.kernel)
        return len(graph.nodes) * graph.iterations

    def script(self, config: Config, is_gpu: bool) -> Script:
        script = self._as_written(config)
        return (
            strategies.rewrite(script, config, is_gpu)
            if strategies.is_asked_for(config)
            else script
        )

    def _as_written(self, config: Config) -> Script:
        graph, queues = GRAPH.of(config), config.queue.count
        nodes = graph.nodes
        buffers: dict[str, Buffer] = {}
        calls = [bind(config.kernel_named(n.kernel), n.bind, config.memory, buffers) for n in nodes]
        position = {node.name: index for index, node in enumerate(nodes)}
        node_queues = [(i if n.queue is None else n.queue) % queues for i, n in enumerate(nodes)]
        hazards = _Hazards()
        steps: list[Step] = []
        dependencies: list[tuple[int, int]] = []
        queue_of = node_queues * graph.iterations  # by each launch's number
        for number, queue in enumerate(queue_of):
            iteration, index = divmod(number, len(nodes))
            implied = hazards.add(number, calls[index])
            named = {iteration * len(nodes) + position[name] for name in nodes[index].after}
            dependencies += [(other, number) for other in sorted(implied | named)]
            earlier = named if config.has_accessors else implied | named
            elsewhere = {other for other in earlier if queue_of[other] != queue}
            # OpenCL needs a queue flushed before another queue waits for one of its events.
            steps += [Flush(queue=q) for q in sorted({queue_of[other] for other in elsewhere})]
            after = elsewhere if config.queue.name == "in_order" else earlier
            steps.append(
                Launch(
                    calls[index],
                    queue=queue,
                    event=number,
                    after=tuple(sorted(after)),
                    name=nodes[index].name,
                    iteration=iteration,
                )
            )
        if config.queue.skips_events:
            steps = _with_only_awaited_events(steps)
        lane = Lane([*steps, *wait(Sync(), queues, [])])
        return Script(buffers, [lane], queues, dependencies=dependencies)


def _with_only_awaited_events(steps: list[Step]) -> list[Step]:
    awaited = {event for step in steps if isinstance(step, Launch) for event in step.after}
    return [
        replace(step, event=None)
        if isinstance(step, Launch) and step.event not in awaited
        else step
        for step in steps
    ]


class _Hazards:
    """The order that buffer accesses imply, which SYCL's runtime finds itself from accessors."""

    def __init__(self) -> None:
        self.writer: dict[str, int] = {}
        self.readers: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, number: int, call: Call) -> set[int]:
        uses = [(call.buffers[a.name], a.access) for a in call.kernel.buffers]
        earlier = {self.writer[buffer] for buffer, _ in uses if buffer in self.writer}
        for buffer, access in uses:
            if access == "read":
                self.readers[buffer].add(number)
            else:
                earlier |= self.readers.pop(buffer, set())
                self.writer[buffer] = number
        return earlier - {number}


PROTOCOL = Graph
