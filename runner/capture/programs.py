"""The programs that a loop launches: their files, and their kernels' parameters."""

import contextlib
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from runner.capture.builds import build_of
from runner.capture.device import ChosenDevice
from runner.capture.elements import pixel_of
from runner.capture.trace import Command, Entry, Family, Form, Given, Memory, Recipe, Trace
from runner.errors import KernelError, UsageError
from runner.kernel_source.source import Source
from runner.measuring.host.process import Worker
from runner.measuring.host.signatures import built_on
from runner.programs import spirv_parameters
from runner.programs.sources import calls_atomics, source_of
from runner.settings.arguments.base import Parameter
from runner.settings.inputs.files import BINARYS_SUFFIX, stored_name
from runner.settings.schema import Kernel

SUFFIXES: dict[int, str] = {Form.SOURCE: ".cl", Form.SPIRV: ".spv", Form.BINARY: BINARYS_SUFFIX}
BY_SIZE = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


@dataclass(eq=False)
class Program:
    """One file of kernels."""

    suffix: str
    code: bytes
    options: str
    problem: str | None = None  # why it cannot be built
    parameters: dict[str, list[Parameter]] = field(default_factory=dict)  # by entry, where known

    @functools.cached_property
    def kernel(self) -> Kernel:
        name = stored_name(self.code, self.suffix)
        return Kernel(file=f"its source{self.suffix}", source=name, options=self.options or None)

    @property
    def inputs(self) -> dict[str, bytes]:
        return {self.kernel.source: self.code}

    @functools.cached_property
    def source(self) -> Source | None:
        return source_of(self.kernel, self.inputs) if self.suffix == ".cl" else None

    def has_atomics(self, entry: str) -> bool:
        return self.source is not None and calls_atomics(self.source, entry)


def _guessed(given: Given, memories: dict[int, Memory]) -> Parameter:
    """From what the program passed, where nothing else tells."""
    if given.place:
        is_image = memories[given.place.memory].family == Family.IMAGE
        return Parameter("image" if is_image else "buffer", "void")
    if given.value is None:
        return Parameter("sampler" if given.sampler else "local", "void")
    return Parameter("scalar", BY_SIZE.get(given.nbytes, "struct"), given.nbytes)


class Library:
    """Builds each source once, in a worker, to learn its kernels' parameters."""

    def __init__(
        self, traces: list[Trace], trace: Trace, chosen: ChosenDevice, worker: Worker
    ) -> None:
        self.trace, self.chosen, self._worker = trace, chosen, worker
        self._origins = {b: recipe for each in traces for b, recipe in each.notes.origins.items()}
        self._programs: dict[tuple[bytes, str], Program] = {}
        self._made_by = functools.cache(self._program)

    def program(self, entry: Entry) -> Program:
        recipe = entry.recipe
        is_binary = recipe.form == Form.BINARY
        return self._made_by(self._origins.get(recipe.code, recipe) if is_binary else recipe)

    def _program(self, recipe: Recipe) -> Program:
        file, build = self.trace.store.path(recipe.code), build_of(self.trace.store, recipe)
        if recipe.form not in SUFFIXES or not file.exists():
            return Program(BINARYS_SUFFIX, b"", "", "neither its source nor its binary is known")
        code = file.read_bytes() if build.source is None else build.source.encode()
        if (code, build.options) not in self._programs:
            program = self._programs[code, build.options] = Program(
                SUFFIXES[recipe.form], code, build.options
            )
            if recipe.form == Form.SOURCE:
                self._ask_the_compiler(program, build.unfound)
        return self._programs[code, build.options]

    def _ask_the_compiler(self, program: Program, unfound: list[str]) -> None:
        try:
            signatures = built_on(self._worker, self.chosen.device, program.kernel, program.inputs)
        except UsageError as error:
            lost = f"its header {unfound[0]} was gone when the program had ended"
            log = re.search(r".*error.*", str(error))
            program.problem = (
                lost if unfound else f"it does not build here: {log[0] if log else error}"
            )
            return
        program.parameters = {signature.entry: signature.parameters for signature in signatures}

    def parameters(self, command: Command) -> list[Parameter]:
        """Of a launch. Each has a name of its own, which YAML and formulas can take."""
        assert command.entry
        program, entry = self.program(command.entry), command.entry.name
        if program.suffix == ".spv" and entry not in program.parameters:
            with contextlib.suppress(KernelError):
                kernel = replace(program.kernel, entry=entry)
                program.parameters[entry] = spirv_parameters.parameters_of(kernel, program.code)
        known = program.parameters.get(entry)
        parameters = known or [_guessed(g, self.trace.notes.memories) for g in command.arguments]
        # PoCL renames those that have the name of a built-in function.
        names = [parameter.name.removeprefix("_cl_") for parameter in parameters]
        return [
            replace(parameter, name=name)
            if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and names.count(name) == 1
            else replace(parameter, name=f"argument_{number}")
            for number, (name, parameter) in enumerate(zip(names, parameters, strict=True), 1)
        ]

    def image_obstacle(self, memories: Sequence[Memory]) -> str | None:
        if any(m.is_odd or (m.family == Family.IMAGE and not pixel_of(m)) for m in memories):
            return "it uses an image of a kind or a format that no sequence has"
        return None

    def obstacle(self, launch: Command, memories: Sequence[Memory]) -> str | None:
        """Why no step can stand for it."""
        if not launch.entry:
            return "the kernel was not made through the OpenCL loader"
        if problem := self.program(launch.entry).problem or self.image_obstacle(memories):
            return problem
        if launch.follows_pointers:
            return "it follows pointers that lie inside its buffers"
        parameters = self.parameters(launch)
        if len(parameters) != len(launch.arguments) or not all(launch.global_size or [0]):
            return "it has no work-items, or an argument that the layer did not see"
        for parameter, given in zip(parameters, launch.arguments, strict=True):
            is_memory = parameter.kind in ("buffer", "image")
            if is_memory and not given.place and any(given.value or b""):
                return f"its argument {parameter.name} is memory of a kind that no sequence has"
            if given.points:
                return f"its argument {parameter.name} holds an address"
        return None
