"""Lays a script out for an engine: numbers its events, and gives each reading a column."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from runner.config.schema import ACCESSOR
from runner.script.buffers import Array
from runner.script.script import Lane, Script
from runner.script.steps import (
    STAMPS,
    Add,
    Collect,
    Command,
    DriverStep,
    EventName,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    Map,
    Mark,
    MarkIfAsked,
    Meet,
    Release,
    Status,
    Step,
    Transfer,
    Unmap,
)

SUBMITTED = "submitted"  # the mark after a lane's last non-blocking call
USERS_MARK = "mark_"  # starts the name of each mark that becomes a column of `samples/`
SAMPLES_PER_ASKED_MARK = 32
NOT_TAKEN = -1  # in the place of a duration whose mark the sample has not asked for


@dataclass(frozen=True)
class PlacedStep:
    """A step, with numbers in the place of the names that it uses."""

    step: Step
    event: int | None = None  # where in the lane's table its event is kept
    after: tuple[int, ...] = ()  # likewise, the events that it waits for
    column: int = 0  # where in the sample's row it records
    skip: int = 0  # the steps between a jump and its label
    users: Set[type] = frozenset()  # the kinds of step that name its event


@dataclass
class Layout:
    """A script as an engine runs it. One sample fills one row of readings."""

    prologue: list[PlacedStep] = field(default_factory=list)
    lanes: list[list[PlacedStep]] = field(default_factory=list)  # each thread's part of a sample
    epilogue: list[PlacedStep] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    asked_columns: list[int] = field(default_factory=list)  # those of each MarkIfAsked
    width: int = 0  # of a row
    events: int = 0  # the size of a lane's table
    restart: int = 0  # the step at which a sample starts again if its resident kernel has left
    profiled: list[Command] = field(default_factory=list)

    def blank_rows(self, samples: int) -> Array:
        # Written here, so that no page fault lands inside a sample.
        rows = np.full((samples, self.width), 0, np.int64)
        rows[::-SAMPLES_PER_ASKED_MARK, self.asked_columns] = 1  # the first may be a lead-in
        return rows

    def place(self, steps: Iterable[Step]) -> list[PlacedStep]:
        """Steps on different ways through a script may have the same event or column."""
        slots: dict[EventName, int] = {}
        placed: list[PlacedStep] = []
        users: defaultdict[EventName, set[type]] = defaultdict(set)
        jumps: defaultdict[Hashable, list[int]] = defaultdict(list)
        for step in steps:
            if isinstance(step, Label):
                for index in jumps.pop(step.name, []):
                    placed[index] = replace(placed[index], skip=len(placed) - index - 1)
                continue
            event, after, own_users = None, tuple[int, ...](), set[type]()
            if isinstance(step, DriverStep):
                after = tuple(slots[name] for name in step.after)
                event = None if step.event is None else slots.setdefault(step.event, len(slots))
                own_users = users[step.event]  # which the later steps add to
                for name in step.after:
                    users[name].add(type(step))
            elif isinstance(step, Jump | JumpIfWithin):
                jumps[step.to].append(len(placed))
            placed.append(PlacedStep(step, event, after, self._column_of(step), users=own_users))
        self.events = max(self.events, len(slots))
        return placed

    def _column_of(self, step: Step) -> int:
        if not isinstance(step, Mark | Status | Collect | Add):
            return 0
        if step.name not in self.columns:
            self.columns[step.name] = self.width
            if isinstance(step, MarkIfAsked):
                self.asked_columns.append(self.width)
            self.width += len(STAMPS) if isinstance(step, Collect) else 1
        return self.columns[step.name]


def lay_out(script: Script, profiling: bool = False, idle: Step | None = None) -> Layout:
    layout = Layout()
    meet = [Meet()] if len(script.lanes) > 1 else []
    head = [Mark("resetting"), *script.reset, Mark("reset")] if script.reset else []
    head += [idle] if idle else []
    for number, lane in enumerate(script.lanes):
        if profiling:
            lane = _profiled(lane, script, layout.profiled, meet)
        # The lanes meet once all are ready and once the clock has been read, so that none starts
        # early. The meetings at either end keep a reset away from the other lanes' work.
        timed = [*meet, Mark("start"), *meet, *_undisturbed(lane.timed), *meet, Mark("stop")]
        steps = [*meet, *_released([*lane.before, *timed, *lane.after]), *meet]
        if number:
            steps = [_renamed(step, number) for step in steps]
        else:
            if len(steps) > len(timed):
                head, steps = [*head, Mark("begin")], [*steps, Mark("end")]
            layout.restart, steps = len(head), [*head, *steps]
        layout.lanes.append(layout.place(steps))
    layout.prologue = layout.place(_released(script.prologue))
    layout.epilogue = layout.place(_released(script.epilogue))
    return layout


def _undisturbed(steps: Sequence[Step]) -> Iterator[Step]:
    """Few samples read the clock between a launch and a blocking transfer.

    On some hosts the 40 ns that a reading takes there make NVIDIA's OpenCL a microsecond faster
    than it is in a user's program.
    """
    for step, following in itertools.pairwise([*steps, Step()]):
        blocks_next = isinstance(following, Transfer) and following.blocking
        yield MarkIfAsked(SUBMITTED) if blocks_next and step == Mark(SUBMITTED) else step


def _renamed(step: Step, lane: int) -> Step:
    """The marks that every lane has get columns of their own."""
    if isinstance(step, Mark) and step.name in ("start", "stop", "drained", SUBMITTED):
        return replace(step, name=f"{step.name} in lane {lane}")
    return step


def _released(steps: Sequence[Step]) -> list[Step]:
    keeps_events = any(isinstance(step, DriverStep) and step.event is not None for step in steps)
    return [*steps, Release()] if keeps_events else list(steps)


def _profiled(lane: Lane, script: Script, profiled: list[Command], meet: Sequence[Step]) -> Lane:
    """With the clock read around each command, and its stamps collected. Adds to `profiled`."""

    def is_host_accessor(step: Step) -> bool:
        """That is no command, and has no event."""
        return isinstance(step, Map | Unmap) and script.buffers[step.buffer].memory == ACCESSOR

    def watched(steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if not isinstance(step, Command) or is_host_accessor(step):
                yield step
                continue
            for command in _one_by_one(step):
                number = len(profiled)
                if command.event is None:
                    command = replace(command, event=("profiled", number))
                profiled.append(command)
                yield from (Mark(f"call {number}"), command, Mark(f"return {number}"))

    first = len(profiled)
    before, timed = list(watched(lane.before)), list(watched(lane.timed))
    collects = (
        Collect(f"stamps {number}", after=(command.event,))
        for number, command in enumerate(profiled[first:], first)
    )
    return Lane(timed, before, [*lane.after, *meet, Mark("drained"), *collects])


def _one_by_one(step: Command) -> list[Command]:
    """A repeated launch as single ones. Its event is that of the last."""
    if not isinstance(step, Launch):
        return [step]
    return [*[replace(step, count=1, event=None)] * (step.count - 1), replace(step, count=1)]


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
    if submitted := [since("start", name) for name in layout.columns if name.startswith(SUBMITTED)]:
        found["submit_ns"] = np.maximum(np.max(submitted, axis=0), NOT_TAKEN)
    marks = (name for name in layout.columns if name.startswith(USERS_MARK))
    return found | {f"{name}_ns": since("start", name) for name in marks}
