"""Holds what the device left to the simulation, and to what the script says of its end."""

import functools
from collections.abc import Iterator

import numpy as np

from runner.backends.workspace import Workspace
from runner.errors import KernelError, WrongResult
from runner.measuring.engines.engine import Engine
from runner.measuring.records.gaps import Output
from runner.measuring.records.phases import Phase, within_a_worker
from runner.measuring.worker.comparing import poisoned
from runner.measuring.worker.evidence import (
    Fault,
    Result,
    expects_infinity,
    fault_in,
    is_flag,
    shared_fault,
)
from runner.measuring.worker.faulty import IdleSimulation, NudgedSimulation
from runner.measuring.worker.kept_simulations import SHELF, Simulated
from runner.measuring.worker.model import Model, Region
from runner.measuring.worker.simulation import Simulation
from runner.programs.sources import may_vary, users_kernels
from runner.script import data, state
from runner.script.buffers import Array, Buffer
from runner.script.layout import lay_out
from runner.script.paths import ENDING
from runner.script.requests import Comparison
from runner.script.script import Script
from runner.script.steps import Copy, Read
from runner.settings.inputs.files import StoredFiles

ON_THE_HOST, AT_THE_END = "the host's copy of {}", "at the end, buffer {}"


class Prediction:
    """What one sample should leave in the buffers, if they start with their initial data."""

    def __init__(self, script: Script, inputs: StoredFiles) -> None:
        self.script = script
        self.inputs = inputs
        self.ending = 0  # which of the script's the sample came to
        with within_a_worker(Phase.SIMULATE):
            simulated = SHELF.simulated(script, "steps", self._simulate)
        self.outputs, self._faults = simulated.outputs, simulated.faults
        self.models, self.fetched = simulated.models, simulated.fetched

    def _simulate(self) -> Simulated:
        simulation = Simulation(self.script, self.inputs)
        results = simulation.last_results.items()
        faults = {key: fault_in(last, self.expects_infinity) for key, last in results if last}
        return Simulated(simulation.models, simulation.fetched, simulation.outputs, faults)

    @property
    def finals(self) -> dict[str, Model]:
        return self.finals_after(self.ending)

    def finals_after(self, number: int) -> dict[str, Model]:
        """What the script itself says that buffers end with, by the names that they start with."""
        ending = self.script.endings[number]
        return {ending.get(name, name): model for name, model in self._finals.items()}

    @functools.cached_property
    def _finals(self) -> dict[str, Model]:
        def work_out() -> Simulated:
            return Simulated({name: self._final(b) for name, b in self.script.finals.items()})

        if not self.script.finals:
            return {}
        with within_a_worker(Phase.SIMULATE):
            return SHELF.simulated(self.script, "finals", work_out).models

    def _final(self, buffer: Buffer) -> Model:
        argument, buffers = buffer.argument, self.script.buffers
        model, region = Model(np.zeros(argument.length, argument.dtype)), Region(0, argument)
        for part in argument.parts:
            values = None
            if formula := argument.expect_of(part):
                arrays: dict[str, Array] = {}
                named = {name.partition(".")[0] for name in data.names_in(formula)}
                for name in named & buffers.keys():
                    initial = data.initial_data(buffers[name], self.inputs)
                    arrays |= data.named_parts(name, buffers[name].argument, initial)
                values = data.expected_data(argument, part, buffer.numbers, arrays, self.inputs)
            model.put_part(region, part, values, data.checked_positions(argument))
        model.claim(0, argument.nbytes, region)
        return model

    def steady_numbers(self, name: str, on_host: bool = False) -> list[Comparison]:
        """Those of a buffer, or of its incoming copy, that any two right runs agree on."""
        argument = self.script.finals.get(name, self.script.buffers[name]).argument
        if not (model := (self.fetched if on_host else self.models).get(name)):
            model = Model(np.zeros(argument.nbytes, np.uint8))  # no formula tells how its loop ends
            model.forget()
        only_known = self.may_vary and name not in self.script.finals
        return model.comparisons(argument, only_known)

    @functools.cached_property
    def may_vary(self) -> bool:
        """Whether two right runs may differ where no formula gives the result."""
        kernels = users_kernels(self.script, self.inputs)
        return any(may_vary(kernel, self.inputs) for kernel in kernels)

    def _checked(self) -> Iterator[tuple[str, str, Model]]:
        """Each model that has something to compare: its buffer, its name in a message, and it."""
        for text, models in (
            ("buffer {}", self.models),
            (AT_THE_END, self.finals),
            (ON_THE_HOST, self.fetched),
        ):
            yield from ((n, text, m) for n, m in models.items() if any(m.regions.values()))

    def compare(self, workspace: Workspace) -> None:
        """Raises WrongResult."""
        for name, text, model in self._checked():
            if first := next(model.problems(_actual(workspace, name, text)), None):
                place, problem = first
                raise WrongResult(f"{text.format(name)}{place}: {problem}")
        for name, model in self.models.items():
            strays = model.stray_writes(functools.partial(workspace.read, name))
            if len(strays):
                raise WrongResult(
                    f"buffer {name} changed at byte {strays[0]:,}, which no step should write: "
                    "check the length and the access of each window"
                )

    def is_refuted(self, workspace: Workspace, ending: int) -> bool:
        """Whether the device differs from it in numbers that are evidence."""
        self.ending = ending
        return any(any(m.problems(_actual(workspace, n, text))) for n, text, m in self._evidence())

    @functools.cached_property
    def expects_infinity(self) -> bool:
        return expects_infinity(self.script)

    def _final_fault(self, name: str) -> Fault | None:
        """A stated result says nothing of how its zeros came about."""
        if not (model := self.finals.get(name)):
            return None
        (region,) = filter(None, model.regions.values())
        results = []
        for part in (part for part in region.argument.parts if region.argument.expect_of(part)):
            positions = data.checked_positions(region.argument)
            values = part.of(region.elements(model.data))[... if positions is None else positions]
            results.append(Result(values, *region.argument.tolerances(part), is_flag(values)))
        return fault_in(results, self.expects_infinity)

    def fault_of(self, output: Output, buffers: list[str]) -> Fault | None:
        """What has become of all its results, in these buffers that it writes."""
        known = [self._faults[output, name] for name in buffers if (output, name) in self._faults]
        faults = known or [self._final_fault(name) for name in buffers if name in self.finals]
        return shared_fault(faults)

    def _evidence(self) -> Iterator[tuple[str, str, Model]]:
        """The same as `_checked`, less the numbers that a wrong kernel would reach as well."""
        spoilt = {name for (_, name), fault in self._faults.items() if fault}
        for step in self.script.work() if spoilt else ():
            if isinstance(step, Copy) and step.buffer in spoilt:
                spoilt.add(step.target)
            elif isinstance(step, Read) and step.buffer in spoilt:
                spoilt.add(step.host or step.buffer)
        has_kernels = bool(self.script.launches)
        for name, text, model in self._checked():
            is_spoilt = name in spoilt or (text == AT_THE_END and self._final_fault(name))
            if not (has_kernels and is_spoilt):
                yield name, text, model

    @functools.cached_property
    def _telling(self) -> list[tuple[str, str]]:
        """The evidence that kernels which do nothing would fail."""
        return self._failed_by(IdleSimulation(self.script, self.inputs, self.outputs))

    def _failed_by(self, faulty: Simulation) -> list[tuple[str, str]]:
        def left(name: str, text: str) -> Array:
            model = (faulty.fetched if text == ON_THE_HOST else faulty.models).get(name)
            return model.data if model else faulty.start(name)

        return [
            (n, text) for n, text, model in self._evidence() if any(model.problems(left(n, text)))
        ]

    def hides_mistakes_in(self, output: Output) -> bool:
        """Whether the formulas show that the check passes with half of it a little off."""
        if any(self.models[name].known is not None for name in self.finals if name in self.models):
            return False  # the way to a stated result leads through a kernel that has no formula
        return any(self._hides_mistakes_in_half(output, half) for half in (0, 1))

    def _hides_mistakes_in_half(self, output: Output, half: int) -> bool:
        for sign in (1, -1):
            try:
                nudged = NudgedSimulation(self.script, self.inputs, output, half, sign)
            except KernelError:  # as when an index is now out of range
                return False
            if not nudged.has_nudged or self._failed_by(nudged):
                return False
        return True

    @property
    def is_telling(self) -> bool:
        return bool(self._telling)

    @functools.cached_property
    def telling_buffers(self) -> set[str]:
        """After a swap, a copy on the host may be of another buffer than its name says."""
        reads = (step for step in self.script.work() if isinstance(step, Read))
        swapped = {step.host for step in reads if step.host != step.buffer}
        return {name for name, text in self._telling if text != ON_THE_HOST or name not in swapped}


def _actual(workspace: Workspace, name: str, text: str) -> Array:
    return workspace.incoming(name) if text == ON_THE_HOST else workspace.read(name)


def run_from_fresh_data(
    script: Script, workspace: Workspace, engine_type: type[Engine]
) -> Prediction:
    """Runs one untimed sample, and returns what it should have left."""
    prediction = Prediction(script, workspace.backend.inputs)
    prediction.ending = run_once(script, workspace, engine_type, prediction.outputs)
    return prediction


def run_once(
    script: Script, workspace: Workspace, engine_type: type[Engine], outputs: set[str]
) -> int:
    """From the initial data, with those outputs poisoned. Returns the ending that it came to."""
    for name in {name for name, _ in state.uses(script)}:
        workspace.reset(name)
    for name in outputs:
        poison(workspace, name)
    layout = lay_out(script)
    (row,) = engine_type(workspace, layout).run(1)
    workspace.check_guards()
    return int(row[layout.columns[ENDING]]) if script.has_jumps else 0


def poison(workspace: Workspace, name: str) -> None:
    buffer = workspace.buffers[name]
    workspace.write(name, filled := poisoned(buffer.argument))
    if buffer.has_host_copies:
        workspace.incoming(name).view(np.uint8)[:] = filled
