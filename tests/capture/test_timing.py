"""Which loop is taken, and what its passes cost, from made-up records."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.capture import loops, stretches
from runner.capture.host_times import HostTime, gathered
from runner.capture.trace import RECORD, Verb

MS = 10**6


def trace_of(commands):
    """A capital is a launch of that kernel, and `f` a finish. Each comes with its ns."""
    records = np.zeros(len(commands), RECORD)
    records["outline"] = [ord(letter) for letter, _ in commands]
    records["waits"] = records["outline"] == ord("f")
    records["verb"] = np.where(records["waits"], Verb.FINISH, Verb.LAUNCH)
    times = np.cumsum([1, *(ns for _, ns in commands)])
    records["began_ns"], records["ended_ns"] = times[:-1], times[1:]
    return SimpleNamespace(records=records, notes=SimpleNamespace(states=set()))


def pace_of(trace):
    loop = loops.loops_of([trace])[0]
    return loops.Pace(loop.stream, loop.stints[0])


@pytest.mark.parametrize(("wait_ns", "passes"), [(MS, 6), (200 * MS, 60)])
def test_the_outer_loop_is_taken_unless_a_pass_takes_over_a_second(wait_ns, passes):
    frame = [("U", 1000), *[("K", 1000), ("f", wait_ns)] * 10]
    assert loops.loops_of([trace_of(frame * 6)])[0].passes == passes


def test_waits_in_the_first_passes_make_no_loop_around_the_rest():
    step = [("A", MS), ("B", MS)]
    (loop,) = loops.loops_of([trace_of([*step, ("f", MS)] * 2 + step * 100)])
    assert loop.passes == 100


def test_a_warm_up_and_the_work_are_no_two_passes():
    step, end = [("A", MS), ("B", MS)], [("f", MS)]
    taken, outer = loops.loops_of([trace_of(step * 10 + end + step * 100 + end)])
    assert taken.passes == 110
    assert outer.ns == pytest.approx(222 * MS)


def test_a_few_slow_passes_show_in_the_mean_and_not_in_the_usual_pass():
    waits = [101 * MS if number % 10 == 5 else MS for number in range(101)]
    pace = pace_of(trace_of([command for ns in waits for command in (("K", 0), ("f", ns))]))
    assert (2 * pace.command_ns, 2 * pace.mean_command_ns) == (MS, 11 * MS)


@pytest.mark.parametrize("saved_passes", [128, 16, 4])
def test_a_sample_is_not_cut_short_for_starting_with_the_loop(monkeypatch, saved_passes):
    """The layer's milestones follow a wait, which is in the middle of these passes."""
    monkeypatch.setattr(stretches.Stretch, "is_saved", lambda _: True)
    trace = trace_of([("A", 20_000), ("f", 20_000), ("B", 20_000), ("C", 20_000)] * 200)
    milestones = (4 * 2**power + 2 for power in range(saved_passes.bit_length()))
    trace.notes.states = {0, 1, 2, 3, 4, *milestones}
    best = next(stretches.stretches_of(loops.loops_of([trace])[0], None))
    assert best.passes == saved_passes


@pytest.mark.parametrize("claimed_ns", [50 * MS, 500 * MS])  # as when another thread has gone on
def test_the_layers_own_time_is_left_out_but_never_more_than_has_passed(claimed_ns):
    trace = trace_of([("K", 0), ("f", MS)] * 101)
    for field in ("began_ns", "ended_ns"):
        trace.records[field][100:] += 50 * MS
    trace.records["paused_ns"][100] = claimed_ns
    assert 2 * pace_of(trace).mean_command_ns == pytest.approx(MS, rel=0.011)


def test_a_short_time_joins_the_last_long_one_unless_a_wait_is_between():
    times = [(900, False), (5000, False), (1100, False), (1700, False), (3200, True), (3500, False)]
    joined = gathered(HostTime(*time) for time in times)
    assert [time.ns for time in joined] == [900, 7800, 0, 0, 3200, 3500]


@given(st.lists(st.builds(HostTime, st.integers(0, 15_000), st.booleans())))
def test_gathering_loses_no_time_and_adds_no_step(times):
    joined = gathered(times)
    assert sum(time.ns for time in joined) == sum(time.ns for time in times)
    assert [time.is_long for time in joined] == [time.is_long for time in times]
