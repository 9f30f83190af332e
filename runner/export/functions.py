"""A script's steps as the bodies of C functions. The backend's writer has the driver's calls."""

from collections.abc import Iterator, Mapping, Sequence

from runner.backends.writing import Writer, plus
from runner.formulas.c_types import DTYPES
from runner.programs import c_text
from runner.script.layout import PlacedStep
from runner.script.paths import ENDING
from runner.script.steps import (
    TOKEN_STEP,
    Add,
    Await,
    CheckReply,
    CopyToView,
    DriverStep,
    Gather,
    HostCopy,
    Jump,
    JumpIfWithin,
    Mark,
    Meet,
    NextRequest,
    Pause,
    Place,
    Post,
    PostTag,
    Produce,
    Receive,
    Send,
    SkipIfEqual,
    Sleep,
    Step,
    Store,
    WhileEqual,
    WordStep,
)

WORD_BYTES = 4
C_TYPES = {name: c_text.C_TYPES.get(name, f"{name}_t") for name in DTYPES.values()}


class Functions:
    """`untimed` has the statements for each `Produce` and `CheckReply`."""

    def __init__(self, writer: Writer, untimed: Mapping[Step, list[str]]) -> None:
        self.writer = writer
        self.untimed = untimed
        self.variables: dict[str, None] = {}  # the declarations of what the bodies use

    def body(self, steps: Sequence[PlacedStep], lane: int = 0, is_timed: bool = False) -> list[str]:
        events = max((placed.event + 1 for placed in steps if placed.event is not None), default=0)
        head = [*self.writer.locals(events), *["int64_t start_ns, stop_ns;"] * is_timed]
        jumps = (
            i + p.skip + 1 for i, p in enumerate(steps) if isinstance(p.step, Jump | JumpIfWithin)
        )
        labels = {place: f"exit_{number}" for number, place in enumerate(sorted(set(jumps)), 1)}
        statements, place = [], 0
        while place < len(steps):
            placed, step = steps[place], steps[place].step
            statements += [f"{labels[place]}:;"] if place in labels else []
            place += 1
            if isinstance(step, SkipIfEqual):
                start = [
                    s for own in steps[place : place + step.skip] for s in self._step(own, lane)
                ]
                started = self._variable("int64_t", "started_ns")
                is_old = f"now_ns() - {started} > {step.limit_ns}"
                condition = f"if (load({self._word(step)}) != {step.value} || {is_old}) {{"
                about = "/* The kernel has left, or has run for as long as a watchdog allows. */"
                start = [about, *start, f"{started} = now_ns();"]
                statements += ["again:;", "\n".join([condition, *c_text.indented(start), "}"])]
                place += step.skip
            elif isinstance(step, Jump | JumpIfWithin):
                statements.append(f"{self._condition(step)}goto {labels[place + placed.skip]};")
            elif isinstance(step, Mark):
                statements += _clock(step.name) if is_timed else []
            else:
                statements += self._step(placed, lane)
        return [*head, *c_text.with_loops(statements), *["return stop_ns - start_ns;"] * is_timed]

    def _condition(self, step: Jump | JumpIfWithin) -> str:
        if isinstance(step, Jump):
            return ""
        kind = C_TYPES[self.writer.cell.script.buffers[step.buffer].dtype.name]
        number = f"*({kind} *){self.writer.buffers[step.buffer]}.incoming"
        return f"if ({number} {'==' if step.low == step.high else '<='} {step.high!r})\n    "

    def _word(self, step: WordStep, index: int | None = None) -> str:
        word = step.word
        start = f"{self.writer.buffers[word.buffer]}.{word.place.name.lower()}"
        return plus(start, WORD_BYTES * (word.index if index is None else index))

    def _variable(self, kind: str, name: str) -> str:
        self.variables[f"static {kind} {name};"] = None
        return name

    def _step(self, placed: PlacedStep, lane: int) -> list[str]:
        step, writer = placed.step, self.writer
        match step:
            case DriverStep():
                return writer.statements(placed, lane)
            case Sleep(nanoseconds) | Pause(nanoseconds):
                return [f"{'sleep' if isinstance(step, Sleep) else 'spin'}_ns({nanoseconds});"]
            case Meet():
                return [f"meet({len(writer.cell.script.lanes)});"]
            case Add(name, value) if name == ENDING and len(writer.cell.script.endings) > 1:
                return [f"{self._variable('int', 'ending')} = {value};"]
            case HostCopy(buffer, offset):
                (host, size), view = (
                    writer.host_bytes(step),
                    plus(f"{writer.buffers[buffer]}.view", offset),
                )
                ends = (view, host) if isinstance(step, CopyToView) else (host, view)
                return [f"memcpy({c_text.listed(ends)}, {size});"]
            case NextRequest():
                return [f"{self._variable('int64_t', 'requests')}++;"]
            case Produce() | CheckReply():
                return self.untimed.get(step, [])
            case Post() | Gather() | PostTag():
                return [self._slots(step)]
            case WordStep():
                return list(self._word_step(step))
        return []

    def _slots(self, step: Post | Gather | PostTag) -> str:
        if isinstance(step, PostTag):
            return f"post_tag({self._word(step)}, {step.count}, {step.value});"
        transfer = step.write if isinstance(step, Post) else step.read
        data = self.writer.host_bytes(transfer) if transfer else ("NULL", 0)
        arguments = c_text.listed([self._word(step), *data, "tag_of(requests)"])
        if isinstance(step, Post):
            return f"post({arguments});"
        if step.alive_index is None:
            return f"gather({arguments}, NULL);"
        alive = f"(uint32_t *)({self._word(step, step.alive_index)})"
        return (
            f"if (!gather({arguments}, {alive}))\n    goto again; /* the kernel left just then */"
        )

    def _word_step(self, step: WordStep) -> Iterator[str]:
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
        elif isinstance(step, Await):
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


def _clock(mark: str) -> list[str]:
    if mark == "start":
        return ["", "start_ns = now_ns();"]
    return ["stop_ns = now_ns();", ""] if mark == "stop" else []
