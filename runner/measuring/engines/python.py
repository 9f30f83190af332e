"""Replays a script through the bindings, as a Python program would make the calls."""

import functools
import gc
import itertools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np

from runner.backends.actions import LOOK_AGAIN_S, Action, LaneState
from runner.backends.objects import Memory
from runner.backends.workspace import Workspace
from runner.errors import Unsupported
from runner.measuring.engines.engine import Abandoned, Engine, NoReply, check_reply, wrong_reply
from runner.measuring.engines.structures import load_loop
from runner.script.arithmetic import in_numpy
from runner.script.buffers import Array
from runner.script.layout import Layout, PlacedStep
from runner.script.round_trips import (
    TOKEN_STEP,
    WORD_MASK,
    Await,
    CheckReply,
    NextRequest,
    Produce,
    Receive,
    Send,
    WordStep,
)
from runner.script.steps import (
    Add,
    AddRead,
    Compute,
    CopyToView,
    DriverStep,
    HostCopy,
    HostTask,
    Jump,
    JumpIfWithin,
    Mark,
    Meet,
    NoteIndex,
    Pause,
    Release,
    Sleep,
    Supply,
)


class _Block(NamedTuple):
    """Steps with no jump between them."""

    actions: list[Action]
    following: Callable[[], int | None]  # the next block, if any


class PythonEngine(Engine):
    """Runs a script as a list of prepared calls, so that it costs what a tight loop would."""

    def __init__(self, workspace: Workspace, layout: Layout) -> None:
        super().__init__(workspace, layout)
        self._barrier = threading.Barrier(len(layout.lanes))
        row = [0] * layout.width
        self._states = [
            LaneState(number, [None] * layout.events, row, [])
            for number in range(len(layout.lanes))
        ]
        for action in self._prepared(layout.ahead, self._states[0]):
            action()
        self._lanes = list(map(self._blocks, layout.lanes, self._states))
        self._prologue = self._prepared(layout.prologue, self._states[0])
        self._epilogue = self._prepared(layout.epilogue, self._states[0])

    def _replay(self, rows: Array) -> None:
        gc.disable()
        try:
            for action in self._prologue:
                action()
            with np.errstate(all="ignore"):  # as in C
                self._run_lanes(rows)
            for action in self._epilogue:
                action()
        finally:
            gc.enable()

    def _run_lane(self, lane: int, rows: Array) -> None:
        blocks, row, held = self._lanes[lane], self._states[lane].row, self._states[lane].held
        for index in range(len(rows)):
            place: int | None = 0
            while place is not None:
                actions, following = blocks[place]
                for action in actions:
                    action()
                place = following()
            if lane == 0:  # the others wait for it before they write again
                rows[index] = row
                row[:] = [0] * len(row)
            held.clear()

    def _abandon(self) -> None:
        self._barrier.abort()

    def _meet(self) -> None:
        try:
            self._barrier.wait()
        except threading.BrokenBarrierError:
            raise Abandoned from None

    def _blocks(self, steps: list[PlacedStep], lane: LaneState) -> dict[int, _Block]:
        """By the place of each one's first step."""
        jumps = {i: p for i, p in enumerate(steps) if isinstance(p.step, Jump | JumpIfWithin)}
        starts = sorted({0, *(i + 1 + skip for i, p in jumps.items() for skip in (0, p.skip))})
        blocks = {}
        for start, stop in itertools.pairwise([*starts, len(steps)]):
            actions = self._prepared(steps[start:stop], lane)
            blocks[start] = _Block(actions, self._following(steps, stop))
        return blocks

    def _following(self, steps: list[PlacedStep], stop: int) -> Callable[[], int | None]:
        last, target = steps[stop - 1].step, stop + steps[stop - 1].skip
        if isinstance(last, JumpIfWithin):
            tested, low, high = self.workspace.tested(last), last.low, last.high
            return lambda: target if low <= tested.item(0) <= high else stop
        return lambda: target if target < len(steps) else None

    def _prepared(self, steps: list[PlacedStep], lane: LaneState) -> list[Action]:
        return [action for placed in steps for action in self._actions(placed, lane)]

    def _actions(self, placed: PlacedStep, lane: LaneState) -> list[Action]:
        workspace, row, column = self.workspace, lane.row, placed.column

        def read_clock() -> None:
            row[column] = perf_counter_ns()

        match placed.step:
            case Mark():
                return [read_clock]
            case AddRead(value=factor, buffer=name, index=index):
                words = workspace.incoming(name)
                return [lambda: _add(row, column, factor * words.item(index))]
            case Add(value=amount):
                return [functools.partial(_add, row, column, amount)]
            case Jump() | JumpIfWithin():  # each ends a block
                return []
            case Meet():
                return [self._meet]
            case Release():
                return [lane.release]
            case HostTask():
                operands = replace(workspace.operands(placed), task=load_loop().spin_for)
                return workspace.backend.python_actions(placed, operands, lane)
            case DriverStep():
                operands = workspace.operands(placed)
                if placed.recording is not None:
                    operands = replace(
                        operands, recording=self.recordings[placed.recording].binding
                    )
                return workspace.backend.python_actions(placed, operands, lane)
            case Compute(name, term):
                result, value = (
                    workspace.scalar(name),
                    in_numpy(term, workspace.scalar, workspace.incoming),
                )
                return [lambda: result.fill(value())]
            case NoteIndex(name, index):
                return [functools.partial(workspace.scalar(name).fill, index)]
            case Supply(call, part):
                place, scalar = workspace.value(call, part), workspace.scalar(call.computed[part])
                return [functools.partial(np.copyto, place, scalar, "unsafe")]
            case Sleep(nanoseconds):
                return [functools.partial(time.sleep, nanoseconds / 1e9)]
            case Pause(nanoseconds):
                return [functools.partial(_pause, nanoseconds)]
            case HostCopy() as step if (host := workspace.host_bytes(step)) is not None:
                copy = _copy_to_view if isinstance(step, CopyToView) else _copy_from_view
                return [functools.partial(copy, workspace.memories[step.buffer], step.offset, host)]
            case NextRequest():
                return [self._next_request]
            case Produce(name):
                outgoing = workspace.varied_bytes(name)
                return [functools.partial(self._produce, outgoing, workspace.versions(name))]
            case CheckReply(name) if name in workspace.replies:
                return [lambda: check_reply(workspace, name, workspace.requests)]
            case CheckReply():
                return []
            case Send() | Receive() | Await() as step:
                return [self._token_action(step, lane.number)]
            case WordStep():
                raise Unsupported("a kernel with a mailbox is served by engine=native only")
        raise NotImplementedError(type(placed.step).__name__)

    def _next_request(self) -> None:
        self.workspace.requests += 1

    def _produce(self, outgoing: Array, versions: Array) -> None:
        outgoing[:] = versions[(self.workspace.requests - 1) % len(versions)]

    def _token_action(self, step: WordStep, lane: int) -> Action:
        workspace, word, index = self.workspace, step.word, step.word.index
        tokens = workspace.tokens
        # Looked up each time, since a map may move the view.
        memory, place = workspace.memories[word.buffer], word.place.name.lower()
        words: Callable[[], Array] = functools.partial(getattr, memory, place)
        limit_ns = (isinstance(step, Await) and step.limit_ns) or math.inf

        look_again_ns = min(LOOK_AGAIN_S * 1e9, limit_ns)

        def send() -> None:
            words()[index] = tokens[lane] = tokens[lane] + TOKEN_STEP & WORD_MASK

        def receive() -> None:
            tokens[lane] = tokens[lane] + 1 & WORD_MASK
            if (reply := words()[index]) != tokens[lane]:
                raise wrong_reply(int(reply), tokens[lane])

        def await_reply() -> None:
            view, expected = words().data, tokens[lane] + 1 & WORD_MASK
            began, waited_ns = perf_counter_ns(), look_again_ns
            while view[index] != expected:
                if perf_counter_ns() - began > waited_ns and view[index] != expected:
                    workspace.backend.check_for_failure(workspace.queues)
                    if waited_ns > limit_ns:
                        raise NoReply
                    waited_ns += look_again_ns
            tokens[lane] = expected

        return {Send: send, Receive: receive, Await: await_reply}[type(step)]


def _add(row: list[int], column: int, value: int) -> None:
    row[column] += value


def _copy_to_view(memory: Memory, offset: int, host: Array) -> None:
    memory.window(offset, host.size)[:] = host


def _copy_from_view(memory: Memory, offset: int, host: Array) -> None:
    host[:] = memory.window(offset, host.size)


def _pause(duration_ns: int) -> None:
    deadline = perf_counter_ns() + duration_ns
    while perf_counter_ns() < deadline:
        pass
