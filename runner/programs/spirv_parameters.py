"""Reads a kernel's parameters from its SPIR-V module."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from runner.programs.signatures import no_entry
from runner.settings.arguments.base import Parameter
from runner.settings.formulas.c_types import DTYPES
from runner.settings.keys.limits import MAX_MEMBERS
from runner.settings.schema import Kernel

HEADER_WORDS = 5
# Instructions, storage classes and one decoration, as the specification numbers them.
NAME, ENTRY_POINT, CONSTANT, FUNCTION, FUNCTION_PARAMETER, DECORATE = 5, 15, 43, 54, 55, 71
INT, FLOAT, VECTOR, IMAGE, SAMPLER, ARRAY, STRUCT, POINTER = 21, 22, 23, 25, 26, 28, 30, 32
WORKGROUP, PRIVATE, PACKED = 4, 7, 10
SCALARS = {(INT, 8): "char", (INT, 16): "short", (INT, 32): "int", (INT, 64): "long"}
SCALARS |= {(FLOAT, 16): "half", (FLOAT, 32): "float", (FLOAT, 64): "double"}
ACCESSES = {0: "read", 1: "write", 2: "read_write"}
Scalars = tuple[tuple[int, str], ...]  # each number's offset, and NumPy's name for its type


@dataclass(frozen=True)
class _Type:
    parameter: Parameter
    size: int = 8
    alignment: int = 8
    scalars: Scalars = ()


UNKNOWN = _Type(Parameter("scalar", "other"))


def _by_value(name: str, size: int, alignment: int, scalars: Scalars = ()) -> _Type:
    return _Type(Parameter("scalar", name, size), size, alignment, scalars)


def _repeated(element: _Type, count: int) -> Scalars:
    starts = range(0, element.size * min(count, MAX_MEMBERS), element.size)
    return tuple((start + at, name) for start in starts for at, name in element.scalars)[
        :MAX_MEMBERS
    ]


def _struct(members: list[_Type], is_packed: bool) -> _Type:
    size, widest = 0, 1
    scalars: list[tuple[int, str]] = []
    for member in members:
        alignment = 1 if is_packed else member.alignment
        start, widest = size + -size % alignment, max(widest, alignment)
        scalars += [(start + offset, name) for offset, name in member.scalars]
        size = start + member.size
    size += -size % widest
    parameter = Parameter("scalar", "struct", size, scalars=frozenset(scalars))
    return _Type(parameter, size, widest, tuple(scalars))


def _instructions(module: bytes) -> Iterator[tuple[int, list[int]]]:
    words, position = np.frombuffer(module, "<u4").tolist(), HEADER_WORDS
    while position < len(words) and (length := words[position] >> 16):
        yield words[position] & 0xFFFF, words[position + 1 : position + length]
        position += length


def _text(words: list[int]) -> str:
    return np.array(words, "<u4").tobytes().partition(b"\0")[0].decode(errors="replace")


class _Module:
    def __init__(self, module: bytes) -> None:
        self.entries: dict[str, int] = {}
        self.functions: dict[int, list[Parameter]] = {}
        self._types: dict[int, _Type] = {}
        self._constants: dict[int, int] = {}
        self._packed: set[int] = set()
        parameters: list[Parameter] = []
        names: dict[int, str] = {}
        for code, operands in _instructions(module):
            if code == ENTRY_POINT:
                self.entries[_text(operands[2:])] = operands[1]
            elif code == NAME:
                names[operands[0]] = _text(operands[1:])
            elif code == DECORATE and operands[1] == PACKED:
                self._packed.add(operands[0])
            elif code == CONSTANT:
                self._constants[operands[1]] = operands[2]
            elif INT <= code <= POINTER:
                self._types[operands[0]] = self._declared(code, *operands)
            elif code == FUNCTION:
                parameters = self.functions[operands[1]] = []
            elif code == FUNCTION_PARAMETER:
                name = names.get(operands[1], "")
                parameters.append(replace(self._type(operands[0]).parameter, name=name))

    def _type(self, number: int) -> _Type:
        return self._types.get(number, UNKNOWN)

    def _declared(self, code: int, number: int, *operands: int) -> _Type:
        if code in (INT, FLOAT):
            size = max(operands[0] // 8, 1)
            name = SCALARS.get((code, operands[0]), "other")
            return _by_value(name, size, size, ((0, DTYPES.get(name, name)),))
        if code == VECTOR:
            element, count = self._type(operands[0]), operands[1]
            size = element.size * 2 ** math.ceil(math.log2(count))  # three take the room of four
            return _by_value(
                f"{element.parameter.type}{count}", size, size, _repeated(element, count)
            )
        if code == ARRAY:
            element, count = self._type(operands[0]), self._constants.get(operands[1], 1)
            return _by_value(
                "array", element.size * count, element.alignment, _repeated(element, count)
            )
        if code == STRUCT:
            return _struct([self._type(member) for member in operands], number in self._packed)
        if code == POINTER:
            # A struct that is passed by value arrives as a private pointer.
            kind = {WORKGROUP: "local", PRIVATE: "scalar"}.get(operands[0], "buffer")
            return _Type(replace(self._type(operands[1]).parameter, kind=kind))
        if code == IMAGE:
            _, dimensions, _, is_array, *_, access = operands
            name = f"image{dimensions + 1}d{'_array' if is_array else ''}_t"
            return _Type(Parameter("image", name, access=ACCESSES.get(access)))
        return _Type(Parameter("sampler", "sampler_t")) if code == SAMPLER else UNKNOWN


def parameters_of(kernel: Kernel, module: bytes) -> list[Parameter]:
    parsed = _Module(module)
    if parsed.entries.get(kernel.entry) not in parsed.functions:
        raise no_entry(kernel, parsed.entries)
    return [replace(p, has_sign=False) for p in parsed.functions[parsed.entries[kernel.entry]]]
