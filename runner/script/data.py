"""What a buffer starts with, and what a kernel should leave in it."""

import io
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from runner.config import formulas
from runner.config.kernels import numbers_of
from runner.config.schema import DTYPES, Argument, Kernel
from runner.errors import KernelError
from runner.script.steps import Array, Buffer

Inputs = Mapping[str, bytes]


def initial_data(buffer: Buffer, inputs: Inputs) -> Array:
    argument = buffer.argument
    if argument.init is None:
        return np.zeros(argument.length, buffer.dtype)
    names = formula_names(argument.init, argument, buffer.numbers, None)
    return _values(argument.init, argument, names, argument.length, inputs)


def checked_positions(argument: Argument) -> Array | None:
    if argument.spot_checks is None or argument.spot_checks >= argument.length:
        return None
    return np.linspace(0, argument.length - 1, argument.spot_checks).astype(np.int64)


def expected_data(
    kernel: Kernel, argument: Argument, arrays: dict[str, Array], inputs: Inputs
) -> Array:
    """The values at `checked_positions`, given what the kernel's buffers held before the launch."""
    assert argument.expect is not None
    positions = checked_positions(argument)
    # Only a formula of the index alone is sure to work on some of the elements.
    whole = {"random", *(a.name for a in kernel.args if a.kind == "buffer" and a.access != "write")}
    is_partial = argument.expect not in inputs and not whole & {*names_in(argument.expect)}
    chosen = positions if is_partial else None
    names = formula_names(argument.expect, argument, scalars_of(kernel) | arrays, chosen)
    length = argument.length if chosen is None else len(chosen)
    values = _values(argument.expect, argument, names, length, inputs)
    return values if positions is None or is_partial else values[positions]


def scalars_of(kernel: Kernel) -> dict[str, Any]:
    return numbers_of(kernel) | {a.name: a.value for a in kernel.args if a.kind == "scalar"}


def names_in(formula: str) -> frozenset[str]:
    return frozenset() if formula.endswith(".npy") else formulas.names_in(formula)


def formula_names(
    formula: str, argument: Argument, own: Mapping[str, Any], positions: Array | None
) -> dict[str, Any]:
    names: dict[str, Any] = {}
    if "i" in names_in(formula):
        names["i"] = np.arange(argument.length) if positions is None else positions
    if "random" in names_in(formula):
        generator = np.random.default_rng(zlib.crc32(argument.name.encode()))
        draws = generator.random(argument.length)
        names["random"] = draws if argument.type in ("float", "double") else np.int64(draws * 100)
    return {**names, **own}


def _values(
    formula: str, argument: Argument, names: dict[str, Any], length: int, inputs: Inputs
) -> Array:
    try:
        with np.errstate(all="ignore"):
            stored = inputs.get(formula)
            values = np.load(io.BytesIO(stored)) if stored else formulas.bind(formula, names)()
            return np.broadcast_to(np.ravel(values), length).astype(DTYPES[argument.type])
    except formulas.FAILURES as error:
        problem = f"does not give {length} numbers: {formulas.explain(error)}"
        raise KernelError(f"the formula {formula!r} for {argument.name} {problem}") from None
