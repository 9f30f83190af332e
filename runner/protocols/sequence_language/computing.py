"""The steps in which the host works something out: `compute`, `until`, and a launch's `args`."""

import math
from collections.abc import Callable, Iterator

from runner.errors import BadKey
from runner.protocols.sequence_language.commands import Pass
from runner.protocols.sequence_language.instructions import Instruction, Until
from runner.protocols.sequence_language.terms import INDEX, indices_named, read_term, values_named
from runner.script.arithmetic import Scalar
from runner.script.steps import Compute, JumpIfWithin, NoteIndex, Step
from runner.settings.arguments.data_types import Part, why_unfit
from runner.settings.schema import Kernel

LARGEST_EXACT = 2**53  # the loop compares numbers as doubles
TESTED = "until of step {}"  # the scalar for a formula there


def assignments(given: Instruction, at: Pass) -> Iterator[Step]:
    for name, formula in ((one.name, one.formula) for one in given.assignments):
        if name in at.numbers() or name in at.buffers:
            kind = "a buffer" if name in at.buffers else "an index or a kernel's number"
            raise BadKey(name, f"is the name of {kind}. Choose another.")
        yield from _computing(name, formula, at, name)


def arguments(given: Instruction, at: Pass, position: str) -> Iterator[Step]:
    """Those that a launch needs before it, beyond the scalars that it names as they are."""
    kernel = at.config.kernel_named(given.what)
    for part, scalar in at.computed_arguments(given, position).items():
        if scalar not in at.scalars:
            yield from _computing(scalar, given.args[part], at, f"args.{part}", kernel)


def _computing(
    name: str, formula: str, at: Pass, option: str, kernel: Kernel | None = None
) -> Iterator[Step]:
    term = read_term(formula, at.names(kernel), option)
    if not kernel:
        at.refuse_foreign_numbers(values_named(formula, option), option)
    for index in indices_named(term, at.indices):
        yield NoteIndex(INDEX.format(index), at.indices[index], formulas=at.formula("value", index))
    yield Compute(name, term)


def before_ending(until: Until, at: Pass, position: str) -> Iterator[Step]:
    """What works out the number that `ending` tests."""
    scalar, formula = _tested(until, at, position)
    if scalar and scalar not in at.scalars:
        yield from _computing(scalar, formula, at, "until")


def _bound_of(until: Until) -> tuple[str, str]:
    """Its option, and its formula."""
    if (until.buffer is None) == (until.value is None):
        raise BadKey("until", "needs either `buffer` or `value`. Give one of them.")
    if (until.equals is None) == (until.below is None):
        raise BadKey("until", "needs either `equals` or `below`. Give one of them.")
    return ("until.below", until.below) if until.below else ("until.equals", until.equals or "")


def _tested(until: Until, at: Pass, position: str) -> tuple[str | None, str]:
    """The scalar and its formula; None for a buffer. A bound that the host works out is in it."""
    (option, bound), names = _bound_of(until), at.names()
    term = read_term(until.value, names, "until.value") if until.value else None
    if names.needs_the_host(bound, option):
        number = until.value or f"{until.buffer}[0]"
        return TESTED.format(position), f"({number}) {'<' if until.below else '=='} ({bound})"
    if isinstance(term, Scalar) and term.name in at.scalars:
        return term.name, term.name
    return (TESTED.format(position), until.value) if until.value else (None, "")


def ending(until: Until, at: Pass, position: str) -> JumpIfWithin:
    (option, text), (scalar, _) = _bound_of(until), _tested(until, at, position)
    if scalar and at.names().needs_the_host(text, option):
        return JumpIfWithin(position, scalar, 1, 1, tests_scalar=True)
    name, part = scalar or until.buffer or "", Part("double")
    if not scalar:
        argument = at.buffer(name, "until.buffer")
        if argument.dtype.fields or argument.type == "half":
            raise BadKey("until.buffer", f"holds {argument.type}. Use integers, floats or doubles.")
        (part,) = argument.parts
    bound = at.value(text, option)
    if isinstance(bound, tuple) or abs(bound) > LARGEST_EXACT:
        raise BadKey(option, f"is {bound}. Give one number, of at most 2**53.")
    if until.below:
        low, high = -math.inf, _just_below(bound)
        varying = at.formula("high", text, convert=_just_below)
    elif problem := why_unfit(part, bound):
        raise BadKey(option, f"{problem}, so the loop would never end. Change it.")
    else:
        stored = _as_stored_in(part)
        low = high = stored(bound)
        varying = at.formula("low", text, convert=stored) + at.formula("high", text, convert=stored)
    return JumpIfWithin(position, name, low, high, bool(scalar), formulas=varying)


def _just_below(number: float) -> float:
    return math.nextafter(number, -math.inf)


def _as_stored_in(part: Part) -> Callable[[float], float]:
    return lambda number: float(part.dtype.type(number))
