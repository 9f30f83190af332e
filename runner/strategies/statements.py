"""A run of `compute` and `until`, as the C that a thin wrapper works out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from runner.programs import c_text
from runner.programs.c_terms import TermWriter
from runner.programs.dialects import DIALECTS
from runner.script.arithmetic import Fold, buffers_in, scalars_in, terms_in
from runner.script.steps import Compute, JumpIfWithin, NoteIndex
from runner.strategies.dependence import term_of
from runner.strategies.inlining import Inliner

LONGEST_LONE_FOLD = 64  # the numbers that one work-item goes through, in all of a run's folds
TYPES = {"b": "signed char", "h": "short", "i": "int", "l": "long", "f": "float", "d": "double"}
TYPES |= {"B": "unsigned char", "H": "unsigned short", "I": "unsigned", "L": "unsigned long"}
SIGNS = {"sum": 0, "max": 1, "argmax": 1, "min": -1, "argmin": -1}  # as `ll_join` takes them


@dataclass(frozen=True)
class Statement:
    """One step of the host's, which the device will take."""

    step: Compute | JumpIfWithin
    sources: tuple[tuple[str, str], ...]  # each host's copy in it, and the buffer that stands in
    indices: tuple[NoteIndex, ...] = ()
    exit: int = 0  # what a test leaves in the word ENDED

    @property
    def folded_numbers(self) -> int:
        terms = terms_in(term_of(self.step))
        return sum(term.length for term in terms if isinstance(term, Fold))

    @property
    def scalars_used(self) -> set[str]:
        return scalars_in(term_of(self.step)) - {index.name for index in self.indices}

    @classmethod
    def of(
        cls,
        step: Compute | JumpIfWithin,
        sources: Mapping[str, str],
        indices: Sequence[NoteIndex],
        exit: int,
    ) -> "Statement":
        names = sorted(buffers_in(term_of(step)))
        return cls(step, tuple((name, sources[name]) for name in names), tuple(indices), exit)


def is_for_one_item(run: Sequence[Statement]) -> bool:
    return sum(statement.folded_numbers for statement in run) <= LONGEST_LONE_FOLD


def scalars_stored(run: Sequence[Statement]) -> set[str]:
    return {statement.step.name for statement in run if isinstance(statement.step, Compute)}


def uses_own_results(run: Sequence[Statement]) -> bool:
    """Whether it reads a scalar from the state, and then changes that."""
    return any(
        (statement.scalars_used - scalars_stored(run[:place])) & scalars_stored(run[place:])
        for place, statement in enumerate(run)
    )


class StatementWriter(TermWriter):
    """Gives the wrapper a parameter for each thing that differs from one pass to the next."""

    templates: ClassVar[Mapping[str, str]] = {
        **TermWriter.templates,
        "square": "ll_square({0})",
        "modulo": "ll_modulo({0}, {1})",
        "floor_divide": "ll_floor_divide({0}, {1})",
    }
    place_within = "ll_place_within"

    def __init__(self, inliner: Inliner, scalars: Sequence[str], shares_folds: bool) -> None:
        super().__init__(inliner.buffers)
        self.inliner = inliner
        self.scalars = scalars
        self.shares_folds = shares_folds
        self._statement: Statement
        self._indices: dict[str, str] = {}

    def text(self, statement: Statement) -> str:
        self._statement, step = statement, statement.step
        for index in statement.indices:
            parameter = self.inliner.number("int", index.value, index.formulas, "index")
            self._indices[index.name] = f"(double){parameter}"
        if isinstance(step, Compute):
            return self.assignment(self.scalar(step.name), step.term, "!ll_ended")
        exit = self.inliner.number("int", statement.exit, (), "exit")
        return f"if (!ll_ended && {self._condition(step)})\n    ll_ended = {exit};"

    def scalar(self, name: str) -> str:
        return self._indices.get(name) or f"ll_scalar_{self.scalars.index(name)}"

    def numbers(self, buffer: str) -> str:
        source = dict(self._statement.sources)[buffer]
        pointer = self.inliner.pointer(source, "read", self._statement.step)
        kind = TYPES[self.buffers[buffer].dtype.char]
        return f"(({DIALECTS[self.inliner.suffix].space}{kind} *){pointer})"

    def fold_head(self, fold: Fold) -> str:
        if not self.shares_folds:
            return super().fold_head(fold)
        test = f"element < {fold.length} && !ll_ended"
        return f"for (size_t element = get_local_id(0); {test}; element += LL_ITEMS)"

    def fold_end(self, fold: Fold, value: str, place: str | None) -> list[str]:
        if not self.shares_folds:
            return []
        joined = f"ll_join(ll_parts, {value}, {place or 0}, {SIGNS[fold.kind]})"
        return [f"{place} = {joined}.place;" if place else f"{value} = {joined}.value;"]

    def _condition(self, test: JumpIfWithin) -> str:
        """A buffer's number is compared in its own type, since not every device has doubles."""
        number = self.scalar(test.buffer) if test.tests_scalar else f"*{self.numbers(test.buffer)}"
        relation = "==" if test.low == test.high else "<="
        if varying := [formula for formula in test.formulas if formula.target == "high"]:
            return (
                f"{number} {relation} {self.inliner.number('double', test.high, varying, 'bound')}"
            )
        dtype = np.dtype(float) if test.tests_scalar else self.buffers[test.buffer].dtype
        if dtype.kind != "f":
            bound = math.floor(test.high)
            return "0" if dtype.kind == "u" and bound < 0 else f"{number} {relation} {bound}"
        nearest = np.array(test.high, dtype)
        if float(nearest) > test.high:
            nearest = np.nextafter(nearest, dtype.type(-np.inf))
        _, literal = c_text.scalar(nearest) or ("", "")
        return f"{number} {relation} {literal}"
