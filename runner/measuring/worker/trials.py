"""Runs a loop with one kernel's writes thrown away, to see whether its check then fails.

The kernels that follow get data that they were not written for, and may crash or never end. So
this runs in a worker that measures nothing.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from runner import strategies
from runner.backends.base import Backend
from runner.backends.workspace import Workspace
from runner.errors import DriverError
from runner.measuring.engines import engine_for
from runner.measuring.records.gaps import Output, Trial
from runner.measuring.records.requests import Reply
from runner.measuring.worker.measure import script_of, target_of
from runner.measuring.worker.prediction import Prediction
from runner.script.buffers import Call
from runner.script.layout import lay_out
from runner.script.paths import ENDING
from runner.script.script import Lane, Script
from runner.script.steps import (
    Add,
    Compute,
    Copy,
    Fill,
    Finish,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    NoteIndex,
    SetArgument,
    Step,
    users_calls,
)
from runner.settings.arguments.base import ByReference
from runner.settings.schema import Config, Queue

# The stand-ins for a buffer: the one that the kernel gets, and a copy of that from before.
SPARE, BEFORE = "{} thrown away", "{} as it was"
# What an output holds in the place of its poison, which would be a wild index. Either may be right.
FILLERS = (0, 1)


class Trials:
    """One cell's loop as it is written, with its commands one after the other in one queue."""

    def __init__(self, config: Config, backend: Backend) -> None:
        script = script_of(config, target_of(backend))
        self.backend = backend
        self.script = strategies.on_the_device((script.as_written or script).single_pass)
        self.prediction = Prediction(self.script, backend.inputs)
        self._right_ending = 0  # which the first trial finds, with nothing thrown away

    def answer(self, output: Output | None) -> Reply:
        """With None, nothing is thrown away."""
        script, diverted = self._without(output)
        workspace = Workspace(self.backend, script, Queue(), check_signatures=False)
        errors: tuple[type[Exception], ...] = DriverError, *self.backend.errors
        try:
            if any(self._is_noticed(script, workspace, filler) for filler in FILLERS):
                return Reply(trial=Trial.NOTICED)
        except errors:  # as when a kernel reads past a buffer
            return Reply(trial=Trial.NOTICED, is_tainted=True)
        if not output:
            self._right_ending = self.prediction.ending
        for name in diverted:
            after, before = (workspace.read(role.format(name)) for role in (SPARE, BEFORE))
            if after.tobytes() != before.tobytes():
                return Reply(trial=Trial.MISSED)
        return Reply(trial=Trial.NOTHING_WRITTEN)

    def nudge(self, output: Output) -> Reply:
        self.prediction.ending = self._right_ending
        is_masked = self.prediction.hides_mistakes_in(output)
        return Reply(trial=Trial.MASKED if is_masked else Trial.NOTICED)

    def _without(self, output: Output | None) -> tuple[Script, set[str]]:
        """The loop, and the buffers that have stand-ins in it."""
        steps = [*self._steps(output), Finish()]
        diverted = {
            call.buffers[output.argument]
            for call in self.script.calls()
            if output and call.kernel.name == output.kernel
        }
        spares = {
            role.format(name): self.script.buffers[name]
            for name in diverted
            for role in (SPARE, BEFORE)
        }
        return Script({**self.script.buffers, **spares}, [Lane(steps)]), diverted

    def _is_noticed(self, script: Script, workspace: Workspace, filler: int) -> bool:
        for name, buffer in script.buffers.items():
            workspace.reset(name)
            if name in self.prediction.outputs:
                filled = np.zeros(buffer.argument.length, buffer.dtype)
                for part in buffer.argument.parts:
                    part.of(filled)[...] = filler
                workspace.write(name, filled)
        layout = lay_out(script)
        (row,) = engine_for(self.backend.spec, "native")(workspace, layout).run(1)
        ending = row[layout.columns[ENDING]] if script.has_jumps else 0
        return self.prediction.is_refuted(workspace, ending)

    def _steps(self, output: Output | None) -> Iterator[Step]:
        plain: dict[Call, list[Step]] = {}
        for step in self.script.work():
            for call in users_calls(step):
                if call not in plain:
                    plain[call] = list(self._launch(replace(call, shares=None), output))
                yield from plain[call]
            if isinstance(step, HostTransfer):
                yield replace(step, queue=0, event=None, after=(), blocking=True)
            elif isinstance(step, Fill | Copy):
                yield replace(step, queue=0, event=None, after=())
            elif isinstance(step, Jump | JumpIfWithin | Label | Add | Compute | NoteIndex):
                yield step

    def _launch(self, call: Call, output: Output | None) -> Iterator[Step]:
        if output and call.kernel.name == output.kernel:
            name = call.buffers[output.argument]
            buffer = self.script.buffers[name]
            for role in (SPARE, BEFORE) if buffer.argument.passing() == ByReference() else ():
                yield Copy(name, 0, buffer.nbytes, role.format(name), 0)
            call = replace(call, buffers={**call.buffers, output.argument: SPARE.format(name)})
        names = {part.partition(".")[0] for part in call.computed}
        yield from (SetArgument(call, i) for i, a in enumerate(call.kernel.args) if a.name in names)
        yield Launch(call)
