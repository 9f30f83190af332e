"""Runs a cell's work as it is written, and saves the outputs that are fit to be a reference."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from runner import strategies
from runner.backends.base import Backend
from runner.backends.workspace import Workspace
from runner.errors import KernelError, suggest
from runner.measuring.engines import engine_for
from runner.measuring.records.requests import SavedOutputs, SaveEndings, SaveOutputs
from runner.measuring.worker.comparing import mismatch
from runner.measuring.worker.coverage import Coverage
from runner.measuring.worker.evidence import Fault, Result, fault_in, is_flag
from runner.measuring.worker.measure import script_of, target_of
from runner.measuring.worker.prediction import run_from_fresh_data, run_once
from runner.planning.approvals import file_of
from runner.planning.cells.problem import loop_key
from runner.planning.cells.schema import CellConfig
from runner.script.buffers import Array
from runner.script.script import Script
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part
from runner.settings.inputs.arrays import mapped, stored_form
from runner.settings.inputs.files import MAX_DATA_BYTES
from runner.settings.keys.reading import read

REPEATS = 4  # that must agree with the first run


def _as_written(config: CellConfig, backend: Backend) -> Script:
    script = script_of(config, target_of(backend))
    return strategies.on_the_device((script.as_written or script).single_pass)


def save_endings(request: SaveEndings, backend: Backend) -> None:
    config = read(CellConfig, request.settings)
    script = _as_written(config, backend)
    workspace = Workspace(backend, script, config.queue, check_signatures=False)
    for run in range(request.runs):
        ending = run_once(script, workspace, engine_for(backend.spec, config.engine), set())
        for name in request.buffers:
            workspace.read(script.endings[ending].get(name, name)).tofile(request.path(name, run))


class OutputSaver:
    """Raises KernelError for outputs that a right kernel could fail, or a wrong one could meet."""

    def __init__(self, request: SaveOutputs, backend: Backend) -> None:
        config = read(CellConfig, request.settings)
        self.script = _as_written(config, backend)
        self.folder, self.is_loop = Path(request.folder), bool(loop_key(config))
        self.workspace = Workspace(backend, self.script, config.queue, check_signatures=True)
        self.engine_type = engine_for(backend.spec, config.engine)
        self.prediction = run_from_fresh_data(self.script, self.workspace, self.engine_type)
        self.prediction.compare(self.workspace)
        self.coverage = Coverage(self.prediction, self.workspace)
        self.ending = self.prediction.ending

    def save(self, wanted: list[str]) -> SavedOutputs:
        fingerprints = self.coverage.checks().fingerprints
        parts = {name: self._parts(name) for name in self._chosen(wanted)}
        for name in parts:
            self._write(name, parts[name])
        faults = {name: self._fault(name) for name in parts}
        self._check_repeats(parts)
        reasons = [_in_words(_shown(name), fault) for name, fault in faults.items() if fault]
        if reasons and (Fault.OVERFLOWED in faults.values() or all(faults.values())):
            raise KernelError(". ".join(reasons))
        dtypes = {
            part.dotted(_shown(name)): part.dtype.name
            for name in parts
            for part in parts[name]
            if not faults[name]
        }
        return SavedOutputs(dtypes, fingerprints, reasons)

    def _memory(self, name: str) -> str:
        """Buffers go by the names that they end with, and the workspace has their first ones."""
        return self.script.endings[self.ending].get(name, name)

    def _argument(self, name: str) -> BufferArgument:
        return self.script.buffers[name].argument

    def _chosen(self, wanted: list[str]) -> list[str]:
        """Without a loop's scratch space, which an edit may rightly use in another way."""
        coverage = self.coverage
        changed = [name for name in self.script.buffers if self._memory(name) in coverage.open]
        if not changed:
            raise KernelError(
                "it leaves nothing that lacks an `expect`. Remove the `expect` that its results "
                "should replace, or give it an `init` on which it changes a buffer"
            )
        if unknown := [name for name in wanted if name not in map(_shown, changed)]:
            problem = f"{unknown[0]} is no output that lacks an `expect`"
            raise KernelError(f"{problem}. {suggest(unknown[0], map(_shown, changed))[:-1]}")
        if wanted:
            return [name for name in changed if _shown(name) in wanted]
        has_result = any(self._argument(name).length > 1 for name in coverage.read_back)
        scratch = coverage.consumed - coverage.read_back if has_result and self.is_loop else set()
        return [name for name in changed if self._memory(name) not in scratch] or changed

    def _parts(self, name: str) -> list[Part]:
        """Those that have no `expect`."""
        argument = self._argument(name)
        if not any(self.prediction.models[self._memory(name)].regions.values()):
            problem = f"it changes {_shown(name)}, which is described as only read"
            raise KernelError(f"{problem}. Change its access")
        if argument.nbytes > MAX_DATA_BYTES:
            raise KernelError(f"{_shown(name)} is past the limit of 2 GiB. Use fewer items")
        if not self.is_loop:
            return [part for part in argument.parts if not argument.expect_of(part)]
        final = self.script.finals.get(name)
        return [
            part
            for part in (final.argument if final else argument).parts
            if not (final and final.argument.expect_of(part))
        ]

    def _write(self, name: str, parts: list[Part]) -> None:
        elements = self.workspace.read(self._memory(name))
        for part in parts:
            with self._path(name, part).open("wb") as stream:
                stream.writelines(stored_form(part.of(elements), part.dtype.name))

    def _path(self, name: str, part: Part) -> Path:
        return self.folder / file_of(part.dotted(_shown(name)))

    def _saved(self, name: str, part: Part) -> Array:
        return mapped(self._path(name, part), part.dtype.name).reshape(-1, *part.shape)

    def _check_repeats(self, parts: dict[str, list[Part]]) -> None:
        """The first run's outputs were poisoned. The last one's are not, to show what it keeps."""
        for _ in range(REPEATS - 1):
            for output, problem in self._differences(parts, self.prediction.outputs):
                raise KernelError(
                    f"{output} differs from one run to the next ({problem}). If that is only "
                    "rounding, raise its rtol or atol. Otherwise leave it out with --buffers"
                )
        for output, problem in self._differences(parts, set()):
            raise KernelError(
                f"{output} is described as `access: write`, but is read first or not all written "
                f"({problem}). Check its length, or give it `access: read_write`"
            )

    def _differences(
        self, parts: dict[str, list[Part]], poisoned: set[str]
    ) -> Iterator[tuple[str, str]]:
        self.ending = run_once(self.script, self.workspace, self.engine_type, poisoned)
        for name in parts:
            elements = self.workspace.read(self._memory(name))
            how = replace(self._argument(name), access="read_write", spot_checks=None)
            for part in parts[name]:
                if problem := mismatch(part.of(elements), self._saved(name, part), how, part):
                    yield part.dotted(_shown(name)), problem.replace("are wrong", "differ")

    def _fault(self, name: str) -> Fault | None:
        """Of what was written. No formula says that zeros or one number all over are meant."""
        memory, results = self._memory(name), []
        data = self.workspace.read(memory).view(np.uint8)
        for region in filter(None, self.prediction.models[memory].regions.values()):
            for part in (p for p in region.argument.parts if p in self.coverage.open[memory]):
                values = part.of(region.elements(data))
                tolerances = region.argument.tolerances(part)
                results.append(Result(values, *tolerances, is_flag(values), before=values))
        return fault_in(results, self.prediction.expects_infinity)


def _shown(name: str) -> str:
    """Launches that may overlap have numbered copies of their outputs."""
    return name.partition(" #")[0]


def _in_words(name: str, fault: Fault) -> str:
    remedy = "Give the inputs an `init` such as `random`, or a loop fewer passes"
    remedy += "; if that result is meant, write it as an `expect`"
    if fault == Fault.OVERFLOWED:
        remedy = "Use smaller numbers, or give a loop fewer passes"
    return f"{name} has {fault}, as a wrong kernel's result would. {remedy}"
