"""One pass of one instruction: the values of its formulas, and the call that a launch makes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language.instructions import Instruction
from runner.protocols.sequence_language.terms import Names, values_named
from runner.script.buffers import Buffer, Call
from runner.script.indexed import Formula, formula_of
from runner.script.parts import nanoseconds
from runner.settings import formulas
from runner.settings.arguments.base import Argument, ByReference
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import shape_of
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.bindings import buffers_of
from runner.settings.kernels import SIZES, read_sizes, with_sizes
from runner.settings.keys.numerals import to_number
from runner.settings.schema import Config, Kernel

LONGEST_US = {"idle": 1e8, "busy": 1e8, "host_task": 1e6}


@dataclass(frozen=True)
class Pass:
    """The names that an instruction's formulas have at one point of the sequence.

    Its methods raise BadKey with the option at fault, to which the caller adds the position.
    """

    config: Config
    buffers: Mapping[str, Buffer]
    indices: Mapping[str, int]
    launched: Sequence[Kernel]  # by any step
    scalars: Collection[str]  # that any `compute` gives

    def names(self, kernel: Kernel | None = None) -> Names:
        return Names(self.indices, self.numbers(kernel), self.scalars, self.buffers)

    def numbers(self, kernel: Kernel | None = None) -> dict[str, float]:
        """A launch also has those of its own kernel, which count for more."""
        return {**self.config.kernel.numbers, **(kernel.numbers if kernel else {}), **self.indices}

    def formula(
        self, target: str, text: str | None, kernel: Kernel | None = None, **convert: Any
    ) -> tuple[Formula, ...]:
        return formula_of(target, text, self.numbers(kernel), self.indices, **convert)

    def value(
        self, text: str | None, option: str, kernel: Kernel | None = None
    ) -> formulas.Numbers:
        if text is None:
            raise BadKey(option, "has no value. Give it one.")
        number = to_number(text)
        if number is not None:
            return int(number) if number % 1 == 0 else number
        self._refuse_if_computed(text, option, kernel)
        value = formulas.evaluate_numbers(text, self.numbers(kernel), option)
        if not kernel:
            self.refuse_foreign_numbers(formulas.names_in(text), option)
        return value

    def refuse_foreign_numbers(self, names: Collection[str], option: str) -> None:
        for name in sorted({*names} - self.indices.keys()):
            self._refuse_if_foreign(name, option)

    def _refuse_if_computed(self, text: str, option: str, kernel: Kernel | None) -> None:
        computed = {*self.scalars} - {*self.numbers(kernel)}
        if computed and (names := computed & values_named(text, option)):
            problem = f"{min(names)} is known only as the sample runs"
            raise BadKey(option, f"{problem}. Only `args`, `until` and `compute` can use it.")

    def _refuse_if_foreign(self, name: str, option: str) -> None:
        """A number of the cell's kernel is hardly meant if each launched kernel has another."""
        kernel = self.config.kernel
        others = {k.numbers[name]: k.name for k in self.launched if name in k.numbers}
        if others and name in kernel.numbers and kernel.numbers[name] not in others:
            number, other = next(iter(others.items()))
            raise BadKey(
                option,
                f"{name} is {kernel.numbers[name]} here, from the kernel {kernel.name}, which no "
                f"step launches, but {other} has {number}. Set kernel={other}, or write the "
                "number.",
            )

    def count(self, text: str | None, option: str, least: int, kernel: Kernel | None = None) -> int:
        number = self.value(text, option, kernel)
        if not isinstance(number, int) or number < least:
            raise BadKey(option, f"is {number}. Give a whole number from {least}.")
        return number

    def buffer(self, name: str | None, option: str, may_be_image: bool = False) -> BufferArgument:
        if name is None:
            raise BadKey(option, f"names no buffer. Write `{option}: NAME`.")
        if name not in self.buffers:
            raise BadKey(option, f"unknown buffer {name!r}. {suggest(name, self.buffers)}")
        argument = self.buffers[name].argument
        if not may_be_image and argument.passing() != ByReference():
            raise BadKey(option, f"{name} is an image, which can be read or written only whole.")
        return argument

    def nanoseconds(self, text: str | None, verb: str) -> tuple[int, tuple[Formula, ...]]:
        """Of a step that takes microseconds, and the formula for its field."""
        cannot = "cannot idle" if verb == "idle" else "cannot be busy"
        try:
            us = self.value(text, verb)
        except BadKey as error:
            raise BadKey(verb, f"{cannot}: {error.problem}") from None
        if isinstance(us, tuple) or not 0 <= us <= LONGEST_US[verb]:
            limit = f"{LONGEST_US[verb]:.0e}".replace("+0", "")
            raise BadKey(verb, f"{cannot} for {text!r}. Give microseconds, up to {limit}.")
        return nanoseconds(us), self.formula("nanoseconds", _times(text, 1000), convert=round)

    def computed_arguments(self, given: Instruction, position: str) -> dict[str, str]:
        """As `Call.computed`."""
        names = self.names(self.config.kernel_named(given.what))
        return {
            part: text.strip() if text.strip() in self.scalars else f"{part} of step {position}"
            for part, text in given.args.items()
            if to_number(text) is None and names.needs_the_host(text, f"args.{part}")
        }

    def call(self, given: Instruction, position: str) -> Call:
        kernel = self.config.kernel_named(given.what)
        buffers = buffers_of(kernel, given.bind)
        windows = {
            argument.name: self._window(argument, buffers[argument.name], offset, kernel)
            for argument in kernel.buffers
            if (offset := given.windows.get(argument.name))
        }
        arguments = {argument.name: argument for argument in kernel.args}
        computed = self.computed_arguments(given, position)
        for part, text in given.args.items():
            name, option = part.partition(".")[0], f"args.{part}"
            if name not in arguments:
                raise BadKey(option, f"{kernel.name} has no {name}. {suggest(name, arguments)}")
            value = 0 if part in computed else self.value(text, option, kernel)
            try:
                arguments[name] = arguments[name].changed(part, value)
                if part in computed:
                    _check_computed(arguments[name], part)
            except ValueError as error:
                raise BadKey(option, str(error)) from None
        written = {name: size for name in SIZES if (size := getattr(given, name))}
        if written or given.args:
            numbers = self.numbers(kernel)
            for name, size in written.items():
                for text in size:
                    self._refuse_if_computed(text, name, kernel)
            sizes = {name: read_sizes(name, size, numbers, "") for name, size in written.items()}
            kernel = replace(with_sizes(kernel, sizes, ""), args=tuple(arguments.values()))
        fixed = replace(
            given, args={p: text for p, text in given.args.items() if p not in computed}
        )
        varying = tuple(self._formulas_of_call(fixed, kernel, buffers))
        return Call(
            kernel, buffers, windows=windows, shares=position, formulas=varying, computed=computed
        )

    def _formulas_of_call(
        self, given: Instruction, kernel: Kernel, buffers: Mapping[str, str]
    ) -> Iterator[Formula]:
        for name, offset in given.windows.items():
            start = in_bytes(offset, self.buffers[buffers[name]].argument)
            yield from self.formula(f"windows.{name}", start, kernel)
        for part, text in given.args.items():
            yield from self.formula(f"args.{part}", text, kernel)
        sizes = {name: getattr(given, name) for name in SIZES}
        if kernel.round_up and kernel.local_size:
            asked = given.global_size or self.config.kernel_named(given.what).global_size
            pairs = zip(asked, given.local_size or kernel.local_size, strict=True)
            sizes["global_size"] = [f"round_up({size}, {unit})" for size, unit in pairs]
        for name, texts in sizes.items():
            for axis, text in enumerate(texts):
                yield from self.formula(f"{name}.{axis}", text, kernel)

    def _window(self, argument: BufferArgument, name: str, offset: str, kernel: Kernel) -> int:
        option = f"bind.{argument.name}"
        if name not in self.buffers:
            raise BadKey(option, f"there is no buffer {name}. Declare it under `buffers`.")
        whole = self.buffer(name, option)
        start = self.count(offset, f"{option}.offset", 0, kernel) * whole.dtype.itemsize
        if argument.passing() != ByReference():
            raise BadKey(option, "is an image, which cannot be a window. Bind it to a whole image.")
        if start + argument.nbytes > whole.nbytes:
            problem = (
                f"ends at byte {start + argument.nbytes:,} of {name}, which has {whole.nbytes:,}"
            )
            raise BadKey(option, f"{problem}. Lower the offset, or lengthen {name}.")
        if start % (alignment := shape_of(argument.type, argument.fields).alignment):
            problem = f"starts at byte {start:,}, but a {argument.type} is aligned to {alignment}"
            raise BadKey(option, f"{problem}. Change the offset.")
        return start


def _check_computed(argument: Argument, part: str) -> None:
    parts = argument.parts if isinstance(argument, ScalarArgument) else ()
    taken = next((one for one in parts if one.dotted(argument.name) == part), None)
    if not taken or taken.shape or taken.scalar == "half":
        raise ValueError(
            "takes nothing that the host works out: only an integer, float or double does."
        )


def _times(text: str | None, factor: int) -> str | None:
    is_plain = not text or factor == 1 or to_number(text) is not None
    return text if is_plain else f"({text}) * {factor}"


def in_bytes(elements: str | None, buffer: BufferArgument) -> str | None:
    """The text of a formula. One that is a number never becomes a Formula, and stays as it is."""
    return _times(elements, buffer.dtype.itemsize)
