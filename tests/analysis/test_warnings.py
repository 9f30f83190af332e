"""Reasons to distrust a figure, in runs where the reason is planted."""

from dataclasses import replace

import pytest

from runner.analysis.finding import Tag
from runner.analysis.warnings import warnings
from runner.measuring.records.measurements import STAMP_PROBLEMS
from runner.measuring.wire import pack
from tests.synthetic import made_up, one_launch, tagged


def tags(*words, **options):
    return [warning.tag for warning in warnings(made_up(*words, **options))]


def test_a_steady_run_has_none():
    assert tags([]) == []


def test_the_remedy_for_noise_fits_the_settings():
    (unpinned,) = tagged(Tag.NOISE, warnings(made_up([], noise=0.8)))
    (pinned,) = tagged(Tag.NOISE, warnings(made_up(["affinity=1"], noise=0.8)))
    assert "rounds=20, or affinity=1" in unpinned.text
    assert "affinity" not in pinned.text


def test_a_clock_that_moves():
    results = made_up(["batch=1,2"], clock_mhz=lambda n: 300 + 100 * n)
    (warning,) = warnings(results)
    assert (warning.tag, warning.figures) == (Tag.CLOCK_DRIFT, {"low_mhz": 300, "high_mhz": 1200})
    assert list(warning.cells) == results.ok
    assert "between 300 and 1200 MHz (batch=1), and likewise in 1 more." in warning.text


@pytest.mark.parametrize(
    ("column", "value", "tag"),
    [
        ("unended_percent", 20, Tag.UNENDED),
        ("replies_differ", False, Tag.LIKE_REPLIES),
        ("foreknowledge", "n is built in", Tag.FOREKNOWLEDGE),
        ("floor_ns", 2000, Tag.NEAR_FLOOR),
    ],
)
def test_what_a_worker_has_noticed(column, value, tag):
    assert tags([], **{column: lambda _: value}) == [tag]


def test_stamps_that_cannot_be_true_are_counted():
    def profile(config, times):
        valid = one_launch(config, times)
        problems = [0] * (len(times) - 1) + [STAMP_PROBLEMS.index("zero")]
        return replace(valid, events=valid.events | {"problem": pack(problems)})

    (warning,) = warnings(made_up(["queue.profiling=true"], profile=profile))
    assert (warning.tag, warning.figures) == (Tag.INVALID_STAMPS, {"invalid": 10, "total": 200})


def test_a_resident_kernel_that_waits_for_a_core():
    words = ["protocol=pingpong", "dispatch=resident"]
    assert tags(words, lambda _: 8000) == [Tag.BUSY_CORES]
    assert tags([*words, "sync.sleep_us=8000"], lambda _: 8060) == []
    assert tags(["sync=poll"], lambda _: 4000, thread_cpu_percent=lambda _: 50) == [Tag.BUSY_CORES]
    assert tags(["sync=poll"], lambda _: 4000, thread_cpu_percent=lambda _: 99) == []


@pytest.mark.parametrize(("launched_us", "expected"), [(9000, []), (7000, [Tag.BUSY_CORES])])
def test_a_slow_resident_kernel_that_beats_a_launch_has_long_work(launched_us, expected):
    words = ["protocol=pingpong", "dispatch=enqueue,resident"]
    assert tags(words, lambda c: 8000 if c.dispatch == "resident" else launched_us) == expected


@pytest.mark.parametrize(("rounds", "expected"), [(1, []), (8, [Tag.USED_UP])])
def test_one_odd_round_is_no_sign_of_used_up_data(rounds, expected):
    fresh, used = (dict.fromkeys(range(rounds), us) for us in (90, 10))
    assert tags([], fresh_us=fresh.get, used_us=used.get) == expected
