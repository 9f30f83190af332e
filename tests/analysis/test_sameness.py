"""Loops are ranked together if they leave the same results, and the user can ask for any ratio."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from runner.analysis.finding import Tag
from runner.analysis.findings import answer_and_further, findings
from runner.analysis.results import Results
from runner.analysis.rivals import why_apart
from runner.analysis.rows import by_work
from runner.analysis.sameness import difference
from runner.cli import ratio
from runner.errors import UsageError
from runner.measuring.records.fingerprints import Fingerprint
from runner.measuring.records.footprints import Footprint, Input, Product
from runner.measuring.worker.data_flow import bytes_in
from tests.support import ROOT, measure, own_kernel, patched
from tests.synthetic import made_up_run, run_in_memory, tagged

VALUES = np.random.default_rng(0).random(1000, np.float32)
TWO_LOOPS = ["protocol=sequence", "sequence=same_argument,new_argument", "kernel=busy"]


def product(values=VALUES, name="y", **changes):
    made = Fingerprint.of(name, values, 1e-5, 0, None)
    return replace(Product(made, False, "float", len(values), values.nbytes, 1), **changes)


def footprint(*products, **changes):
    return Footprint([replace(Input("x", 1, 64), **changes)], list(products or [product()]))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (footprint(product(VALUES * np.float32(1 + 1e-6), "renamed"), name="too"), None),
        (footprint(product(written_bytes=None)), None),
        (footprint(product(VALUES[::-1])), "they leave different numbers in y"),
        (footprint(product(VALUES[:10])), "only the first leaves y (1,000 float) on the device"),
        (footprint(product(), product(name="z")), "only the second leaves z"),
        (footprint(product(is_on_host=True)), "only the first leaves y"),
        (footprint(product(written_bytes=4)), "they write different amounts of y"),
        (footprint(product(times=2)), "one makes y more often"),
        (footprint(checksum=2), "only the first starts from the data in x"),
        (footprint(is_prepared=True), "only the first starts from the data in x"),
        (footprint(sent_bytes=0), "they upload different amounts of x"),
    ],
)
def test_what_tells_two_loops_apart(other, reason):
    apart = difference(footprint(), other)
    assert apart.text.startswith(reason) if reason else apart is None
    assert bool(difference(other, footprint())) == bool(reason)


def test_bytes_are_counted_once():
    generator = random.Random(0)
    for _ in range(100):
        spans = [sorted(generator.sample(range(40), 2)) for _ in range(generator.randrange(6))]
        assert bytes_in(spans) == len({byte for span in spans for byte in range(*span)})


def two_loops(*earlier, **by_round):
    def cost(config):
        return 10 if config.sequence.name == "same_argument" else 30

    run = run_in_memory([*TWO_LOOPS, "rounds=6"], cost, configs=ROOT / "examples", **by_round)
    return Results([*earlier, run])


def test_only_verified_results_bring_loops_together():
    left = {"footprint": lambda number: None if number else footprint().as_text()}
    (ranked,) = answer_and_further(two_loops(verified=lambda _: True, **left)).answer
    assert ranked.figures["ratio"].value == pytest.approx(3, rel=0.03)
    assert ranked.text.endswith("They leave the same results in y.")

    said = findings(two_loops(verified=lambda _: True, unchecked=lambda _: "y", **left))
    assert [finding.tag for finding in said] == [Tag.TIME_TAKEN, Tag.NOT_RANKED]
    assert "is not verified in full" in said[1].text

    old = two_loops(verified=lambda _: True)
    (as_before,) = findings(old)
    assert "The cells do different work, so they are not ranked." in as_before.text
    both = two_loops(*old.runs.values(), verified=lambda _: True, **left)
    assert [len(rows) for rows in by_work(both.ok)] == [4]


SOURCE = (
    "kernel void k(global float *a, global float *y) { int i = get_global_id(0); y[i] = a[i]; }"
)
KERNEL = "items: 64\nargs: {a: {type: float, init: random}, y: {type: float, expect: a}}"
HALVES = "{repeat: 2, index: t, steps: [{%s, offset: 32 * t, length: 32}]}"
SCRATCH = "{launch: k, bind: {y: tmp}}, {launch: k, bind: {a: tmp}}"
# Each job, and the ways to do it.
JOBS = [
    {"launched": "launch", "copied": HALVES % "copy: a, to: y", "by_scratch": SCRATCH},
    {"shifted": "{copy: a, to: y, length: 32, to_offset: 32}, {copy: a, to: y, length: 32}"},
    {"twice": "launch, launch", "copied_twice": "{copy: a, to: y}, {copy: a, to: y}"},
    {"fetched": "launch, read: y", "in_halves": "launch, " + HALVES % "read: y"},
    {"sent": "write: a", "sent_in_halves": HALVES % "write: a"},
    {"zeros": "{fill: y, value: 0}", "zeros_sent": "write: y"},
    {"ones": "{fill: y, value: 1}"},
    {"some_zeros": "{fill: y, value: 0, length: 32}"},
    {"blank": "{copy: y, to: a}"},
]


def loops(tmp_path, ways):
    files = {name: f"steps: [{steps}, finish]" for name, steps in ways.items()}
    if "twice" in files:  # NumPy cannot know that the first launch leaves `a` as it is
        files["twice"] += "\nexpect: {y: a}"
    return own_kernel(tmp_path, SOURCE, KERNEL, **files)


def results_of(tmp_path, *words):
    return Results([Path(measure(tmp_path, *words).attrs["folder"])])


def test_loops_are_grouped_by_what_they_leave(tmp_path, driver):
    ways = {name: steps for job in JOBS for name, steps in job.items()}
    results = results_of(tmp_path, *driver, *loops(tmp_path, ways))
    assert [[row.sequence for row in rows] for rows in by_work(results.ok)] == list(map(list, JOBS))
    rows = {row.sequence: row for row in results.ok}
    assert "whose parts are all alike" in why_apart(results, rows["blank"], rows["zeros"]).text


def test_an_upload_that_is_lost_leaves_other_results(tmp_path, intel):
    lose_halves = """
        from dataclasses import replace
        from runner.measuring.worker import footprint
        from runner.script.script import Lane

        def lay_out(script, real=footprint.lay_out):
            kept = [step for step in script.work() if not getattr(step, "offset", 0)]
            return real(replace(script, lanes=[Lane(kept)]))

        footprint.lay_out = lay_out
        """
    words = *intel, *loops(tmp_path, JOBS[4]), patched(tmp_path, lose_halves)
    results = results_of(tmp_path, *words)
    assert why_apart(results, *results.ok).text == "they leave different numbers in a"


def test_a_rewritten_loop_stays_with_the_one_as_written(tmp_path, intel):
    words = *loops(tmp_path, JOBS[3]), "dispatch=enqueue,recorded"
    results = results_of(tmp_path, *intel, *words, "rounds=2")
    assert [len(rows) for rows in by_work(results.ok)] == [4]
    assert not tagged(Tag.NOT_RANKED, findings(results))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def cost(config):
        is_polled = config.sync.name == "poll"
        return "refused" if is_polled and config.kernel.items == 256 else 30 - 20 * is_polled

    words = ["kernel.items=64,128,256", "sync=finish,poll", "rounds=6"]
    return str(made_up_run(tmp_path_factory.mktemp("ratio") / "run", words, cost, noise=0.001))


@pytest.mark.parametrize(
    ("words", "lines"),
    [
        (
            "sync=finish --over sync=poll",
            [
                "kernel.items=256 has no measured counterpart.",
                "as long as sync=poll (kernel.items=64): 30.0 µs",
                "as long as sync=poll (kernel.items=128): 30.0 µs",
            ],
        ),
        (
            "kernel.items=64 --over kernel.items=128,256 --where sync=finish",
            ["By their settings they do different work."] * 2,
        ),
        ("sync=poll kernel.items=64 --over sync=finish", ["sync=poll takes 0.33× [0.33, 0.3"]),
    ],
)
def test_a_ratio_on_request(run, capsys, words, lines):
    assert ratio.main([run, *words.split()]) == 0
    said = [line for line in capsys.readouterr().out.splitlines() if line.startswith("- ")]
    assert [text for text, line in zip(lines, said, strict=True) if text not in line] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sync=poll --over sync=event", "--over: no such cell has sync=event. Choose from finish"),
        ("sync=poll kernel.items=256 --over sync=finish", r"was measured \(error: refused\)"),
        ("sync=poll --over sync=poll", "pick no two cells"),
    ],
)
def test_a_ratio_that_cannot_be_given(run, words, message):
    with pytest.raises(UsageError, match=message):
        ratio.main([run, *words.split()])


def test_a_ratio_between_protocols_needs_one_cell_and_names_its_units(tmp_path, capsys):
    words = ["protocol=launch,transfer", "transfer.bytes=4,8", "rounds=3"]
    run = str(made_up_run(tmp_path / "run", words, lambda _: 10))
    command = [run, "protocol=launch", "--over", "protocol=transfer"]
    with pytest.raises(UsageError, match=r"2 cells fit, which differ in transfer\.bytes"):
        ratio.main(command)
    assert ratio.main([*command, "transfer.bytes=8"]) == 0
    assert "The first time is per launch, and the other per sample." in capsys.readouterr().out
