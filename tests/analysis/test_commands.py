"""Where the time of a profiled sequence goes."""

from pathlib import Path

import numpy as np
import pytest

from runner.__main__ import main
from runner.analysis import commands
from runner.analysis.events import Event
from runner.analysis.finding import Tag
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.analysis.tables import result_tables
from runner.measuring.records.measurements import Occupancy
from runner.measuring.worker.occupancy import enqueue_trend, occupancy
from tests.support import measure, write
from tests.synthetic import made_up, one_launch, tagged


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
