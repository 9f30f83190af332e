"""Seeded simulations of what the intervals and verdicts promise."""

import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from runner.analysis.distributions import EDGES_US, two_modes
from runner.analysis.ranking import rankings
from runner.analysis.rows import MeasuredRow
from runner.analysis.statistics import GPU_DRIFT, Ratio, holm, paired, verdicts, welch
from runner.measuring.records.measurements import STAMP_PROBLEMS
from runner.measuring.worker.occupancy import concurrency
from runner.measuring.worker.timeline import classify
from runner.runs.store.median import median_interval

TRIALS = 2000


def rounds(values):
    return dict(enumerate(values))


@pytest.mark.parametrize("count", [6, 10, 25, 100])
def test_the_medians_interval_covers_for_a_skewed_distribution(count):
    draws = np.random.default_rng(count).lognormal(0, 1, (TRIALS, count))
    assert 0.94 < np.mean([low <= 1 <= high for low, high in map(median_interval, draws)]) < 0.99


def test_too_few_rounds_give_no_interval():
    assert median_interval(range(5)) == (None, None)
    assert paired({0: 2}, {0: 1}) == Ratio(2.0)


def test_ratios_agree_with_scipy():
    a, b = np.random.default_rng(1).lognormal(0, [[0.1], [0.3]], (2, 10))
    assert paired(rounds(a), rounds(b)).p == pytest.approx(
        stats.ttest_rel(np.log(a), np.log(b)).pvalue
    )
    assert welch(rounds(a), rounds(b)).p == pytest.approx(
        stats.ttest_ind(np.log(a), np.log(b), equal_var=False).pvalue
    )


def test_a_paired_ratio_covers_whatever_noise_the_rounds_share():
    generator, covered = np.random.default_rng(2), []
    for _ in range(TRIALS):
        shared, own_a, own_b = generator.lognormal(0, [[0.5], [0.05], [0.05]], (3, 10))
        ratio = paired(rounds(1.2 * shared * own_a), rounds(shared * own_b))
        covered.append(ratio.low <= 1.2 <= ratio.high)
    assert 0.93 < np.mean(covered) < 0.97


def test_the_allowance_for_drift_keeps_false_alarms_down():
    generator, alarms = np.random.default_rng(3), {GPU_DRIFT: [], None: []}
    for _ in range(TRIALS):
        old, new = generator.lognormal(0, 0.05, (2, 1)) * generator.lognormal(0, 0.2, (2, 20))
        for drift, found in alarms.items():
            found.append(welch(rounds(new), rounds(old), drift).p < 0.05)
    assert np.mean(alarms[GPU_DRIFT]) < 0.05 < np.mean(alarms[None])


def test_holm_allows_for_many_cells():
    generator = np.random.default_rng(4)
    assert (
        np.mean([any(holm([Ratio(1, p=p) for p in generator.random(50)])) for _ in range(TRIALS)])
        < 0.065
    )
    assert holm([Ratio(1, p=p) for p in (0.04, 0.001, 0.03)]) == [False, True, False]


def test_verdicts():
    ratios = [Ratio(1.2, 1.1, 1.3, 1e-5), Ratio(0.8, 0.7, 0.9, 1e-5), Ratio(1.02, 1.01, 1.03, 1e-5)]
    assert verdicts([*ratios, Ratio(1.2, 0.9, 1.6, 0.2), Ratio(2)]) == [
        "slower",
        "faster",
        "same",
        *["inconclusive"] * 2,
    ]


def test_two_modes_are_told_from_a_long_tail():
    generator = np.random.default_rng(5)
    split = np.concatenate([generator.lognormal(np.log(centre), 0.05, 1000) for centre in (10, 30)])
    assert two_modes(np.histogram(split, EDGES_US)[0]) == pytest.approx((10, 30), rel=0.1)
    assert two_modes(np.histogram(generator.lognormal(2, 0.6, 5000), EDGES_US)[0]) is None


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 20)), min_size=1, max_size=8))
def test_concurrency_agrees_with_counting_ticks(spans):
    started, lengths = np.array(spans).T
    busy = {tick for start, length in spans for tick in range(start, start + length)}
    assert concurrency(started[None], (started + lengths)[None]) == pytest.approx(
        [lengths.sum() / len(busy)]
    )


def test_stamps_that_cannot_be_true():
    stamps = np.array([[5, 6, 7, 8], [0, 6, 7, 8], [5, 6, 7, -1], [5, 7, 6, 8], [5, 6, 7, 10**18]])
    found = [STAMP_PROBLEMS[code] for code in classify(stamps, np.array(100), 1)]
    assert found == [None, "zero", "zero", "reversed", "impossible"]


class Simulated:
    """Stands for `Results`: cells whose rounds share some noise, and have some of their own."""

    def __init__(self, generator, costs):
        times = generator.lognormal(0, 0.1, 10) * generator.lognormal(0, 0.05, (len(costs), 10))
        self.rounds = {
            MeasuredRow({"work": "one", "median_us": statistics.median(cell)}): rounds(cell)
            for cell in (times * np.array(costs)[:, None]).tolist()
        }

    def ratio(self, top, bottom):
        return paired(self.rounds[top], self.rounds[bottom])

    def slower(self):
        return sum(other.is_slower for other in rankings(self, self.rounds)[0].others)


@pytest.mark.parametrize("cells", [2, 3, 8, 64])
def test_picking_the_best_from_the_data_keeps_false_alarms_at_5_percent(cells):
    generator, trials = np.random.default_rng(cells), 4000 if cells < 8 else 600
    alarms = sum(Simulated(generator, [1] * cells).slower() > 0 for _ in range(trials))
    assert stats.binomtest(alarms, trials, 0.05, alternative="greater").pvalue > 0.05
    assert cells == 2 or alarms / trials <= 0.05  # two cells are at 5% exactly


def test_a_cell_that_is_slower_is_still_found_among_64():
    generator = np.random.default_rng(6)
    assert np.mean([Simulated(generator, [1.3] + [1] * 63).slower() > 0 for _ in range(100)]) > 0.9
