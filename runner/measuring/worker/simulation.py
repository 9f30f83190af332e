"""Follows one sample through NumPy, from the initial data and by the kernels' `expect`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from runner.measuring.records.gaps import Output
from runner.measuring.worker.evidence import Result, is_flag
from runner.measuring.worker.model import Model, Region
from runner.script import data, state
from runner.script.arithmetic import Scalar, buffers_in, in_numpy, terms_in
from runner.script.buffers import Array, Call
from runner.script.paths import Touch, follow, host_side, touches
from runner.script.script import Script
from runner.script.steps import (
    Compute,
    Copy,
    Fill,
    HostTransfer,
    JumpIfWithin,
    NoteIndex,
    Step,
    Write,
    users_calls,
)
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part
from runner.settings.inputs.files import StoredFiles

MOST_CACHED = 16  # results of formulas, for launches that repeat others


class Simulation:
    """A model of each buffer that a sample uses, as the sample should leave it."""

    def __init__(self, script: Script, inputs: StoredFiles) -> None:
        self.script = script
        self.inputs = inputs
        self.outputs: set[str] = set()  # overwritten whole before anything reads them
        self.models: dict[str, Model] = {}
        self.fetched: dict[str, Model] = {}  # of the incoming copies
        self.last_results: dict[tuple[Output, str], list[Result]] = {}  # also by buffer
        self._latest: dict[Output, list[Result]] = {}  # in whichever buffer
        self._cache: dict[Hashable, Array] = {}
        self._scalars: dict[str, Array] = {}  # those of the host's that NumPy can follow
        self._partly_unknown: set[str] = set()  # incoming copies that a read gave such numbers
        self._sent: dict[str, Model] = {}  # of the outgoing copies
        self._is_lost = False  # once a loop's end depends on what no formula gives
        for _, step in follow(script.work(), self._jumps):
            if not self._is_lost:
                self._take(step)
        if self._is_lost:
            self._forget_what_is_written()

    def _model(self, name: str) -> Model:
        if name not in self.models:
            self.models[name] = Model(self.start(name))
        return self.models[name]

    def initial(self, name: str) -> Array:
        return data.initial_data(self.script.buffers[name], self.inputs)

    def start(self, name: str) -> Array:
        return self.initial(name)

    def _jumps(self, test: JumpIfWithin) -> bool:
        if self._is_lost:
            return True
        if test.tests_scalar:
            self._is_lost = test.buffer not in self._scalars
            return self._is_lost or bool(test.low <= self._scalars[test.buffer][0] <= test.high)
        copy, argument = self.fetched[test.buffer], self.script.buffers[test.buffer].argument
        first = Region(0, replace(argument, length=1))
        self._is_lost = not copy.is_known(first, argument.parts[0])
        return self._is_lost or bool(test.low <= first.elements(copy.data).item() <= test.high)

    def _forget_what_is_written(self) -> None:
        self.fetched.clear()
        for name in {name for name, access in state.uses(self.script) if access != "read"}:
            model, argument = self._model(name), self.script.buffers[name].argument
            model.claim(0, argument.nbytes, Region(0, replace(argument, access="read_write")))
            model.forget()

    def _take(self, step: Step) -> None:
        buffers = self.script.buffers
        for name, start, stop, access, *_ in touches(step, buffers):
            is_whole_output = access == "write" and stop - start == buffers[name].nbytes
            if is_whole_output and not (name in self.models or isinstance(step, Write)):
                self.outputs.add(name)
            self._model(name)
        for call in dict.fromkeys(users_calls(step)):
            self._launch(call)
        if isinstance(step, HostTransfer):
            self._transfer(step)
        elif isinstance(step, Fill):
            pattern = np.frombuffer(step.pattern, np.uint8)
            model = self._model(step.buffer)
            (filled,) = touches(step, buffers)
            model.put_bytes(filled, np.tile(pattern, step.nbytes // pattern.size))
            whole = buffers[step.buffer].argument
            _claim(model, whole, step.offset, step.offset + step.nbytes, rtol=0, atol=0)
        elif isinstance(step, Copy):
            self._copy(step)
        elif isinstance(step, Compute):
            self._compute(step)
        elif isinstance(step, NoteIndex):
            self._scalars[step.name] = np.array([step.value], float)

    def _compute(self, step: Compute) -> None:
        """Its result is known if all that has been read of its buffers is."""
        terms, buffers = list(terms_in(step.term)), self.script.buffers
        is_known = all(term.name in self._scalars for term in terms if isinstance(term, Scalar))
        if not is_known or buffers_in(step.term) & self._partly_unknown:
            self._scalars.pop(step.name, None)
            return

        def incoming(name: str) -> Array:
            return self.fetched[name].data.view(buffers[name].dtype)

        with np.errstate(all="ignore"):
            value = in_numpy(step.term, self._scalars.__getitem__, incoming)()
        self._scalars[step.name] = np.array([value])

    def _values(self, call: Call) -> dict[str, Any]:
        """Of the arguments that the host works out, each as its type has it, or else None."""
        parts = {part.dotted(a.name): part for a in call.kernel.scalars for part in a.parts}
        with np.errstate(all="ignore"):
            return {
                name: self._scalars[scalar].astype(parts[name].dtype).item()
                if scalar in self._scalars
                else None
                for name, scalar in call.computed.items()
            }

    def _transfer(self, step: HostTransfer) -> None:
        buffers, model = self.script.buffers, self._model(step.buffer)
        (on_device,), on_host = touches(step, buffers), host_side(step, buffers)
        name = on_host.buffer
        if isinstance(step, Write):
            if name not in self._sent:
                self._sent[name] = Model(self.initial(name))
            _move(self._sent[name], on_host, model, on_device)
            for start, stop in on_device.rows():
                model.claim(start, stop, None)
            return
        if name not in self.fetched:
            self.fetched[name] = Model(np.zeros(model.data.size, np.uint8))
            self.fetched[name].forget()
        copy = self.fetched[name]
        is_known = _move(model, on_device, copy, on_host)
        if not is_known:
            self._partly_unknown.add(name)
        elif on_host.stop - on_host.start == copy.data.size and not on_host.pitch:
            self._partly_unknown.discard(name)
        if step.pitch == step.other_pitch:
            copy.regions = dict(model.regions)
        elif any(model.regions.values()):
            self._claim_as_copied(step.buffer, copy, on_host)

    def _copy(self, step: Copy) -> None:
        read, written = touches(step, self.script.buffers)
        _move(self._model(step.buffer), read, self._model(step.target), written)
        self._claim_as_copied(step.buffer, self._model(step.target), written)

    def _claim_as_copied(self, source: str, target: Model, place: Touch) -> None:
        whole = self.script.buffers[source].argument
        regions = [*self._model(source).regions.values()]
        regions += target.regions.values() if place.pitch else ()  # which wrote its gaps
        writers = [region.argument for region in regions if region]
        if any(writer.dtype != whole.dtype or writer.period for writer in writers):
            target.forget(place.start, place.stop)  # their tolerances cannot be carried over
        allowed = [writer.tolerances(piece) for writer in writers for piece in writer.parts]
        rtol, atol = np.max([(0, 0), *allowed], axis=0).tolist()
        _claim(
            target, self.script.buffers[place.buffer].argument, place.start, place.stop, rtol, atol
        )

    def _launch(self, call: Call) -> None:
        places = {
            a.name: (self._model(call.buffers[a.name]), Region(call.windows.get(a.name, 0), a))
            for a in call.kernel.buffers
        }
        read = {
            name: place for name, place in places.items() if place[1].argument.access != "write"
        }
        cause = (
            id(call.kernel),
            *self._values(call).values(),
            *((model.version, r.start) for model, r in read.values()),
        )
        written = [
            (model, region)
            for model, region in places.values()
            if region.argument.access != "read" and model.written_by != (cause, region)
        ]
        results = [
            [
                self._evaluate(call, region.argument, part, read, cause)
                for part in region.argument.parts
            ]
            for _, region in written
        ]
        for (_, region), values in zip(written, results, strict=True):
            self._remember(call, region.argument, values, read)
        for (model, region), values in zip(written, results, strict=True):
            for part, numbers in zip(region.argument.parts, values, strict=True):
                model.put_part(region, part, numbers, data.checked_positions(region.argument))
            model.claim(region.start, region.stop, region)
            model.written_by = cause, region

    def _remember(
        self,
        call: Call,
        argument: BufferArgument,
        values: list[Array | None],
        read: dict[str, tuple[Model, Region]],
    ) -> None:
        """For a launch whose inputs are still as it found them."""
        output, results = Output(call.kernel.name, argument.name), []
        earlier = iter(self._latest.get(output, ()))
        for part, numbers in zip(argument.parts, values, strict=True):
            if numbers is None:
                continue
            names = data.names_in(argument.expect_of(part) or "")
            named = {name.partition(".")[0] for name in names}
            constants = {*call.kernel.numbers, *(scalar.name for scalar in call.kernel.scalars)}
            is_meant = named <= constants - {part.partition(".")[0] for part in call.computed}
            if is_flag(numbers):
                inputs = (read[name] for name in named & read.keys())
                is_meant = all(
                    model.data[region.start : region.stop].any() for model, region in inputs
                )
            result = Result(numbers, *argument.tolerances(part), is_meant)
            results.append(result.following(next(earlier, None)))
        self._latest[output] = results
        self.last_results[output, call.buffers[argument.name]] = results

    def _evaluate(
        self,
        call: Call,
        argument: BufferArgument,
        part: Part,
        read: dict[str, tuple[Model, Region]],
        cause: Hashable,
    ) -> Array | None:
        """None without a formula, or where it needs numbers that are not known."""
        formula = argument.expect_of(part)
        if formula is None:
            return None
        if (key := (cause, argument.name, part.names)) in self._cache:
            return self._cache[key]
        named, numbers = data.names_in(formula), data.scalars_of(call.kernel) | self._values(call)
        if any(numbers[name] is None for name in named & call.computed.keys()):
            return None
        arrays: dict[str, Array] = {}
        for other in call.kernel.buffers:
            used = [piece for piece in other.parts if _is_named(piece.dotted(other.name), named)]
            if used and other.name not in read:  # a formula may take an output's type or shape
                numbers |= data.named_parts(other.name, other, np.zeros(other.length, other.dtype))
            elif used:
                model, region = read[other.name]
                if not all(model.is_known(region, piece) for piece in used):
                    return None
                arrays |= data.named_parts(other.name, other, region.elements(model.data))
        if len(self._cache) >= MOST_CACHED:
            self._cache.clear()
        self._cache[key] = data.expected_data(argument, part, numbers, arrays, self.inputs)
        return self._cache[key]


def _move(source: Model, read: Touch, target: Model, written: Touch) -> bool:
    """Returns whether all the bytes are known."""
    known = None if source.known is None else read.of(source.known)
    target.put_bytes(written, read.of(source.data), known)
    return known is None or bool(known.all())


def _claim(
    model: Model, whole: BufferArgument, start: int, stop: int, rtol: float, atol: float
) -> None:
    """For a command that writes elements of the buffer's own type."""
    length = (stop - start) // whole.dtype.itemsize
    argument = replace(whole, length=length, access="read_write", rtol=rtol, atol=atol)
    model.claim(start, stop, Region(start, replace(argument, spot_checks=None)))


def _is_named(part: str, names: frozenset[str]) -> bool:
    return any(name == part or name.startswith(f"{part}.") for name in names)
