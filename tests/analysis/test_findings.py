import math
import re
import subprocess
import sys

import numpy as np
import pytest

import runner
from runner.analysis.finding import Tag
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.analysis.tables import result_tables
from runner.measuring.records.measurements import ProfiledCommand
from tests.support import write
from tests.synthetic import (
    launches_per_wait,
    made_up,
    made_up_run,
    profile_of,
    run_in_memory,
    tagged,
)


def the(tag, results):
    (finding,) = tagged(tag, findings(results))
    return finding


def tags(results):
    return [finding.tag for finding in findings(results)]


def test_the_summary_follows_from_the_samples(tmp_path):
    folder = made_up_run(tmp_path, ["batch=1,4"], lambda c: 10 * c.batch, noise=0.2)
    samples = runner.load(folder, table="samples").query("not warmup")
    for row in runner.load(folder).itertuples():
        cell = samples[samples.cell_id == row.cell_id]
        medians = np.sort(cell.groupby("round").total_ns.median()) / 1000 / row.batch
        assert (row.median_us, row.ci_low_us, row.ci_high_us) == pytest.approx(
            (np.median(medians), medians[1], medians[-2])
        )
        assert row.p99_us == cell.total_ns.quantile(0.99, interpolation="higher") / 1000
        assert row.max_us == cell.total_ns.max() / 1000


def test_fixed_cost_and_no_credit_to_flush_for_waiting_less():
    words = ["sync=finish,flush", "batch=1,16,64"]
    results = made_up(words, lambda c: 20 + 2 * launches_per_wait(c))
    batching, flush = the(Tag.BATCHING, results), the(Tag.NO_EFFECT, results)
    assert batching.figures == pytest.approx(
        {"wait_us": 20, "launch_us": 2, "batch": 100}, rel=0.05
    )
    assert re.match(r"A wait costs [12][90]\.\d µs .* each launch [12]\.\d\d µs", batching.text)
    assert [(row.sync, row.batch) for row in flush.cells] == [("flush", 1), ("finish", 16)]
    assert "at an equal 16 launches per wait, flush takes the same time" in flush.text


def test_what_python_profiling_and_idling_cost():
    def sample_us(c):
        factors = (2, c.engine == "python"), (1.5, c.queue.profiling), (8, c.idle_us)
        return 10 * math.prod(factor for factor, applies in factors if applies)

    words = ["engine=native,python", "queue.profiling=false,true", "idle_us=0,500"]
    results = made_up(words, sample_us)
    idling, profiling, python = effects = tagged(Tag.EFFECT, findings(results))
    assert [e.figures["ratio"].value for e in effects] == pytest.approx([8, 1.5, 2], rel=0.03)
    assert idling.text.startswith("A sample after 500 µs of sleeping")
    assert profiling.text.startswith("A profiled sample")
    assert python.text.startswith("Python")
    assert Tag.WIDEST_GAP not in tags(results)  # each of these settings has its own sentence


SIZES = ["backend=opencl,numpy", "kernel.items=10,100,1000,10000"]


def test_break_even_and_a_kernel_too_small():
    results = made_up(SIZES, lambda c: c.kernel.items / 50 if c.backend == "numpy" else 10)
    assert the(Tag.BEATS_HOST, results).figures["items"] == 1000
    assert the(Tag.TOO_SMALL, results).figures["growth"] == 1000


def test_a_device_that_never_beats_the_host():
    finding = the(Tag.LOSES_TO_HOST, made_up(SIZES, lambda c: 1 if c.backend == "numpy" else 10))
    assert [row.backend for row in finding.cells] == ["numpy", "opencl"]
    assert finding.figures["ratio"].value == pytest.approx(0.1, rel=0.03)


def test_a_long_kernel_on_a_nearly_empty_card():
    def profile(config, times):
        return profile_of(times, [(ProfiledCommand("launch", "kernel", 0, None), 0.3, 0.9)])

    results = made_up(["kernel.items=64", "queue.profiling=true"], profile=profile)
    assert the(Tag.TOO_SMALL, results).figures == {"work_items": 64, "room": 100 * 1024}


def test_map_or_copy():
    words = ["protocol=transfer", "access=copy,map", "transfer.bytes=4,400,40000"]
    results = made_up(words, lambda c: 50 if c.access == "map" else c.transfer.bytes / 4)
    verdicts = "copy is faster at 4 bytes and map is faster from 400 to 40,000 bytes"
    assert verdicts in the(Tag.MAP_OR_COPY, results).text


def test_like_cells_are_tied_and_one_round_supports_nothing():
    assert findings(made_up(["label=a,b,c"]))[0].text.startswith("The 3 launch cells are tied")
    words = ["batch=1,8", "engine=native,python", "rounds=1"]
    assert findings(made_up(words, lambda c: 10 + c.batch)) == []


def test_analysis_needs_only_parquet_and_no_driver(tmp_path):
    folder = made_up_run(tmp_path, ["batch=1,2"], lambda _: 10)
    for path in [
        path for path in folder.rglob("*") if path.is_file() and path.suffix != ".parquet"
    ]:
        path.unlink()
    program = f"""
import sys
sys.modules.update(pyopencl=None, dpctl=None)
from runner.__main__ import main
sys.exit(main(["report", "{folder}"]) or main(["compare", "{folder}", "{folder}"]))"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_cells_that_only_their_files_tell_apart(tmp_path):
    files = {f"experiment/{n}.yaml": f"kernel.args.a.init: {n}" for n in (1, 2)}
    folder = write(tmp_path / "conf", files)
    results = made_up(["experiment=1,2"], lambda c: int(c.kernel.args[0].init), configs=folder)
    assert findings(results)[0].text.startswith("Fastest: experiment=1")


TUNABLE = {
    "kernel/fill.cl": "kernel void fill(global float *y) { WPT; }",
    "kernel/fill.yaml": """
        file: fill.cl
        items: 1024
        defines: {WPT: 1}
        global_size: [items / WPT]
        args: {y: {type: float, access: write, length: items, expect: 1}}
        """,
}


def to_best(results):
    table = result_tables(results)[0]
    return [row[table.header.index("to best")] for row in table.rows]


def test_a_tuning_sweep_has_a_winner_for_each_size(tmp_path):
    words = ["kernel=fill", "kernel.items=1024,4096", "kernel.defines.WPT=1,256", "rounds=6"]
    costs = {(1024, "1"): 10, (1024, "256"): 30, (4096, "1"): 400, (4096, "256"): 40}
    configs = write(tmp_path, TUNABLE)
    results = made_up(
        words, lambda c: costs[c.kernel.items, c.kernel.defines["WPT"]], configs=configs
    )
    little, much = tagged(Tag.FASTEST, findings(results))
    assert little.text.startswith("Fastest at kernel.items=1024: kernel.defines.WPT=1,")
    assert much.text.startswith("Fastest at kernel.items=4096: kernel.defines.WPT=256,")
    ratios = [1 if r == "best" else float(r.split("×")[0]) for r in to_best(results)]
    assert ratios == pytest.approx([1, 3, 10, 1], rel=0.05)


@pytest.mark.parametrize(
    "words",
    [
        ["kernel.items=64,128"],
        ["kernel=vector_add,empty"],
        ["kernel=busy", "kernel.args.steps.value=10,20"],
        ["protocol=transfer", "transfer.direction=to_device,to_host"],
        ["protocol=graph", "graph.iterations=1,2"],
    ],
)
def test_different_work_is_not_ranked(words):
    costs = iter([10, 30])
    results = made_up(words, lambda _: next(costs))
    assert Tag.FASTEST not in tags(results)
    assert "to best" not in result_tables(results)[0].header


@pytest.mark.parametrize(("rounds", "noise"), [(2, 0.01), (2, 0.5), (3, 2)])
def test_few_rounds_are_too_few_to_tell(rounds, noise):
    words = ["engine=native,python", f"rounds={rounds}"]
    results = made_up(words, lambda c: 3 if c.engine == "python" else 1, noise=noise)
    text = " ".join(map(str, findings(results)))
    assert text.count("too few rounds to tell") == 1
    assert "tied" not in text
    assert "[" not in text + "".join(to_best(results))


def test_every_table_says_whether_its_cells_were_verified():
    words = ["experiment=pingpong,transfer,queue_order,submission", "rounds=1"]
    tables = result_tables(Results([run_in_memory(words, lambda _: 10, name) for name in "ab"]))
    assert len({table.title.split()[0] for table in tables}) == 6
    assert {row[t.header.index("verified")] for t in tables for row in t.rows} == {"no"}


@pytest.mark.parametrize(
    ("kernels_factor", "part"),
    [(1, "The difference is in the launch, not in the kernel"), (1.2, "kernel itself takes 1.20×")],
)
def test_two_apis_on_one_card(kernels_factor, part):
    def sample_us(config):
        launch, factor = (13, kernels_factor) if config.backend == "opencl" else (10, 1)
        return launch + factor * (config.kernel.loops - 1)

    words = ["backend=opencl,cuda", "kernel=busy", "kernel.loops=1,1001"]
    first = findings(made_up(words, sample_us, noise=0.001))[0]
    assert first.figures["kernel_ratio"].value == pytest.approx(kernels_factor, rel=0.01)
    assert first.text.startswith("The same kernel on the same card (kernel.loops=1) takes 1.30×")
    assert "through OpenCL as through CUDA" in first.text
    assert part in first.text


def test_wild_rounds_are_named_and_the_sentence_agrees_with_the_table():
    words = ["sync=finish,poll", "rounds=6"]
    results = made_up(words, lambda c: 50 if c.sync.name == "poll" else 1, noise=4, seed=3)
    finding = the(Tag.UNSURE, results)
    low, high = sorted(row.median_us for row in results.ok)
    ratio = finding.figures["ratio"]
    assert ratio.shown == pytest.approx(high / low)
    assert f"the slowest took {ratio}" in finding.text
    assert "the rounds are too noisy to tell" in finding.text
    assert f"unsure, {ratio}" in to_best(results)
