"""Holds what the device left to the simulation, and to what the script says of its end."""

import functools
from collections.abc import Iterator

import numpy as np

from runner.arguments.data_types import Part
from runner.backends.workspace import Workspace
from runner.engines.engine import Engine
from runner.errors import WrongResult
from runner.inputs.files import StoredFiles
from runner.programs.options import program_key
from runner.programs.sources import may_vary
from runner.script import data, state
from runner.script.buffers import Array, Buffer
from runner.script.layout import lay_out
from runner.script.paths import ENDING
from runner.script.requests import Comparison
from runner.script.script import Script
from runner.script.steps import calls_of
from runner.worker.comparing import poisoned
from runner.worker.model import Model, Region
from runner.worker.simulation import IdleSimulation, Simulation

ON_THE_HOST = "the host's copy of {}"


class Prediction:
    """What one sample should leave in the buffers, if they start with their initial data."""

    def __init__(self, script: Script, inputs: StoredFiles) -> None:
        self.script = script
        self.inputs = inputs
        self.ending = 0  # which of the script's the sample came to
        simulation = Simulation(script, inputs)
        self.outputs = simulation.outputs
        self.models, self.fetched = simulation.models, simulation.fetched

    @functools.cached_property
    def finals(self) -> dict[str, Model]:
        return self.finals_after(self.ending)

    def finals_after(self, number: int) -> dict[str, Model]:
        """What the script itself says that buffers end with, by the names that they start with."""
        ending = self.script.endings[number]
        return {ending.get(n, n): self._final(buffer) for n, buffer in self.script.finals.items()}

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
        own = self.script.finals.get(name, self.script.buffers[name]).argument
        if not (model := (self.fetched if on_host else self.models).get(name)):
            model = Model(np.zeros(own.nbytes, np.uint8))  # no formula tells how its loop ends
            model.forget()
        return model.comparisons(own, only_known=self._may_vary and name not in self.script.finals)

    @functools.cached_property
    def _may_vary(self) -> bool:
        calls = (call for step in self.script.work() for call in calls_of(step))
        kernels = {(program_key(c.kernel), c.kernel.entry): c.kernel for c in dict.fromkeys(calls)}
        return any(may_vary(k, self.inputs) for k in kernels.values() if k.source in self.inputs)

    def _checked(self) -> Iterator[tuple[str, str, Model]]:
        """Each model that has something to compare: its buffer, its name in a message, and it."""
        for text, models in (
            ("buffer {}", self.models),
            ("at the end, buffer {}", self.finals),
            (ON_THE_HOST, self.fetched),
        ):
            yield from ((n, text, m) for n, m in models.items() if any(m.regions.values()))

    def compare(self, workspace: Workspace) -> bool:
        """Raises WrongResult, or returns `is_telling`."""
        for name, text, model in self._checked():
            fetch = workspace.incoming if text == ON_THE_HOST else workspace.read
            for place, problem in model.problems(fetch(name)):
                raise WrongResult(f"{text.format(name)}{place}: {problem}")
        for name, model in self.models.items():
            for byte in model.stray_writes(functools.partial(workspace.read, name))[:1]:
                raise WrongResult(
                    f"buffer {name} changed at byte {byte:,}, which no step should write: "
                    "check the length and the access of each window"
                )
        return self.is_telling

    @functools.cached_property
    def is_telling(self) -> bool:
        """Whether kernels that do nothing would fail it."""
        idle = IdleSimulation(self.script, self.inputs, self.outputs)

        def left(name: str, text: str) -> Array:
            model = (idle.fetched if text == ON_THE_HOST else idle.models).get(name)
            return model.data if model else idle.start(name)

        return any(any(model.problems(left(name, text))) for name, text, model in self._checked())

    def unchecked(self, workspace: Workspace) -> str | None:
        """What was written, and not put to the test."""
        last_names = {buffer: name for name, buffer in self.script.endings[self.ending].items()}
        names = (
            # Launches that overlap have numbered copies.
            part.dotted(last_names.get(name, name).partition(" #")[0])
            for name, model in self.models.items()
            if not workspace.buffers[name].carries_token
            for part in self._unchecked_parts(name, model, workspace)
        )
        return ", ".join(dict.fromkeys(names)) or None

    def _unchecked_parts(self, name: str, model: Model, workspace: Workspace) -> Iterator[Part]:
        found = functools.cache(lambda: workspace.read(name).view(np.uint8))
        initial = functools.cache(lambda: workspace.initial(name).view(np.uint8))
        final = self.finals.get(name)
        if not (final or any(model.regions.values()) or np.array_equal(found(), model.data)):
            yield from workspace.buffers[name].argument.parts  # described as only read
        for region in filter(None, model.regions.values()):
            for part in region.argument.parts:
                if model.is_compared(region, part) or (final and final.is_compared(region, part)):
                    is_unchecked = not self.is_telling
                else:
                    is_unchecked = region.argument.access == "write" or not _are_equal(
                        part.of(region.elements(found())), part.of(region.elements(initial()))
                    )
                if is_unchecked:
                    yield part


def _are_equal(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def run_from_fresh_data(
    script: Script, workspace: Workspace, engine_type: type[Engine]
) -> Prediction:
    """Runs one untimed sample, and returns what it should have left."""
    prediction = Prediction(script, workspace.backend.inputs)
    for name in {name for name, _ in state.uses(script)}:
        workspace.reset(name)
    for name in prediction.outputs:
        poison(workspace, name)
    layout = lay_out(script)
    (row,) = engine_type(workspace, layout).run(1)
    prediction.ending = row[layout.columns[ENDING]] if script.has_jumps else 0
    workspace.check_guards()
    return prediction


def poison(workspace: Workspace, name: str) -> None:
    buffer = workspace.buffers[name]
    workspace.write(name, filled := poisoned(buffer.argument))
    if buffer.has_host_copies:
        workspace.incoming(name).view(np.uint8)[:] = filled
