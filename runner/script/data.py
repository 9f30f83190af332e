"""What a buffer starts with, and what a kernel should leave in it."""

import io
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from runner import formulas
from runner.arguments.buffer import BufferArgument
from runner.config.schema import Kernel
from runner.errors import KernelError
from runner.inputs.files import StoredFiles
from runner.script.buffers import Array, Buffer

RANDOM_INTEGERS = 100  # `random` gives an integer buffer values below this


def initial_data(buffer: Buffer, inputs: StoredFiles) -> Array:
    argument = buffer.argument
    if argument.init is None:
        return np.zeros(argument.length, buffer.dtype)
    names = formula_names(argument.init, argument, buffer.numbers, None)
    return _values(argument.init, argument, names, argument.length, inputs)


def checked_positions(argument: BufferArgument) -> Array | None:
    if argument.spot_checks is None or argument.spot_checks >= argument.length:
        return None
    return np.linspace(0, argument.length - 1, argument.spot_checks).astype(np.int64)


def expected_data(
    kernel: Kernel, argument: BufferArgument, arrays: dict[str, Array], inputs: StoredFiles
) -> Array:
    """The values at `checked_positions`, given what the kernel's buffers held before the launch."""
    assert argument.expect is not None
    positions = checked_positions(argument)
    # Only a formula of the index alone is sure to work on some of the elements.
    whole = {"random", *(a.name for a in kernel.buffers if a.access != "write")}
    is_partial = argument.expect not in inputs and not whole & {*names_in(argument.expect)}
    chosen = positions if is_partial else None
    names = formula_names(argument.expect, argument, scalars_of(kernel) | arrays, chosen)
    length = argument.length if chosen is None else len(chosen)
    values = _values(argument.expect, argument, names, length, inputs)
    return values if positions is None or is_partial else values[positions]


def scalars_of(kernel: Kernel) -> dict[str, Any]:
    return kernel.numbers | {scalar.name: scalar.value for scalar in kernel.scalars}


def names_in(formula: str) -> frozenset[str]:
    return frozenset() if formula.endswith(".npy") else formulas.names_in(formula)


def formula_names(
    formula: str, argument: BufferArgument, own: Mapping[str, Any], positions: Array | None
) -> dict[str, Any]:
    names: dict[str, Any] = {}
    if "i" in names_in(formula):
        names["i"] = np.arange(argument.length) if positions is None else positions
    if "random" in names_in(formula):
        generator = np.random.default_rng(zlib.crc32(argument.name.encode()))
        draws = generator.random(argument.length)
        names["random"] = draws if argument.dtype.kind == "f" else np.int64(draws * RANDOM_INTEGERS)
    return {**names, **own}


def _values(
    formula: str, argument: BufferArgument, names: dict[str, Any], length: int, inputs: StoredFiles
) -> Array:
    try:
        with np.errstate(all="ignore"):
            stored = inputs.get(formula)
            values = np.load(io.BytesIO(stored)) if stored else formulas.bind(formula, names)()
            return np.broadcast_to(np.ravel(values), length).astype(argument.dtype)
    except formulas.FAILURES as error:
        problem = f"does not give {length} numbers: {formulas.explain(error)}"
        raise KernelError(f"the formula {formula!r} for {argument.name} {problem}") from None
