"""Where the time of a profiled sequence goes."""

from pathlib import Path

import numpy as np
import pytest

from runner.__main__ import main
from runner.analysis import commands
from runner.analysis.events import Event
from runner.analysis.finding import Tag
from runner.analysis.findings import answer_and_further, findings
from runner.analysis.results import Results
from runner.analysis.tables import result_tables
from runner.measuring.records.measurements import Occupancy, ProfiledCommand
from runner.measuring.worker.occupancy import enqueue_trend, occupancy
from runner.measuring.worker.timeline import two_copies_percent
from runner.script.steps import Fill, Read, Write
from tests.support import ROOT, measure, write
from tests.synthetic import made_up, one_launch, profile_of, tagged


def test_idle_time_and_overlap():
    started, ended = np.array([[0, 10, 60]]), np.array([[20, 40, 70]])
    found = occupancy(started, ended, np.array([False, True, True]), np.array([100]))
    assert (found.device_idle_percent, found.copy_overlap_percent) == (50, 50)
    assert occupancy(started, ended, np.ones(3, bool), np.array([100])).copy_overlap_percent is None


def test_the_trend_leaves_out_the_first_call_and_those_never_made():
    calls = np.array([[99, 1, 1, 2, 2, 2, 2, 3, 3, 0]])
    assert enqueue_trend(calls, calls > 0) == 3
    assert enqueue_trend(calls[:, :8], calls[:, :8] > 0) is None


def test_a_gap_is_time_in_which_nothing_ran():
    spans = [("a", 0, 5000), ("b", 1000, 2000), ("b", 7000, 8000)]
    blank = Event._make([None] * len(Event._fields))._replace(kind="launch", known_ns=10_000)
    sample = [
        blank._replace(command=number, name=name, started_ns=start, ended_ns=end)
        for number, (name, start, end) in enumerate(spans)
    ]
    found = [(c.count, c.device_us, c.gap_us, c.share) for c in commands._costs_in(sample)]
    assert found == [(1, 5, None, 0.5), (2, 2, 2, 0.2)]


def test_copies_that_overlap_and_a_submission_that_slows():
    def profile(config, times):
        return one_launch(config, times, occupancy=Occupancy(10, 40, 2))

    said = findings(made_up(["protocol=sequence", "queue.profiling=true"], profile=profile))
    figures = {finding.tag: finding.figures for finding in said}
    assert figures[Tag.LONGEST_COMMAND] == pytest.approx({"device_us": 1, "share": 0.1}, rel=0.03)
    assert (figures[Tag.COPY_OVERLAP], figures[Tag.ENQUEUE_TREND]) == (
        {"percent": 40},
        {"factor": 2},
    )
    assert tagged(Tag.ENQUEUE_TREND, said)[0].text.startswith("Submission slows along the loop")


def test_only_copies_on_different_queues_can_overlap():
    started, ended = np.array([[0, 30, 50, 0]]), np.array([[40, 50, 70, 99]])
    up, down, fill = Write("a"), Read("b", queue=1), Fill("c", 0, 4, b"0", queue=2)
    assert two_copies_percent(started, ended, [up, down, up, fill]) == 50
    assert two_copies_percent(started, ended, [up, up, down, fill]) == 0
    assert two_copies_percent(started, ended, [up, up, up, fill]) is None


def up_and_down(percents):
    up, down = (
        ProfiledCommand("write", "x", 0, None, "1"),
        ProfiledCommand("read", "y", 1, None, "3"),
    )
    spans, each = [(up, 0.4, 0.9), (down, 0.5, 0.6)], iter(percents)

    def profile(_, times):
        return profile_of(times, spans, occupancy=Occupancy(two_copies_percent=next(each)))

    words = ["protocol=sequence", "sequence=up_and_down", "queue.profiling=true"]
    words.append(f"rounds={len(percents)}")
    return made_up(words, lambda _: 100, configs=ROOT / "examples", profile=profile, noise=0)


@pytest.mark.parametrize(
    ("percents", "tag", "text"),
    [
        ([70, 80, 80, 80, 80, 90], Tag.COPIES_AT_ONCE, "for 80.0% [70.0, 90.0] of the shorter"),
        ([0, 0, 0, 1, 0, 0], Tag.COPIES_IN_TURN, "did not overlap"),
        ([0, 80, 80, 80, 80, 0], Tag.COPIES_UNCLEAR, "in only 4 of 6 rounds"),
        ([80, 80], Tag.COPIES_AT_ONCE, "too few rounds for an interval"),
    ],
)
def test_the_verdict_on_two_copies(percents, tag, text):
    verdict = answer_and_further(up_and_down(percents)).answer[0]
    assert verdict.tag is tag
    assert text in verdict.text


def test_commands_on_two_queues_show_which_ended_first():
    table = result_tables(up_and_down([80] * 3))[-1]
    upload, download = (dict(zip(table.header, row, strict=True)) for row in table.rows)
    assert (upload["queue"], download["queue"]) == ("upload", "download")
    spans = [float(line[name]) for line in (upload, download) for name in ("from µs", "to µs")]
    assert spans == pytest.approx([0, 50, 10, 20], rel=0.02)


def test_a_long_kernel_and_a_pause_are_found(tmp_path, driver):
    steps = """
        steps:
          - write: a
          - {repeat: 10, steps: [{launch: vector_add, bind: {out: sums}}]}
          - finish
          - idle: 20000
          - {launch: busy, args: {steps: 5000000}}
          - read: sums
        """
    words = "--config-dir", write(tmp_path, {"sequence/s.yaml": steps}), "protocol=sequence"
    summary = measure(tmp_path, *driver, *words, "sequence=s", "queue.profiling=true", "rounds=3")
    folder = Path(summary.attrs["folder"])
    results = Results([folder])
    table = result_tables(results)[-1]
    assert [row[:2] for row in table.rows] == [
        ["write a (step 1)", "1"],
        ["launch vector_add (step 2.1)", "10"],
        ["launch busy (step 5)", "1"],
        ["read sums (step 6)", "1"],
    ]
    assert float(table.rows[2][3].replace(",", "")) >= 20_000
    (longest,) = tagged(Tag.LONGEST_COMMAND, findings(results))
    assert "spends longest on launch busy (step 5)" in longest.text
    assert "waits longest before launch busy" in longest.text
    assert [note.tag for note in table.notes] == [
        Tag.DEVICE_IDLE,
        Tag.COPY_OVERLAP,
        Tag.ENQUEUE_TREND,
    ]
    assert table.notes[1].text == "Copies and kernels did not overlap."
    assert main(["report", str(folder)]) == 0
    assert "idle before it" in (folder / "report.html").read_text()
