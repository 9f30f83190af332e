"""Stopping once the results allow it must not raise the error rates. Seeded simulations."""

import numpy as np
import pytest

from runner.analysis.pairs import FEWEST_TO_STOP, MOST_LOOKS, is_settled
from runner.analysis.statistics import STOPPING_ALLOWANCE, paired, trimmed, verdicts
from runner.runs.schedule.extending import looseness, next_look
from runner.runs.store.median import median_interval

TRIALS = 600


def rerun_verdict(generator, truth, noise, wild=0.0):
    logs = generator.normal(np.log(truth), noise, 200)
    logs += (generator.random(200) < wild) * generator.normal(0, 1, 200)
    rounds = FEWEST_TO_STOP
    for _ in range(MOST_LOOKS - 1):
        new = dict(enumerate(np.exp(logs[:rounds])))
        ratio = trimmed(new, dict.fromkeys(new, 1)).among(MOST_LOOKS)
        (verdict,) = verdicts([ratio])
        if is_settled(verdict, ratio, 0.05):
            break
        rounds = next_look(rounds)
    return verdict


def rate(verdict, *words, **options):
    generator = np.random.default_rng(1)
    return np.mean([rerun_verdict(generator, *words, **options) in verdict for _ in range(TRIALS)])


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.3])
def test_many_looks_call_neither_equal_cells_different_nor_unequal_ones_the_same(noise):
    assert rate(("faster", "slower"), 1, noise) <= 0.05
    assert rate(("same",), 1.05, noise) <= 0.025


def test_a_few_wild_rounds_spoil_no_verdict():
    assert rate(("slower",), 1.1, 0.01, wild=0.1) >= 0.99
    assert rate(("same",), 1, 0.01, wild=0.1) >= 0.99


def test_stopping_at_a_precision_keeps_the_coverage_of_intervals_and_ratios():
    generator, misses, alarms = np.random.default_rng(2), [], []
    for noise in np.linspace(0.01, 0.03, 3000):
        cells, rounds = generator.lognormal(0, noise, (2, 400)), 10
        while any(
            looseness(np.median(own), *median_interval(own)) > 0.02 for own in cells[:, :rounds]
        ):
            rounds = next_look(rounds)
        low, high = median_interval(cells[0, :rounds])
        misses.append(not low <= 1 <= high)
        first, second = (dict(enumerate(own)) for own in cells[:, :rounds])
        alarms.append(paired(first, second, allowance=STOPPING_ALLOWANCE).p < 0.05)
    assert np.mean(misses) <= 0.05
    assert np.mean(alarms) <= 0.05
