"""What the page leads with: its title, and the few charts that show something."""

import re

import pytest

from runner.analysis.events import typical_samples
from runner.measuring.records.measurements import ProfiledCommand
from runner.report.charts import chosen_charts
from runner.report.page import gather
from tests.support import ROOT, plan
from tests.synthetic import made_up, profile_of


def results_of(words, sample_us=lambda _: 9, **options):
    return made_up([*words, "rounds=6"], sample_us, **options)


def test_the_question_is_the_title_and_no_part_of_a_cell():
    question = "Is it slow, or 'only' ${late}?"
    asked, plain = plan(f"question={question}"), plan()
    assert asked.tasks == plain.tasks
    results = results_of([f"question={question}"])
    assert gather(results).title == question
    assert "question" not in results.columns


def test_each_built_in_study_has_a_question():
    assert plan("experiment=queue_order").question == "Do my kernels overlap?"
    assert plan("experiment=glob(*)").question.count("?") == 7


def test_a_plain_sweep_is_named_by_what_it_swept():
    title = gather(results_of(["sync=finish,poll", "batch=1,8"])).title
    assert title == "What does a launch of vector_add cost, by sync and batch?"


@pytest.mark.parametrize(("overhead_us", "is_log"), [(5, False), (5000, True)])
def test_only_the_key_that_matters_is_drawn(overhead_us, is_log):
    words = ["batch=1,8,64", "queue.count=1,2,3", "label=a,b"]
    results = results_of(words, lambda c: overhead_us + c.batch * 2)
    against, ranking = chosen_charts(results)
    assert (against.title, ranking.title) == ("Launch against batch", "Launch, fastest first")
    assert ("µs per launch (log scale)" in against.svg) == is_log
    assert len({series.colour for series in against.legend}) == len(against.legend) == 6


def test_a_line_has_one_cell_for_each_value():
    def sample_us(config):
        return 100 / int(config.kernel.defines["WIDTH"]) + config.kernel.local_size[0]

    words = ["experiment=tuning", "kernel.items=1048576"]
    against = chosen_charts(results_of(words, sample_us, configs=ROOT / "examples"))[0]
    assert against.title.endswith("WIDTH")
    assert len(against.legend) == 3  # the work-group sizes


def test_start_up_is_drawn_by_its_phases():
    (chart,) = chosen_charts(results_of(["protocol=coldstart"]))
    assert "build" in [series.name for series in chart.legend]


def test_cells_that_are_alike_get_only_their_distributions():
    charts = chosen_charts(results_of(["queue.count=1,2,3"]))
    assert [chart.title for chart in charts] == ["Distributions and their tails"]


def test_the_typical_sample_is_near_the_median():
    results = results_of(["queue.profiling=true"], noise=0.02)
    (row,) = results.ok
    lengths = [sample[0].known_ns / 1000 for sample in typical_samples(results, row, 200)]
    distances = [abs(length - row.sample_median_us) for length in lengths]
    assert distances == pytest.approx(sorted(distances))
    assert len(distances) == row.samples
    assert distances[0] < 0.005 * row.sample_median_us


def test_each_of_ten_nodes_is_named_in_a_timeline_of_a_typical_sample():
    nodes = [ProfiledCommand("launch", f"node{n}", 0, 0) for n in range(10)]
    spans = [(node, 0.3 + n / 20, 0.34 + n / 20) for n, node in enumerate(nodes)]
    results = results_of(["protocol=graph"], profile=lambda _, times: profile_of(times, spans))
    chart = chosen_charts(results)[0]
    assert all(f">node{n}<" in chart.svg for n in range(10))
    took, median = (float(n.replace(",", "")) for n in re.findall(r"([\d.,]+) µs", chart.caption))
    assert took == pytest.approx(median, rel=0.01)
