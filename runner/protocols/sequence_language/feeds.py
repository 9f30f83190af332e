"""A write's `data`: a buffer on the host alone, with a row for each pass."""

import math
from collections.abc import Sequence
from dataclasses import replace

from runner.errors import BadKey
from runner.protocols.sequence_language.commands import Pass
from runner.protocols.sequence_language.instructions import Instruction
from runner.script.buffers import Buffer, Life
from runner.script.indexed import Indices
from runner.script.steps import Write
from runner.settings import formulas
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.inputs.files import MAX_DATA_BYTES, STORED_NAME


def with_feed(step: Write, given: Instruction, passes: Sequence[Pass]) -> tuple[Write, Buffer]:
    """Each loop around it has an index. Raises BadKey."""
    at, text = passes[0], given.data or ""
    target = at.buffers[step.buffer]
    _check_shape(step, target)
    row_bytes = (step.nbytes or target.nbytes) * step.rows
    length = row_bytes // target.dtype.itemsize
    evaluated: tuple[Indices, ...] = ()
    if STORED_NAME.fullmatch(text):
        rows = _rows_in_file(given, length * target.argument.parts[0].count, passes)
    else:
        formulas.check_formula(text, at.config.kernel.numbers, "data", ["i", "random", *at.indices])
        at.refuse_foreign_numbers(formulas.names_in(text), "data")
        varies = not formulas.names_in(text).isdisjoint(["random", *at.indices])
        evaluated = tuple(one.indices for one in passes) if varies else ()
        rows = len(evaluated) or 1
    if rows * row_bytes > MAX_DATA_BYTES:
        problem = f"has {rows:,} rows of {row_bytes:,} bytes, which is past the limit of 2 GiB"
        raise BadKey("data", f"{problem}. Repeat less, or write less in each pass.")
    name = f"data of step {step.position}"
    argument = BufferArgument(name, type=target.argument.type, length=rows * length, init=text)
    numbers = at.config.kernel.numbers
    feed = Buffer(argument, target.memory, numbers=numbers, life=Life.NEVER, passes=evaluated)
    start = at.formula("host_start", _start_of_row(passes, row_bytes)) if rows > 1 else ()
    return replace(step, host=name, host_start=0, formulas=step.formulas + start), feed


def _check_shape(step: Write, target: Buffer) -> None:
    if target.argument.fields:
        raise BadKey("data", f"cannot give the structs of {step.buffer}. Use its `init`.")
    if any(formula.target in ("nbytes", "rows", "other_pitch") for formula in step.formulas):
        raise BadKey("data", "needs the same `length` in every pass. Give one that has no index.")
    if step.other_pitch not in (0, step.nbytes):
        raise BadKey("data", "has no gaps between a rectangle's rows. Make `pitch` its `length`.")


def _rows_in_file(given: Instruction, numbers: int, passes: Sequence[Pass]) -> int:
    """`numbers` are those that one pass writes. A file of one column is cut into rows."""
    total, width = math.prod(given.data_shape), math.prod(given.data_shape[1:])
    if total % numbers or (total > numbers and width not in (1, numbers)):
        shape = " × ".join(f"{side:,}" for side in given.data_shape or [1])
        problem = f"has {shape} numbers, and a pass writes {numbers:,}"
        raise BadKey("data", f"{problem}. Give the file rows of that many, or set `length`.")
    if 1 < (rows := total // numbers) < len(passes):
        problem = f"has {rows:,} rows, and there are {len(passes):,} passes"
        raise BadKey("data", f"{problem}. Give it a row for each, or repeat less.")
    return rows


def _start_of_row(passes: Sequence[Pass], row_bytes: int) -> str:
    """The formula for the byte at which a pass's row starts."""
    terms, stride = [], row_bytes
    for index, last in reversed(list(passes[-1].indices.items())):
        terms.append(f"{index} * {stride}")
        stride *= last + 1
    counts = {index: {at.indices[index] for at in passes} for index in passes[0].indices}
    if stride != len(passes) * row_bytes or math.prod(map(len, counts.values())) != len(passes):
        raise BadKey("data", "needs loops whose counts have no index. Give each `repeat` a number.")
    return " + ".join(reversed(terms))
