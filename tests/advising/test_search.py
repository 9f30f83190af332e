"""What `advise` finds and says on a card whose costs are known."""

import functools
import random
from dataclasses import astuple, replace

import pytest

from runner.analysis.advising import ways
from runner.analysis.advising.evidence import Evidence
from runner.analysis.advising.outcome import Outcome
from runner.analysis.advising.search import Search
from runner.analysis.advising.work import Work
from runner.analysis.finding import Tag
from runner.cli import output
from runner.planning.cells.identity import cell_id
from tests.advising import made_up_card as card
from tests.support import ROOT, plan
from tests.synthetic import tagged

LOOPS = "SOLVER", "COOLING", "STENCIL", "REQUEST", "PREVIEWS", "PRODUCTS", "SEARCH"


@functools.cache
def advised(name):
    return card.advised(getattr(card, name))


def text_of(tag, advice):
    return " ".join(finding.text for finding in tagged(tag, advice.answer))


def assert_near_the_best(loop, advice, seconds, results):
    outcome = Outcome(Evidence(results))
    work = outcome.evidence.work

    def true_us(row):
        return loop.sample_us(work.config_for(work.probe_in(results.settings_of(row)).way))

    own = next(row for row in advice.advised if row.backend == "opencl")
    assert seconds <= 60
    assert true_us(own) <= 1.05 * loop.best_us("opencl")
    assert true_us(advice.advised[0]) <= 1.05 * loop.best_us("cuda")
    assert min(row.median_us for row in results.ok if row.is_whole) >= outcome.diagnosis.floor.us
    assert sum(astuple(outcome.diagnosis.parts)) == pytest.approx(outcome.written.us)
    assert min(astuple(outcome.diagnosis.parts)) >= 0


@pytest.mark.parametrize("name", LOOPS)
def test_it_finds_what_a_full_grid_would_within_its_time(name):
    assert_near_the_best(getattr(card, name), *advised(name))


@pytest.mark.parametrize("seed", range(4))
def test_loops_of_random_sizes(seed):
    generator = random.Random(seed)
    kernel_us, nbytes = 10 ** generator.uniform(-0.5, 2), int(10 ** generator.uniform(4.5, 7.5))
    loop = replace(
        generator.choice([card.COOLING, card.STENCIL]), kernel_us=kernel_us, nbytes=nbytes
    )
    assert_near_the_best(loop, *card.advised(loop, seed=seed))


def test_the_parts_are_the_true_ones_although_the_stamps_are_too_long():
    parts = Outcome(Evidence(advised("SOLVER")[2])).diagnosis.parts
    assert parts.waiting_us == pytest.approx(101 * 11.8, rel=0.03)
    assert 253 * 1.4 < parts.kernels_us < 253 * (1.4 + card.GAP_US)
    assert parts.transfers_us == pytest.approx(57, abs=8)


def test_the_kernels_part_has_none_of_the_transfers_in_the_floor():
    """The fastest transfers are in place, which slows the kernels, so the floor has others."""
    parts = Outcome(Evidence(advised("STENCIL")[2])).diagnosis.parts
    assert parts.kernels_us == pytest.approx(100 * (0.6 + 0.6 * card.GAP_US), rel=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_host_leaves_a_floor_that_the_device_sets(seed):
    quiet, noisy = advised("STENCIL"), card.advised(card.STENCIL, seed=seed, hosts_noise=0.2)
    quiet_us, noisy_us = (Outcome(Evidence(run[2])).diagnosis.floor.us for run in (quiet, noisy))
    assert noisy_us == pytest.approx(quiet_us, rel=0.03)


def test_a_recording_takes_on_none_of_the_hosts_drift(monkeypatch):
    """In these two rounds it rises with the whole by chance, and both are slow for the whole."""
    evidence = Evidence(advised("COOLING")[2])

    def rounds(row, _column):
        return {0: 292, 1: 300} if row.dispatch == "recorded" else {0: 2000, 1: 2050}

    monkeypatch.setattr(evidence.results, "rounds", rounds)
    others = (probe for probe in evidence.final if probe not in evidence.leading)
    assert {evidence.final[probe].us for probe in others if probe.way.records} == {296}


def test_a_way_may_leave_the_host_its_part_and_join_the_rest():
    advice, _, results = advised("SEARCH")
    assert {row.control for row in results.rows if row.dispatch == "fused"} <= {"host", None}
    assert any(row.is_whole and row.dispatch == "fused" for row in results.ok)
    assert "dispatch=fused, which control=device rules out" in text_of(Tag.GAP_TO_FLOOR, advice)


class EarlyOnlyIfWhole(card.Loop):
    """Early launches hide the time of steering, and slow a replay, which has none."""

    def _launch_us(self, config):
        if config.early_launch and not config.is_whole:
            return 1.05 * super()._launch_us(replace(config, early_launch=False))
        return super()._launch_us(config)


def test_a_steered_recording_is_varied_first_in_what_it_has_left_to_save():
    advice, _, results = card.advised(EarlyOnlyIfWhole(**vars(card.COOLING)), max_time_s=48)
    assert (advice.advised[0].dispatch, advice.advised[0].early_launch) == ("recorded", False)
    changes = [probe.way.changes for probe in Search(Evidence(results)).wanted() if probe.way.api]
    assert ways.EARLY in changes[0]
    assert not any(set(ways.UPDATES).intersection(some) for some in changes)


def test_a_steered_loop_that_is_not_recorded_gets_longer_batches():
    _, own, _ = card.advised(card.COOLING, max_time_s=90)[0].advised
    assert (own.backend, own.control, own.look_every) == ("opencl", "device", 64)


def test_a_recordings_floor_is_less_the_round_trip_of_a_recording():
    floor = Outcome(Evidence(advised("BLUR")[2])).diagnosis.floor
    assert floor.us >= card.BLUR.kernel_us


def test_each_change_is_named_with_what_it_adds():
    advice, _, _ = advised("SOLVER")
    own, other = tagged(Tag.CHANGE_WAY, advice.answer)
    assert "OpenCL, use control=device host_memory=pinned." in own.text
    assert "use backend=cuda control=device host_memory=pinned dispatch=recorded" in other.text
    savings = [
        f.figures["saved_us"]
        for f in tagged(Tag.SAVING, advice.answer)
        if other.cells[1] in f.cells
    ]
    assert len(savings) == 5
    assert sum(savings) == pytest.approx(other.cells[0].median_us - other.cells[1].median_us)
    assert f"--where cell_id={other.cells[1].cell_id} -o" in text_of(Tag.COMMAND, advice)


def test_the_advised_figures_had_no_part_in_the_search():
    advice, _, results = advised("COOLING")
    assert [row.label for row in advice.advised] == [None] * 3
    assert min(row.rounds for row in advice.advised) >= 3
    assert {row.rounds for row in results.ok if row.label} == {1}


def test_a_loop_that_its_kernels_bind_gets_no_search():
    advice, seconds, results = advised("PRODUCTS")
    assert "bound by its kernels, most of all by work" in text_of(Tag.LITTLE_TO_GAIN, advice)
    assert {(row.backend, row.dispatch) for row in results.rows if row.is_whole} == {
        ("opencl", "enqueue")
    }
    assert seconds < 30


def test_a_loop_that_its_transfers_bind_gets_only_other_memory():
    advice, _, results = advised("PREVIEWS")
    assert "bound by its transfers, most of all by write data" in text_of(Tag.TIME_TAKEN, advice)
    assert "Through OpenCL, use host_memory=pinned. " in text_of(Tag.CHANGE_WAY, advice)
    assert {row.dispatch for row in results.rows} == {"enqueue"}
    assert len(advice.advised) == 2  # CUDA is faster by a hair, which is not worth a port


def test_a_loop_that_allocates_is_told_to_keep_its_buffers():
    advice, seconds, _ = advised("ALLOCATING")
    own, other = (finding.text for finding in tagged(Tag.CHANGE_WAY, advice.answer))
    assert "OpenCL, use allocate=once waits=needed" in own
    assert "CUDA, use backend=cuda allocate=once waits=needed" in other
    assert "allocate the buffers once" in text_of(Tag.SAVING, advice)
    assert seconds <= 60


def test_a_way_that_fails_is_dropped_and_named():
    loop = replace(card.COOLING, faults={("early_launch", True): "wrong_result"})
    advice, _, _ = card.advised(loop)
    assert (advice.advised[0].dispatch, advice.advised[0].early_launch) == ("recorded", False)
    assert "early_launch=true (wrong_result)" in text_of(Tag.WAY_FAILED, advice)


def test_it_says_what_stands_between_a_way_and_the_floor():
    loop = replace(card.SOLVER, faults={("control", "device"): "unsupported"})
    advice, _, _ = card.advised(loop, max_time_s=90)
    assert "That goes to waiting for the host" in text_of(Tag.GAP_TO_FLOOR, advice)
    assert "In the way: the card says no" in text_of(Tag.GAP_TO_FLOOR, advice)


def test_a_change_is_blamed_for_no_more_than_it_saved():
    refused = ("control", "device"), ("waits", "needed"), ("backend", "cuda")
    loop = replace(card.SOLVER, reads_block=True, faults=dict.fromkeys(refused, "unsupported"))
    advice, _, _ = card.advised(replace(loop, nbytes=4), max_time_s=90)
    assert "That goes to waiting for the host" in text_of(Tag.GAP_TO_FLOOR, advice)


@pytest.mark.parametrize("seed", range(3))
def test_the_floor_is_never_told_as_above_a_time_that_was_measured(seed):
    advice, _, _ = card.advised(card.PRODUCTS, noise=0.03, seed=seed)
    (floor,) = tagged(Tag.FLOOR, advice.answer)
    assert floor.figures["us"] <= advice.advised[0].sample_median_us


@pytest.mark.parametrize("max_time_s", [0, 18, 30, 45])
def test_it_keeps_to_a_short_time_and_says_what_that_cost(max_time_s):
    advice, seconds, _ = card.advised(card.SOLVER, max_time_s)
    assert seconds <= max(max_time_s, 8)  # the work as written gets its one round in any case
    assert f"In {max_time_s} s there was no time to" in text_of(Tag.UNTRIED, advice)


@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_is_no_advice(seed):
    advice, _, _ = card.advised(card.PRODUCTS, noise=0.1, seed=seed)
    assert not tagged(Tag.CHANGE_WAY, advice.answer)


@pytest.mark.parametrize("columns", [80, 100])
def test_the_longest_answer_fits_forty_lines_of_a_terminal(columns, capsys, monkeypatch):
    advice, _, _ = advised("SOLVER")
    advice = replace(advice, warnings=[advice.answer[1]] * 5)
    monkeypatch.setattr(output, "width", lambda: columns)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    output.show_advice(advice)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) + len(["", "Results: ..."]) <= 40
    assert any("`launchlab report` has" in line for line in lines)


def test_each_change_gives_the_cell_that_its_keys_do_on_the_command_line():
    words = "experiment=cooling", "label=mine"
    work = Work(plan(*words, folder=ROOT / "examples").tasks[0].settings)
    for change in ways.CHANGES:
        probe = work.plain(ways.Probe(ways.Way().plus(ways.CONTROL, ways.DIRECT, change)))
        keys = (f"{key.removesuffix('.name')}={value}" for key, value in probe.settings.items())
        (task,) = plan(*words, *keys, folder=ROOT / "examples").tasks
        assert cell_id(work.settings_for(probe)) == task.cell_id, change
        assert work.probe_in(task.settings) == probe
