"""Holds a kernel's YAML arguments to its real parameters, which drivers mostly leave unchecked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from runner.config.schema import DTYPES, Argument, Kernel
from runner.errors import KernelError, suggest

ENTRY_POINT, TYPE_INT, TYPE_FLOAT, TYPE_VECTOR, TYPE_POINTER = 15, 21, 22, 23, 32
FUNCTION, FUNCTION_PARAMETER = 54, 55
WORKGROUP, PRIVATE = 4, 7
SCALARS = {(TYPE_INT, 8): "char", (TYPE_INT, 16): "short", (TYPE_INT, 32): "int"}
SCALARS |= {(TYPE_INT, 64): "long", (TYPE_FLOAT, 32): "float", (TYPE_FLOAT, 64): "double"}


@dataclass(frozen=True)
class Parameter:
    kind: str
    type: str


def no_entry(kernel: Kernel, names: Iterable[str]) -> KernelError:
    remedy = suggest(kernel.entry, filter(None, names))
    return KernelError(f"kernel.entry: {kernel.file} has no kernel {kernel.entry}. {remedy}")


def misfit(kernel: Kernel, argument: Argument, wanted: str) -> KernelError:
    return KernelError(
        f"kernel.args.{argument.name}: is a {argument.type} {argument.kind}, but {kernel.entry} in "
        f"{kernel.file} takes {wanted} there. Change its type, or the arguments' order."
    )


def check(kernel: Kernel, parameters: list[Parameter], has_signs: bool = True) -> None:
    if len(parameters) != len(kernel.args):
        raise KernelError(
            f"kernel.args: lists {len(kernel.args)} arguments, but {kernel.entry} in {kernel.file} "
            f"takes {len(parameters)}. List each one, in order."
        )
    for argument, parameter in zip(kernel.args, parameters, strict=True):
        # A buffer of float4 is described in floats. A typedef or a struct cannot be compared.
        name = re.sub(r"unsigned ", "u", parameter.type).strip("* \0")
        name = name if parameter.kind == "scalar" else name.rstrip("0123456789")
        own = argument.type if has_signs else argument.type.removeprefix("u")
        if argument.kind != parameter.kind or (name in DTYPES and name != own):
            raise misfit(kernel, argument, f"a {name} {parameter.kind}")


def check_module(kernel: Kernel, module: bytes) -> None:
    """Reads the parameters from SPIR-V, whose integers have no sign."""
    words = np.frombuffer(module, "<u4").tolist()
    entries: dict[str, int] = {}
    types: dict[int, Parameter] = {}
    functions: dict[int, list[Parameter]] = {}
    unknown, position, current = Parameter("scalar", "other"), 5, 0
    while position < len(words) and (length := words[position] >> 16):
        code, operands = words[position] & 0xFFFF, words[position + 1 : position + length]
        if code == ENTRY_POINT:
            name = np.array(operands[2:], "<u4").tobytes().partition(b"\0")[0]
            entries[name.decode()] = operands[1]
        elif code in (TYPE_INT, TYPE_FLOAT):
            types[operands[0]] = Parameter("scalar", SCALARS.get((code, operands[1]), "other"))
        elif code == TYPE_VECTOR:
            types[operands[0]] = Parameter("scalar", f"{types[operands[1]].type}{operands[2]}")
        elif code == TYPE_POINTER:
            kind = {WORKGROUP: "local", PRIVATE: "scalar"}.get(operands[1], "buffer")
            types[operands[0]] = Parameter(kind, types.get(operands[2], unknown).type)
        elif code == FUNCTION:
            functions[current := operands[1]] = []
        elif code == FUNCTION_PARAMETER:
            functions[current].append(types.get(operands[0], unknown))
        position += length
    if entries.get(kernel.entry) not in functions:
        raise no_entry(kernel, entries)
    check(kernel, functions[entries[kernel.entry]], has_signs=False)
