"""Holds what the device left to the simulation, and to what the script says of its end."""

import functools
from collections.abc import Iterator

import numpy as np

from runner.arguments.data_types import Part
from runner.backends.workspace import Workspace
from runner.engines.engine import Engine
from runner.errors import WrongResult
from runner.script import data, state
from runner.script.buffers import Array, Buffer
from runner.script.layout import lay_out
from runner.script.paths import ENDING
from runner.script.script import Script
from runner.worker.comparing import poisoned
from runner.worker.model import Model, Region
from runner.worker.simulation import IdleSimulation, Simulation

ON_THE_HOST = "the host's copy of {}"


class Prediction:
    """What one sample should leave in the buffers, if they start with their initial data."""

    def __init__(self, script: Script, workspace: Workspace) -> None:
        self.script = script
        self.workspace = workspace
        self.ending = 0  # which of the script's the sample came to
        simulation = Simulation(script, workspace)
        self.outputs = simulation.outputs
        self._models, self._fetched = simulation.models, simulation.fetched

    @functools.cached_property
    def _finals(self) -> dict[str, Model]:
        """What the script itself says that buffers end with, by the names that they start with."""
        ending = self.script.endings[self.ending]
        return {ending.get(n, n): self._final(buffer) for n, buffer in self.script.finals.items()}

    def _final(self, buffer: Buffer) -> Model:
        argument, workspace = buffer.argument, self.workspace
        model, region = Model(np.zeros(argument.length, argument.dtype)), Region(0, argument)
        for part in argument.parts:
            values = None
            if formula := argument.expect_of(part):
                arrays: dict[str, Array] = {}
                named = {name.partition(".")[0] for name in data.names_in(formula)}
                for name in named & workspace.buffers.keys():
                    other = workspace.buffers[name].argument
                    arrays |= data.named_parts(name, other, workspace.initial(name))
                inputs = workspace.backend.inputs
                values = data.expected_data(argument, part, buffer.numbers, arrays, inputs)
            model.put_part(region, part, values, data.checked_positions(argument))
        model.claim(0, argument.nbytes, region)
        return model

    def _checked(self) -> Iterator[tuple[str, str, Model]]:
        """Each model that has something to compare: its buffer, its name in a message, and it."""
        for text, models in (
            ("buffer {}", self._models),
            ("at the end, buffer {}", self._finals),
            (ON_THE_HOST, self._fetched),
        ):
            yield from ((n, text, m) for n, m in models.items() if any(m.regions.values()))

    def compare(self) -> bool:
        """Whether anything was compared that kernels which do nothing would have failed."""
        for name, text, model in self._checked():
            fetch = self.workspace.incoming if text == ON_THE_HOST else self.workspace.read
            for place, problem in model.problems(fetch(name)):
                raise WrongResult(f"{text.format(name)}{place}: {problem}")
        for name, model in self._models.items():
            for byte in model.stray_writes(functools.partial(self.workspace.read, name))[:1]:
                raise WrongResult(
                    f"buffer {name} changed at byte {byte:,}, which no step should write: "
                    "check the length and the access of each window"
                )
        return self._is_telling

    @functools.cached_property
    def _is_telling(self) -> bool:
        idle = IdleSimulation(self.script, self.workspace, self.outputs)

        def left(name: str, text: str) -> Array:
            model = (idle.fetched if text == ON_THE_HOST else idle.models).get(name)
            return model.data if model else idle.start(name)

        return any(any(model.problems(left(name, text))) for name, text, model in self._checked())

    def unchecked(self) -> str | None:
        """What was written, and not put to the test."""
        last_names = {buffer: name for name, buffer in self.script.endings[self.ending].items()}
        names = (
            # Launches that overlap have numbered copies.
            part.dotted(last_names.get(name, name).partition(" #")[0])
            for name, model in self._models.items()
            if not self.workspace.buffers[name].carries_token
            for part in self._unchecked_parts(name, model)
        )
        return ", ".join(dict.fromkeys(names)) or None

    def _unchecked_parts(self, name: str, model: Model) -> Iterator[Part]:
        found = functools.cache(lambda: self.workspace.read(name).view(np.uint8))
        initial = functools.cache(lambda: self.workspace.initial(name).view(np.uint8))
        final = self._finals.get(name)
        if not (final or any(model.regions.values()) or np.array_equal(found(), model.data)):
            yield from self.workspace.buffers[name].argument.parts  # described as only read
        for region in filter(None, model.regions.values()):
            for part in region.argument.parts:
                if model.is_compared(region, part) or (final and final.is_compared(region, part)):
                    is_unchecked = not self._is_telling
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
    prediction = Prediction(script, workspace)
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
