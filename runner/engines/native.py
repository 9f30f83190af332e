"""Hands a script to loop.c as raw handles and function addresses."""

import ctypes
import dataclasses
from collections.abc import Sequence
from ctypes import c_int, c_int32, c_int64, c_void_p
from typing import Any

from runner.backends.objects import BoundKernel, Memory
from runner.backends.workspace import Workspace
from runner.engines.engine import Abandoned, Engine, NoReply, wrong_reply
from runner.engines.structures import (
    NONE,
    CLane,
    CLaunch,
    CMeeting,
    CMemory,
    CStep,
    Outcome,
    load_loop,
    load_steps,
    names_in,
)
from runner.errors import DriverError
from runner.script.buffers import Array, Call
from runner.script.layout import Layout, PlacedStep
from runner.script.steps import (
    TOKEN_STEP,
    CopyFromView,
    CopyToView,
    DriverStep,
    Gate,
    Launch,
    Replay,
    Transfer,
    WordStep,
)

# Fields that a step's class and `struct step` have under the same name.
NUMBERS = {"count", "blocking", "flags", "skip", "alive_index", "value", "nanoseconds", "limit_ns"}


def _array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


class NativeEngine(Engine):
    """Runs a script with no Python between a block's first step and its last."""

    def __init__(self, workspace: Workspace, layout: Layout) -> None:
        super().__init__(workspace, layout)
        self._loop = load_loop()
        # Steps hold the addresses of these.
        self._launches: dict[Call, CLaunch] = {}
        self._memories: dict[str, CMemory] = {}
        self._prologue, self._epilogue, *self._steps = (
            _array(CStep, [self._step(placed) for placed in part])
            for part in (layout.prologue, layout.epilogue, *layout.lanes)
        )
        self._meeting = CMeeting(lanes=len(layout.lanes))
        self._lanes = [self._lane() for _ in layout.lanes]

    def _lane(self) -> CLane:
        backend, layout = self.workspace.backend, self.layout
        table = load_steps(backend.spec.name)
        parts = layout.prologue, layout.epilogue, *layout.lanes
        longest_wait_list = max(len(placed.after) for part in parts for placed in part)
        lane = CLane(
            backend=ctypes.pointer(table),
            calls=_array(c_void_p, [backend.address_of(n) for n in names_in(table.call_names)]),
            state=(c_int64 * (table.state_bytes // ctypes.sizeof(c_int64) + 1))(),
            events=(c_void_p * layout.events)(),
            event_count=layout.events,
            wait_list=(c_void_p * longest_wait_list)(),
            meeting=ctypes.pointer(self._meeting),
            token_step=TOKEN_STEP,
        )
        if table.prepare:
            table.prepare(ctypes.addressof(lane))
        return lane

    def _step(self, placed: PlacedStep) -> CStep:
        step, workspace = placed.step, self.workspace
        numbers = {f.name: getattr(step, f.name) for f in dataclasses.fields(step)}
        made = CStep(
            op=self._loop.ops[type(step).__name__],
            column=placed.column,
            event=NONE if placed.event is None else placed.event,
            after=_array(c_int32, placed.after),
            after_count=len(placed.after),
            **{name: NONE if n is None else n for name, n in numbers.items() if name in NUMBERS},
        )
        if isinstance(step, DriverStep):
            made.queue = workspace.queues[step.queue].handle
        match step:
            case Launch():
                made.launch = self._launch(step.call)
            case Replay():
                made.handle = workspace.recording(step)
            case Gate():
                made.handle = workspace.backend.context_handle()
            case Transfer() | CopyToView() | CopyFromView():
                made.memory = self._memory(step.buffer)
            case WordStep(word):
                place = getattr(CMemory, word.place.name.lower())
                made.place, made.index = self._memory(word.buffer) + place.offset, word.index
        return made

    def _launch(self, call: Call) -> int:
        if call not in self._launches:
            self._launches[call] = _described_launch(self.workspace.kernel(call))
        return ctypes.addressof(self._launches[call])

    def _memory(self, buffer: str) -> int:
        if buffer not in self._memories:
            self._memories[buffer] = _described_memory(self.workspace.memories[buffer])
        return ctypes.addressof(self._memories[buffer])

    def _replay(self, rows: Array) -> None:
        first = self._lanes[0]
        first.token, first.relaunches = self.workspace.token, 0
        self._call(first, self._prologue, rows, 1)
        try:
            self._run_lanes(rows)
        except NoReply:
            self._call(first, self._epilogue, rows, 1)
            raise
        self._call(first, self._epilogue, rows, 1)
        self.workspace.token, self.kernel_starts = first.token, first.relaunches

    def _run_lane(self, lane: int, rows: Array) -> None:
        self._call(self._lanes[lane], self._steps[lane], rows, len(rows))

    def _abandon(self) -> None:
        self._meeting.is_abandoned = True

    def _call(self, lane: CLane, steps: Any, rows: Array, samples: int) -> None:
        restart, width = self.layout.restart, self.layout.width
        outcome = self._loop.replay(
            ctypes.byref(lane), steps, len(steps), restart, rows.ctypes.data, width, samples
        )
        if outcome == Outcome.WRONG_REPLY:
            raise wrong_reply(lane.reply, lane.token)
        if outcome in (Outcome.NO_REPLY, Outcome.KERNEL_LEFT):
            raise NoReply
        if outcome == Outcome.ABANDONED:
            raise Abandoned
        if outcome != Outcome.DONE:
            name = list(self._loop.ops)[steps[lane.failed_step].op].lower()
            raise DriverError(f"{name} failed: {self.workspace.backend.error_name(outcome)}")


def _described_launch(kernel: BoundKernel) -> CLaunch:
    return CLaunch(
        kernel=kernel.handle,
        dimensions=len(kernel.global_size),
        global_size=kernel.global_size,
        local_size=kernel.local_size,
        argument_count=len(kernel.raw_arguments),
        arguments=_array(c_void_p, [address for address, _ in kernel.raw_arguments]),
        argument_types=_array(c_int, [code for _, code in kernel.raw_arguments]),
    )


def _described_memory(memory: Memory) -> CMemory:
    def address(array: Array | None) -> int | None:
        return None if array is None else array.ctypes.data

    return CMemory(
        outgoing=address(memory.outgoing),
        incoming=address(memory.incoming),
        view=address(memory.view),
        handle=memory.handle,
        bytes=memory.nbytes,
        is_pointer=memory.is_pointer,
    )
