"""Replays a script through the bindings, as a Python program would make the calls."""

import functools
import gc
import time
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from runner.backends.base import Action, EventTable
from runner.backends.rig import Rig
from runner.engines.engine import Engine, NoReply, wrong_reply
from runner.errors import Unsupported
from runner.script.layout import Layout, Slotted
from runner.script.steps import HOST_MOVE, WORD_MASK, Array, Op, Step


class PythonEngine(Engine):
    def __init__(self, rig: Rig, layout: Layout) -> None:
        super().__init__(rig, layout)
        self._table = EventTable([None] * layout.events, [0] * layout.width, [])
        self._parts = [
            [action for slotted in part for action in self._actions(slotted)]
            for part in (layout.prologue, layout.sample, layout.epilogue)
        ]

    def _replay(self, rows: Array) -> None:
        (prologue, sample, epilogue), row, held = self._parts, self._table.row, self._table.held
        gc.disable()
        try:
            for action in prologue:
                action()
            for index in range(len(rows)):
                for action in sample:
                    action()
                rows[index] = row
                held.clear()
            for action in epilogue:
                action()
        finally:
            gc.enable()

    def _actions(self, slotted: Slotted) -> list[Action]:
        step, table, column = slotted.step, self._table, slotted.column
        if step.op is Op.MARK:
            row = table.row

            def read_clock() -> None:
                row[column] = perf_counter_ns()

            return [read_clock]
        if step.op is Op.RELEASE:
            return [table.release]
        if step.op < Op.MARK:
            return self.rig.backend.python_actions(slotted, self.rig.operands(step), table)
        if step.op is Op.SLEEP:
            return [functools.partial(time.sleep, step.value / 1e9)]
        if step.op is Op.PAUSE:
            return [functools.partial(_pause, step.value)]
        return [self._memory_action(step)]

    def _memory_action(self, step: Step) -> Action:
        rig, word = self.rig, step.word
        memory: Any = rig.memories[step.buffer]
        words: Callable[[], Array] = functools.partial(getattr, memory, step.place)

        def send() -> None:
            words()[word] = rig.turn = rig.turn + HOST_MOVE & WORD_MASK

        def receive() -> None:
            rig.turn = rig.turn + 1 & WORD_MASK
            if (reply := words()[word]) != rig.turn:
                raise wrong_reply(int(reply), rig.turn)

        def await_reply() -> None:
            view, expected = words().data, rig.turn + 1 & WORD_MASK
            deadline = perf_counter_ns() + (step.limit_ns or 2**62)
            while view[word] != expected:
                if perf_counter_ns() > deadline and view[word] != expected:
                    raise NoReply
            rig.turn = expected

        def fill() -> None:
            memory.view[: len(memory.source)] = memory.source

        def drain() -> None:
            memory.landing[:] = memory.view[: len(memory.landing)]

        actions = {Op.SEND: send, Op.RECEIVE: receive, Op.AWAIT: await_reply}
        actions |= {Op.FILL: fill, Op.DRAIN: drain}
        if step.op not in actions:
            raise Unsupported("a resident kernel is served by engine=native only")
        return actions[step.op]


def _pause(duration_ns: int) -> None:
    deadline = perf_counter_ns() + duration_ns
    while perf_counter_ns() < deadline:
        pass
