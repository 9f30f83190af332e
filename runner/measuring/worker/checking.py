"""Decides which checks a cell gets, and runs them around its timed samples."""

from dataclasses import replace

from runner.backends.workspace import Workspace
from runner.measuring.engines.engine import Engine
from runner.measuring.records.measurements import Checks
from runner.measuring.worker import counting, used_data
from runner.measuring.worker.coverage import Coverage
from runner.measuring.worker.prediction import Prediction, poison, run_from_fresh_data
from runner.script import state
from runner.script.script import Outcome, Script
from runner.settings.schema import Config


class GuardChecker:
    """For a cell that does only a part of the work, and so has no results to compare."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def poison_outputs(self) -> None:
        """Nothing will look at them."""

    def check(self, samples: int) -> Checks:
        self.workspace.check_guards()
        return Checks()


class Checker:
    """Holds one round's work to what its script and its kernels claim. Raises WrongResult."""

    def __init__(
        self,
        config: Config,
        script: Script,
        launches: int,
        workspace: Workspace,
        engine_type: type[Engine],
    ) -> None:
        self.config = config
        self.script = script
        self.launches = launches
        self.workspace = workspace
        self.engine_type = engine_type
        self._runs_kernels = self.workspace.backend.spec.runs_kernels
        # Of the timed samples themselves, where each of them leaves the same results.
        self._prediction: Prediction | None = None

    def poison_outputs(self) -> None:
        """For just before the timed samples, so that what warm-up wrote cannot pass for theirs."""
        script = self.script
        if self._runs_kernels and not script.check and state.is_repeatable(script):
            self._prediction = Prediction(script, self.workspace.backend.inputs)
        for name in self._prediction.outputs if self._prediction else script.outputs:
            poison(self.workspace, name)

    def check(self, samples: int) -> Checks:
        """What the samples left is looked at first, since the later checks launch again."""
        script, workspace = self.script, self.workspace
        workspace.check_guards()
        if script.check:
            script.check(Outcome(samples, workspace.tokens[0], workspace.read, workspace.incoming))
            if not script.once:  # it ran no kernel of the user's
                return Checks(verified=True)
        checks = self.check_work()
        if self._runs_kernels and self.launches and not script.check:
            in_order = self.config.queue.name == "in_order"
            counting.check_count(script, self.launches, in_order, workspace, self.engine_type)
        return checks

    def check_work(self) -> Checks:
        """The kernels' results, and whether they have used up their data."""
        script, workspace, prediction = self.script, self.workspace, self._prediction
        if prediction:
            prediction.compare(workspace)
        # Before the data is used again.
        checks = (
            Coverage(prediction, workspace).checks() if prediction and not script.reset else None
        )
        contrast = self._used_data()
        if self._runs_kernels and checks is None:  # a reset has overwritten the poison
            prediction = run_from_fresh_data(script.single_pass, workspace, self.engine_type)
            prediction.compare(workspace)
            checks = Coverage(prediction, workspace).checks()
        checks = checks or Checks()
        if script.check:  # which is of the buffer that carries the token
            checks = replace(checks, verified=True)
        return replace(checks, fresh_us=contrast.fresh_us, used_us=contrast.used_us)

    def _used_data(self) -> Checks:
        # A reset comes before each sample, but not between the launches of a batch.
        calls = (call for call in self.script.calls() if not call.helper)
        bindings = {tuple(call.buffers.values()) for call in calls}
        is_batch = self.script.once and self.launches > len(bindings)
        if self.config.reset and not is_batch:
            return Checks()
        contrast = used_data.contrast(self.script, self.workspace, self.engine_type)
        return (
            Checks(fresh_us=contrast.fresh_us, used_us=contrast.used_us) if contrast else Checks()
        )
