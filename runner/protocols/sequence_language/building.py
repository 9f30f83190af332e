"""Makes steps of a sequence's instructions. Buffers and events keep the user's names."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language import computing
from runner.protocols.sequence_language.commands import Pass
from runner.protocols.sequence_language.feeds import with_feed
from runner.protocols.sequence_language.instructions import BEFORE, KEY, Instruction, refuse, walk
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.protocols.sequence_language.swapping import Swap
from runner.protocols.sequence_language.transfers import transfer
from runner.script.buffers import Buffer, Call
from runner.script.layout import USERS_MARK
from runner.script.loops import free_indices
from runner.script.paths import UNENDED
from runner.script.steps import (
    Add,
    Alloc,
    Barrier,
    DriverStep,
    Finish,
    Flush,
    Free,
    HostTask,
    Label,
    Launch,
    Loop,
    Mark,
    Pause,
    Poll,
    SetArgument,
    Sleep,
    Step,
    Wait,
    Write,
)
from runner.settings.bindings import is_alike, outline
from runner.settings.keys.limits import MAX_STEPS
from runner.settings.keys.numerals import to_number
from runner.settings.schema import Config

S = TypeVar("S", bound=Step)
T = TypeVar("T")
TOO_LONG = f"unrolls past the limit of {MAX_STEPS:,} steps. Repeat less."


def _fewest_steps(instructions: tuple[Instruction, ...]) -> float:
    """Enough to refuse most long sequences at once. A count that is a formula may be 0."""
    return sum(
        max(to_number(given.what) or 0, 0) * _fewest_steps(given.steps) if given.steps else 1
        for given in instructions
    )


def _in_pass(make: Callable[[Pass], T], at: Pass, given: Instruction, position: str) -> T:
    """Gives a refusal its position, and the pass in which it comes."""
    try:
        return make(at)
    except BadKey as error:
        passes = "".join(f", with {name}={value}" for name, value in at.indices.items())
        option = error.key.lstrip(".")
        problem = error.problem if option == given.do else f"{option}: {error.problem}"
        raise refuse(position + passes, problem) from None


def _in_every_pass(
    make: Callable[[Pass], S], passes: Sequence[Pass], given: Instruction, position: str
) -> S:
    """The first pass's step, once each pass that differs from it has been seen to fit."""
    step = _in_pass(make, passes[0], given, position)
    indices = sorted(free_indices(step))
    seen = {tuple(passes[0].indices[name] for name in indices)}
    for at in passes if indices else ():
        if (values := tuple(at.indices[name] for name in indices)) not in seen:
            seen.add(values)
            _in_pass(make, at, given, position)
    return replace(step, position=position)


def _computed(
    make: Callable[[Pass], Iterator[Step]],
    passes: Sequence[Pass],
    given: Instruction,
    position: str,
) -> list[Step]:
    """The host's arithmetic is the same in every pass."""
    steps = _in_pass(lambda at: list(make(at)), passes[0], given, position)
    return [replace(step, position=position) for step in steps]


def _queues_of(instructions: Iterable[Instruction]) -> list[str]:
    return list(dict.fromkeys(given.queue for given in instructions if given.is_queued))


class Builder:
    """Refuses each instruction that does not fit its buffers or its kernel, in any pass."""

    def __init__(
        self, config: Config, sequence: SequenceKeys, buffers: Mapping[str, Buffer]
    ) -> None:
        if _fewest_steps((*sequence.before, *sequence.steps)) > MAX_STEPS:
            raise BadKey(KEY, TOO_LONG)
        every = [given for _, given in sequence.instructions()]
        self.queues = _queues_of(every)
        self._swapped = {name for g in every if g.do == "swap" for name in (g.what, g.to)}
        self._allocated = {given.what for given in every if given.do == "alloc"}
        self.feeds: dict[str, Buffer] = {}  # that hold what writes with `data` send
        self._marks: set[str] = set()
        self._count = 0
        launched = [config.kernel_named(given.what) for given in every if given.do == "launch"]
        scalars = {one.name for given in every for one in given.assignments}
        outside = [Pass(config, buffers, {}, launched, scalars)]
        self.before, self.steps = (
            self._part(instructions, parent, outside)
            for instructions, parent in ((sequence.before, BEFORE), (sequence.steps, ""))
        )
        self.before += [Finish(queue=queue) for queue in self._queues_in(sequence.before)]

    def _queues_in(self, instructions: tuple[Instruction, ...]) -> list[int]:
        names = _queues_of([given for _, given in walk(instructions)])
        return sorted(map(self.queues.index, names))

    def _part(
        self, instructions: tuple[Instruction, ...], parent: str, passes: list[Pass]
    ) -> list[Step]:
        self._own_queues = self._queues_in(instructions) or [0]  # for a bare `flush` or `finish`
        for position, given in walk(instructions, parent) if parent else ():
            if given.do in ("swap", "mark") or given.until:
                what = "until" if given.until else given.do
                raise refuse(position, f"`{what}` cannot be untimed. Move it to `steps`.")
        return list(self._steps(instructions, parent, passes))

    def _steps(
        self, instructions: tuple[Instruction, ...], parent: str, passes: list[Pass]
    ) -> Iterator[Step]:
        """`passes` are all those of the loops around the instructions."""
        for number, given in enumerate(instructions, 1):
            position = f"{parent}{number}"
            if given.do == "repeat":
                yield from self._loop(given, position, passes)
                continue
            self._spend(len(passes) * max(len(given.assignments), 1))
            if given.is_queued:
                yield from self._command(given, position, passes)
            else:
                steps = self._host_steps(given, position, passes)
                yield from (replace(step, position=position) for step in steps)

    def _spend(self, steps: int) -> None:
        self._count += steps
        if self._count > MAX_STEPS:
            raise BadKey(KEY, TOO_LONG)

    def _loop(self, given: Instruction, position: str, passes: list[Pass]) -> Iterator[Step]:
        if not given.index and any(inner.data for _, inner in walk(given.steps)):
            given = replace(given, index=f"pass_{position.replace('.', '_')}")  # to count its rows
        counts = [_in_pass(lambda at: _count_of(given, at), at, given, position) for at in passes]
        self._spend(counts.count(0))  # or empty loops could be nested without end
        if sum(counts) > MAX_STEPS:
            raise BadKey(KEY, TOO_LONG)
        inner = [
            replace(at, indices={**at.indices, given.index: number}) if given.index else at
            for at, count in zip(passes, counts, strict=True)
            for number in range(count)
        ]
        if not inner:
            return
        body = list(self._steps(given.steps, f"{position}.", inner))
        if until := given.until:
            body += _computed(
                lambda at: computing.before_ending(until, at, position), inner, given, position
            )
            test = _in_every_pass(
                lambda at: computing.ending(until, at, position), inner, given, position
            )
            body.append(test)
        varying = passes[0].formula("stop", given.what) if len(set(counts)) > 1 else ()
        index = given.index or f"pass of step {position}"
        yield Loop(index, min(counts), tuple(body), formulas=varying, position=position)
        if until:
            if_any_pass = passes[0].formula("value", f"min({given.what}, 1)") if 0 in counts else ()
            yield Add(UNENDED, 1, formulas=if_any_pass)  # no test has left the loop
            yield Label(position)

    def _command(self, given: Instruction, position: str, passes: list[Pass]) -> Iterator[Step]:
        def make(at: Pass) -> DriverStep:
            if given.do == "launch":
                call = at.call(given, position)
                return Launch(call, name=call.kernel.name)
            if given.do == "host_task":
                nanoseconds, varying = at.nanoseconds(given.what, given.do)
                return HostTask(nanoseconds, formulas=varying)
            if given.do in ("alloc", "free"):
                at.buffer(given.what, given.do)
                return (Alloc if given.do == "alloc" else Free)(given.what or "")
            return Barrier() if given.do == "barrier" else transfer(given, at)

        command = _in_every_pass(make, passes, given, position)
        if isinstance(command, Launch):
            yield from _computed(
                lambda at: computing.arguments(given, at, position), passes, given, position
            )
            told = self._set_in_the_sample(given, command.call)
            yield from (SetArgument(command.call, index) for index in told)
        if isinstance(command, Write) and given.data:
            command = self._fed(command, given, passes)
        queue = self.queues.index(given.queue)
        yield replace(command, queue=queue, event=given.event, after=given.after)

    def _fed(self, write: Write, given: Instruction, passes: list[Pass]) -> Write:
        outside = replace(passes[0], indices={})  # a refusal is of no one pass
        position = write.position or ""
        write, feed = _in_pass(lambda _: with_feed(write, given, passes), outside, given, position)
        if self.feeds:  # or a kernel could take one write's random numbers for another's
            feed = replace(feed, seed=f"data {len(self.feeds)}")
        self.feeds[feed.argument.name] = feed
        return write

    def _set_in_the_sample(self, given: Instruction, call: Call) -> list[int]:
        """The arguments that a program would have to set before this launch, by index."""
        names = {part.partition(".")[0] for part in given.args}
        changing = self._swapped | self._allocated
        names |= {name for name, buffer in call.buffers.items() if buffer in changing}
        varying = {formula.target for formula in call.formulas}
        names |= {name for name in given.windows if f"windows.{name}" in varying}
        return [index for index, argument in enumerate(call.kernel.args) if argument.name in names]

    def _host_steps(self, given: Instruction, position: str, passes: list[Pass]) -> list[Step]:
        verb, what = given.do, given.what or None
        if verb in ("flush", "finish"):
            if what and what not in self.queues:
                problem = f"no command uses queue {what!r}. {suggest(what, self.queues)}"
                raise refuse(position, problem)
            named = [self.queues.index(what)] if what else self._own_queues
            return [(Flush if verb == "flush" else Finish)(queue=queue) for queue in named]
        if verb in ("wait", "poll"):
            return [(Wait if verb == "wait" else Poll)(after=(what,))]
        if verb in ("idle", "busy"):
            return [_in_every_pass(lambda at: _passing_time(given, at), passes, given, position)]
        if verb == "compute":
            return _computed(lambda at: computing.assignments(given, at), passes, given, position)
        if verb == "swap":
            return [_in_every_pass(lambda at: _swap(given, at), passes, given, position)]
        is_name = what and what.isidentifier() and what.isascii()
        if not (what and is_name) or what in self._marks or len(passes) > 1:
            raise refuse(position, "give each mark its own ASCII name, outside any repeat.")
        self._marks.add(what)
        return [Mark(f"{USERS_MARK}{what}")]


def _count_of(given: Instruction, at: Pass) -> int:
    count = at.count(given.what, "the count", least=int(to_number(given.what) is not None))
    if given.index and (not given.index.isidentifier() or given.index in at.numbers()):
        raise BadKey("index", f"{given.index} is taken or is no name. Choose another, such as t.")
    return count


def _passing_time(given: Instruction, at: Pass) -> Step:
    nanoseconds, varying = at.nanoseconds(given.what, given.do)
    return (Sleep if given.do == "idle" else Pause)(nanoseconds, formulas=varying)


def _swap(given: Instruction, at: Pass) -> Swap:
    first, second = (at.buffer(name, "swap", may_be_image=True) for name in (given.what, given.to))
    if not is_alike(first, second):
        problem = f"{given.what} is {outline(first)} and {given.to} {outline(second)}"
        raise BadKey("swap", f"{problem}. Only like buffers can be swapped.")
    return Swap(given.what or "", given.to or "")
