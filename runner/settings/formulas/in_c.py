"""A formula of loop indices as a C expression.

C and Python differ over overflow, and over dividing negative numbers. So the expression is worked
out as C would for every pass, and the caller takes it only if that gives the formula's values.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from runner.settings.formulas.language import FAILURES, syntax_tree


class Kind(IntEnum):
    """C's types, in the order in which operands are converted."""

    INT = 31  # bits, without the sign
    LONG = 63
    DOUBLE = 64


CHOICE, UNARY, ATOM = 0, 9, 10  # how tightly a text binds


@dataclass(frozen=True)
class Term:
    """A C expression, with what it gives in each pass."""

    text: str
    values: Sequence[Any]
    kind: Kind
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def cast(self, kind: Kind) -> "Term":
        if kind == self.kind:
            return self
        values = list(map(float if kind == Kind.DOUBLE else int, self.values))
        return _checked(Term(f"({kind.name.lower()}){self.within(UNARY)}", values, kind, UNARY))


def _quotient(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(a: int, b: int) -> int:
    return operator.index(a - b * _quotient(operator.index(a), operator.index(b)))


# Each operator of C, with how tightly it binds. Compilers ask for brackets around the operands of
# those that bind loosely, so these count as one level.
OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    **{"*": (operator.mul, 3), "/": (_quotient, 3), "%": (_remainder, 3)},
    **{"+": (operator.add, 2), "-": (operator.sub, 2)},
    **{"<<": (operator.lshift, 1), ">>": (operator.rshift, 1)},
    **{"&": (operator.and_, 1), "|": (operator.or_, 1), "^": (operator.xor, 1)},
}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS |= {"==": operator.eq, "!=": operator.ne}
SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
IN_MATH_H = {"sqrt", "exp", "log", "log2", "sin", "cos", "tan", "floor", "ceil", "pow"}


def _checked(term: Term) -> Term:
    if term.kind != Kind.DOUBLE and max(map(abs, term.values)) >= 2**term.kind:
        raise OverflowError
    return term


def _binary(left: Term, sign: str, right: Term) -> Term:
    if sign in COMPARISONS:
        truths = list(map(int, map(COMPARISONS[sign], left.values, right.values)))
        return Term(f"{left.within(2)} {sign} {right.within(2)}", truths, Kind.INT, 1)
    (function, binding), kind = OPERATORS[sign], max(left.kind, right.kind)
    if sign in ("<<", ">>"):
        kind = left.kind
        if min(left.values) < 0 or max(right.values) > kind:
            raise OverflowError
    sides = (binding, binding + 1) if binding > 1 else (UNARY, UNARY)
    text = f"{left.within(sides[0])} {sign} {right.within(sides[1])}"
    return _checked(Term(text, list(map(function, left.values, right.values)), kind, binding))


def _choice(condition: Term, first: Term, second: Term) -> Term:
    if condition.binding > 1:  # compilers warn of a product that is taken for a truth
        condition = _binary(condition, "!=", Term("0", [0] * len(first.values), Kind.INT))
    kind = max(first.kind, second.kind)
    choices = zip(condition.values, first.values, second.values, strict=True)
    values = [(float if kind == Kind.DOUBLE else int)(a if truth else b) for truth, a, b in choices]
    text = f"{condition.text} ? {first.within(1)} : {second.within(1)}"
    return Term(text, values, kind, CHOICE)


class _Translator:
    """Raises one of FAILURES for what it cannot write."""

    def __init__(self, names: Mapping[str, Term], least: Kind, has_doubles: bool) -> None:
        self.names = names
        self.least = least  # the type that integers are given, lest they overflow
        self.has_doubles = has_doubles
        self.passes = len(next(iter(names.values())).values)

    def term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() as number):
                term = self._number(number)
            case ast.Name(name):
                term = self._widened(self.names[name])
            case ast.UnaryOp(ast.USub(), operand):
                term = self._negative(self.term(operand))
            case ast.BinOp(left, ast.Div(), right):
                term = _binary(self.term(left).cast(Kind.DOUBLE), "/", self.term(right))
            case ast.BinOp(left, ast.Pow(), right):
                term = self._power(self.term(left), self.term(right))
            case ast.BinOp(left, ast.LShift(), right):
                term = _binary(self._widened(self.term(left)), "<<", self.term(right))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                term = _binary(self.term(left), SIGNS[type(sign)], self.term(right))
            case ast.Call(ast.Name(name), arguments, []):
                term = self._call(name, [self.term(argument) for argument in arguments])
            case _:
                raise ValueError(node)
        if term.kind == Kind.DOUBLE and not self.has_doubles:
            raise ValueError(node)
        return term

    def _number(self, number: float) -> Term:
        return constant(number, self.passes)

    def _widened(self, term: Term) -> Term:
        return term.cast(max(term.kind, self.least))

    def _negative(self, term: Term) -> Term:
        return Term(f"-{term.within(ATOM)}", [-value for value in term.values], term.kind, UNARY)

    def _power(self, base: Term, exponent: Term) -> Term:
        if base.text == "2" and exponent.kind != Kind.DOUBLE and min(exponent.values) >= 0:
            return _binary(self._widened(self._number(1)), "<<", exponent)
        if exponent.text == "2":
            return _binary(base, "*", base)
        return self._call("pow", [base, exponent])

    def _call(self, name: str, arguments: list[Term]) -> Term:
        match name, arguments:
            case "min" | "max", [a, b]:
                return _choice(_binary(a, "<" if name == "min" else ">", b), a, b)
            case "abs", [a]:
                return _choice(_binary(a, "<", self._number(0)), self._negative(a), a)
            case "where", [condition, a, b]:
                return _choice(condition, a, b)
            case "round_up", [a, unit]:
                most = _binary(_binary(a, "+", unit), "-", self._number(1))
                return _binary(_binary(most, "/", unit), "*", unit)
        if name not in IN_MATH_H:
            raise ValueError(name)
        values = map(getattr(math, name), *(argument.values for argument in arguments))
        text = f"{name}({', '.join(argument.text for argument in arguments)})"
        return Term(text, list(map(float, values)), Kind.DOUBLE)


def constant(number: float, passes: int, name: str | None = None) -> Term:
    """A literal, or the `name` of a macro that stands for one."""
    if not math.isfinite(number):
        raise ValueError(number)
    kind = Kind.INT if abs(number) < 2**Kind.INT else Kind.LONG
    number = int(number) if isinstance(number, bool) else number
    term = Term(repr(number), [number] * passes, Kind.DOUBLE if isinstance(number, float) else kind)
    return _checked(replace(term, text=name) if name else replace(term, binding=_binding(number)))


def _binding(number: float) -> int:
    return UNARY if number < 0 else ATOM


def in_c(formula: str, names: Mapping[str, Term], has_doubles: bool) -> Term | None:
    """None where C has no plain way to say it."""
    for least in (Kind.INT, Kind.LONG):
        try:
            return _Translator(names, least, has_doubles).term(syntax_tree(formula))
        except FAILURES:
            continue
    return None
