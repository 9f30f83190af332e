"""A cell's round between its set-up and its measurement."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from runner.backends.workspace import Workspace
from runner.measuring.engines.engine import Engine
from runner.measuring.records.measurements import Checks, Costs, DeviceState, Measurement
from runner.measuring.wire import pack
from runner.measuring.worker import sampling, timeline
from runner.measuring.worker.checking import GuardChecker
from runner.measuring.worker.footprint import footprint_of
from runner.measuring.worker.rewrites import AnyChecker, LaterChecker, RewriteChecker
from runner.measuring.worker.sampling import Block, WarmUp
from runner.planning.cells.tasks import Task
from runner.protocols.base import View
from runner.script.layout import durations
from runner.script.paths import LAUNCH_COUNT, UNENDED
from runner.script.script import Script


@dataclass(eq=False)
class OpenRound:
    """A cell that is set up on the device, and ready for its samples."""

    task: Task
    script: Script
    launches: int
    engine: Engine
    checker: AnyChecker
    costs: Costs  # those of the set-up
    programs: list[object]  # which must last, although a later cell may empty the backend's cache
    warm: WarmUp = field(init=False)

    @property
    def workspace(self) -> Workspace:
        return self.engine.workspace

    def warm_up(self) -> WarmUp:
        self.warm = sampling.warm_up(self.engine, self.task)
        return self.warm

    def _footprint(self) -> str | None:
        """Of a user's loop as it is written, to which a rewrite is held. One round's is enough."""
        checker = self.checker.made if isinstance(self.checker, LaterChecker) else self.checker
        if isinstance(checker, GuardChecker):
            return None
        written = checker.reference if isinstance(checker, RewriteChecker) else checker
        is_loop = View.COMMANDS in self.task.protocol.presentation.views
        if not (is_loop and written.workspace.check_signatures):
            return None
        script = written.script.single_pass
        return footprint_of(script, written.workspace, type(self.engine)).as_text()

    def measurement(
        self, block: Block, checks: Checks, device: DeviceState, misleading: Sequence[bool]
    ) -> Measurement:
        """`misleading` is as for `timeline.profile`."""
        engine, layout, spent = self.engine, self.engine.layout, block.spent
        rows = np.concatenate([self.warm.rows, block.rows])
        warmup = len(self.warm.rows) + block.lead_in
        costs = replace(
            self.costs,
            sampling_ns=self.warm.spent.wall_ns + block.rehearsed_ns + spent.wall_ns,
            cpu_us=spent.cpu_ns / (len(block.rows) + block.discarded) / 1000,
            cpu_percent=100 * spent.cpu_ns / spent.wall_ns,
            thread_cpu_percent=100 * spent.thread_cpu_ns / spent.wall_ns,
            slices=block.slices,
            relaunches=engine.kernel_starts - 1 if engine.kernel_starts else None,
        )
        samples = {name: pack(values) for name, values in durations(rows, layout).items()}
        backend = self.workspace.backend
        profile = timeline.profile(rows, warmup, self.script, layout, backend, misleading)
        checks = replace(checks, footprint=self._footprint())
        measured = Measurement(self.launches, warmup, samples, costs, checks, device, profile)
        if not self.script.has_jumps:
            return measured
        counts = rows[:, layout.columns[LAUNCH_COUNT]]
        usual = statistics.median_low(counts[warmup:].tolist())
        unended = 100 * float(np.mean(rows[warmup:, layout.columns[UNENDED]] > 0))
        checks = replace(checks, unended_percent=unended)
        return replace(measured, launches=usual, launch_counts=pack(counts), checks=checks)
