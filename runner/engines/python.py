"""Replays a script through the bindings, as a Python program would make the calls."""

import functools
import gc
import math
import threading
import time
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from runner.backends.actions import Action, LaneState
from runner.backends.workspace import Workspace
from runner.engines.engine import Abandoned, Engine, NoReply, wrong_reply
from runner.errors import Unsupported
from runner.script.buffers import Array
from runner.script.layout import Layout, PlacedStep
from runner.script.steps import (
    TOKEN_STEP,
    WORD_MASK,
    Await,
    CopyFromView,
    CopyToView,
    DriverStep,
    Mark,
    Meet,
    Pause,
    Receive,
    Release,
    Send,
    Sleep,
    WordStep,
)


class PythonEngine(Engine):
    """Runs a script as a list of prepared calls, so that it costs what a tight loop would."""

    def __init__(self, workspace: Workspace, layout: Layout) -> None:
        super().__init__(workspace, layout)
        self._barrier = threading.Barrier(len(layout.lanes))
        row = [0] * layout.width
        self._states = [LaneState([None] * layout.events, row, []) for _ in layout.lanes]
        self._lanes = list(map(self._prepared, layout.lanes, self._states))
        self._prologue = self._prepared(layout.prologue, self._states[0])
        self._epilogue = self._prepared(layout.epilogue, self._states[0])

    def _replay(self, rows: Array) -> None:
        gc.disable()
        try:
            for action in self._prologue:
                action()
            self._run_lanes(rows)
            for action in self._epilogue:
                action()
        finally:
            gc.enable()

    def _run_lane(self, lane: int, rows: Array) -> None:
        actions, row, held = self._lanes[lane], self._states[lane].row, self._states[lane].held
        for index in range(len(rows)):
            for action in actions:
                action()
            if lane == 0:  # the others wait for it before they write again
                rows[index] = row
            held.clear()

    def _abandon(self) -> None:
        self._barrier.abort()

    def _meet(self) -> None:
        try:
            self._barrier.wait()
        except threading.BrokenBarrierError:
            raise Abandoned from None

    def _prepared(self, steps: list[PlacedStep], lane: LaneState) -> list[Action]:
        return [action for placed in steps for action in self._actions(placed, lane)]

    def _actions(self, placed: PlacedStep, lane: LaneState) -> list[Action]:
        workspace, row, column = self.workspace, lane.row, placed.column

        def read_clock() -> None:
            row[column] = perf_counter_ns()

        match placed.step:
            case Mark():
                return [read_clock]
            case Meet():
                return [self._meet]
            case Release():
                return [lane.release]
            case DriverStep() as step:
                return workspace.backend.python_actions(placed, workspace.operands(step), lane)
            case Sleep(nanoseconds):
                return [functools.partial(time.sleep, nanoseconds / 1e9)]
            case Pause(nanoseconds):
                return [functools.partial(_pause, nanoseconds)]
            case CopyToView(buffer):
                return [functools.partial(_copy_to_view, workspace.memories[buffer])]
            case CopyFromView(buffer):
                return [functools.partial(_copy_from_view, workspace.memories[buffer])]
            case Send() | Receive() | Await() as step:
                return [self._token_action(step)]
        raise Unsupported("a resident kernel is served by engine=native only")

    def _token_action(self, step: WordStep) -> Action:
        workspace, word, index = self.workspace, step.word, step.word.index
        # Looked up each time, since a map may move the view.
        memory, place = workspace.memories[word.buffer], word.place.name.lower()
        words: Callable[[], Array] = functools.partial(getattr, memory, place)
        limit_ns = (isinstance(step, Await) and step.limit_ns) or math.inf

        def send() -> None:
            words()[index] = workspace.token = workspace.token + TOKEN_STEP & WORD_MASK

        def receive() -> None:
            workspace.token = workspace.token + 1 & WORD_MASK
            if (reply := words()[index]) != workspace.token:
                raise wrong_reply(int(reply), workspace.token)

        def await_reply() -> None:
            view, expected = words().data, workspace.token + 1 & WORD_MASK
            deadline = perf_counter_ns() + limit_ns
            while view[index] != expected:
                if perf_counter_ns() > deadline and view[index] != expected:
                    raise NoReply
            workspace.token = expected

        return {Send: send, Receive: receive, Await: await_reply}[type(step)]


def _copy_to_view(memory: Any) -> None:
    memory.view[: len(memory.outgoing)] = memory.outgoing


def _copy_from_view(memory: Any) -> None:
    memory.incoming[:] = memory.view[: len(memory.incoming)]


def _pause(duration_ns: int) -> None:
    deadline = perf_counter_ns() + duration_ns
    while perf_counter_ns() < deadline:
        pass
