"""Lays a script out for an engine: numbers its events, and gives each reading a column."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from runner.script.buffers import Array
from runner.script.outline import outline_of
from runner.script.parts import recording_steps
from runner.script.paths import LAUNCH_COUNT
from runner.script.script import Lane, Script
from runner.script.steps import (
    STAMPS,
    SUBMITTED,
    Add,
    Alloc,
    BeginRecording,
    Collect,
    Command,
    DriverStep,
    EndRecording,
    EventName,
    Free,
    Jump,
    JumpIfWithin,
    Label,
    Mark,
    MarkIfAsked,
    Renewal,
    Replay,
    Status,
    Step,
    users_calls,
)
from runner.script.wrapper import Wrapper

USERS_MARK = "mark_"  # starts the name of each mark that becomes a column of `samples/`
SAMPLES_PER_ASKED_MARK = 32
TIMED_CALLS: dict[type[Step], str] = {Alloc: "alloc", Free: "free"}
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
    recording: int | None = None  # which of the layout's it makes, goes into or replays


@dataclass
class Layout:
    """A script as an engine runs it. One sample fills one row of readings."""

    ahead: list[PlacedStep] = field(default_factory=list)  # these make recordings, only once
    prologue: list[PlacedStep] = field(default_factory=list)
    lanes: list[list[PlacedStep]] = field(default_factory=list)  # each thread's part of a sample
    epilogue: list[PlacedStep] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    asked_columns: list[int] = field(default_factory=list)  # those of each MarkIfAsked
    width: int = 0  # of a row
    events: int = 0  # the size of a lane's table
    restart: int = 0  # the step at which a sample starts again if its resident kernel has left
    profiled: list[Command] = field(default_factory=list)
    recordings: list[Replay] = field(default_factory=list)  # the first replay of each
    _renewed: dict[Hashable, int] = field(default_factory=dict)
    _open: int | None = None  # the recording into which commands go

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
            event, after, users_of_event = None, tuple[int, ...](), set[type]()
            if isinstance(step, DriverStep):
                after = tuple(slots[name] for name in step.after)
                event = None if step.event is None else slots.setdefault(step.event, len(slots))
                users_of_event = users[step.event]  # which the later steps add to
                for name in step.after:
                    users[name].add(type(step))
            elif isinstance(step, Jump | JumpIfWithin):
                jumps[step.to].append(len(placed))
            column, recording = self._column_of(step), self._recording_of(step)
            placed.append(PlacedStep(step, event, after, column, 0, users_of_event, recording))
        self.events = max(self.events, len(slots))
        return placed

    def _recording_of(self, step: Step) -> int | None:
        """One that is made ahead serves one step, since it may not be pending twice."""
        match step:
            case BeginRecording(replay):
                if replay.renews not in self._renewed:
                    self._renewed[replay.renews] = len(self.recordings)
                    self.recordings.append(replay)
                self._open = self._renewed[replay.renews]
            case EndRecording():
                number, self._open = self._open, None
                return number
            case Replay(renewal=Renewal.AHEAD):
                number = len(self.recordings)
                self.recordings.append(step)
                self.ahead += [PlacedStep(s, recording=number) for s in recording_steps(step)]
                return number
            case Replay():
                return self._renewed[step.renews]
        return self._open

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
    """This is where loops are flattened, so that an engine only replays steps."""
    outline = outline_of(replace(script, before=script.flat_before), profiling, idle, _flat)
    layout = Layout(restart=outline.restart, profiled=outline.profiled)
    layout.lanes = list(map(layout.place, outline.lanes))
    layout.prologue, layout.epilogue = map(layout.place, (outline.prologue, outline.epilogue))
    return layout


def _flat(lane: Lane) -> Lane:
    steps = list(_timing_allocations(lane.flat.timed))
    if any(isinstance(step, JumpIfWithin) for step in steps):
        steps = list(_counting_launches(steps))
    return replace(lane.flat, timed=steps)


def _timing_allocations(steps: Sequence[Step]) -> Iterator[Step]:
    """Of the first Alloc and the first Free, in the few samples that ask for it."""
    untimed = dict(TIMED_CALLS)
    for step in steps:
        if name := untimed.pop(type(step), None):
            yield from (MarkIfAsked(f"{name} called"), step, MarkIfAsked(f"{name} returned"))
        else:
            yield step


def _counting_launches(steps: Sequence[Step]) -> Iterator[Step]:
    """A sample that can end early records how many of the user's launches it made."""
    uncounted = 0
    for step in steps:
        if isinstance(step, Jump | JumpIfWithin | Label):
            yield Add(LAUNCH_COUNT, uncounted)
            uncounted = 0
        yield step
        kernels = (call.kernel for call in users_calls(step))
        uncounted += sum(k.launches if isinstance(k, Wrapper) else 1 for k in kernels)
    yield Add(LAUNCH_COUNT, uncounted)


def durations(rows: Array, layout: Layout) -> dict[str, Array]:
    """The parts of each sample, by their columns in `samples/`."""

    def since(first: str, second: str) -> Array:
        difference: Array = rows[:, layout.columns[second]] - rows[:, layout.columns[first]]
        return difference

    parts = {"total_ns": since("start", "stop"), "untimed_ns": np.zeros(len(rows), np.int64)}
    if "begin" in layout.columns:
        parts["untimed_ns"] = since("begin", "end") - parts["total_ns"]
    if "reset" in layout.columns:
        parts["untimed_ns"] += since("resetting", "reset")
    if submitted := [since("start", name) for name in layout.columns if name.startswith(SUBMITTED)]:
        parts["submit_ns"] = np.maximum(np.max(submitted, axis=0), NOT_TAKEN)
    for name in (name for name in TIMED_CALLS.values() if f"{name} called" in layout.columns):
        is_taken = rows[:, layout.columns[f"{name} called"]] > 1  # 1 asks, and a jump may skip it
        spent = since(f"{name} called", f"{name} returned")
        parts[f"{name}_ns"] = np.where(is_taken, spent, NOT_TAKEN)
    if "alloc_ns" in parts:  # each sample has that of the round's first
        parts["first_alloc_ns"] = np.full(len(rows), parts["alloc_ns"][0])
    marks = (name for name in layout.columns if name.startswith(USERS_MARK))
    return parts | {f"{name}_ns": since("start", name) for name in marks}
