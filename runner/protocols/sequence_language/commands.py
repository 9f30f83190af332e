"""One pass of one instruction, as a step that is held to its buffers, and has its formulas."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.errors import BadKey, suggest
from runner.protocols.sequence_language.instructions import Instruction, Until
from runner.script.buffers import Buffer, Call
from runner.script.indexed import Formula, formula_of
from runner.script.parts import nanoseconds
from runner.script.steps import Command, Copy, Fill, JumpIfWithin, Map, Read, Sleep, Unmap, Write
from runner.settings import formulas
from runner.settings.arguments.base import ByReference
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import put, shape_of, why_unfit
from runner.settings.bindings import buffers_of
from runner.settings.kernels import SIZES, read_sizes, with_sizes
from runner.settings.keys.numerals import to_number
from runner.settings.schema import Config, Kernel

LARGEST_EXACT = 2**53  # the loop compares numbers as doubles
LONGEST_IDLE_US = 1e8


@dataclass(frozen=True)
class Pass:
    """The names that an instruction's formulas have at one point of the sequence.

    Its methods raise BadKey with the option at fault, to which the caller adds the position.
    """

    config: Config
    buffers: Mapping[str, Buffer]
    indices: Mapping[str, int]
    launched: Sequence[Kernel]  # by any step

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
        value = formulas.evaluate_numbers(text, self.numbers(kernel), option)
        for name in () if kernel else formulas.names_in(text) - self.indices.keys():
            self._refuse_if_foreign(name, option)
        return value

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
        if name is None or name not in self.buffers:
            raise BadKey(option, f"unknown buffer {name!r}. {suggest(name or '', self.buffers)}")
        argument = self.buffers[name].argument
        if not may_be_image and argument.passing() != ByReference():
            raise BadKey(option, f"{name} is an image, which can be read or written only whole.")
        return argument

    def transfer(self, given: Instruction) -> Command:
        name, verb = given.what or "", given.do
        is_whole = verb in ("write", "read") and given.offset is None and given.length is None
        argument = self.buffer(name, verb, may_be_image=is_whole)
        if verb in ("map", "unmap"):
            return (Map if verb == "map" else Unmap)(name, given.is_blocking)
        kind = Write if verb == "write" else Read
        if is_whole:
            return kind(name, given.is_blocking)
        first = self.count(given.offset or "0", "offset", 0)
        length = self.count(given.length, "length", 1) if given.length else argument.length - first
        offset, nbytes = _bytes_within(name, argument, first, max(length, 1))
        rest = f"{argument.length} - ({given.offset})" if self.formula("", given.offset) else None
        part = self.formula("offset", _in_bytes(given.offset, argument))
        part += self.formula("nbytes", _in_bytes(given.length or rest, argument))
        if verb == "fill":
            as_pattern = functools.partial(_pattern, argument)
            pattern = as_pattern(self.value(given.value, "value"))
            part += self.formula("pattern", given.value, convert=as_pattern)
            return Fill(name, offset, nbytes, pattern, formulas=part)
        if verb == "copy":
            target, target_offset = self._target(given, first, length)
            part += self.formula(
                "target_offset", _in_bytes(given.to_offset or given.offset, argument)
            )
            return Copy(name, offset, nbytes, target, target_offset, formulas=part)
        return kind(name, given.is_blocking, offset=offset, nbytes=nbytes, formulas=part)

    def _target(self, given: Instruction, first: int, length: int) -> tuple[str, int]:
        """Of a copy, and the byte at which it starts there."""
        if given.to is None:
            raise BadKey("to", "is missing. Write `{copy: a, to: b}`.")
        name, source = given.what or "", self.buffer(given.what, "copy")
        target = self.buffer(given.to, "to")
        if source.dtype != target.dtype:
            problem = f"{name} holds {source.type} and {given.to} {target.type}"
            raise BadKey("to", f"{problem}. A copy does not convert: give them one type.")
        target_first = self.count(given.to_offset, "to_offset", 0) if given.to_offset else first
        if name == given.to and abs(first - target_first) < length:
            raise BadKey(
                "to", "overlaps what is copied. Set length and to_offset so that it does not."
            )
        return given.to, _bytes_within(given.to, target, target_first, length)[0]

    def sleep(self, text: str | None) -> Sleep:
        try:
            us = self.value(text, "idle")
        except BadKey as error:
            raise BadKey("idle", f"cannot idle: {error.problem}") from None
        if isinstance(us, tuple) or not 0 <= us <= LONGEST_IDLE_US:
            raise BadKey("idle", f"cannot idle for {text!r}. Give microseconds, up to 1e8.")
        varying = self.formula("nanoseconds", _times(text, 1000), convert=round)
        return Sleep(nanoseconds(us), formulas=varying)

    def call(self, given: Instruction, position: str) -> Call:
        kernel = self.config.kernel_named(given.what)
        buffers = buffers_of(kernel, given.bind)
        windows = {
            argument.name: self._window(argument, buffers[argument.name], offset, kernel)
            for argument in kernel.buffers
            if (offset := given.windows.get(argument.name))
        }
        arguments = {argument.name: argument for argument in kernel.args}
        for part, text in given.args.items():
            name, option = part.partition(".")[0], f"args.{part}"
            if name not in arguments:
                raise BadKey(option, f"{kernel.name} has no {name}. {suggest(name, arguments)}")
            value = self.value(text, option, kernel)
            try:
                arguments[name] = arguments[name].changed(part, value)
            except ValueError as error:
                raise BadKey(option, str(error)) from None
        written = {name: size for name in SIZES if (size := getattr(given, name))}
        if written or given.args:
            numbers = self.numbers(kernel)
            sizes = {name: read_sizes(name, size, numbers, "") for name, size in written.items()}
            kernel = replace(with_sizes(kernel, sizes, ""), args=tuple(arguments.values()))
        varying = tuple(self._formulas_of_call(given, kernel, buffers))
        return Call(kernel, buffers, windows=windows, shares=position, formulas=varying)

    def _formulas_of_call(
        self, given: Instruction, kernel: Kernel, buffers: Mapping[str, str]
    ) -> Iterator[Formula]:
        for name, offset in given.windows.items():
            start = _in_bytes(offset, self.buffers[buffers[name]].argument)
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

    def ending(self, until: Until, label: str) -> JumpIfWithin:
        argument = self.buffer(until.buffer, "until.buffer")
        if argument.dtype.fields or argument.type == "half":
            raise BadKey("until.buffer", f"holds {argument.type}. Use integers, floats or doubles.")
        if (until.equals is None) == (until.below is None):
            raise BadKey("until", "needs either `equals` or `below`. Give one of them.")
        option = "until.below" if until.below else "until.equals"
        bound = self.value(until.below or until.equals, option)
        if isinstance(bound, tuple) or abs(bound) > LARGEST_EXACT:
            raise BadKey(option, f"is {bound}. Give one number, of at most 2**53.")
        if until.below:
            varying = self.formula("high", until.below, convert=_just_below)
            return JumpIfWithin(
                label, until.buffer, -math.inf, _just_below(bound), formulas=varying
            )
        if problem := why_unfit(argument.parts[0], bound):
            raise BadKey(option, f"{problem}, so the loop would never end. Change it.")
        stored = _as_stored_in(argument)
        varying = self.formula("low", until.equals, convert=stored)
        varying += self.formula("high", until.equals, convert=stored)
        return JumpIfWithin(label, until.buffer, stored(bound), stored(bound), formulas=varying)


def _just_below(number: float) -> float:
    return math.nextafter(number, -math.inf)


def _as_stored_in(buffer: BufferArgument) -> Callable[[float], float]:
    return lambda number: float(buffer.dtype.type(number))


def _times(text: str | None, factor: int) -> str | None:
    is_plain = not text or factor == 1 or to_number(text) is not None
    return text if is_plain else f"({text}) * {factor}"


def _in_bytes(elements: str | None, buffer: BufferArgument) -> str | None:
    """The text of a formula. One that is a number never becomes a Formula, and stays as it is."""
    return _times(elements, buffer.dtype.itemsize)


def _bytes_within(name: str, buffer: BufferArgument, first: int, length: int) -> tuple[int, int]:
    if first + length > buffer.length:
        problem = f"reaches element {first + length - 1:,} of {name}, which has {buffer.length:,}"
        raise BadKey("length", f"{problem}. Lower the offset or the length.")
    return first * buffer.dtype.itemsize, length * buffer.dtype.itemsize


def _pattern(buffer: BufferArgument, value: formulas.Numbers) -> bytes:
    if buffer.fields:
        if value != 0:
            raise BadKey("value", "must be 0 for a buffer of structs. Use `write` for other data.")
        return bytes(math.gcd(buffer.dtype.itemsize, 4))
    (part,) = buffer.parts
    if problem := why_unfit(part, value):
        raise BadKey("value", f"{problem}. Change the value or the buffer's type.")
    if not isinstance(value, tuple):
        return np.array(value, part.dtype).tobytes()
    put(part, element := np.zeros(1, buffer.dtype), value)
    return element.tobytes()
