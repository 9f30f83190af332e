"""Lays a script out for an engine: numbers its events, and gives each reading a column."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from runner.script.steps import COMMANDS, Array, Op, Script, Step, mark

STAMPS = 4  # queued, submitted, started, ended


@dataclass(frozen=True)
class Slotted:
    step: Step
    event: int
    after: tuple[int, ...]
    column: int


@dataclass
class Layout:
    """One sample fills one row of clock readings."""

    prologue: list[Slotted] = field(default_factory=list)
    sample: list[Slotted] = field(default_factory=list)
    epilogue: list[Slotted] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    width: int = 0
    events: int = 0
    restart: int = 0  # where a void sample starts again
    profiled: list[Step] = field(default_factory=list)

    def place(self, steps: Iterable[Step]) -> list[Slotted]:
        slots: dict[Hashable, int] = {}
        placed, used = [], 0
        for step in steps:
            after, event, column = tuple(slots[name] for name in step.after), -1, -1
            if step.event is not None:
                event = slots[step.event] = used
                used += 1
            if step.op in (Op.MARK, Op.STATUS, Op.COLLECT):
                column = self.columns[step.name] = self.width
                self.width += STAMPS if step.op is Op.COLLECT else 1
            placed.append(Slotted(step, event, after, column))
        self.events = max(self.events, used)
        return placed


def lay_out(script: Script, profiling: bool = False, idle: Step | None = None) -> Layout:
    layout = Layout()
    before, timed, after = list(script.before), list(script.timed), list(script.after)
    if profiling:
        before, timed = (list(_profiled(steps, layout.profiled)) for steps in (before, timed))
        after.append(mark("drained"))
        after += [
            Step(Op.COLLECT, after=(step.event,), name=f"stamps {number}")
            for number, step in enumerate(layout.profiled)
        ]
    steps = _released([*before, mark("start"), *timed, mark("stop"), *after])
    head = [mark("resetting"), *script.reset, mark("reset")] if script.reset else []
    head += [idle] if idle else []
    if len(steps) > len(timed) + 2:
        head.append(mark("begin"))
        steps.append(mark("end"))
    layout.restart = len(head)
    layout.sample = layout.place([*head, *steps])
    layout.prologue = layout.place(_released(list(script.prologue)))
    layout.epilogue = layout.place(_released(list(script.epilogue)))
    return layout


def _released(steps: list[Step]) -> list[Step]:
    return [*steps, Step(Op.RELEASE)] if any(step.event is not None for step in steps) else steps


def _profiled(steps: list[Step], profiled: list[Step]) -> Iterator[Step]:
    for step in steps:
        if step.op not in COMMANDS:
            yield step
            continue
        for single in one_by_one(step):
            number = len(profiled)
            single = single if single.event is not None else replace(single, event=("own", number))
            profiled.append(single)
            yield from (mark(f"call {number}"), single, mark(f"return {number}"))


def one_by_one(step: Step) -> list[Step]:
    """A repeated launch as single ones. Its event is that of the last."""
    if step.op is not Op.LAUNCH or step.value == 1:
        return [step]
    return [replace(step, value=1, event=None)] * (step.value - 1) + [replace(step, value=1)]


def durations(rows: Array, layout: Layout) -> dict[str, Array]:
    """The parts of each sample, by their columns in `samples/`."""

    def since(first: str, second: str) -> Array:
        difference: Array = rows[:, layout.columns[second]] - rows[:, layout.columns[first]]
        return difference

    found = {"total_ns": since("start", "stop"), "untimed_ns": np.zeros(len(rows), np.int64)}
    if "begin" in layout.columns:
        found["untimed_ns"] = since("begin", "end") - found["total_ns"]
    if "reset" in layout.columns:
        found["untimed_ns"] += since("resetting", "reset")
    if "submitted" in layout.columns:
        found["submit_ns"] = since("start", "submitted")
    marks = (name for name in layout.columns if name.startswith("mark_"))
    return found | {f"{name}_ns": since("start", name) for name in marks}
