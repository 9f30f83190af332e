"""A script's steps as the bodies of C functions. The backend's writer has the driver's calls."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from runner.backends.writing import Writer, unwritten
from runner.export.computing import Arithmetic
from runner.programs import c_text
from runner.programs.c_text import plus
from runner.script import loops
from runner.script.indexed import indices_in
from runner.script.layout import PlacedStep
from runner.script.paths import ENDING
from runner.script.round_trips import (
    TOKEN_STEP,
    Await,
    CheckReply,
    Gather,
    NextRequest,
    Post,
    PostTag,
    Produce,
    Receive,
    Send,
    SkipIfEqual,
    Store,
    WhileEqual,
    WordStep,
)
from runner.script.steps import (
    Add,
    Compute,
    CopyToView,
    DriverStep,
    EventName,
    HostCopy,
    Jump,
    JumpIfWithin,
    Label,
    Loop,
    Mark,
    Meet,
    NoteIndex,
    Pause,
    Place,
    Sleep,
    Step,
    Supply,
)

WORD_BYTES = 4


class _Events:
    """The places of one function's events. Every pass of a loop uses the same ones."""

    def __init__(self, steps: Sequence[Step]) -> None:
        driven = [step for step in loops.leaves(steps) if isinstance(step, DriverStep)]
        names = dict.fromkeys(step.event for step in driven if step.event is not None)
        self.slots = {name: slot for slot, name in enumerate(names)}
        self._users: defaultdict[EventName, set[type]] = defaultdict(set)
        for step in driven:
            for name in step.after:
                self._users[name].add(type(step))

    def placed(self, step: DriverStep) -> PlacedStep:
        after = tuple(self.slots[name] for name in step.after)
        return PlacedStep(step, self.slots.get(step.event), after, users=self._users[step.event])


class Functions:
    """`untimed` has the statements for each `Produce` and `CheckReply`."""

    def __init__(self, writer: Writer, untimed: Mapping[Step, list[str]]) -> None:
        self.writer = writer
        self.untimed = untimed
        self.variables: dict[str, None] = {}  # the declarations of what the bodies use

    def body(self, steps: Sequence[Step], lane: int = 0, is_timed: bool = False) -> list[str]:
        return _Body(self, steps, lane, is_timed).lines


class _Body:
    """Writes the body of one function."""

    def __init__(self, shared: Functions, steps: Sequence[Step], lane: int, is_timed: bool) -> None:
        self.writer, self.untimed, self.variables = shared.writer, shared.untimed, shared.variables
        self.lane = lane
        self.is_timed = is_timed
        self._events = _Events(steps)
        self._arithmetic = Arithmetic(shared.writer)
        self._labels: dict[Hashable, str] = {}  # that a `goto` has named, and that are yet to come
        self._label_numbers = itertools.count(1)
        self.lines = [*self.writer.locals(len(self._events.slots))]
        if is_timed:
            self.lines += [
                "int64_t start_ns, stop_ns;",
                *self._all(steps),
                "return stop_ns - start_ns;",
            ]
        else:
            self.lines += self._all(steps)

    def _all(self, steps: Sequence[Step], way_out: Hashable = None) -> list[str]:
        """`way_out` is the label at which a `break` would arrive."""
        statements, place = [], 0
        while place < len(steps):
            step, place = steps[place], place + 1
            if isinstance(step, Loop):
                later = itertools.islice(steps, place, None)
                following = next((other for other in later if not _only_counts(other)), None)
                label = following.name if isinstance(following, Label) else None
                statements += self.writer.loop(step, functools.partial(self._all, step.body, label))
            elif isinstance(step, SkipIfEqual):
                statements += self._restart(step, steps[place : place + step.skip])
                place += step.skip
            elif isinstance(step, Jump | JumpIfWithin):
                leave = "break;" if step.to == way_out else f"goto {self._label(step.to)};"
                statements.append(f"{self._condition(step)}{leave}")
            else:
                statements += self._step(step)
        return statements

    def _label(self, name: Hashable) -> str:
        if name not in self._labels:
            self._labels[name] = f"exit_{next(self._label_numbers)}"
        return self._labels[name]

    def _restart(self, step: SkipIfEqual, start: Sequence[Step]) -> list[str]:
        started = self._variable("int64_t", "started_ns")
        is_old = f"now_ns() - {started} > {step.limit_ns}"
        condition = f"if (load({self._word(step)}) != {step.value} || {is_old})"
        about = "/* The kernel has left, or has run for as long as a watchdog allows. */"
        body = [about, *self._all(start), f"{started} = now_ns();"]
        return ["again:;", c_text.block(condition, body)]

    def _condition(self, step: Jump | JumpIfWithin) -> str:
        if isinstance(step, Jump):
            return ""
        writer, bound = self.writer, repr(step.high)
        if indices := indices_in(step.formulas):
            bounds = writer.address(
                indices, lambda at: np.array(loops.step_at(step, at).high), "bound"
            )
            bound = writer.load("double", bounds)
        name = step.buffer
        number = (
            writer.scalar_name(name) if step.tests_scalar else f"*{writer.incoming_numbers(name)}"
        )
        return f"if ({number} {'==' if step.low == step.high else '<='} {bound})\n    "

    def _word(self, step: WordStep, index: int | None = None) -> str:
        word = step.word
        start = f"{self.writer.buffers[word.buffer]}.{word.place.name.lower()}"
        return plus(start, WORD_BYTES * (word.index if index is None else index))

    def _variable(self, kind: str, name: str) -> str:
        self.variables[f"static {kind} {name};"] = None
        return name

    def _step(self, step: Step) -> list[str]:
        writer = self.writer
        match step:
            case DriverStep():
                return writer.statements(self._events.placed(step), self.lane)
            case Mark(name):
                return _clock(name) if self.is_timed else []
            case Label(name):
                return [f"{self._labels.pop(name)}:;"] if name in self._labels else []
            case Sleep() | Pause():
                function = "sleep_ns" if isinstance(step, Sleep) else "spin_ns"
                return [f"{function}({writer.field(step, 'nanoseconds')});"]
            case Meet():
                return [f"meet({len(writer.cell.script.lanes)});"]
            case Add(value=value):
                is_needed = not _only_counts(step) and len(writer.cell.script.endings) > 1
                return [f"{self._variable('int', 'ending')} = {value};"] if is_needed else []
            case NoteIndex():
                self._arithmetic.note(step)
                return []
            case Compute():
                return [self._arithmetic.statement(step)]
            case Supply(call, part):
                return writer.supplying(call, part)
            case HostCopy(buffer):
                host = writer.host_start(step)
                view = plus(f"{writer.buffers[buffer]}.view", writer.field(step, "offset"))
                ends = (view, host) if isinstance(step, CopyToView) else (host, view)
                return [f"memcpy({c_text.listed(ends)}, {writer.nbytes(step)});"]
            case NextRequest():
                return [f"{self._variable('int64_t', 'requests')}++;"]
            case Produce() | CheckReply():
                return self.untimed.get(step, [])
            case Post() | Gather() | PostTag():
                return [self._slots(step)]
            case Store() | WhileEqual() | Send() | Receive() | Await():
                return list(self._word_step(step))
        raise unwritten(step)

    def _slots(self, step: Post | Gather | PostTag) -> str:
        if isinstance(step, PostTag):
            return f"post_tag({self._word(step)}, {step.count}, {step.value});"
        transfer = step.write if isinstance(step, Post) else step.read
        data = (
            (self.writer.host_start(transfer), self.writer.nbytes(transfer))
            if transfer
            else ("NULL", 0)
        )
        arguments = c_text.listed([self._word(step), *data, "tag_of(requests)"])
        if isinstance(step, Post):
            return f"post({arguments});"
        if step.alive_index is None:
            return f"gather({arguments}, NULL);"
        alive = f"(uint32_t *)({self._word(step, step.alive_index)})"
        return (
            f"if (!gather({arguments}, {alive}))\n    goto again; /* the kernel left just then */"
        )

    def _word_step(self, step: Store | WhileEqual | Send | Receive | Await) -> Iterator[str]:
        word, is_shared = self._word(step), step.word.place == Place.VIEW
        if isinstance(step, Store):
            yield f"store({word}, {step.value});"
            return
        if isinstance(step, WhileEqual):
            yield f"while (load({word}) == {step.value}) {{\n}}"
            return
        token = self._variable("__thread uint32_t", "token")
        if isinstance(step, Send):
            yield f"{token} += {TOKEN_STEP};"
            yield f"store({word}, {token});" if is_shared else f"memcpy({word}, &{token}, 4);"
        elif isinstance(step, Receive):
            yield f"{token}++;"
            differs = f"load({word}) != {token}" if is_shared else f"memcmp({word}, &{token}, 4)"
            yield f'if ({differs})\n    fail("wrong result: a request or a reply was skipped");'
        else:
            inside = []
            if step.alive_index is not None:
                has_left = (
                    f"!load({self._word(step, step.alive_index)}) && load({word}) != {token} + 1"
                )
                inside = [
                    f"if ({has_left}) {{",
                    f"    {token} -= {TOKEN_STEP};",
                    "    goto again;",
                    "}",
                ]
            yield "\n".join(
                [f"while (load({word}) != {token} + 1) {{", *c_text.indented(inside), "}"]
            )
            yield f"{token}++;"


def _only_counts(step: Step) -> bool:
    """For one of the cell's columns, which the program does not have."""
    return isinstance(step, Add) and step.name != ENDING


def _clock(mark: str) -> list[str]:
    if mark == "start":
        return ["", "start_ns = now_ns();"]
    return ["stop_ns = now_ns();", ""] if mark == "stop" else []
