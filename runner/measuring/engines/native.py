"""Hands a script to loop.c as raw handles and function addresses."""

import ctypes
import functools
import os
from collections.abc import Sequence
from ctypes import c_int, c_int32, c_int64, c_void_p
from typing import Any

from runner.backends.base import Backend
from runner.backends.objects import BoundKernel, Memory
from runner.backends.workspace import Workspace
from runner.errors import DriverError, WrongResult
from runner.measuring.engines.computing import Statements
from runner.measuring.engines.engine import Abandoned, Engine, NoReply, check_reply, wrong_reply
from runner.measuring.engines.structures import (
    NONE,
    CBackend,
    CComparison,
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
from runner.script.buffers import Array, Call
from runner.script.layout import Layout, PlacedStep
from runner.script.requests import Expectation
from runner.script.round_trips import TOKEN_STEP, CheckReply, Gather, Post, Produce, WordStep
from runner.script.steps import (
    AddRead,
    Allocation,
    Compute,
    Copy,
    DriverStep,
    Fill,
    Gate,
    HostCopy,
    HostTask,
    JumpIfWithin,
    Launch,
    NoteIndex,
    Prefetch,
    SetArgument,
    Supply,
    Transfer,
)

C_NUMBERS = c_int32, c_int64, ctypes.c_size_t, ctypes.c_double
# A step's field reaches C if `struct step` has a number of its name. Its event is the layout's.
NUMBERS = {name for name, kind, *_ in CStep._fields_ if kind in C_NUMBERS} - {"event"}
# A lane that waits for another gives up its core after some microseconds if the other may need it.
# Otherwise it holds on for about a millisecond, since a yield would lengthen the sample.
SHORT_SPIN, LONG_SPIN = 2**12, 2**21


def _array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


@functools.lru_cache(maxsize=1)  # each cell has several engines
def _addresses(backend: Backend, names: tuple[str, ...]) -> list[int | None]:
    return [backend.address_of(name) for name in names]


class NativeEngine(Engine):
    """Runs a script with no Python between a block's first step and its last."""

    def __init__(self, workspace: Workspace, layout: Layout) -> None:
        super().__init__(workspace, layout)
        self._loop = load_loop()
        # Steps hold the addresses of these.
        self._launches: dict[Call, CLaunch] = {}
        self._memories: dict[str, CMemory] = {}
        self._statements: dict[Compute, Statements] = {}
        self._expected: list[tuple[Expectation, Any]] = []
        ahead, self._prologue, self._epilogue, *self._steps = (
            _array(CStep, [self._step(placed) for placed in part])
            for part in (layout.ahead, layout.prologue, layout.epilogue, *layout.lanes)
        )
        self._meeting = CMeeting(lanes=len(layout.lanes))
        has_spare_core = len(layout.lanes) < len(os.sched_getaffinity(0))
        self._meeting.spins_before_yielding = LONG_SPIN if has_spare_core else SHORT_SPIN
        self._lanes = [self._lane() for _ in layout.lanes]
        self._call(self._lanes[0], ahead, layout.blank_rows(1), 1)

    def _lane(self) -> CLane:
        backend, layout = self.workspace.backend, self.layout
        address = backend.own_steps()
        table = CBackend.from_address(address) if address else load_steps(backend.spec.name)
        parts = layout.prologue, layout.epilogue, *layout.lanes
        longest_wait_list = max(len(placed.after) for part in parts for placed in part)
        lane = CLane(
            backend=ctypes.pointer(table),
            calls=_array(c_void_p, _addresses(backend, tuple(names_in(table.call_names)))),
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
        numbers = {name: n for name, n in vars(step).items() if name in NUMBERS and n is not None}
        made = CStep(
            op=self._loop.ops[type(step).__name__],
            column=placed.column,
            event=NONE if placed.event is None else placed.event,
            after=_array(c_int32, placed.after) if placed.after else None,
            after_count=len(placed.after),
            **{"skip": placed.skip, "alive_index": NONE} | numbers,
        )
        match step:
            case DriverStep():
                self._add_operands(made, step)
                made.own_event = (event := workspace.event(placed)) and event.handle
                if placed.recording is not None:
                    made.handle = self.recordings[placed.recording].handle
            case HostCopy():
                made.memory = self._memory(step.buffer)
                _point_at(made, workspace.host_bytes(step))
            case Produce(name):
                _point_at(made, workspace.varied_bytes(name))
                made.versions = workspace.versions(name).ctypes.data
            case CheckReply(name) if expected := workspace.replies.get(name):
                _point_at(made, workspace.incoming(name))
                self._expected.append((expected, listed := _described_comparisons(expected)))
                made.versions, made.comparisons = expected.due.ctypes.data, ctypes.addressof(listed)
                made.count = len(listed)
            case Post(word, transfer) | Gather(word, transfer):
                made.place, made.index = self._memory(word.buffer) + CMemory.view.offset, word.index
                _point_at(made, workspace.host_bytes(transfer) if transfer else None)
            case WordStep(word):
                place = getattr(CMemory, word.place.name.lower())
                made.place, made.index = self._memory(word.buffer) + place.offset, word.index
            case AddRead(buffer=name):
                _point_at(made, workspace.incoming(name))
            case JumpIfWithin():
                _point_at_number(made, workspace.tested(step))
            case NoteIndex(name):
                _point_at_number(made, workspace.scalar(name))
            case Supply(call, part):
                _point_at_number(made, workspace.value(call, part))
                made.arithmetic = workspace.scalar(call.computed[part]).ctypes.data
            case Compute():
                if step not in self._statements:
                    self._statements[step] = Statements(step, workspace.scalar, workspace.incoming)
                listed = self._statements[step].array
                made.arithmetic, made.count = ctypes.addressof(listed), len(listed)
        return made

    def _add_operands(self, made: CStep, step: DriverStep) -> None:
        workspace = self.workspace
        made.queue = workspace.queues[step.queue].handle
        if isinstance(step, Gate | Prefetch):
            made.handle = workspace.backend.handle_for(step)
        if isinstance(step, Launch | SetArgument):
            made.launch = self._launch(step.call)
            if isinstance(step, SetArgument) and (name := workspace.newly_allocated(step)):
                made.memory = self._memory(name)
                made.index = workspace.backend.place_of_argument(step.call.kernel, step.index)
        elif isinstance(step, HostTask):
            made.task = self._loop.spin_for
        elif isinstance(step, Transfer | Fill | Copy | Allocation):
            made.memory = self._memory(step.buffer)
            made.target = self._memory(step.target) if isinstance(step, Copy) else None
            if (host := workspace.host_bytes(step)) is not None:
                made.host, made.host_bytes = host.ctypes.data, host.size
                made.nbytes = made.nbytes or host.size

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
        first.relaunches, first.requests = 0, self.workspace.requests
        for lane, token in zip(self._lanes, self.workspace.tokens, strict=False):
            lane.token = token
        self._call(first, self._prologue, rows, 1)
        try:
            self._run_lanes(rows)
        except WrongResult:  # a kernel that stays must be told to leave
            self._call(first, self._epilogue, rows, 1)
            raise
        self._call(first, self._epilogue, rows, 1)
        self.workspace.tokens[: len(self._lanes)] = [lane.token for lane in self._lanes]
        self.workspace.requests, self.kernel_starts = first.requests, first.relaunches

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
        if outcome == Outcome.REPLY_DIFFERS:
            for name in self.workspace.replies:
                check_reply(self.workspace, name, lane.requests)
            raise WrongResult("a reply was stale, and came right only after it had been read")
        if outcome in (Outcome.NO_REPLY, Outcome.KERNEL_LEFT):
            raise NoReply
        if outcome == Outcome.ABANDONED:
            raise Abandoned
        if outcome != Outcome.DONE:
            name = list(self._loop.ops)[steps[lane.failed_step].op].lower()
            raise DriverError(f"{name} failed: {self.workspace.backend.error_name(outcome)}")


def _point_at(made: CStep, host: Array | None) -> None:
    if host is not None:
        made.host, made.nbytes = host.ctypes.data, host.nbytes


def _point_at_number(made: CStep, numbers: Array) -> None:
    made.host, made.number_type = numbers.ctypes.data, ord(numbers.dtype.char)


def _described_comparisons(expected: Expectation) -> Any:
    described = [
        CComparison(
            mask=how.mask.ctypes.data,
            start=how.start,
            count=len(how.mask),
            size=how.dtype.itemsize,
            kind=ord(how.dtype.kind),
            rtol=how.rtol,
            atol=how.atol,
            period=how.period,
        )
        for how in expected.comparisons
    ]
    return _array(CComparison, described)


def _described_launch(kernel: BoundKernel) -> CLaunch:
    return CLaunch(
        kernel=kernel.handle,
        dimensions=len(kernel.global_size),
        global_size=kernel.global_size,
        local_size=kernel.local_size,
        global_offset=_array(ctypes.c_size_t, kernel.global_offset)
        if kernel.global_offset
        else None,
        local_bytes=kernel.local_bytes,
        starts_early=kernel.starts_early,
        argument_count=len(kernel.arguments),
        arguments=_array(c_void_p, [argument.address for argument in kernel.arguments]),
        argument_types=_array(c_int, [argument.code for argument in kernel.arguments]),
    )


def _described_memory(memory: Memory) -> CMemory:
    def address(array: Array | None) -> int | None:
        return None if array is None else array.ctypes.data

    recipe = memory.recipe
    return CMemory(
        outgoing=address(memory.outgoing),
        incoming=address(memory.incoming),
        view=address(memory.view),
        handle=memory.handle,
        bytes=memory.nbytes,
        is_pointer=memory.is_pointer,
        code=memory.code,
        owner=recipe and recipe.owner,
        source=recipe and recipe.source,
        flags=recipe.flags if recipe else 0,
        region=(*memory.region, 1, 1)[:3] if memory.region else (),
    )
