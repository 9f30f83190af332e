"""Unrolls a sequence's loops into steps. Buffers keep the user's names, so swaps remain."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from runner import formulas
from runner.config.bindings import is_alike, outline
from runner.config.schema import Config
from runner.errors import BadKey, suggest
from runner.keys.limits import MAX_STEPS
from runner.keys.numerals import to_number
from runner.script.buffers import Buffer, Call
from runner.script.layout import USERS_MARK
from runner.script.parts import nanoseconds
from runner.script.steps import (
    Barrier,
    DriverStep,
    Finish,
    Flush,
    JumpIfWithin,
    Label,
    Launch,
    Mark,
    Poll,
    SetArgument,
    Sleep,
    Step,
    Wait,
)
from runner.sequences.commands import Pass
from runner.sequences.instructions import KEY, Instruction, refuse, walk

LONGEST_IDLE_US = 1e8
UNSURE = -1  # in the place of a command that a loop may or may not have come to
TOO_LONG = f"unrolls past the limit of {MAX_STEPS:,} steps. Repeat less."


@dataclass(frozen=True)
class Swap(Step):
    """Exchanges two buffers' names."""

    first: str
    second: str


class Located(NamedTuple):
    """A step, and the position of the instruction that it comes from."""

    position: str
    step: Step


def _fewest_steps(instructions: tuple[Instruction, ...]) -> float:
    """Enough to refuse most long sequences at once. A count that is a formula may be 0."""
    return sum(
        max(to_number(given.what) or 0, 0) * _fewest_steps(given.steps) if given.steps else 1
        for given in instructions
    )


class Unroller:
    """Refuses each instruction that does not fit its buffers, its kernel or the events so far."""

    def __init__(
        self, config: Config, instructions: tuple[Instruction, ...], buffers: Mapping[str, Buffer]
    ) -> None:
        if _fewest_steps(instructions) > MAX_STEPS:
            raise BadKey(KEY, TOO_LONG)
        every = [given for _, given in walk(instructions)]
        self.queues = list(dict.fromkeys(given.queue for given in every if given.is_queued))
        self.steps: list[Located] = []
        self._swapped = {name for g in every if g.do == "swap" for name in (g.what, g.to)}
        # The latest command, under None, and the latest with each event: their places in `steps`.
        self._latest: dict[str | None, int] = {}
        self._steady_calls: dict[str, Call] = {}
        self._marks: set[str] = set()
        self._count = 0
        launched = [config.kernel_named(given.what) for given in every if given.do == "launch"]
        self._unroll(instructions, "", Pass(config, buffers, {}, launched))

    def _unroll(self, instructions: tuple[Instruction, ...], parent: str, at: Pass) -> None:
        for number, given in enumerate(instructions, 1):
            position = f"{parent}{number}"
            try:
                if given.do == "repeat":
                    self._repeat(given, position, at)
                else:
                    self._spend(1)
                    self._add(given, position, at)
            except BadKey as error:
                if error.key == KEY:
                    raise
                passes = "".join(f", with {name}={value}" for name, value in at.indices.items())
                option = error.key.lstrip(".")
                problem = error.problem if option == given.do else f"{option}: {error.problem}"
                raise refuse(position + passes, problem) from None

    def _spend(self, steps: int) -> None:
        self._count += steps
        if self._count > MAX_STEPS:
            raise BadKey(KEY, TOO_LONG)

    def _repeat(self, given: Instruction, position: str, at: Pass) -> None:
        times = at.count(given.what, "the count", least=int(to_number(given.what) is not None))
        if given.index and (not given.index.isidentifier() or given.index in at.numbers()):
            raise BadKey(
                "index", f"{given.index} is taken or is no name. Choose another, such as t."
            )
        if times > MAX_STEPS:
            raise BadKey(KEY, TOO_LONG)
        self._spend(not times)  # or empty loops could be unrolled without end
        start = len(self.steps)
        end = position, start
        for number in range(times):
            inner = replace(at, indices={**at.indices, given.index: number}) if given.index else at
            self._unroll(given.steps, f"{position}.", inner)
            if given.until:
                test = JumpIfWithin(end, given.until.buffer, *inner.ending_range(given.until))
                self.steps.append(Located(position, replace(test, position=position)))
        if given.until and times:
            self.steps.append(Located(position, Label(end)))
            self._latest |= {name: UNSURE for name, place in self._latest.items() if place >= start}

    def _add(self, given: Instruction, position: str, at: Pass) -> None:
        if not given.is_queued:
            steps = self._host_steps(given, position, at)
            self.steps += [Located(position, replace(step, position=position)) for step in steps]
            return
        queue = self.queues.index(given.queue)
        after = tuple(self._awaited(name, position, queue) for name in given.after)
        command: DriverStep = Barrier(position=position)
        if given.do == "launch":
            call = self._call(given, position, at)
            told = self._set_in_the_sample(given, call, at)
            self.steps += [Located(position, SetArgument(call, index)) for index in told]
            command = Launch(call, name=call.kernel.name, position=position)
        elif given.do != "barrier":
            command = replace(at.transfer(given), position=position)
        self._latest[None] = self._latest[given.event] = len(self.steps)
        self.steps.append(Located(position, replace(command, queue=queue, after=after)))

    def _call(self, given: Instruction, position: str, at: Pass) -> Call:
        """One that has no formula is made once for all passes."""
        if (
            given.args
            or given.windows
            or given.global_size
            or given.local_size
            or given.global_offset
        ):
            return at.call(given, position)
        if position not in self._steady_calls:
            self._steady_calls[position] = at.call(given, position)
        return self._steady_calls[position]

    def _set_in_the_sample(self, given: Instruction, call: Call, at: Pass) -> list[int]:
        """The arguments that a program would have to set before this launch, by index."""
        names = {part.partition(".")[0] for part in given.args}
        names |= {name for name, buffer in call.buffers.items() if buffer in self._swapped}
        for name, offset in given.windows.items():
            if to_number(offset) is None and not formulas.names_in(offset).isdisjoint(at.indices):
                names.add(name)
        return [index for index, argument in enumerate(call.kernel.args) if argument.name in names]

    def _host_steps(self, given: Instruction, position: str, at: Pass) -> list[Step]:
        verb, what = given.do, given.what or None
        if verb in ("flush", "finish"):
            if what and what not in self.queues:
                problem = f"no command uses queue {what!r}. {suggest(what, self.queues)}"
                raise refuse(position, problem)
            named = [self.queues.index(what)] if what else range(len(self.queues) or 1)
            return [(Flush if verb == "flush" else Finish)(queue=queue) for queue in named]
        if verb == "wait":
            return [Wait(after=(self._kept(what, position)[0],))]
        if verb == "poll":
            return [Poll(after=(self._awaited(what, position, waiting_queue=None),))]
        if verb == "idle":
            try:
                us = at.value(what, "idle")
            except BadKey as error:
                raise refuse(position, f"cannot idle: {error.problem}") from None
            if isinstance(us, tuple) or not 0 <= us <= LONGEST_IDLE_US:
                raise refuse(position, f"cannot idle for {what!r}. Give microseconds, up to 1e8.")
            return [Sleep(nanoseconds(us))]
        if verb == "swap":
            first, second = (at.buffer(name, verb, may_be_image=True) for name in (what, given.to))
            if not is_alike(first, second):
                problem = f"{what} is {outline(first)} and {given.to} {outline(second)}"
                raise refuse(position, f"{problem}. Only like buffers can be swapped.")
            return [Swap(what or "", given.to or "")]
        if not (what and what.isidentifier() and what.isascii()) or what in self._marks:
            raise refuse(position, "give each mark its own ASCII name, outside any repeat.")
        self._marks.add(what)
        return [Mark(f"{USERS_MARK}{what}")]

    def _kept(self, name: str | None, position: str) -> tuple[int, int]:
        """Has a command keep its event. Returns the event, which is its place, and its queue."""
        if name not in self._latest:
            problem = f"no earlier step has `event: {name}`. Add it to a command."
            nothing = "there is nothing to wait for. Put a command before it."
            raise refuse(position, problem if name else nothing)
        if (place := self._latest[name]) == UNSURE:
            problem = "waits for a command of a loop that `until` may end at any pass"
            raise refuse(position, f"{problem}. Wait inside the loop, or use `finish`.")
        origin, command = self.steps[place]
        assert isinstance(command, DriverStep)
        self.steps[place] = Located(origin, replace(command, event=place))
        return place, command.queue

    def _awaited(self, name: str | None, position: str, waiting_queue: int | None) -> int:
        """For a wait that does not flush the command's queue by itself, and so may never end."""
        event, queue = self._kept(name, position)
        if queue != waiting_queue:
            self.steps.append(Located(position, Flush(queue=queue)))
        return event
