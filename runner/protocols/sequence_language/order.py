"""Refuses a sequence whose result would be left to chance."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.protocols.sequence_language.instructions import refuse
from runner.protocols.sequence_language.knowledge import Knowledge
from runner.protocols.sequence_language.lifetimes import Lifetimes
from runner.script.buffers import Buffer, Life
from runner.script.paths import Touch, follow, touches
from runner.script.steps import (
    Allocation,
    Barrier,
    Command,
    Compute,
    DriverStep,
    Finish,
    JumpIfWithin,
    Launch,
    Map,
    NoteIndex,
    Poll,
    Prefetch,
    Read,
    Step,
    Unmap,
    Wait,
)

MAX_PARTS = 1024  # of one buffer, that commands which may overlap use before the host waits
# Loops repeat themselves, so it is enough to follow the ways on which they end in one of these
# passes, or never.
EXITS_FOLLOWED = (None, 1, 2)


class _Pending(NamedTuple):
    """A command that the host does not know to be complete."""

    position: str
    queue: int
    earlier: list[int]  # the commands that it waits for


@dataclass
class _Users:
    """The latest commands to use one part of a buffer."""

    writer: int = -1
    readers: list[int] = field(default_factory=list)


class _Progress:
    """What the host can know at each step. Commands are numbered by their places."""

    def __init__(self, buffers: Mapping[str, Buffer], in_order: bool, may_race: bool) -> None:
        self.lifetimes = Lifetimes(
            {name for name, b in buffers.items() if b.life == Life.IN_SAMPLE}
        )
        self.freed_in_use: dict[str, str] = {}  # each such buffer, with the `free`'s position
        self._knowledge = Knowledge(buffers, self._pending_at)
        self._since_alloc: defaultdict[str, list[int]] = defaultdict(list)  # the commands on it
        self.buffers = buffers
        self.in_order = in_order
        self.may_race = may_race
        self.pending: dict[int, _Pending] = {}
        self.mapped: dict[str, str] = {}
        self._events: dict[Hashable, int] = {}
        self._holds_back: dict[int, int] = {}  # by queue, what each new command waits for
        self._since_barrier: defaultdict[int, list[int]] = defaultdict(list)
        self._users: defaultdict[str, dict[Touch, _Users]] = defaultdict(dict)
        self._ordered: set[tuple[int, int]] = set()
        self._first_element_read: dict[str, int] = {}  # by the buffer's name on the host
        self._loop_tests: dict[str, int] = {}

    def step(self, index: int, step: Step) -> None:
        position = step.position or ""
        if isinstance(step, Command | Barrier):
            self._command(index, position, step)
        elif isinstance(step, Finish):
            self._complete([i for i, other in self.pending.items() if other.queue == step.queue])
        elif isinstance(step, Wait | Poll):
            self._complete([self._events[name] for name in step.after])
        elif isinstance(step, JumpIfWithin) and step.tests_scalar:
            self._knowledge.require(step.buffer, position)
        elif isinstance(step, JumpIfWithin):
            self._check_test(position, step.buffer)
        elif isinstance(step, Allocation):
            self._allocation(position, step)
        elif isinstance(step, Compute):
            self._knowledge.compute(step)
        elif isinstance(step, NoteIndex):
            self._knowledge.note(step)

    def _pending_at(self, command: int) -> str | None:
        return self.pending[command].position if command in self.pending else None

    def _allocation(self, position: str, step: Allocation) -> None:
        name = step.buffer
        self._check_mapping(position, step, [Touch(name, 0, 0, "write")])
        self.lifetimes.change(step)
        if any(command in self.pending for command in self._since_alloc.pop(name, ())):
            self.freed_in_use.setdefault(name, position)
        self._users.pop(name, None)

    def _command(self, index: int, position: str, step: DriverStep) -> None:
        used = touches(step, self.buffers)
        if isinstance(step, Map | Unmap):
            used = [Touch(step.buffer, 0, self.buffers[step.buffer].nbytes, "read_write")]
        moved = [Touch(step.buffer, 0, 0, "write")] if isinstance(step, Prefetch) else []
        self._check_mapping(position, step, used + moved)
        self.lifetimes.use(step, used + moved)
        for name in self.lifetimes.allocated & {touch.buffer for touch in used + moved}:
            self._since_alloc[name].append(index)
        for scalar in step.call.computed.values() if isinstance(step, Launch) else ():
            self._knowledge.require(scalar, position)
        earlier = [self._events[name] for name in step.after]
        earlier += [self._holds_back[step.queue]] if step.queue in self._holds_back else []
        if isinstance(step, Barrier) and not step.after:
            earlier += self._since_barrier.pop(step.queue, [])
        if self.in_order or isinstance(step, Barrier):
            self._holds_back[step.queue] = index
        self._since_barrier[step.queue].append(index)
        self.pending[index] = _Pending(position, step.queue, earlier)
        self._events[step.event] = index
        for touch in used if self.may_race else ():
            self._check_races(index, touch)
        if isinstance(step, Read):
            self._knowledge.read(index, step)
        if isinstance(step, Read) and step.offset == 0:
            self._first_element_read[step.host or step.buffer] = index
        # A blocking write may return before the device has the data.
        if isinstance(step, Read | Map) and step.blocking:
            self._complete([index])

    def _check_mapping(self, position: str, step: DriverStep, used: list[Touch]) -> None:
        if isinstance(step, Unmap) and self.mapped.pop(step.buffer, None) is None:
            name = step.buffer
            raise refuse(position, f"{name} is not mapped. Add `map: {name}` before it.")
        if mapped := [touch.buffer for touch in used if touch.buffer in self.mapped]:
            name = mapped[0]
            raise refuse(position, f"{name} is mapped. Add `unmap: {name}` before it.")
        if isinstance(step, Map):
            self.mapped[step.buffer] = position

    def _check_races(self, index: int, touch: Touch) -> None:
        parts, writes = self._users[touch.buffer], touch.access != "read"
        position = self.pending[index].position
        rivals: set[int] = set()
        place = touch._replace(access="")
        for part, users in list(parts.items()):
            if part.overlaps(touch):
                rivals.update([users.writer, *(users.readers if writes else [])])
            is_inside = not touch.pitch and touch.start <= part.start and part.stop <= touch.stop
            if writes and is_inside:
                del parts[part]  # whatever follows this command follows those too
        if racing := self._not_followed(index, {r for r in rivals if r in self.pending}):
            problem = f"races with step {self.pending[max(racing)].position} on buffer"
            remedy = "Order them with `event` and `after`."
            raise refuse(position, f"{problem} {touch.buffer}. {remedy}")
        if writes:
            parts[place] = _Users(index)
        else:
            parts.setdefault(place, _Users()).readers.append(index)
        if len(parts) > MAX_PARTS:
            problem = f"is past the limit of {MAX_PARTS:,} parts of {touch.buffer} in use at once"
            raise refuse(position, f"{problem}. Use one in-order queue, or `finish` more often.")

    def _not_followed(self, later: int, rivals: set[int]) -> set[int]:
        """Those of some pending commands that need not have ended when a later one starts."""
        left = rivals - {later}
        if self.in_order:
            left = {r for r in left if self.pending[r].queue != self.pending[later].queue}
        oldest = min(left, default=later)
        seen, front = set(), [later]
        while front and left:
            command = front.pop()
            left.discard(command)
            if (command, oldest) in self._ordered:
                left.discard(oldest)
            if command > oldest and command in self.pending and command not in seen:
                seen.add(command)
                front += self.pending[command].earlier
        if not left:
            self._ordered.add((later, oldest))  # a loop asks for the same writer again and again
        return left

    def _complete(self, commands: list[int]) -> None:
        while commands:
            if command := self.pending.pop(commands.pop(), None):
                commands += command.earlier
        if not self.pending:
            self._users.clear()

    def _check_test(self, position: str, name: str) -> None:
        read = self._first_element_read.get(name)
        if read is None or read == self._loop_tests.get(position):
            problem = f"until: the loop does not read the first element of {name}"
            raise refuse(position, f"{problem}. Add `read: {name}` to its steps.")
        if read in self.pending:
            problem = f"until: nothing waits for the read at step {self.pending[read].position}"
            raise refuse(position, f"{problem}. Make it blocking, or add a `wait` after it.")
        self._loop_tests[position] = read


def check_order(
    steps: Sequence[Step], buffers: Mapping[str, Buffer], in_order: bool, may_race: bool
) -> dict[str, str]:
    """Returns the buffers that are freed while they may be in use, each with that step."""
    freed_in_use: dict[str, str] = {}
    has_jumps = any(isinstance(step, JumpIfWithin) for step in steps)
    for exit_pass in EXITS_FOLLOWED if has_jumps else [None]:
        progress = _Progress(buffers, in_order, may_race)
        _follow(steps, progress, exit_pass)
        if progress.mapped:
            name, position = next(iter(progress.mapped.items()))
            raise refuse(position, f"{name} stays mapped. Add `unmap: {name}` after it.")
        if pending := list(progress.pending.values()):
            problem = "nothing waits for it. End with `finish`, or order it with `after`."
            raise refuse(pending[0].position, problem)
        progress.lifetimes.end()
        freed_in_use |= progress.freed_in_use
    return freed_in_use


def _follow(steps: Sequence[Step], progress: _Progress, exit_pass: int | None) -> None:
    passes: Counter[str | None] = Counter()

    def leaves(test: JumpIfWithin) -> bool:
        passes[test.position] += 1
        return passes[test.position] == exit_pass and bool(passes.pop(test.position))

    for index, step in follow(steps, leaves):
        progress.step(index, step)
