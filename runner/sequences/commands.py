"""One pass of one instruction, as a command: its formulas worked out, and held to its buffers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner import formulas
from runner.arguments.base import ByReference
from runner.arguments.buffer import BufferArgument
from runner.arguments.data_types import put, shape_of, why_unfit
from runner.config.bindings import buffers_of
from runner.config.kernels import SIZES, read_sizes, with_sizes
from runner.config.schema import Config, Kernel
from runner.errors import BadKey, suggest
from runner.keys.numerals import to_number
from runner.script.buffers import Buffer, Call
from runner.script.steps import Command, Copy, Fill, Map, Read, Unmap, Write
from runner.sequences.instructions import Instruction, Until

LARGEST_EXACT = 2**53  # the loop compares numbers as doubles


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
        own = self.config.kernel
        others = {k.numbers[name]: k.name for k in self.launched if name in k.numbers}
        if others and name in own.numbers and own.numbers[name] not in others:
            number, other = next(iter(others.items()))
            raise BadKey(
                option,
                f"{name} is {own.numbers[name]} here, from the kernel {own.name}, which no step "
                f"launches, but {other} has {number}. Set kernel={other}, or write the number.",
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
        if verb == "fill":
            return Fill(name, offset, nbytes, _pattern(argument, self.value(given.value, "value")))
        if verb == "copy":
            return self._copy(given, first, length)
        return kind(name, given.is_blocking, offset=offset, nbytes=nbytes)

    def _copy(self, given: Instruction, first: int, length: int) -> Copy:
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
        target_offset, _ = _bytes_within(given.to, target, target_first, length)
        return Copy(name, *_bytes_within(name, source, first, length), given.to, target_offset)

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
        return Call(kernel, buffers, windows=windows, shares=position)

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

    def ending_range(self, until: Until) -> tuple[float, float]:
        """The lowest and the highest value that end the loop."""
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
            return -math.inf, math.nextafter(bound, -math.inf)
        if problem := why_unfit(argument.parts[0], bound):
            raise BadKey(option, f"{problem}, so the loop would never end. Change it.")
        return (float(argument.dtype.type(bound)),) * 2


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
