"""Closes the gaps in a cell's checks that only a trial on the device can."""

import contextlib
import time

from runner.measuring.host.process import Worker, WorkerLost
from runner.measuring.host.units import Unit
from runner.measuring.records.gaps import Gap, Output, Trial
from runner.measuring.records.measurements import Checks
from runner.measuring.records.requests import Nudge, Try
from runner.planning.cells.identity import canonical, work_settings
from runner.settings.inputs.files import StoredFiles

# A trial that takes this much longer than the whole loop did has hung.
SPARE_S, SLOWER = 2, 3
MOST_NUDGES = 4  # simulations of the loop for one output: each half, up and down
UNTRIED = " That could not be tried on the device, and is only a doubt."
MASKED = (
    "The later steps would hide a small mistake in what {kernel} writes to {name}, or in half of "
    "it, as a clamp or a fill does. Use data that they let through, or check {kernel} by itself."
)


class TrialRunner:
    """Remembers each trial, so that it serves every round, and every way to drive the loop."""

    def __init__(self, inputs: StoredFiles, simulations: str) -> None:
        self.inputs = inputs
        self._simulations = simulations
        self._outcomes: dict[str, dict[Output, Trial | None]] = {}

    def settled(self, unit: Unit, checks: Checks) -> Checks:
        if not (doubts := [gap.trial for gap in checks.gaps if gap.trial]):
            return checks
        work = canonical([unit.driver, work_settings(unit.task.settings)])
        outcomes = self._outcomes.setdefault(work, {})
        while untried := [output for output in doubts if output not in outcomes]:
            outcomes |= self._try(unit, untried)
        writing = {output.kernel for output in doubts if outcomes[output] != Trial.NOTHING_WRITTEN}

        def is_closed(gap: Gap) -> bool:
            if gap.trial and outcomes[gap.trial] == Trial.NOTHING_WRITTEN:  # it may be an input
                return gap.may_be_input and (gap.has_other_outputs or gap.trial.kernel in writing)
            return gap.trial is not None and outcomes[gap.trial] == Trial.NOTICED

        def explained(gap: Gap) -> Gap:
            if gap.trial and outcomes[gap.trial] == Trial.MASKED:
                return Gap(gap.name, MASKED.format(kernel=gap.trial.kernel, name=gap.name))
            is_untried = gap.trial and not outcomes[gap.trial]
            return Gap(gap.name, gap.problem + UNTRIED) if is_untried else gap

        gaps = [explained(gap) for gap in checks.gaps if not is_closed(gap)]
        is_noticed = any(outcomes[output] == Trial.NOTICED for output in doubts)
        return checks.with_gaps(bool(checks.verified) or is_noticed, gaps)

    def _try(self, unit: Unit, outputs: list[Output]) -> dict[Output, Trial | None]:
        """In one worker, for as long as that lasts. None where the loop cannot be tried."""
        task, outcomes = unit.task, dict[Output, Trial | None]()
        inputs = {name: self.inputs[name] for name in task.inputs}
        with Worker(task.env) as worker:
            began, control = time.monotonic(), None
            with contextlib.suppress(WorkerLost):
                worker.ask(unit.opening(self._simulations))
                control = worker.ask(Try(task, None, inputs), task.timeout_s).trial
            if control in (None, Trial.NOTICED):  # which must pass, with nothing thrown away
                return dict.fromkeys(outputs)
            limit_s = SPARE_S + SLOWER * (time.monotonic() - began)
            for output in outputs:
                # This is asked apart, so that a slow simulation cannot pass for a hang.
                if not (noticed := _nudged(worker, output, task.timeout_s)):
                    return outcomes | {output: None}
                try:
                    reply = worker.ask(Try(task, output), limit_s)
                except WorkerLost as lost:  # a crash or a hang would not have gone unnoticed
                    return outcomes | {output: None if lost.is_from_outside else noticed}
                outcomes[output] = noticed if reply.trial == Trial.NOTICED else reply.trial
                if reply.is_tainted:
                    break
        return outcomes


def _nudged(worker: Worker, output: Output, timeout_s: float) -> Trial | None:
    """What it will mean if the device notices the loss of that output. None if NumPy fails."""
    try:
        return worker.ask(Nudge(output), MOST_NUDGES * timeout_s).trial
    except WorkerLost:
        return None
