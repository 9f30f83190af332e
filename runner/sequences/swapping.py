"""Works the swaps out ahead, so that each step names the very buffers that it uses.

After a loop that the device ends, the names depend on how many passes ran. So what follows such a
loop is laid out once for each way in which the names can stand, and each exit jumps to its own.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from runner.errors import BadKey
from runner.keys.limits import MAX_STEPS
from runner.script.buffers import Call
from runner.script.paths import ENDING, LAUNCH_COUNT, UNENDED
from runner.script.steps import (
    Add,
    Command,
    Copy,
    Fill,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    SetArgument,
    Step,
    Transfer,
    launches_in,
)
from runner.sequences.instructions import KEY
from runner.sequences.unrolling import Located, Swap

Names = tuple[tuple[str, str], ...]  # each name that stands for another buffer, in order
END = "the end"


class Block(NamedTuple):
    """The steps from a label to the next, with the names as they stand at its start."""

    label: Hashable
    names: Names


class Swapper:
    """Makes the final steps of a sequence."""

    def __init__(self, unrolled: list[Located]) -> None:
        self.steps: list[Located] = []
        self.endings: list[dict[str, str]] = []
        self._calls: dict[tuple[Call, Names], Call] = {}
        self._uncounted = self._commands = 0
        parts: dict[Hashable, list[Located]] = {None: (part := [])}
        for located in unrolled:
            if isinstance(located.step, Label):
                part = parts[located.step.name] = []
            else:
                part.append(located)
        self._has_jumps = len(parts) > 1
        self._wanted: dict[Hashable, dict[Names, None]] = {label: {} for label in parts}
        self._wanted[None][()] = None
        for (label, part), following in zip(parts.items(), [*list(parts)[1:], END], strict=True):
            for names in self._wanted[label]:
                self._lay_out(Block(label, names), part, following)
        if self._has_jumps:
            self._emit(Label(END))

    def _emit(self, step: Step, position: str = "") -> None:
        self.steps.append(Located(position, step))
        self._uncounted += launches_in(step)
        self._commands += isinstance(step, Command)
        if self._commands > MAX_STEPS:
            problem = f"needs over {MAX_STEPS:,} steps for all the ways in which its loops can end"
            raise BadKey(KEY, f"{problem}. Repeat less, or swap less inside loops with `until`.")

    def _lay_out(self, block: Block, part: list[Located], following: Hashable) -> None:
        names = dict(block.names)
        if block.label is not None:
            self._emit(Label(block))
        for position, step in part:
            if isinstance(step, Swap):
                first, second = (names.get(name, name) for name in (step.first, step.second))
                names |= {step.first: second, step.second: first}
                names = {name: names[name] for name in sorted(names) if names[name] != name}
            elif isinstance(step, JumpIfWithin):
                self._emit(replace(step, to=self._leave_for(step.to, names)), position)
            else:
                self._emit(self._renamed(step, names) if names else step, position)
        if following != END:
            self._emit(Add(UNENDED, 1))  # no test has left the loop
            self._emit(Jump(self._leave_for(following, names)))
            return
        if self._has_jumps:
            self._count_launches()
            self._emit(Add(ENDING, len(self.endings)))
            self._emit(Jump(END))
        self.endings.append(names)

    def _leave_for(self, label: Hashable, names: Mapping[str, str]) -> Block:
        self._count_launches()
        block = Block(label, tuple(names.items()))
        self._wanted[label][block.names] = None
        return block

    def _count_launches(self) -> None:
        self._emit(Add(LAUNCH_COUNT, self._uncounted))
        self._uncounted = 0

    def _renamed(self, step: Step, names: Mapping[str, str]) -> Step:
        def actual(name: str) -> str:
            return names.get(name, name)

        if isinstance(step, Transfer | Fill | Copy):
            step = replace(step, name=step.buffer)  # tables keep the user's word
        match step:
            case Launch(call) | SetArgument(call):
                if (key := (call, tuple(names.items()))) not in self._calls:
                    buffers = {argument: actual(name) for argument, name in call.buffers.items()}
                    self._calls[key] = replace(call, buffers=buffers)
                return replace(step, call=self._calls[key])
            case HostTransfer():
                return replace(step, buffer=actual(step.buffer), host=step.buffer)
            case Copy():
                return replace(step, buffer=actual(step.buffer), target=actual(step.target))
            case Transfer() | Fill():
                return replace(step, buffer=actual(step.buffer))
        return step
