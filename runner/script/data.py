"""What a buffer starts with, and what a kernel should leave in it."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.errors import KernelError
from runner.script.buffers import Array, Buffer
from runner.settings import formulas
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.data_types import Part
from runner.settings.arguments.numeric import NumericArgument
from runner.settings.inputs.arrays import numbers_in
from runner.settings.inputs.files import STORED_NAME, StoredFiles
from runner.settings.schema import Kernel

RANDOM_INTEGERS = 100  # `random` gives an integer buffer values below this
Names = Mapping[str, Any]
# A round's checks start from the initial data some twenty times, and a copy beats a formula.
KEPT_SIZES, MOST_KEPT_BYTES = range(2**18, 2**27 + 1), 2**29
_kept: dict[str, Array] = {}


def initial_data(buffer: Buffer, inputs: StoredFiles, draw: int = 0) -> Array:
    """With another `draw`, `random` gives other numbers."""
    argument = buffer.argument
    if buffer.contents is not None:
        return np.frombuffer(buffer.contents, argument.dtype).copy()
    if buffer.passes:
        return _row_by_row(buffer, inputs)
    stored = inputs.get(argument.init or "")
    if stored and argument.parts[0].lanes != 3:  # which has padding
        return numbers_in(stored).view(argument.dtype)
    if argument.nbytes not in KEPT_SIZES or not any(map(argument.init_of, argument.parts)):
        return _worked_out(buffer, inputs, draw)
    if (key := repr((argument, buffer.numbers, draw))) not in _kept:
        if argument.nbytes + sum(data.nbytes for data in _kept.values()) > MOST_KEPT_BYTES:
            _kept.clear()
        _kept[key] = _worked_out(buffer, inputs, draw).view(np.uint8)
    return _kept[key].copy().view(argument.dtype)


def _worked_out(buffer: Buffer, inputs: StoredFiles, draw: int) -> Array:
    argument = buffer.argument
    elements = np.zeros(argument.length, argument.dtype)
    for part in argument.parts:
        if formula := argument.init_of(part):
            names = formula_names(formula, argument, part, buffer.numbers, {}, draw=draw)
            part.of(elements)[...] = _values(
                formula, argument, part, names, argument.length, inputs
            )
    return elements


def _row_by_row(buffer: Buffer, inputs: StoredFiles) -> Array:
    whole = np.zeros(buffer.argument.length, buffer.dtype)
    rows = whole.reshape(len(buffer.passes), -1)
    argument = replace(buffer.argument, name=buffer.seed, length=rows.shape[1])
    for number, indices in enumerate(buffer.passes):
        one = Buffer(argument, buffer.memory, numbers={**buffer.numbers, **indices})
        rows[number] = initial_data(one, inputs, draw=number)
    return whole


def checked_positions(argument: BufferArgument) -> Array | None:
    if argument.spot_checks is None or argument.spot_checks >= argument.length:
        return None
    return np.linspace(0, argument.length - 1, argument.spot_checks).astype(np.int64)


def expected_data(
    argument: BufferArgument, part: Part, numbers: Names, arrays: Names, inputs: StoredFiles
) -> Array:
    """A part's values at `checked_positions`. `arrays` are the buffers that its formula reads."""
    formula, positions = argument.expect_of(part) or "", checked_positions(argument)
    # Only a formula of the index alone is sure to work on some of the elements.
    makes_arrays = {"random", "arange"} & names_in(formula)
    is_partial = formula not in inputs and not arrays and not makes_arrays
    chosen = positions if is_partial else None
    names = formula_names(formula, argument, part, numbers, arrays, chosen)
    length = argument.length if chosen is None else len(chosen)
    values = _values(formula, argument, part, names, length, inputs)
    return values if positions is None or is_partial else values[positions]


def named_parts(name: str, argument: NumericArgument, elements: Array) -> dict[str, Array]:
    """Views of some elements, under the names that formulas have for them."""
    named = {}
    for part in argument.parts:
        whole = named[part.dotted(name)] = part.of(elements)
        lanes = part.components().items()
        named |= {f"{part.dotted(name)}.{lane}": whole[..., index] for lane, index in lanes}
    return named


def scalars_of(kernel: Kernel) -> dict[str, Any]:
    """Its numbers, and all that it gets by value. Single numbers are Python's own."""
    names: dict[str, Any] = dict(kernel.numbers)
    for scalar in kernel.scalars:
        if isinstance(scalar.value, int | float) and scalar.parts[0].lanes == 1:
            names[scalar.name] = scalar.value
        else:
            for name, (value,) in named_parts(scalar.name, scalar, scalar.passing().value).items():
                names[name] = value if value.ndim else value.item()
    return names


def names_in(formula: str) -> frozenset[str]:
    return frozenset() if STORED_NAME.fullmatch(formula) else formulas.names_in(formula)


def formula_names(
    formula: str,
    argument: BufferArgument,
    part: Part,
    numbers: Names,
    arrays: Names,
    positions: Array | None = None,
    draw: int = 0,
) -> dict[str, Any]:
    per_element: dict[str, Array] = {}
    if "i" in names_in(formula):
        per_element["i"] = np.arange(argument.length) if positions is None else positions
    if "random" in names_in(formula):
        generator = np.random.default_rng(zlib.crc32(part.dotted(argument.name).encode(), draw))
        draws = generator.random((argument.length, *part.shape))
        is_real = part.dtype.kind == "f"
        per_element["random"] = draws if is_real else (draws * RANDOM_INTEGERS).astype(np.int64)

    def widened(name: str, array: Array) -> Array:
        """Beside vectors, one number for each element counts for each of its lanes, as in C."""
        is_column = array.ndim == 1 and (name == "i" or len(array) == argument.length)
        return array.reshape(-1, *[1] * len(part.shape)) if is_column else array

    of_elements = {name: widened(name, array) for name, array in per_element.items()}
    of_arrays = {name: widened(name, array) for name, array in arrays.items()}
    return {**of_elements, **numbers, **of_arrays}


def shaped(values: Any, length: int, part: Part) -> Array:
    """A formula's result as `length` elements. Raises ValueError if it is not that many."""
    array, shape = np.asarray(values), (length, *part.shape)
    if array.size == math.prod(shape):
        return array.reshape(shape)
    if not part.shape or (array.size == length and array.shape != part.shape):
        array = array.reshape(-1, *[1] * len(part.shape))  # one number for each element
    return np.broadcast_to(array, shape)


def _values(
    formula: str,
    argument: BufferArgument,
    part: Part,
    names: Names,
    length: int,
    inputs: StoredFiles,
) -> Array:
    try:
        with np.errstate(all="ignore"):
            if stored := inputs.get(formula):
                return shaped(numbers_in(stored), length, part)
            values = formulas.bind(formula, names)()
            return shaped(values, length, part).astype(part.dtype, order="C")
    except formulas.FAILURES as error:
        problem = f"does not give {length * part.count} numbers: {formulas.explain(error)}"
        if isinstance(error, ValueError) and {"max", "min"} & names_in(formula):
            problem += ". max(x, 1) compares each element with 1; for rows, write max(x, axis=1)"
        name = part.dotted(argument.name)
        raise KernelError(f"the formula {formula!r} for {name} {problem}") from None
