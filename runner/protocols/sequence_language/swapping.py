"""Works the swaps out ahead, so that each step names the very buffers that it uses.

A loop that swaps gets as many passes in its body as bring the names back. After a loop that the
device ends, the names depend on how many passes ran. So what follows such a loop is laid out once
for each way in which the names can stand, and each exit jumps to its own.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from runner.errors import BadKey
from runner.protocols.sequence_language.instructions import KEY
from runner.script import loops
from runner.script.buffers import Call
from runner.script.paths import ENDING
from runner.script.steps import (
    Add,
    Allocation,
    Command,
    Copy,
    Fill,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    Loop,
    SetArgument,
    Step,
    Transfer,
)
from runner.settings.keys.limits import MAX_STEPS

END = "the end"


@dataclass(frozen=True)
class Swap(Step):
    """Exchanges two buffers' names."""

    first: str
    second: str


@dataclass(frozen=True)
class Names:
    """Each name that stands for another buffer, in order."""

    moved: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.moved)

    def __getitem__(self, name: str) -> str:
        return next((buffer for word, buffer in self.moved if word == name), name)

    def then(self, later: "Names") -> "Names":
        names = sorted(name for name in dict(self.moved + later.moved) if self[later[name]] != name)
        return Names(tuple((name, self[later[name]]) for name in names))

    def swapped(self, swap: Swap) -> "Names":
        return self.then(Names(((swap.first, swap.second), (swap.second, swap.first))))

    def cycle(self) -> list["Names"]:
        """What repeating it gives, from no change until that would come again."""
        states = [Names()]
        while following := states[-1].then(self):
            states.append(following)
        return states


def _effect(steps: Iterable[Step]) -> Names | None:
    """None if it depends on an index, or on when a loop ends."""
    names = Names()
    for step in steps:
        if isinstance(step, Swap):
            names = names.swapped(step)
        elif isinstance(step, Loop):
            one_pass = _effect(step.body)
            ends_early = any(isinstance(inner, JumpIfWithin) for inner in step.body)
            if one_pass is None or (one_pass and (step.formulas or ends_early)):
                return None
            cycle = one_pass.cycle()
            names = names.then(cycle[len(step.passes) % len(cycle)])
    return names


def _in_whole_cycles(steps: Iterable[Step]) -> Iterator[Step]:
    """The same steps, with only loops that leave the names as they found them."""
    for step in steps:
        if not isinstance(step, Loop):
            yield step
        elif (one_pass := _effect(step.body)) is None:
            yield from _in_whole_cycles(loops.unrolled(step))
        elif one_pass:
            yield from _in_whole_cycles(loops.in_strides(step, len(one_pass.cycle())))
        else:
            yield replace(step, body=tuple(_in_whole_cycles(step.body)))


def _with_numbered_labels(steps: Sequence[Step]) -> list[Step]:
    """Passes that were taken out of a loop have the same labels, and here each gets its own."""
    latest: dict[Hashable, int] = {}
    numbers = itertools.count()

    def backwards(steps: Sequence[Step]) -> list[Step]:
        numbered = []
        for step in reversed(steps):
            if isinstance(step, Label):
                latest[step.name] = next(numbers)
                step = Label(latest[step.name])
            elif isinstance(step, JumpIfWithin):
                step = replace(step, to=latest[step.to])
            elif isinstance(step, Loop):
                step = replace(step, body=tuple(backwards(step.body)))
            numbered.append(step)
        return numbered[::-1]

    return backwards(steps)


class Block(NamedTuple):
    """The steps from a label to the next, with the names as they stand at its start."""

    label: Hashable
    names: Names


class Swapper:
    """Makes the final steps of a sequence."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps: list[Step] = []
        self.endings: list[dict[str, str]] = []
        self._names = Names()
        self._calls: dict[tuple[Call, Names], Call] = {}
        self._commands = 0
        self._has_jumps = any(isinstance(step, JumpIfWithin) for step in loops.leaves(steps))
        self._wanted: defaultdict[Hashable, dict[Names, None]] = defaultdict(dict)
        self._wanted[None][Names()] = None
        parts: dict[Hashable, list[Step]] = {None: (part := [])}
        for step in _with_numbered_labels(list(_in_whole_cycles(steps))):
            if isinstance(step, Label):
                part = parts[step.name] = []
            else:
                part.append(step)
        for (label, part), following in zip(parts.items(), [*list(parts)[1:], END], strict=True):
            for names in self._wanted[label]:
                self._lay_out(Block(label, names), part, following)
        if len(self.endings) > 1:
            self._begin(END)
        elif self._has_jumps:
            self.steps.pop()

    def _begin(self, label: Hashable) -> None:
        if self.steps[-1] == Jump(label):
            self.steps.pop()
        self.steps.append(Label(label))

    def _lay_out(self, block: Block, part: list[Step], following: Hashable) -> None:
        if block.label is not None:
            self._begin(block)
        self._names = block.names
        self.steps += self._renamed_all(part)
        if self._has_jumps:
            self._commands += sum(isinstance(step, Command) for step in loops.without_loops(part))
        if self._commands > MAX_STEPS:
            problem = f"needs over {MAX_STEPS:,} steps for all the ways in which its loops can end"
            raise BadKey(KEY, f"{problem}. Repeat less, or swap less inside loops with `until`.")
        if following != END:
            self.steps.append(Jump(self._block_at(following)))
            return
        if self._has_jumps:
            self.steps += [Add(ENDING, len(self.endings)), Jump(END)]
        self.endings.append(dict(self._names.moved))

    def _block_at(self, label: Hashable) -> Block:
        self._wanted[label][self._names] = None
        return Block(label, self._names)

    def _renamed_all(self, steps: Iterable[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Swap):
                self._names = self._names.swapped(step)
            elif isinstance(step, Loop):
                yield replace(step, body=tuple(self._renamed_all(step.body)))
            elif isinstance(step, JumpIfWithin):
                yield replace(step, to=self._block_at(step.to))
            elif isinstance(step, Label):
                yield Label(Block(step.name, self._names))
            else:
                yield self._renamed(step, self._names) if self._names else step

    def _renamed(self, step: Step, actual: Names) -> Step:
        if isinstance(step, Transfer | Fill | Copy):
            step = replace(step, name=step.buffer)  # tables keep the user's word
        match step:
            case Launch(call) | SetArgument(call):
                if (call, actual) not in self._calls:
                    buffers = {argument: actual[name] for argument, name in call.buffers.items()}
                    self._calls[call, actual] = replace(call, buffers=buffers)
                return replace(step, call=self._calls[call, actual])
            case HostTransfer():
                return replace(step, buffer=actual[step.buffer], host=step.host or step.buffer)
            case Copy():
                return replace(step, buffer=actual[step.buffer], target=actual[step.target])
            case Transfer() | Fill() | Allocation():
                return replace(step, buffer=actual[step.buffer])
        return step
