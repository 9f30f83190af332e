"""The arithmetic that YAML may hold: sizes such as `items * 2`, and data such as `a + b`."""

import ast
import functools
from collections.abc import Collection, Mapping
from types import CodeType
from typing import Any

from runner.errors import BadKey, suggest

FUNCTIONS = (
    *("abs", "arccos", "arcsin", "arctan", "arctan2", "ceil", "clip", "cos", "cumsum", "dot"),
    *("exp", "floor", "log", "log2", "matmul", "max", "maximum", "min", "minimum", "ravel"),
    *("repeat", "reshape", "roll", "sin", "sqrt", "sum", "tan", "tanh", "tile", "transpose"),
    "where",
)
REFERENCES = ("busy", "ray_angles")
SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.Call, ast.Subscript, ast.Slice, ast.Tuple, ast.operator, ast.unaryop, ast.cmpop),
)


@functools.lru_cache(maxsize=4096)
def compiled(formula: str, in_floats: bool = False) -> CodeType:
    """Admits numbers, names, operators, indexing and calls: no attribute, string or lambda."""
    tree = ast.parse(formula.strip(), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            node.value = float(node.value) if in_floats else node.value  # so 9**9**9 fails at once
        elif not isinstance(node, SYNTAX):
            raise SyntaxError("only arithmetic is allowed")
    return compile(tree, "formula", "eval")


def check_formula(
    formula: str, names: Collection[str], key: str, arguments: Collection[str] = ()
) -> None:
    try:
        used = compiled(formula).co_names
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise BadKey(
            key, f"cannot read {formula!r}. Write arithmetic, in quotes if it has a comma."
        ) from None
    if formula.strip() in (*FUNCTIONS, *REFERENCES) and formula.strip() not in arguments:
        raise BadKey(key, f"{formula} is a function. Call it, as in {formula}(i).")
    for name in used:
        if name not in names:
            raise BadKey(key, f"{name} in {formula!r} is unknown. {suggest(name, names)}")


def evaluate(formula: str, names: Mapping[str, Any], in_floats: bool = False) -> Any:
    return eval(compiled(formula, in_floats), {"__builtins__": {}}, names)


def evaluate_number(formula: str, names: Mapping[str, float], key: str) -> int | float:
    functions = {"min": min, "max": max}
    check_formula(formula, [*names, *functions], key)
    try:
        number = float(evaluate(formula, {**names, **functions}, in_floats=True))
    except (ArithmeticError, TypeError) as error:
        raise BadKey(key, f"{formula!r} gives no number ({error}). Use + - * / // % **.") from None
    return int(number) if number.is_integer() else number
