"""The arithmetic that YAML may hold: sizes such as `items * 2`, and data such as `a + b`."""

from runner.settings.formulas.language import (
    FAILURES,
    Numbers,
    bind,
    check_formula,
    evaluate_condition,
    evaluate_number,
    evaluate_numbers,
    explain,
    names_in,
    number_or_formula,
)

__all__ = [
    "FAILURES",
    "Numbers",
    "bind",
    "check_formula",
    "evaluate_condition",
    "evaluate_number",
    "evaluate_numbers",
    "explain",
    "names_in",
    "number_or_formula",
]
