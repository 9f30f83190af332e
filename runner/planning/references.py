"""Gives a cell the results that files hold for it: a loop's data files, and an approved run's."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.errors import BadKey
from runner.planning import approvals
from runner.planning.approvals import Approval, ApprovedOutput
from runner.planning.cells.identity import ignored_keys
from runner.planning.cells.problem import MAY_ONLY_TUNE, Problem, loop_key, problem_of
from runner.planning.cells.schema import CellConfig
from runner.planning.compose import Composer, Draft
from runner.protocols import PROTOCOLS
from runner.protocols.sequence_language.finals import parts_by_name
from runner.protocols.sequence_language.instructions import BEFORE, Instruction, key_of, refuse
from runner.protocols.sequence_language.keys import SequenceKeys
from runner.protocols.sequence_language.translation import buffers_of_loop
from runner.script.buffers import Buffer
from runner.settings.arguments.buffer import all_expecting
from runner.settings.inputs import data_files
from runner.settings.inputs.files import STORED_NAME, InputFiles, Locate, Located
from runner.settings.keys import trees

MOST_LETTERS = 40  # of a value in a note


@dataclass(frozen=True)
class Standing:
    """Where a cell's approved outputs belong, and those that it is held to. Task has the same."""

    described_in: str | None = None
    approved_run: str | None = None
    approved_outputs: list[str] = field(default_factory=list)


class References:
    """Reads each file's approvals once."""

    def __init__(self, composer: Composer, inputs: InputFiles) -> None:
        self._composer = composer
        self._inputs = inputs
        self._approvals_of = functools.cache(approvals.approvals_of)

    def given_to(
        self, config: CellConfig, draft: Draft, locate: Locate
    ) -> tuple[CellConfig, Standing]:
        config = self._with_data_files(config, locate)
        if not (file := self._describing(config, draft)):
            return config, Standing()
        if not (folder := self._fitting(file, config)):
            return config, Standing(str(file))
        approval, stated = self._approvals_of(file)[folder], _stated(config)
        self._inputs.records_named[_beside(file, folder / approvals.RECORD)] = None
        expects = {
            output.name: self._stored(file, folder, output)
            for output in approval.outputs
            if output.name not in stated
        }
        origin = approval.origin if expects else None
        return with_expects(config, expects), Standing(str(file), origin, list(expects))

    def _with_data_files(self, config: CellConfig, locate: Locate) -> CellConfig:
        """A sequence's `data` and `expect` take their buffers' types, which only the steps tell."""
        sequence = _loop_of(config)
        if not isinstance(sequence, SequenceKeys):
            return config
        if any(_names_a_file(given) for _, given in sequence.instructions()):
            store = functools.partial(
                self._with_rows, buffers=buffers_of_loop(config, sequence), locate=locate
            )
            steps, before = store(sequence.steps, ""), store(sequence.before, BEFORE)
            sequence = replace(sequence, steps=steps, before=before)
            config = _with_loop(config, sequence)
        given = sequence.expect.items()
        files = {name: text for name, text in given if text.lower().endswith(data_files.SUFFIXES)}
        if not files:
            return config
        parts = parts_by_name(buffers_of_loop(config, sequence))
        stored = {}
        for name in (name for name in files if name in parts):  # the checks refuse any other
            (buffer, part), key = parts[name], f"sequence.expect.{name}"
            file, count = locate(key, files[name]), buffer.argument.length * part.count
            data = self._inputs.add_data_file(file, part.dtype.name, key)
            if math.prod(data.shape) != count:
                problem = f"{file.path} has {math.prod(data.shape)} numbers, but {name} has {count}"
                raise BadKey(key, f"{problem}. Check the file and the buffer's length.")
            stored[name] = data.name
        return with_expects(config, stored)

    def _with_rows(
        self,
        steps: tuple[Instruction, ...],
        parent: str,
        buffers: Mapping[str, Buffer],
        locate: Locate,
    ) -> tuple[Instruction, ...]:
        """With the file of each write's `data` stored. The checks refuse an unknown buffer."""
        stored = []
        for number, given in enumerate(steps, 1):
            position = f"{parent}{number}"
            step = replace(
                given, steps=self._with_rows(given.steps, f"{position}.", buffers, locate)
            )
            if _names_a_file(given) and (buffer := buffers.get(given.what or "")):
                dtype, key = buffer.argument.parts[0].dtype.name, key_of(position)
                try:
                    data = self._inputs.add_data_file(locate(key, given.data or ""), dtype, key)
                except BadKey as error:
                    raise refuse(position, f"data: {error.problem}") from None
                step = replace(step, data=data.name, data_shape=data.shape)
            stored.append(step)
        return tuple(stored)

    def _describing(self, config: CellConfig, draft: Draft) -> Path | None:
        """The user's file that has the cell's loop, or else its kernel."""
        group, steps = loop_key(config), PROTOCOLS[config.protocol.name].kernels_key
        if not group and "kernel" in ignored_keys(config):
            return None
        files = [layer.file for layer in draft.layers if layer.group == (group or "kernel")]
        if steps:
            files += [
                layer.file
                for layer in draft.layers
                if layer.group != group and trees.get(layer.tree, steps)
            ]
        return files[-1] if files and not self._composer.folders.is_built_in(files[-1]) else None

    def _fitting(self, file: Path, config: CellConfig) -> Path | None:
        if not (known := self._approvals_of(file)):
            return None
        problem = problem_of(config)
        nearest = min(known, key=lambda folder: len(known[folder].differences(problem)))
        if not known[nearest].differences(problem):
            return nearest
        self._composer.notes.add(_unfit_note(file, known[nearest], problem))
        return None

    def _stored(self, file: Path, folder: Path, output: ApprovedOutput) -> str:
        path = folder / approvals.file_of(output.name)
        try:
            data = self._inputs.add_data_file(_beside(file, path), output.dtype, output.name)
        except BadKey:
            raise approvals.damaged(path, "is missing or damaged") from None
        if data.name != output.stored:
            raise approvals.damaged(path, "has changed since it was approved")
        return data.name


def _names_a_file(given: Instruction) -> bool:
    return bool(given.data) and data_files.names_a_file(given.data)


def _beside(file: Path, path: Path) -> Located:
    return Located(path, file, str(path.relative_to(file.parent)))


def _unfit_note(file: Path, nearest: Approval, problem: Problem) -> str:
    key = nearest.differences(problem)[0]
    value = nearest.problem.get(key)
    approved = f"{key}={value}" if value else f"cells without {key}"
    if value and (len(value) > MOST_LETTERS or STORED_NAME.fullmatch(value)):
        approved = f"other {key}"
    remedy = "Approve a run of those too"
    if MAY_ONLY_TUNE.fullmatch(key):
        remedy += f", or approve with --for-any {key} if the results do not depend on it"
    home = approvals.home_of(file)
    return f"{home} is for {approved}, and is not applied to cells that differ there. {remedy}"


def _loop_of(config: CellConfig) -> Any:
    key = loop_key(config)
    return key and getattr(config, key)


def _with_loop(config: CellConfig, loop: Any) -> CellConfig:
    return replace(config, **{loop_key(config) or "": loop})


def _stated(config: CellConfig) -> set[str]:
    """The outputs that have an `expect`."""
    buffers, named = config.kernel.buffers, set[str]()
    if loop := _loop_of(config):
        buffers, named = getattr(loop, "declared", []), set(loop.expect)
    return named | {p.dotted(b.name) for b in buffers for p in b.parts if b.expect_of(p)}


def with_expects(config: CellConfig, expects: Mapping[str, str | None]) -> CellConfig:
    """For the cell's loop, or else its kernel. None takes an `expect` away."""
    if not expects:
        return config
    if loop := _loop_of(config):
        stated = {name: text for name, text in (loop.expect | expects).items() if text}
        return _with_loop(config, replace(loop, expect=stated))
    arguments = all_expecting(config.kernel.args, expects)
    return replace(config, kernel=replace(config.kernel, args=arguments))
