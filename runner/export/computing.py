"""The host's arithmetic, as the statements of an exported program."""

import re

from runner.backends.writing import Writer
from runner.programs import c_text
from runner.script.arithmetic import OPERATIONS, Constant, Element, Elements, Fold, Scalar, Term
from runner.script.steps import Compute, NoteIndex

PLAIN = re.compile(r"[\w.]+")


class Arithmetic:
    """Writes the Compute steps of one function."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._indices: dict[str, str] = {}  # each such scalar's value, as the latest step noted it
        self._folds: list[str] = []  # the statements that come before the present assignment
        self._count = 0

    def note(self, step: NoteIndex) -> None:
        self._indices[step.name] = f"(double)({self.writer.field(step, 'value')})"

    def statement(self, step: Compute) -> str:
        self._folds, self._count = [], 0
        assignment = f"{self.writer.scalar_name(step.name)} = {self._text(step.term)};"
        return c_text.block("", [*self._folds, assignment]).lstrip() if self._folds else assignment

    def _text(self, term: Term) -> str:
        match term:
            case Constant(value):
                return repr(float(value)).replace("inf", "INFINITY")
            case Scalar(name):
                return self._indices.get(name) or self.writer.scalar_name(name)
            case Element(name, Constant(place)):
                return self._number(name, int(place))
            case Element(name, position):
                length = self.writer.cell.script.buffers[name].argument.length
                return self._number(name, f"place_within({self._text(position)}, {length})")
            case Elements(name, first):
                return self._number(name, c_text.plus("element", first))
            case Fold():
                return self._fold(term)
        template = OPERATIONS[term.operation].in_c
        is_call = template[0].isalpha()
        return template.format(*(self._operand(inner, is_call) for inner in term.operands))

    def _operand(self, term: Term, is_argument: bool) -> str:
        text = self._text(term)
        is_whole = is_argument or PLAIN.fullmatch(text) or isinstance(term, Element | Elements)
        return text if is_whole else f"({text})"

    def _number(self, buffer: str, place: object) -> str:
        return f"(double){self.writer.incoming_numbers(buffer)}[{place}]"

    def _fold(self, fold: Fold) -> str:
        value, self._count = self._text(fold.term), self._count + 1
        name = f"{fold.kind}_{self._count}"
        head = f"for (size_t element = 0; element < {fold.length}; element++)"
        if fold.kind == "sum":
            self._folds += [f"double {name} = 0;", c_text.block(head, [f"{name} += {value};"])]
            return name
        sign, start = ("<", "INFINITY") if fold.kind.endswith("min") else (">", "-INFINITY")
        is_place = fold.kind.startswith("arg")
        best = f"{name}_best" if is_place else name
        kept = f"{best} = value, {name} = element;" if is_place else f"{best} = value;"
        body = [f"double value = {value};", f"if (value {sign} {best})\n    {kept}"]
        first = f"double {best} = {start}, {name} = 0;" if is_place else f"double {best} = {start};"
        self._folds += [first, c_text.block(head, body)]
        return name
