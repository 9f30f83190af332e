"""Ranges, and negative numbers beside unsigned ones."""

import ctypes
import operator

import numpy as np
import pytest

from runner.errors import BadKey
from runner.settings import formulas

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_}


@pytest.mark.parametrize("sign", OPERATORS)
@pytest.mark.parametrize("in_c", [ctypes.c_uint32, ctypes.c_uint64])
def test_a_negative_number_wraps_round_beside_an_unsigned_one(sign, in_c):
    generator = np.random.default_rng(0)
    n = generator.integers(0, np.iinfo(in_c).max, 20, np.dtype(in_c))
    for number in (-1, -(2**31), *generator.integers(-(2**31), 0, 5).tolist()):
        due = [in_c(OPERATORS[sign](each, number)).value for each in n.tolist()]
        assert formulas.bind(f"n {sign} {number}", {"n": n})().tolist() == due


def test_arange_is_numpys():
    assert formulas.bind("arange(items)", {"items": 3})().tolist() == [0, 1, 2]
    assert formulas.bind("arange(1, 0, -0.5)", {})().tolist() == [1, 0.5]
    assert formulas.evaluate_number("sum(arange(2, 5))", {}, "key") == 9


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        ("i + arange(items * items)", "past the limit of 134,217,728"),
        ("arange(0, 1, 1e-300)", "past the limit"),
        ("arange(0, 8, 0)", "a step other than 0"),
        ("arange()", r"Write arange\(start, stop"),
    ],
)
def test_a_bad_range_is_refused_before_it_is_made(formula, problem):
    with pytest.raises(BadKey, match=problem):
        formulas.check_formula(formula, {"items": 2**20}, "key", ["i"])
