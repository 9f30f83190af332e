"""The lines of a sequence's `steps`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from runner.capture.buffers import Buffer, Buffers, fill_value, unique
from runner.capture.folding import Folded, Leaf, Node, Repeat, Swap, leaves
from runner.capture.host_times import times_before
from runner.capture.kernels import Kernels, Passes
from runner.capture.operations import LEFT_OUT, Operation, Work
from runner.capture.repeats import Numbers
from runner.capture.slots import Slot
from runner.capture.trace import Contents, Family
from runner.capture.values import Written
from runner.settings.keys.flow import flow
from runner.settings.keys.trees import Tree

INDICES = "tuvw"
LEAST_NS = 100  # that is worth a `busy` step
FEW_NUMBERS = 256
REACHED_BY_THE_HOST = (Family.FINE_SVM, Family.USM_HOST, Family.USM_SHARED)


@dataclass(frozen=True)
class Feed:
    """The rows that one `write` sends."""

    buffer: Buffer
    rows: list[Contents]
    row_bytes: int


@dataclass
class Steps:
    """The lines, and what they refer to."""

    lines: list[str] = field(default_factory=list)
    before: list[Tree] = field(default_factory=list)  # the untimed steps
    feeds: dict[str, Feed] = field(default_factory=dict)  # by their files' names
    flags: dict[str, None] = field(default_factory=dict)  # buffers that may end a loop
    host_ns: float = 0  # in a sample
    left_out: dict[str, None] = field(default_factory=dict)
    dependent: dict[str, None] = field(default_factory=dict)  # steps that may need an earlier read


def _us(ns: float) -> float:
    return round(ns / 1000, 1)


class StepWriter:
    """Writes them once."""

    def __init__(self, work: Work, folded: Folded, kernels: Kernels, keeps_host_time: bool) -> None:
        self.work, self.operations = work, work.operations
        self.folded, self.kernels = folded, kernels
        self.buffers: Buffers = kernels.buffers
        self.keeps_host_time, self.steps = keeps_host_time, Steps()
        self._positions = dict(leaves(folded.nodes))
        self._files: set[str] = set()
        self._used_indices: set[str] = set()
        self._host_times = times_before(folded.nodes, self.operations)
        self._scattered_ns = [0.0, 0.0]  # while the device works, and while it is idle
        queues = dict.fromkeys(op.queue for op in self.operations if op.queue is not None)
        self._queues = {q: f"queue_{n}" if n > 1 else "main" for n, q in enumerate(queues, 1)}
        self._has_shared_memory = any(s.memory.family in REACHED_BY_THE_HOST for s in work.slots)
        self._name_events()

    def _name_events(self) -> None:
        """A bare `wait` is for the last command, which then needs no name."""
        taken: set[str] = set()
        self._events: dict[Leaf, str] = {}
        self._leaf_at = {
            int(at): leaf for leaf, places in self._positions.items() for at in places.flat
        }
        for leaf in self._positions:
            operation = self.operations[leaf.position]
            for back in () if self._is_for_the_last(leaf) else operation.after:
                if (
                    group := self.folded.events[self._leaf_at[leaf.position - back]]
                ) not in self._events:
                    source = self.operations[group.position]
                    what = source.command.entry.name if source.command.entry else source.verb
                    self._events[group] = unique(f"{what}_done", taken)

    def _is_for_the_last(self, leaf: Leaf) -> bool:
        operation = self.operations[leaf.position]
        return operation.verb in ("wait", "poll") and operation.after == (1,)

    def written(self) -> Steps:
        lines = list(self._lines(self.folded.nodes, (), ()))
        beside_ns, idle_ns = self._scattered_ns
        comment = "  # the host's short times between calls, taken together"
        ends_alone = (
            self.operations[-1].verb == "finish" and sum(op.waits for op in self.operations) == 1
        )
        if not ends_alone:
            beside_ns, idle_ns = 0, beside_ns + idle_ns
        if self.keeps_host_time and beside_ns >= LEAST_NS:
            lines.insert(-1, f"- busy: {_us(beside_ns)}{comment}")
        if self.keeps_host_time and idle_ns >= LEAST_NS:
            lines.insert(0, f"- busy: {_us(idle_ns)}{comment}")
        for slot in self.work.inherited:
            self.steps.before += [{verb: self._name(slot)} for verb in ("alloc", "write")]
        for slot in self.work.bequeathed:
            name = self._name(self.folded.last_names.get(slot, slot))
            lines.append(f"- {_line({'free': name})}  # which the program keeps for its next pass")
        self.steps.lines = lines
        return self.steps

    def _name(self, slot: Slot) -> str:
        return self.buffers.by_slot[slot].name

    def _lines(
        self, nodes: Sequence[Node], indices: tuple[str, ...], around: Sequence[Node]
    ) -> Iterator[str]:
        """`around` is the body of the outermost loop."""
        for node in nodes:
            if isinstance(node, Swap):
                yield f"- swap: {flow(list(map(self._name, node)))}"
            elif isinstance(node, Repeat):
                yield from self._loop(node, indices, around or node.body)
            else:
                positions = self._positions[node]
                operations = [self.operations[at] for at in positions.ravel().tolist()]
                yield from self._leaf(
                    node, Passes(operations, positions.shape, indices, self._used_indices), around
                )

    def _loop(
        self, loop: Repeat, indices: tuple[str, ...], around: Sequence[Node]
    ) -> Iterator[str]:
        depth = len(indices)
        index = INDICES[depth] if depth < len(INDICES) else f"t{depth + 1}"
        self._used_indices.discard(index)
        body = list(self._lines(loop.body, (*indices, index), around))
        if not any(line.lstrip().startswith("- ") for line in body):
            yield from body
            return
        for flag in list(self._flags_read(loop))[-1:]:
            if flag.element.dtype.kind != "f":  # a real number is more often for arithmetic
                self.steps.flags[flag.name] = None
            yield f"# If {flag.name} ends this loop, an `until` would let the device steer it."
        yield f"- repeat: {loop.count}"
        if index in self._used_indices:
            yield f"  index: {index}"
        yield "  steps:"
        yield from (f"    {line}" for line in body)

    def _flags_read(self, loop: Repeat) -> Iterator[Buffer]:
        """The buffers of one number that it reads in each pass."""
        for leaf in (node for node in loop.body if isinstance(node, Leaf)):
            if self.operations[leaf.position].verb == "read":
                buffer = self.buffers.by_slot[leaf.names[0]]
                yield from [buffer] if buffer.length == 1 else []

    def _leaf(self, leaf: Leaf, passes: Passes, around: Sequence[Node]) -> Iterator[str]:
        operation, names = passes.first, [self.buffers.by_slot[slot] for slot in leaf.names]
        if operation.verb == LEFT_OUT:
            entry = operation.command.entry
            call = operation.command.call + (f" of {entry.name}" if entry else "")
            told = f"{call}, since {operation.why}"
            self.steps.left_out[told] = None
            yield from self._host_time(leaf, passes)
            yield f"# Left out: {' '.join(told.split())}."
            return
        step, is_unforeseen = self._step(leaf, passes, names)
        is_unforeseen |= self._varies_in_other_passes(passes)
        source = self._likely_source(leaf, around) if is_unforeseen else None
        yield from self._host_time(leaf, passes)
        if source:
            self.steps.dependent[f"`{operation.verb}: {step[operation.verb]}`"] = None
            yield from _about_dependence(operation.verb, source.name)
            step |= {} if operation.verb in ("write", "read") else {"depends_on": source.name}
        step |= self._order(leaf, operation)
        yield f"- {_line(step)}"

    def _varies_in_other_passes(self, passes: Passes) -> bool:
        """For a step that stands for too few of the program's passes to show that itself."""
        stretch, indices = self.work.stretch, [op.command.index for op in passes.operations]
        places = stretch.stream.indices.searchsorted(indices)
        own_passes = set(stretch.stint.edges.searchsorted(places, "right").tolist())
        has_values = passes.first.verb in ("launch", "write", "read", "copy", "fill")
        return has_values and len(own_passes) < 3 and not stretch.erratic.isdisjoint(indices)

    def _host_time(self, leaf: Leaf, passes: Passes) -> Iterator[str]:
        time, last = self._host_times[leaf], int(self._positions[leaf].flat[-1]) - 1
        self.steps.host_ns += time.ns * len(passes.operations)
        looked_at = self._reached_in_place(last) if time.follows_a_wait and last >= 0 else None
        if looked_at:
            step = {
                "busy": _us(time.ns if self.keeps_host_time else 0),
                "depends_on": looked_at.name,
            }
            yield f"- {flow(step)}  # the host may use it with no call, so the wait stays"
        elif self.keeps_host_time and time.is_long:
            yield f"- busy: {_us(time.ns)}"
        else:
            self._scattered_ns[time.follows_a_wait] += time.ns * len(passes.operations)

    def _reached_in_place(self, wait: int) -> Buffer | None:
        """A buffer that the last launch before that wait may have written, and the host can see."""
        earlier = self.operations[:wait] if self._has_shared_memory else []
        launch = next((op for op in reversed(earlier) if op.verb == "launch" or op.waits), None)
        uses = self.buffers.uses_in(launch) if launch and launch.verb == "launch" else []
        written = (use.slot for use in uses if not self.buffers.only_reads(use))
        slot = next((slot for slot in written if slot.memory.family in REACHED_BY_THE_HOST), None)
        return self.buffers.by_slot[slot] if slot else None

    def _likely_source(self, leaf: Leaf, around: Sequence[Node]) -> Buffer | None:
        """What the host has last seen, maybe in an earlier pass. A few numbers are the likelier."""
        in_the_loop = [placed.leaf for placed in leaves(around)]
        earlier = [other for other in self._positions if other.position < leaf.position]
        before = [other for other in in_the_loop if other.position < leaf.position]
        seen = []
        for other in reversed([*earlier, *in_the_loop, *before]):
            operation = self.operations[other.position]
            if operation.verb == "read":
                seen.append(self.buffers.by_slot[other.names[0]])
            elif operation.waits and (buffer := self._reached_in_place(other.position)):
                seen.append(buffer)
        return min(seen, key=lambda buffer: buffer.length > FEW_NUMBERS, default=None)

    def _step(self, leaf: Leaf, passes: Passes, names: list[Buffer]) -> tuple[Tree, bool]:
        """Also whether it has values that no formula foresees."""
        operation, verb = passes.first, passes.first.verb
        if verb == "launch":
            return self.kernels.step(passes, names)
        if verb in ("write", "read", "copy", "fill"):
            options = self._moving(passes, names)
            step = {verb: names[0].name} | {key: given.value for key, given in options.items()}
            return step, any(given.is_listed for given in options.values())
        if verb in ("flush", "finish") and operation.queue is not None and len(self._queues) > 1:
            return {verb: self._queues[operation.queue]}, False
        if verb in ("wait", "poll") and not self._is_for_the_last(leaf):
            return {verb: self._awaited(leaf)[0]}, False
        return {verb: names[0].name if names else None}, False

    def _awaited(self, leaf: Leaf) -> list[str]:
        sources = (
            self._leaf_at[leaf.position - back] for back in self.operations[leaf.position].after
        )
        return [self._events[self.folded.events[source]] for source in sources]

    def _order(self, leaf: Leaf, operation: Operation) -> Tree:
        if operation.queue is None or operation.verb in ("flush", "finish"):
            return {}
        is_usual = operation.waits == (operation.verb == "read")
        group, queue = self.folded.events.get(leaf), self._queues[operation.queue]
        options = {
            "blocking": None if is_usual else operation.waits,
            "queue": None if queue == "main" else queue,
            "after": self._awaited(leaf) or None,
            "event": group and self._events.get(group),
        }
        return {key: value for key, value in options.items() if value is not None}

    def _moving(self, passes: Passes, names: list[Buffer]) -> dict[str, Written]:
        buffer, verb = names[0], passes.first.verb
        commands, size = [op.command for op in passes.operations], buffer.element.size

        def elements(nbytes: list[int]) -> Written:
            return passes.written(np.array(nbytes) // size)

        own, *targets = ([c.places[side] for c in commands] for side in range(len(names)))
        offset, length = elements([p.offset for p in own]), elements([c.nbytes for c in commands])
        options = {"to": Written(names[1].name)} if targets else {}
        options |= {"offset": offset} if offset.value else {}
        options |= {"length": length} if length.value != buffer.length or commands[0].rows else {}
        for target in targets:
            to_offset = elements([place.offset for place in target])
            options |= {"to_offset": to_offset} if to_offset != offset else {}
        if commands[0].rows:
            pitches = [elements([place.pitch for place in side]) for side in (own, *targets)]
            pitch, to_pitch = (length, pitches[0]) if verb == "write" else (pitches[0], pitches[-1])
            options |= {"rows": passes.written([c.rows for c in commands]), "pitch": pitch}
            options |= {"to_pitch": to_pitch} if to_pitch != pitch else {}
        if verb == "fill":
            options["value"] = passes.written(
                _stacked([fill_value(buffer.element, c.pattern) for c in commands])
            )
        if verb == "write" and not all(map(self.buffers.sends_initial_data, passes.operations)):
            rows = [command.data for command in commands]
            rows = rows if len(set(rows)) > 1 else rows[:1]
            file = f"{unique(buffer.name, self._files)}.sent.npy"
            self.steps.feeds[file] = Feed(
                buffer, rows, commands[0].nbytes * (commands[0].rows or 1)
            )
            options["data"] = Written(f"../data/{file}", is_listed=len(rows) > 1)
        return options


def _stacked(values: list[Numbers | None]) -> Numbers:
    """Zeros come as one byte, whatever the buffer's type."""
    known = [np.zeros((), np.uint8) if value is None else value for value in values]
    like = max(known, key=lambda value: value.nbytes + bool(value.any()))
    stacked = np.array([value if value.any() else np.zeros_like(like) for value in known])
    return stacked[:, 0] if stacked.ndim > 1 and (stacked == stacked[:, :1]).all() else stacked


def _about_dependence(verb: str, source: str) -> Iterator[str]:
    yield f"# These values may depend on a read, most likely of {source}, so that wait stays."
    if verb == "launch":
        yield f"# To free it, write a `compute` formula of {source} here, with no `depends_on`."


def _line(step: Tree) -> str:
    (verb, what), *options = step.items()
    if options:
        return flow(step)
    return verb if what is None else f"{verb}: {flow(what)}"
