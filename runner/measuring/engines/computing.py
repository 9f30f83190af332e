"""A Compute step as the statements that computing.h works out."""

from collections.abc import Callable, Iterator

import numpy as np

from runner.measuring.engines.structures import CInstruction, CStatement, load_loop
from runner.script.arithmetic import Applied, Constant, Element, Elements, Fold, Scalar, Term
from runner.script.buffers import Array
from runner.script.steps import Compute


class Statements:
    """One for each fold, and then one for the scalar. They last as long as this object."""

    def __init__(
        self, step: Compute, scalar: Callable[[str], Array], incoming: Callable[[str], Array]
    ) -> None:
        self._scalar, self._incoming = scalar, incoming
        self._codes = load_loop().codes
        self._numbers: list[Array] = []  # constants and the folds' results
        self._made: list[CStatement] = []
        self._add("value", step.term, 1, scalar(step.name))
        self.array = (CStatement * len(self._made))(*self._made)

    def _add(self, ending: str, term: Term, length: int, result: Array) -> None:
        listed = list(self._instructions(term))
        made = CStatement(
            instructions=(CInstruction * len(listed))(*listed),
            count=len(listed),
            ending=self._codes[ending],
            length=length,
            result=result.ctypes.data,
        )
        self._made.append(made)

    def _instructions(self, term: Term) -> Iterator[CInstruction]:
        match term:
            case Constant(value):
                yield self._fetching(Scalar, self._number(value))
            case Scalar(name):
                yield self._fetching(Scalar, self._scalar(name))
            case Fold(kind, inner, length):
                self._add(kind, inner, length, result := self._number(0))
                yield self._fetching(Scalar, result)
            case Element(name, position):
                yield from self._instructions(position)
                yield self._fetching(Element, self._incoming(name))
            case Elements(name, first):
                yield self._fetching(Elements, self._incoming(name)[first:])
            case Applied(operation, operands):
                for operand in operands:
                    yield from self._instructions(operand)
                yield CInstruction(code=self._codes[operation])

    def _number(self, value: float) -> Array:
        self._numbers.append(np.array([value], np.float64))
        return self._numbers[-1]

    def _fetching(self, kind: type, numbers: Array) -> CInstruction:
        code = self._codes[kind.__name__]
        return CInstruction(code, ord(numbers.dtype.char), numbers.ctypes.data, len(numbers))
