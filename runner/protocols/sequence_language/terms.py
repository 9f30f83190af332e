"""Reads a formula of `compute`, `args` or `until` into a term that the host works out."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from runner.errors import BadKey, suggest
from runner.script.arithmetic import (
    FOLDS,
    MOST_OPERANDS_HELD,
    OPERATIONS,
    Applied,
    Constant,
    Element,
    Elements,
    Fold,
    Scalar,
    Term,
    operands_held,
    terms_in,
)
from runner.script.buffers import Buffer
from runner.settings import formulas
from runner.settings.arguments.base import ByReference
from runner.settings.formulas.functions import CONSTANTS
from runner.settings.formulas.language import syntax_tree

MOST_TERMS = 256  # in one formula
INDEX = "index {}"  # the scalar that a NoteIndex step makes of one
OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"},
    **{ast.Mod: "modulo", ast.Pow: "pow", ast.Lt: "less", ast.LtE: "less_equal"},
    **{ast.Eq: "equal", ast.NotEq: "not_equal", ast.FloorDiv: "floor_divide"},
}
MIRRORED: dict[type, str] = {ast.Gt: "less", ast.GtE: "less_equal"}
LOGIC: dict[type, str] = {ast.BitAnd: "fmin", ast.BitOr: "fmax"}  # of conditions, which are 0 or 1
AS_NAMED = (
    *("sqrt", "exp", "log", "log2", "sin", "cos", "floor", "ceil", "trunc", "pow", "fabs"),
    *("fmin", "fmax", "where", "float32"),
)
FUNCTIONS = {name: name for name in AS_NAMED} | {"abs": "fabs", "max": "fmax", "min": "fmin"}
KNOWN = sorted({*FUNCTIONS, *FOLDS, "mean", "dot", "any", "all"})


class _Value(NamedTuple):
    """A term, and how many numbers it stands for. None is a single one."""

    term: Term
    length: int | None = None


@dataclass(frozen=True)
class Names:
    """What a formula can name. Where two have one name, the first of these counts."""

    indices: Collection[str]
    numbers: Mapping[str, float]
    scalars: Collection[str]  # all that any `compute` gives
    buffers: Mapping[str, Buffer]

    def needs_the_host(self, formula: str, key: str) -> bool:
        """Whether its value is known only as the sample runs."""
        known = {*self.indices, *self.numbers}
        return bool((values_named(formula, key) - known) & {*self.scalars, *self.buffers})


def _parsed(formula: str, key: str) -> ast.expr:
    try:
        return syntax_tree(formula)
    except (SyntaxError, RecursionError, MemoryError):
        formulas.check_formula(formula, {}, key)  # which has the message
        raise


def values_named(formula: str, key: str) -> set[str]:
    """Without the functions that it calls."""
    nodes = list(ast.walk(_parsed(formula, key)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}


def read_term(formula: str, names: Names, key: str) -> Term:
    """Raises BadKey."""
    tree = _parsed(formula, key)
    if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MOST_TERMS:
        raise BadKey(
            key, f"is past the limit of {MOST_TERMS} terms. Split it into several scalars."
        )
    term = _Reader(names, key).single(tree)
    if operands_held(term) > MOST_OPERANDS_HELD:
        raise BadKey(key, "is nested too deeply. Split it into several scalars.")
    return term


class _Reader:
    """Each method takes a node of the formula's syntax."""

    def __init__(self, names: Names, key: str) -> None:
        self.names = names
        self.key = key

    def single(self, node: ast.expr) -> Term:
        term, length = self.value(node)
        if length:
            text = ast.unparse(node)
            remedy = f"Pick one, as in x[0], or reduce them, as in sum({text})."
            raise BadKey(self.key, f"{text} is {length:,} numbers, where one belongs. {remedy}")
        return term

    def value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 2**1023:
                return _Value(Constant(float(number)))
            case ast.Name(name):
                return self._named(name)
            case ast.Subscript(ast.Name(name), ast.Slice() as part):
                return self._slice(name, part)
            case ast.Subscript(ast.Name(name), place):
                return self._element(name, place)
            case ast.UnaryOp(ast.USub(), operand):
                return self._applied("negative", operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                return self._applied("square", left)
            case ast.BinOp(left, sign, right) if type(sign) in LOGIC and _is_condition(node):
                return self._applied(LOGIC[type(sign)], left, right)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                if type(sign) in OPERATORS:
                    return self._applied(OPERATORS[type(sign)], left, right)
                if type(sign) in MIRRORED:
                    return self._applied(MIRRORED[type(sign)], right, left)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
        problem = f"the host cannot work out {ast.unparse(node)} inside a sample"
        remedy = "Use + - * / // % **, comparisons, & and | between those, x[k], x[a:b] and calls"
        raise BadKey(self.key, f"{problem}. {remedy}.")

    def _named(self, name: str) -> _Value:
        names = self.names
        if name in names.indices:
            return _Value(Scalar(INDEX.format(name)))
        if name in names.numbers:
            return _Value(Constant(float(names.numbers[name])))
        if name in names.scalars:
            return _Value(Scalar(name))
        if name in CONSTANTS and name not in names.buffers:
            return _Value(Constant(float(CONSTANTS[name])))
        return self._run_of(name, range(self._length_of(name)))

    def _length_of(self, name: str) -> int:
        names = self.names
        if name not in names.buffers:
            known = [*names.indices, *names.numbers, *names.scalars, *names.buffers]
            problem = "is no buffer" if name in known else "is unknown"
            raise BadKey(self.key, f"{name} {problem}. {suggest(name, set(known) - {name})}")
        argument = names.buffers[name].argument
        if argument.dtype.fields or argument.type == "half" or argument.passing() != ByReference():
            problem = f"{name} is a {argument.description}, which the host does not compute with"
            raise BadKey(self.key, f"{problem}. Use a buffer of integers, floats or doubles.")
        return argument.length

    def _run_of(self, name: str, places: range) -> _Value:
        if len(places) == 1:
            return _Value(Element(name, Constant(places.start)))
        return _Value(Elements(name, places.start), len(places))

    def _fixed(self, node: ast.expr) -> int | None:
        """Its value, if it needs only the kernel's numbers."""
        text = ast.unparse(node)
        if values_named(text, self.key) - (self.names.numbers.keys() - set(self.names.indices)):
            return None
        number = formulas.evaluate_number(text, self.names.numbers, self.key)
        if not isinstance(number, int):
            raise BadKey(self.key, f"{text} is {number}, which is no position. Divide with //.")
        return number

    def _element(self, name: str, node: ast.expr) -> _Value:
        length, place = self._length_of(name), self._fixed(node)
        if place is None:
            return _Value(Element(name, self.single(node)))
        if not -length <= place < length:
            raise BadKey(self.key, f"{name} has {length:,} elements, and so none at {place:,}.")
        return _Value(Element(name, Constant(place % length)))

    def _slice(self, name: str, part: ast.Slice) -> _Value:
        length = self._length_of(name)
        first, stop = (
            self._fixed(end or ast.Constant(usual))
            for end, usual in ((part.lower, 0), (part.upper, length))
        )
        places = range(length)[first:stop]
        if first is None or stop is None or part.step or stop > length or not places:
            problem = f"{name}[{ast.unparse(part)}] is no fixed part of its {length:,} elements"
            raise BadKey(self.key, f"{problem}. Give both ends as numbers, and no step.")
        return self._run_of(name, places)

    def _applied(self, operation: str, *nodes: ast.expr) -> _Value:
        operands = [self.value(node) for node in nodes]
        lengths = sorted({operand.length for operand in operands if operand.length})
        if len(lengths) > 1:
            problem = f"joins {lengths[0]:,} numbers with {lengths[1]:,}"
            raise BadKey(self.key, f"{problem}. Take equal parts, as in x[:{lengths[0]}].")
        return _Value(Applied(operation, tuple(operand.term for operand in operands)), *lengths)

    def _call(self, name: str, arguments: list[ast.expr]) -> _Value:
        match name, arguments:
            case _, [values] if name in FOLDS:
                return _folded(name, self.value(values))
            case "dot", [first, second]:
                return _folded("sum", self._applied("multiply", first, second))
            case "mean", [values]:
                value = self.value(values)
                count = Constant(value.length or 1)
                return _Value(Applied("divide", (_folded("sum", value).term, count)))
            case "any" | "all", [values]:
                truths = self._applied("not_equal", values, ast.Constant(0))
                return _folded("max" if name == "any" else "min", truths)
            case "max" | "min", [first, second, third, *rest]:
                pair = ast.Call(ast.Name(name), [first, second], [])
                return self._call(name, [pair, third, *rest])
        if name not in KNOWN:
            problem = f"the host has no function {name} inside a sample"
            raise BadKey(self.key, f"{problem}. {suggest(name, KNOWN)}")
        if name not in FUNCTIONS or len(arguments) != OPERATIONS[FUNCTIONS[name]].arity:
            raise BadKey(self.key, f"{name} does not take {len(arguments)} arguments. Correct it.")
        return self._applied(FUNCTIONS[name], *arguments)


def _folded(kind: str, value: _Value) -> _Value:
    if value.length:
        return _Value(Fold(kind, value.term, value.length))
    return _Value(Constant(0) if kind.startswith("arg") else value.term)


def _is_condition(node: ast.expr) -> bool:
    """On other numbers, & and | would work on their bits."""
    if isinstance(node, ast.BinOp) and type(node.op) in LOGIC:
        return _is_condition(node.left) and _is_condition(node.right)
    return isinstance(node, ast.Compare)


def indices_named(term: Term, indices: Collection[str]) -> list[str]:
    return [name for name in indices if Scalar(INDEX.format(name)) in terms_in(term)]
