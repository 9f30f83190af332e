"""Kernels with dependencies, for several iterations, and one wait at the very end."""

from collections import defaultdict
from dataclasses import MISSING, dataclass, replace

from runner import strategies
from runner.errors import BadKey, suggest
from runner.protocols.base import HOST_COPY_KEYS, LAUNCH_S, Presentation, Protocol, Section, View
from runner.protocols.sequence_language.finals import with_stated
from runner.script.buffers import Buffer, Call
from runner.script.indexed import Formula
from runner.script.loops import step_at
from runner.script.parts import bind, wait
from runner.script.rewriting import with_only_awaited_events
from runner.script.script import Lane, Script
from runner.script.steps import Flush, Launch, Loop, Step
from runner.settings.bindings import Use, check_bindings
from runner.settings.keys import trees
from runner.settings.keys.fields import key
from runner.settings.keys.limits import MAX_STEPS
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config, Sync
from runner.settings.sharing import SharedKeys
from runner.strategies import STRATEGIES
from runner.strategies.base import Target

NODES = "graph.nodes"
INDEX = "iteration"
ITERATION = Formula("iteration", INDEX, frozenset([INDEX]))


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
class GraphKeys(SharedKeys):
    """The keys under `graph`."""

    name: str = key("custom", "A file in `graph/`")
    iterations: int = key(1, "Passes over the nodes in one sample", low=1, high=MAX_STEPS)
    nodes: tuple[Node, ...] = key((), "The kernels, in submission order")
    expect: dict[str, str] = key(dict, "By buffer, an approved run's output", internal=True)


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
        of_commands = ["queue.profiling"] if STRATEGIES[config.dispatch].stays else []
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
            if unlisted := set(node.after) - earlier:
                name = unlisted.pop()
                problem = f"{node.name} waits for {name}, which is not listed before it"
                raise BadKey(NODES, f"{problem}. {suggest(name, earlier)}")
            if node.name in earlier:
                raise BadKey(NODES, f"two nodes are called {node.name}. Rename one.")
            earlier.add(node.name)
        uses = [Use(node.name, config.kernel_named(node.kernel), node.bind) for node in graph.nodes]
        check_bindings(uses, NODES, config.kernel)
        return len(graph.nodes) * graph.iterations

    def script(self, config: Config, target: Target) -> Script:
        return strategies.rewrite_if_asked(_Launcher(config).script(), config, target)


class _Launcher:
    """Makes a graph's steps. Each launch keeps its event under its node's number."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.nodes = nodes = GRAPH.of(config).nodes
        self.buffers: dict[str, Buffer] = {}
        kernels = ((config.kernel_named(node.kernel), node.bind) for node in nodes)
        self.calls = [bind(kernel, names, config.memory, self.buffers) for kernel, names in kernels]
        count = config.queue.count
        self.queues = [(i if n.queue is None else n.queue) % count for i, n in enumerate(nodes)]
        self._places = {node.name: place for place, node in enumerate(nodes)}
        self._hazards = _Hazards()

    def script(self) -> Script:
        config, iterations, size = self.config, GRAPH.of(self.config).iterations, len(self.nodes)
        waits = [self._waits(number) for number in range(iterations * size)]
        # All iterations after the first wait for the same nodes.
        first, later = self._iteration(waits[:size]), self._iteration(waits[size : 2 * size])
        steps: list[Step] = [Loop(INDEX, iterations, first)]
        if later != first:
            steps = [step_at(step, {INDEX: 0}) for step in first]
            steps += [Loop(INDEX, iterations, later, start=1)] if later else []
        if config.queue.skips_events:
            steps = with_only_awaited_events(steps)
        lane = Lane([*steps, *wait(Sync(), config.queue.count, [])])
        pairs = [
            (other, n)
            for n, (named, implied) in enumerate(waits)
            for other in sorted(named | implied)
        ]
        finals = with_stated({}, "graph.expect", GRAPH.of(config).expect, config, self.buffers)
        return Script(self.buffers, [lane], config.queue.count, dependencies=pairs, finals=finals)

    def _waits(self, number: int) -> tuple[set[int], set[int]]:
        """The earlier launches that a launch names, and those that its buffers imply."""
        place = number % len(self.nodes)
        named = {number - place + self._places[name] for name in self.nodes[place].after}
        return named, self._hazards.add(number, self.calls[place])

    def _iteration(self, waits: list[tuple[set[int], set[int]]]) -> tuple[Step, ...]:
        steps: list[Step] = []
        has_accessors = any(buffer.has_accessors for buffer in self.buffers.values())
        for place, (named, implied) in enumerate(waits):
            queue, launches = self.queues[place], named if has_accessors else named | implied
            earlier = [number % len(self.nodes) for number in sorted(launches)]
            elsewhere = [other for other in earlier if self.queues[other] != queue]
            # OpenCL needs a queue flushed before another queue waits for one of its events.
            steps += [Flush(queue=q) for q in sorted({self.queues[other] for other in elsewhere})]
            after = tuple(elsewhere if self.config.queue.name == "in_order" else earlier)
            launch = Launch(self.calls[place], queue=queue, event=place, after=after)
            steps.append(replace(launch, name=self.nodes[place].name, formulas=(ITERATION,)))
        return tuple(steps)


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
