"""What a run says first, and what stays on the screen when it ends."""

import functools
import re
import shutil

import pytest

from runner.analysis.advice import advice_tables
from runner.analysis.contrasts import cost
from runner.analysis.finding import Tag
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.analysis.tables import result_tables
from runner.cli.layout import wrapped
from runner.cli.output import show_results
from tests.support import ROOT
from tests.synthetic import (
    launches_per_wait,
    made_up,
    one_launch,
    run_in_memory,
    tagged,
)


def sample_us(c):
    if c.protocol.name == "transfer":
        return 12 + c.transfer.bytes / 7000 if c.access == "copy" else 30 + c.transfer.bytes / 9000
    if c.backend == "numpy":
        return c.kernel.items / 10
    if c.dispatch == "resident":
        return 2
    if c.protocol.name == "pingpong":
        return 13 if c.access == "map" else 22
    return (4 + 6 * launches_per_wait(c) + c.idle_us / 200) / c.queue.count


STUDIES = {
    "coldstart": r"A first result takes .* \(coldstart.cache=cold\)",
    "cross_device": r"model .* beats NumPy on the host from 1,024 items",
    "lowest_latency": r"Back to back, run increment with dispatch=resident access=direct\. As",
    "pingpong": r"A round trip takes 1[23]\.\d µs .* access=map.* adds [23]\d% \[",
    "queue_order": r"Yes, the kernels overlapped .*queue.count=3.* queue takes [23]\.\d\d×",
    "submission": r"Most of the time goes to starting the kernel",
    "transfer": r"To the device, copy is faster from 4 to 262,144 bytes and map is faster from 16,",
}


def test_every_study_is_tried():
    assert sorted(STUDIES) == sorted(path.stem for path in ROOT.glob("conf/experiment/*.yaml"))


def with_a_kernel_on_each_queue(config, times):
    return one_launch(config, times, concurrency=config.queue.count, can_overlap=True)


@pytest.mark.parametrize("study", STUDIES)
def test_a_copy_of_a_study_ends_with_its_answer(tmp_path, capsys, study):
    (tmp_path / "experiment").mkdir()
    shutil.copy(ROOT / f"conf/experiment/{study}.yaml", tmp_path / "experiment/mine.yaml")
    words = ["experiment=mine", "rounds=6"]
    if study == "lowest_latency":
        words.append("backend=opencl")
    profile = with_a_kernel_on_each_queue if study == "queue_order" else one_launch
    results = made_up(words, sample_us, configs=tmp_path, profile=profile)
    first = findings(results)[0]
    assert re.match(STUDIES[study], first.text)

    show_results(results)
    tables, _, answer = capsys.readouterr().out.partition("\nAnswer\n")
    assert answer.startswith(f"- {first}\n")
    assert sum(len(wrapped(line, 78)) for line in answer.splitlines()) < 22
    shown = [*result_tables(results), *advice_tables(results)]
    sentences = {note.text for table in shown for note in table.notes}
    lines = [line for line in tables.splitlines() if not line.startswith(("- ", "  ["))]
    assert max(len(line) for line in lines if line not in sentences) <= 100
    assert all(
        "Made up, driver 1" in " ".join([table.title, *map(str, table.notes)]) for table in shown
    )
    assert study != "lowest_latency" or len(lines) < 90


def test_kernels_that_do_not_overlap():
    profile = functools.partial(one_launch, concurrency=1, can_overlap=True)
    first = findings(made_up(["experiment=queue_order"], profile=profile))[0]
    assert first.tag is Tag.NO_OVERLAP
    assert first.text == (
        "No, the kernels did not overlap. They ran in order although out-of-order was asked for "
        "(queue=out_of_order queue.count=1)."
    )


@pytest.mark.parametrize(
    ("words", "start"),
    [
        ([], "A launch of vector_add takes "),
        (["sync=finish,flush", "batch=1,8"], "Fastest: sync=flush batch=8, at 6."),
        (["idle_us=0,20000"], "A sample after 20000 µs of sleeping takes 11."),
        (["kernel.items=64,128"], "A launch of vector_add takes from "),
        (["experiment=stencil"], "A sample of stencil takes "),
        (["experiment=stencil", "sync=finish,poll"], "Back to back, no way "),
    ],
)
def test_plain_sweeps_and_loops(words, start):
    results = made_up(words, sample_us, noise=0.001, configs=ROOT / "examples")
    assert findings(results)[0].text.startswith(start)


def test_the_faster_place_may_depend_on_the_size():
    costs = {"big": lambda _: 20, "small": lambda config: config.kernel.items / 4}
    runs = [run_in_memory(["kernel.items=16,1024"], costs[name], name) for name in costs]
    little, much, cause = findings(Results(runs))[:3]
    assert (little.tag, much.tag, cause.tag) == (
        Tag.FASTEST_PLACE,
        Tag.FASTEST_PLACE,
        Tag.TOO_SMALL,
    )
    assert little.text.startswith("At 16 items, small is fastest, and big takes ")
    assert [(row.run, row.kernel_items) for row in much.cells] == [("small", 1024), ("big", 1024)]
    assert much.figures["ratio"].value == pytest.approx(12.8, rel=0.02)


@pytest.mark.parametrize(
    "words", [["engine=native,python"], ["protocol=pingpong", "sync=finish,poll"]]
)
@pytest.mark.parametrize("agrees", [True, False])
def test_a_ratio_agrees_with_its_medians_or_says_why(words, agrees):
    def costs(config):
        return 10 if config.engine == "python" or config.sync.name == "poll" else 50

    results = made_up(words, costs)
    if not agrees:  # one slow round moves a mean, and not a median
        results.rounds(results.ok[0], "sample_median_us")[0] *= 3
    first = findings(results)[0]
    top, bottom = first.cells
    quotient = top.median_us / bottom.median_us
    assert (first.figures["ratio"].value == pytest.approx(quotient, rel=0.03)) == agrees
    assert f"{cost(top)} against {cost(bottom)}" in first.text
    assert ("the medians give" in first.text) != agrees
    for table in (*result_tables(results), *advice_tables(results)):
        assert bool(tagged(Tag.MEAN_RATIOS, table.notes)) != agrees
