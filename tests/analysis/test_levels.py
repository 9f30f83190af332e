"""Where a series of runs changes its level, on made-up figures."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.analysis.history.levels import Measured, levels_of


def levels(*histories, edited=()):
    series = [Measured(np.log(medians), 0.01, frozenset(edited)) for medians in histories]
    return levels_of(series, threshold=0.05)


def noisy(medians, seed=0, spread=0.02):
    return np.array(medians) * np.random.default_rng(seed).lognormal(0, spread, len(medians))


def test_a_step_has_its_run_and_its_ratio():
    (found,) = levels(noisy([10] * 12 + [13] * 18))
    (step,) = found.steps
    assert step.starts[0] == 12
    assert 1.2 < step.ratio.low < 1.3 < step.ratio.high < 1.4
    assert not found.excursions


def test_most_steps_of_a_tenth_are_found_and_few_are_imagined():
    found = imagined = 0
    for seed in range(100):
        start = 3 + seed % 25
        (stepped,) = levels(noisy([10] * start + [11] * (30 - start), seed))
        found += any(abs(step.starts[0] - start) <= 1 for step in stepped.steps)
        imagined += bool(levels(noisy([10] * 30, seed))[0].steps)
    assert found >= 90
    assert imagined <= 5


def test_many_series_do_not_make_a_step():
    history = levels(*(noisy([10] * 30, seed, spread=0.08) for seed in range(100)))
    assert not any(series.steps for series in history)


@pytest.mark.parametrize("odd", [(0,), (14,), (14, 15), (29,)])
def test_a_night_or_two_are_no_step(odd):
    (found,) = levels(noisy([15 if night in odd else 10 for night in range(30)]))
    assert not found.steps
    assert [excursion.runs for excursion in found.excursions] == [odd]


def test_an_odd_night_at_a_step_leaves_it_to_the_edit():
    medians = noisy([10] * 10 + [100] + [13] * 10)
    starts = [levels(medians, edited=[run])[0].steps[0].starts[0] for run in (10, 11)]
    assert starts == [10, 11]


def test_an_odd_night_hides_no_step():
    (found,) = levels(noisy([10] * 5 + [100] + [10] * 9 + [12] * 15))
    assert [step.starts[0] for step in found.steps] == [15]


def test_a_host_with_two_speeds_has_no_step_where_the_slow_one_comes_three_times():
    slow = {2, 9, 14, 15, 16, 22, 27}
    two_speeds = noisy([12.5 if night in slow else 10 for night in range(30)], spread=0.01)
    assert not any(series.steps for series in levels(*[two_speeds] * 20))


def test_a_change_below_the_threshold_is_none():
    assert not levels(noisy([10] * 15 + [10.3] * 15, spread=0.001))[0].steps


def test_an_edit_makes_a_level_of_two_runs():
    medians = noisy([10, 10, 10, 20, 20], spread=0.005)
    assert not levels(medians)[0].steps
    assert [step.starts[0] for step in levels(medians, edited=[3])[0].steps] == [3]


@given(st.lists(st.sampled_from([1, 1.01, 1.2, 3, 1000]), min_size=1, max_size=25), st.data())
def test_any_series_is_split_into_levels_in_order(medians, data):
    edited = data.draw(st.sets(st.integers(1, len(medians))))
    (found,) = levels(medians, edited=edited)
    runs = [run for stretch in found.stretches for run in stretch]
    assert runs == sorted(set(runs))
    assert all(found.stretches)
    assert len(found.steps) == len(found.stretches) - 1
    assert all(math.isfinite(step.ratio.value) for step in found.steps)
