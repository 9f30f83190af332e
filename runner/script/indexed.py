"""Values that change from one pass of a loop to the next."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from runner.settings import formulas
from runner.settings.keys.numerals import to_number

Indices = Mapping[str, int]  # one pass: the index of each loop around a step
Number = int | str  # in generated code: itself, or a C expression


def _unchanged(value: formulas.Numbers) -> formulas.Numbers:
    return value


@dataclass(frozen=True)
class Formula:
    """How one field of a step or a call follows from the indices of the loops around it.

    The field itself holds the first pass's value, until the formula has been worked out.
    """

    target: str  # the field; for a call also its part, as in `args.n` and `global_size.0`
    text: str
    indices: frozenset[str]
    numbers: tuple[tuple[str, float], ...] = ()  # the other names in the text
    convert: Callable[[Any], Any] = field(default=_unchanged, compare=False)  # to the field's type

    def at(self, indices: Indices) -> Any:
        names = {**dict(self.numbers), **indices}
        return self.convert(formulas.evaluate_numbers(self.text, names, self.target))

    def given(self, indices: Indices) -> "Formula":
        """With numbers in the place of some of its indices."""
        formula = self
        for name in self.indices & indices.keys():
            formula = formula._with(name, str(indices[name]))
        return replace(formula, indices=self.indices.difference(indices))

    def shifted(self, index: str, passes: int) -> "Formula":
        """What it gives so much later."""
        return self._with(index, f"({index} + {passes})") if passes else self

    def added_to(self, index: str, other: str) -> "Formula":
        """With the sum of two indices in the place of the first."""
        if index not in self.indices:
            return self
        return replace(self._with(index, f"({index} + {other})"), indices=self.indices | {other})

    def _with(self, name: str, text: str) -> "Formula":
        return replace(self, text=re.sub(rf"(?<![\w.]){re.escape(name)}\b", text, self.text))


def formula_of(
    target: str,
    text: str | None,
    numbers: Mapping[str, float],
    indices: Collection[str],
    convert: Callable[[Any], Any] = _unchanged,
) -> tuple[Formula, ...]:
    """None or one: a text that names no index needs none."""
    names = formulas.names_in(text) if text and to_number(text) is None else frozenset()
    if not text or names.isdisjoint(indices):
        return ()
    others = tuple((name, numbers[name]) for name in sorted(names - {*indices}) if name in numbers)
    return (Formula(target, text, names.intersection(indices), others, convert),)


def indices_in(formulas: Iterable[Formula]) -> set[str]:
    return {index for formula in formulas for index in formula.indices}
