"""Parses, checks and evaluates formulas."""

import ast
import copy
import functools
import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from runner.errors import BadKey, suggest
from runner.formulas.arithmetic import BOUNDED, MAX_BITS, OPERATORS, needs_conversion
from runner.formulas.functions import CONDITIONS, CONVERSIONS, FUNCTIONS
from runner.keys.numerals import to_number

FAILURES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
FLOAT_SUFFIX = re.compile(r"(?<![\w.])((?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][+-]?\d+)?)[fF]\b")
SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call),
    *(ast.keyword, ast.Subscript, ast.Slice, ast.Tuple, ast.operator, ast.unaryop, ast.cmpop),
)
CHOICE, LOGIC = "Write where(condition, a, b).", "Write (a > 0) & (b > 0), or the same with |."
REMEDY_FOR_NODE: dict[type, str] = {
    ast.IfExp: CHOICE,
    ast.BoolOp: LOGIC,
    ast.Attribute: "A name has no parts: call a function, as in sum(x).",
    ast.List: "Write a shape in round brackets, as in (2, 4).",
}

GLOBALS: dict[str, Any] = {f"<{kind.__name__}>": call for kind, call in OPERATORS.items()}
GLOBALS["__builtins__"] = {}


class _OperatorsToCalls(ast.NodeTransformer):
    """Puts calls of `OPERATORS` in the place of some kinds of operator."""

    def __init__(self, kinds: Collection[type]) -> None:
        self.kinds = kinds

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if ast.Tuple in (type(node.left), type(node.right)):
            raise SyntaxError("Only a function takes a shape such as (2, 4).")
        self.generic_visit(node)
        return self._call(node, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._call(node, node.operand)

    def _call(self, node: ast.BinOp | ast.UnaryOp, *operands: ast.expr) -> ast.expr:
        if type(node.op) not in self.kinds:
            return node
        return ast.Call(ast.Name(f"<{type(node.op).__name__}>", ast.Load()), list(operands), [])


@dataclass(frozen=True)
class _Parsed:
    tree: ast.expr
    code: CodeType  # with NumPy's own operators, which cost a baseline no further call
    code_as_in_c: CodeType
    names: frozenset[str]
    has_conditions: bool


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "formula", "eval")


def _names(node: ast.AST) -> frozenset[str]:
    used = frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    return used.difference(GLOBALS)


@functools.lru_cache(maxsize=4096)
def _parse(formula: str) -> _Parsed:
    """Admits numbers, names, operators, indexing and calls. A SyntaxError holds the remedy."""
    try:
        tree = ast.parse(FLOAT_SUFFIX.sub(r"\1", formula.strip()), mode="eval")
    except (SyntaxError, ValueError) as error:
        raise SyntaxError(_remedy_for_text(formula, error)) from None
    for node in ast.walk(tree):
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        if not is_number and not isinstance(node, SYNTAX):
            raise SyntaxError(REMEDY_FOR_NODE.get(type(node), "Write only arithmetic and calls."))
    as_in_c = _OperatorsToCalls(OPERATORS).visit(copy.deepcopy(tree)).body
    body = _OperatorsToCalls(BOUNDED).visit(tree).body
    names = _names(body)
    compares = any(isinstance(node, ast.Compare) for node in ast.walk(body))
    has_conditions = compares or not names.isdisjoint(CONDITIONS)
    return _Parsed(body, _compile(body), _compile(as_in_c), names, has_conditions)


def _remedy_for_text(formula: str, error: Exception) -> str:
    if formula.count("(") > formula.count(")"):
        return "Close its brackets. Inside {...}, put a formula that has a comma in quotes."
    if "?" in formula:
        return CHOICE
    if "&&" in formula or "||" in formula:
        return LOGIC
    return f"Write it as NumPy would take it: {error.args[0]}."


def names_in(formula: str) -> frozenset[str]:
    return _parse(formula).names


def check_formula(
    formula: str, numbers: Mapping[str, float], key: str, others: Collection[str] = ()
) -> None:
    """Refuses what is sure to fail. `others` are the names that have no value yet."""
    try:
        parsed = _parse(formula)
    except SyntaxError as error:
        raise BadKey(key, f"cannot read {formula!r}. {error.msg}") from None
    except (RecursionError, MemoryError):
        raise BadKey(key, "is nested too deeply. Shorten the formula.") from None
    own = {*numbers, *others}
    known = {*own, *FUNCTIONS, *CONVERSIONS}
    for name in sorted(parsed.names - known):
        raise BadKey(key, f"{name} in {formula!r} is unknown. {suggest(name, known)}")
    if (name := formula.strip()) in known - own:
        raise BadKey(key, f"{name} is a function. Call it, as in {name}(i).")
    for call in (node for node in ast.walk(parsed.tree) if isinstance(node, ast.Call)):
        _check_call(call, key)
    for part in _constant_parts(parsed.tree, numbers.keys() - set(others)):
        _constant(formula, _compile(part), numbers, key)


def _check_call(call: ast.Call, key: str) -> None:
    if isinstance(call.func, ast.Name) and (function := FUNCTIONS.get(call.func.id)):
        signature = _signature(function)
        try:
            signature.bind(*call.args, **{str(keyword.arg): None for keyword in call.keywords})
        except TypeError as error:
            usage = re.sub(r": [^,)=]+|, /|\*, | ->.*", "", str(signature))
            raise BadKey(key, f"{call.func.id}: {error}. Write {call.func.id}{usage}.") from None


_signature = functools.cache(inspect.signature)


def _constant_parts(tree: ast.expr, numbers: set[str]) -> Iterator[ast.expr]:
    """The largest sub-expressions that need nothing but these numbers."""
    nodes: list[ast.AST] = [tree]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.BinOp | ast.Call) and _names(node) <= numbers:
            yield node
        else:
            nodes += ast.iter_child_nodes(node)


def _constant(formula: str, code: CodeType, numbers: Mapping[str, float], key: str) -> Any:
    try:
        with np.errstate(all="ignore"):
            return eval(code, GLOBALS, {**FUNCTIONS, **CONVERSIONS, **numbers})
    except FAILURES as error:
        raise BadKey(key, f"{formula!r} gives no number: {explain(error)}. Change it.") from None


def explain(error: Exception) -> str:
    is_too_large = isinstance(error, OverflowError) and "bounds" not in str(error)
    return f"a value is past the limit of 2**{MAX_BITS}" if is_too_large else str(error)


def evaluate_number(formula: str, numbers: Mapping[str, float], key: str) -> int | float:
    check_formula(formula, numbers, key)
    result = _constant(formula, _parse(formula).code_as_in_c, numbers, key)
    number = result.item() if isinstance(result, np.generic) else result
    if not isinstance(number, int | float) or not abs(number) < math.inf:
        raise BadKey(key, f"{formula!r} gives {number}, which is no number. Change it.")
    return int(number) if number % 1 == 0 else number


def number_or_formula(value: Any, numbers: Mapping[str, float], key: str) -> Any:
    """The number that a setting stands for. What is neither is left for its reader to refuse."""
    number = to_number(value)
    if number is None and isinstance(value, str):
        return evaluate_number(value, numbers, key)
    return value if number is None else number


def bind(formula: str, names: Mapping[str, Any]) -> Callable[[], Any]:
    """A function that computes the formula. `names` hide the functions of the same name."""
    parsed, known = _parse(formula), {**FUNCTIONS, **CONVERSIONS, **names}
    used = {name: known[name] for name in parsed.names}
    types = [value.dtype for value in used.values() if isinstance(value, np.ndarray)]
    types += [np.dtype(name) for name in parsed.names & CONVERSIONS.keys()]
    differs_from_c = parsed.has_conditions or any(map(needs_conversion, types))
    code = parsed.code_as_in_c if differs_from_c else parsed.code
    return functools.partial(eval, code, GLOBALS, used)
