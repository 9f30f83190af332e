"""The arithmetic of `compute` as C, for an exported program's host and for a device."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from runner.programs import c_text
from runner.script.arithmetic import OPERATIONS, Constant, Element, Elements, Fold, Scalar, Term
from runner.script.buffers import Buffer

PLAIN = re.compile(r"[\w.]+")


class TermWriter(ABC):
    """Writes assignments. A subclass says where scalars and numbers lie."""

    # The functions that the code around the statements must define, as the statements call them.
    templates: ClassVar[Mapping[str, str]] = {name: way.in_c for name, way in OPERATIONS.items()}
    place_within: ClassVar[str] = "place_within"

    def __init__(self, buffers: Mapping[str, Buffer]) -> None:
        self.buffers = buffers
        self._folds: list[str] = []  # the statements that come before the present assignment
        self._count = 0

    @abstractmethod
    def scalar(self, name: str) -> str:
        """A double."""

    @abstractmethod
    def numbers(self, buffer: str) -> str:
        """An array of the buffer's own type."""

    def fold_head(self, fold: Fold) -> str:
        return f"for (size_t element = 0; element < {fold.length}; element++)"

    def fold_end(self, fold: Fold, value: str, place: str | None) -> list[str]:
        """What follows the loop, which has left its results in those variables."""
        return []

    def assignment(self, variable: str, term: Term, condition: str = "") -> str:
        """The condition does not hold for the folds, since some may have barriers."""
        self._folds, self._count = [], 0
        assignment = f"{variable} = {self._text(term)};"
        assignment = f"if ({condition})\n    {assignment}" if condition else assignment
        return c_text.block("", [*self._folds, assignment]).lstrip() if self._folds else assignment

    def _text(self, term: Term) -> str:
        match term:
            case Constant(value):
                return repr(float(value)).replace("inf", "INFINITY")
            case Scalar(name):
                return self.scalar(name)
            case Element(name, Constant(place)):
                return self._number(name, int(place))
            case Element(name, position):
                length = self.buffers[name].argument.length
                return self._number(name, f"{self.place_within}({self._text(position)}, {length})")
            case Elements(name, first):
                return self._number(name, c_text.plus("element", first))
            case Fold():
                return self._fold(term)
        template = self.templates[term.operation]
        is_call = template[0].isalpha()
        return template.format(*(self._operand(inner, is_call) for inner in term.operands))

    def _operand(self, term: Term, is_argument: bool) -> str:
        text = self._text(term)
        is_whole = is_argument or PLAIN.fullmatch(text) or isinstance(term, Element | Elements)
        return text if is_whole else f"({text})"

    def _number(self, buffer: str, place: object) -> str:
        return f"(double){self.numbers(buffer)}[{place}]"

    def _fold(self, fold: Fold) -> str:
        value, self._count = self._text(fold.term), self._count + 1
        name, head = f"{fold.kind}_{self._count}", self.fold_head(fold)
        if fold.kind == "sum":
            self._folds += [f"double {name} = 0;", c_text.block(head, [f"{name} += {value};"])]
            self._folds += self.fold_end(fold, name, None)
            return name
        sign, start = ("<", "INFINITY") if fold.kind.endswith("min") else (">", "-INFINITY")
        is_place = fold.kind.startswith("arg")
        best = f"{name}_best" if is_place else name
        kept = f"{best} = value, {name} = element;" if is_place else f"{best} = value;"
        body = [f"double value = {value};", f"if (value {sign} {best})\n    {kept}"]
        first = f"double {best} = {start}, {name} = 0;" if is_place else f"double {best} = {start};"
        self._folds += [first, c_text.block(head, body)]
        self._folds += self.fold_end(fold, best, name if is_place else None)
        return name
