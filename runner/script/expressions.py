"""How generated C gets a value that follows from loop indices: by a formula, or from a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from runner.script.buffers import Array, Call
from runner.script.indexed import Formula, Indices, Number, indices_in
from runner.script.loops import Nest, call_at
from runner.script.steps import Loop, Step
from runner.settings.arguments.base import Argument, ByValue
from runner.settings.formulas import FAILURES
from runner.settings.formulas.in_c import UNARY, Kind, Term, constant, in_c


@dataclass(frozen=True)
class Table:
    """A value for each pass. Places at which there is no pass hold zeros."""

    values: Array
    place: str  # a C expression for the present pass's


class Expressions(ABC):
    """Writes the values of steps and calls for the code inside `nest`, whose indices are ints."""

    has_doubles = False  # and functions of them that round as the host's do

    def __init__(self, nest: Nest) -> None:
        self.nest = nest

    @abstractmethod
    def index_name(self, index: str) -> str:
        """The variable that holds it."""

    def number_name(self, name: str, value: float) -> str | None:
        """A constant that stands for one of a formula's numbers, where there are such."""
        return None

    @abstractmethod
    def address_in(self, table: Table, hint: str) -> str:
        """Stores the table, and points to the present pass's bytes in it."""

    @abstractmethod
    def load(self, kind: str, address: str) -> str:
        """The value of that C type which lies there."""

    def loop_head(self, loop: Loop, stop: Number) -> str:
        """For a loop that is the innermost of `nest`."""
        name = self.index_name(loop.index)
        advance = "++" if loop.stride == 1 else f" += {loop.stride}"
        return f"for (int {name} = {loop.start}; {name} < {stop}; {name}{advance})"

    def field(self, step: Step, name: str) -> Number:
        """One that holds a whole number."""
        return self.whole(step.formulas, name, getattr(step, name))

    def sizes(self, call: Call, name: str) -> list[Number]:
        sizes = enumerate(getattr(call.kernel, name))
        return [self.whole(call.formulas, f"{name}.{axis}", size) for axis, size in sizes]

    def window(self, call: Call, argument: str) -> Number:
        return self.whole(call.formulas, f"windows.{argument}", call.windows.get(argument, 0))

    def whole(self, formulas: Iterable[Formula], target: str, otherwise: int) -> Number:
        """An expression comes in brackets, unless it binds as tightly as a product."""
        formula = next((formula for formula in formulas if formula.target == target), None)
        if not formula:
            return otherwise
        if term := self._translated(formula, is_whole=True):
            return term.within(3)
        return self.looked_up(formula.indices, formula.at, target)

    def looked_up(self, indices: Iterable[str], at: Callable[[Indices], int], hint: str) -> Number:
        """A whole number that no formula gives."""
        values = [at(one) for one in self.nest.needed_for(indices).passes()]
        if len(set(values)) == 1:
            return values[0]
        table = self._table(indices, [np.array([value], np.int64) for value in values])
        return self.load("long", self.address_in(table, hint))

    def scalar(self, call: Call, argument: Argument) -> str | None:
        """For an argument that is one plain number, and has a formula that C can work out."""
        value, formulas = _value_of(argument), formulas_of(call, argument)
        is_plain = value.dtype.kind in "iuf" and value.dtype != np.float16 and value.size == 1
        term = self._translated(formulas[0], is_whole=False) if is_plain else None
        return term.within(UNARY) if term else None

    def argument_address(self, call: Call, argument: Argument) -> str:
        """Of any argument that is passed by value and has formulas."""
        place = call.kernel.args.index(argument)

        def at(indices: Indices) -> Array:
            return _value_of(call_at(call, indices).kernel.args[place])

        return self.address(indices_in(call.formulas), at, argument.name)

    def address(self, indices: Iterable[str], at: Callable[[Indices], Array], hint: str) -> str:
        values = [at(one) for one in self.nest.needed_for(indices).passes()]
        return self.address_in(self._table(indices, values), hint)

    def _table(self, indices: Iterable[str], values: Sequence[Array]) -> Table:
        passes = self.nest.needed_for(indices).passes()
        names = [name for name in passes[0] if name in indices]
        sides = [max(one[name] for one in passes) + 1 for name in names]
        rows = np.zeros((*sides, values[0].nbytes), np.uint8)
        for one, value in zip(passes, values, strict=True):
            rows[tuple(one[name] for name in names)] = np.frombuffer(value.tobytes(), np.uint8)
        steps = zip(names, rows.strides, strict=False)
        return Table(rows, " + ".join(f"{self.index_name(name)} * {size}" for name, size in steps))

    def _translated(self, formula: Formula, is_whole: bool) -> Term | None:
        passes = self.nest.needed_for(formula.indices).passes()
        try:
            names = {
                name: constant(value, len(passes), self.number_name(name, value))
                for name, value in formula.numbers
            }
            for index in formula.indices:
                names[index] = Term(
                    self.index_name(index), [one[index] for one in passes], Kind.INT
                )
            term = in_c(formula.text, names, self.has_doubles)
            if term and is_whole and term.kind == Kind.DOUBLE:
                term = term.cast(Kind.LONG)
        except FAILURES:
            return None
        return term if term and term.values == [formula.at(one) for one in passes] else None


def formulas_of(call: Call, argument: Argument) -> list[Formula]:
    """Those of its value, or of the values of its fields."""
    return [f for f in call.formulas if f.target.split(".")[:2] == ["args", argument.name]]


def _value_of(argument: Argument) -> Array:
    passing = argument.passing()
    assert isinstance(passing, ByValue)
    return passing.value
