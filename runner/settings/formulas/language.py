"""Parses, checks and evaluates formulas."""

import ast
import contextlib
import copy
import difflib
import functools
import inspect
import keyword
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from runner.errors import BadKey, suggest
from runner.settings.formulas.arithmetic import BOUNDED, MAX_BITS, OPERATORS
from runner.settings.formulas.functions import (
    CONSTANTS,
    CONVERSIONS,
    FUNCTIONS,
    FUNCTIONS_AS_IN_C,
    check_range,
)
from runner.settings.keys.numerals import to_number

Numbers = int | float | tuple[int | float, ...]
FAILURES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
FLOAT_SUFFIX = re.compile(r"(?<![\w.])((?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][+-]?\d+)?)[fF]\b")
YAMLS_INFINITY = re.compile(r"(?i)(?<![\w)\]])\.inf\b")
# An argument may be called `in`. Such a word gets this ending for as long as Python parses it.
ESCAPE = "__word"
NO_NAMES = {"if", "else", "for", "and", "or", "not", "None", "True", "False"}
PYTHONS_WORD = re.compile(rf"\b(?:{'|'.join(sorted(set(keyword.kwlist) - NO_NAMES))})\b")
SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call),
    *(ast.keyword, ast.Subscript, ast.Slice, ast.Tuple, ast.operator, ast.unaryop, ast.cmpop),
)
CONDITION_SYNTAX = (*SYNTAX, ast.BoolOp, ast.boolop, ast.IfExp, ast.List, ast.Constant)
CHOICE, LOGIC = "Write where(condition, a, b).", "Write (a > 0) & (b > 0), or the same with |."
REMEDY_FOR_NODE: dict[type, str] = {
    ast.IfExp: CHOICE,
    ast.BoolOp: LOGIC,
    ast.Attribute: "Only an argument has parts, as in p.n. Call a function as in sum(x).",
    ast.List: "Write a shape in round brackets, as in (2, 4).",
}

GLOBALS: dict[str, Any] = {f"<{kind.__name__}>": call for kind, call in OPERATORS.items()}
GLOBALS |= {"<check_range>": check_range, "__builtins__": {}}


class _DottedNames(ast.NodeTransformer):
    """Makes one name of `params.n`, so that no formula ever reaches an object's attributes."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.value, ast.Name) and not node.attr.startswith("__"):
            return ast.Name(f"{node.value.id}.{node.attr.removesuffix(ESCAPE)}", ast.Load())
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(node.id.removesuffix(ESCAPE), node.ctx)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node if isinstance(node.func, ast.Attribute) else self.generic_visit(node)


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
    as_written: ast.expr


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "formula", "eval")


def _names(node: ast.AST) -> frozenset[str]:
    used = frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    return used.difference(GLOBALS)


@functools.lru_cache(maxsize=4096)
def _parse(formula: str, syntax: tuple[type, ...] = SYNTAX) -> _Parsed:
    """Admits numbers, names, operators, indexing and calls. A SyntaxError holds the remedy."""
    text = YAMLS_INFINITY.sub("inf", FLOAT_SUFFIX.sub(r"\1", formula.strip()))
    if syntax is SYNTAX:  # a condition has the operator `in`
        text = PYTHONS_WORD.sub(rf"\g<0>{ESCAPE}", text)
    try:
        tree = ast.parse(text, mode="eval")
    except (SyntaxError, ValueError) as error:
        raise SyntaxError(_remedy_for_text(formula, error)) from None
    tree = _DottedNames().visit(tree)
    for node in ast.walk(tree):
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        if not is_number and not isinstance(node, syntax):
            raise SyntaxError(REMEDY_FOR_NODE.get(type(node), "Write only arithmetic and calls."))
    as_in_c = _OperatorsToCalls(OPERATORS).visit(copy.deepcopy(tree)).body
    body = _OperatorsToCalls(BOUNDED).visit(copy.deepcopy(tree)).body
    return _Parsed(body, _compile(body), _compile(as_in_c), _names(body), tree.body)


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


def syntax_tree(formula: str) -> ast.expr:
    return _parse(formula).as_written


def _parse_for(key: str, formula: str, syntax: tuple[type, ...] = SYNTAX) -> _Parsed:
    try:
        return _parse(formula, syntax)
    except SyntaxError as error:
        raise BadKey(key, f"cannot read {formula!r}. {error.msg}") from None
    except (RecursionError, MemoryError):
        raise BadKey(key, "is nested too deeply. Shorten the formula.") from None


def check_formula(
    formula: str, numbers: Mapping[str, float], key: str, others: Collection[str] = ()
) -> None:
    """Refuses what is sure to fail. `others` are the names that have no value yet."""
    parsed = _parse_for(key, formula)
    given = {*numbers, *others}
    known = {*given, *FUNCTIONS, *CONVERSIONS, *CONSTANTS}
    for name in sorted(parsed.names - known):
        if name.partition(".")[0] in others:
            continue  # whoever knows that argument checks its parts
        options = known if difflib.get_close_matches(name.lower(), known) else given
        raise BadKey(key, f"{name} in {formula!r} is unknown. {suggest(name, options)}")
    if (name := formula.strip()) in known - given - CONSTANTS.keys():
        raise BadKey(key, f"{name} is a function. Call it, as in {name}(i).")
    for call in (node for node in ast.walk(parsed.tree) if isinstance(node, ast.Call)):
        _check_call(call, key)
    constants = numbers.keys() - set(others)
    for part in _constant_parts(parsed.tree, constants):
        _constant(formula, _compile(part), numbers, key)
    for bounds in _range_checks(parsed.tree, constants):
        _constant(formula, _compile(bounds), numbers, key)


def _check_call(call: ast.Call, key: str) -> None:
    if isinstance(call.func, ast.Name) and (function := FUNCTIONS.get(call.func.id)):
        signature = _signature(function)
        try:
            signature.bind(*call.args, **{str(named.arg): None for named in call.keywords})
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


def _range_checks(tree: ast.expr, numbers: set[str]) -> Iterator[ast.expr]:
    """For each `arange` of these numbers, a call that checks it and makes no array."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("arange"), bounds) if _names(node) <= {*numbers, "arange"}:
                yield ast.Call(ast.Name("<check_range>", ast.Load()), bounds, [])


def _constant(formula: str, code: CodeType, numbers: Mapping[str, float], key: str) -> Any:
    try:
        with np.errstate(all="ignore"):
            return eval(code, GLOBALS, {**FUNCTIONS_AS_IN_C, **CONVERSIONS, **CONSTANTS, **numbers})
    except FAILURES as error:
        raise BadKey(key, f"{formula!r} gives no number: {explain(error)}. Change it.") from None


def explain(error: Exception) -> str:
    is_too_large = isinstance(error, OverflowError) and "bounds" not in str(error)
    return f"a value is past the limit of 2**{MAX_BITS}" if is_too_large else str(error)


def evaluate_number(formula: str, numbers: Mapping[str, float], key: str) -> int | float:
    return _as_number(_evaluate(formula, numbers, key), formula, key)


def evaluate_numbers(formula: str, numbers: Mapping[str, float], key: str) -> Numbers:
    """Also of several in round brackets, and of a formula that names infinity."""
    result = _evaluate(formula, numbers, key)
    may_be_infinite = any(CONSTANTS.get(name) == math.inf for name in names_in(formula))
    if isinstance(result, tuple):
        return tuple(_as_number(item, formula, key, may_be_infinite) for item in result)
    return _as_number(result, formula, key, may_be_infinite)


def evaluate_condition(formula: str, value_of: Callable[[str], Any], key: str) -> bool:
    """A condition may also have text, lists, `and`, `or` and `not`."""
    formula = formula.replace("&&", " and ").replace("||", " or ")
    parsed = _parse_for(key, formula, CONDITION_SYNTAX)
    values = {name: value_of(name) for name in parsed.names - FUNCTIONS.keys()}
    result = _constant(formula, parsed.code_as_in_c, values, key)
    if not isinstance(result, int | float | np.number | np.bool):
        raise BadKey(key, f"{formula!r} is neither true nor false. Compare it with a value.")
    return bool(result)


def _evaluate(formula: str, numbers: Mapping[str, float], key: str) -> Any:
    parsed = _parse_for(key, formula)
    with contextlib.suppress(BadKey, NameError):  # a loop comes here for each of its passes
        if not callable(result := _constant(formula, parsed.code_as_in_c, numbers, key)):
            return result
    check_formula(formula, numbers, key)  # which has the better message
    return _constant(formula, parsed.code_as_in_c, numbers, key)


def _as_number(result: Any, formula: str, key: str, may_be_infinite: bool = False) -> int | float:
    number = result.item() if isinstance(result, np.generic) else result
    if not isinstance(number, int | float) or not (abs(number) < math.inf or may_be_infinite):
        raise BadKey(key, f"{formula!r} gives {number}, which is no number. Change it.")
    return int(number) if number % 1 == 0 else number


def number_or_formula(value: Any, numbers: Mapping[str, float], key: str) -> Any:
    """The number that a setting stands for. What is neither is left for its reader to refuse."""
    number = to_number(value)
    if number is None and isinstance(value, str):
        return evaluate_number(value, numbers, key)
    return value if number is None else number


def bind(formula: str, names: Mapping[str, Any], as_in_c: bool = True) -> Callable[[], Any]:
    """A function that computes the formula. `names` hide the functions of the same name.

    Without `as_in_c` it is what a NumPy program would run, with no conversions.
    """
    parsed = _parse(formula)
    known = {**(FUNCTIONS_AS_IN_C if as_in_c else FUNCTIONS), **CONVERSIONS, **CONSTANTS, **names}
    used = {name: known[name] for name in parsed.names}
    return functools.partial(eval, parsed.code_as_in_c if as_in_c else parsed.code, GLOBALS, used)
