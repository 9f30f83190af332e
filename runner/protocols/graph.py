"""Kernels with dependencies, for several iterations, and one wait at the very end."""

from collections import defaultdict

from runner.config.schema import Config, Sync
from runner.config.steps import kernel_named
from runner.protocols.parts import bind, wait
from runner.script.steps import Buffer, Call, Op, Script, Step


class _Hazards:
    """The order that buffer accesses imply, as SYCL's accessors would."""

    def __init__(self) -> None:
        self.writer: dict[str, int] = {}
        self.readers: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, number: int, call: Call) -> set[int]:
        uses = [(call.buffers[a.name], a.access) for a in call.kernel.args if a.kind == "buffer"]
        earlier = {self.writer[buffer] for buffer, _ in uses if buffer in self.writer}
        for buffer, access in uses:
            if access == "read":
                self.readers[buffer].add(number)
            else:
                earlier |= self.readers.pop(buffer, set())
                self.writer[buffer] = number
        return earlier - {number}


def script(config: Config, is_gpu: bool) -> Script:
    nodes, queues, in_order = (
        config.graph.nodes,
        config.queue.count,
        config.queue.name == "in_order",
    )
    buffers: dict[str, Buffer] = {}
    calls = [bind(kernel_named(config, n.kernel), n.bind, config.memory, buffers) for n in nodes]
    position = {node.name: index for index, node in enumerate(nodes)}
    queue_of = [(i if node.queue is None else node.queue) % queues for i, node in enumerate(nodes)]
    hazards = _Hazards()
    steps: list[Step] = []
    dependencies: list[tuple[int, int]] = []
    for number in range(config.graph.iterations * len(nodes)):
        iteration, index = divmod(number, len(nodes))
        node, queue = nodes[index], queue_of[index]
        earlier = hazards.add(number, calls[index])
        earlier |= {iteration * len(nodes) + position[name] for name in node.after}
        dependencies += [(other, number) for other in sorted(earlier)]
        elsewhere = {other for other in earlier if queue_of[other % len(nodes)] != queue}
        # OpenCL needs a queue flushed before another queue waits for one of its events.
        steps += [Step(Op.FLUSH, q) for q in sorted({queue_of[o % len(nodes)] for o in elsewhere})]
        after = tuple(sorted(elsewhere if in_order else earlier))
        call = (calls[index],)
        steps.append(
            Step(
                Op.LAUNCH,
                queue,
                call,
                event=number,
                after=after,
                name=node.name,
                iteration=iteration,
            )
        )
    end = wait(Sync(), queues, [])
    return Script(buffers, [*steps, *end], queues, dependencies=dependencies)
