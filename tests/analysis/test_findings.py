import re
import subprocess
import sys

import numpy as np
import pytest

import runner
from runner.__main__ import main
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.analysis.tables import result_tables
from runner.analysis.warnings import warnings
from tests.support import write
from tests.synthetic import launches_per_wait, made_up_run


def said(tmp_path, words, sample_us, kind=findings, **options):
    return "\n".join(kind(Results([made_up_run(tmp_path / "run", words, sample_us, **options)])))


def number_after(lead, text):
    return float(re.search(re.escape(lead) + r" ([\d.,]+)", text)[1].replace(",", ""))


def test_the_summary_follows_from_the_samples(tmp_path):
    folder = made_up_run(tmp_path, ["batch=1,4"], lambda c: 10 * c.batch, noise=0.2)
    samples = runner.load(folder, table="samples").query("not warmup")
    for row in runner.load(folder).itertuples():
        own = samples[samples.cell_id == row.cell_id]
        medians = np.sort(own.groupby("round").total_ns.median()) / 1000 / row.batch
        assert (row.median_us, row.ci_low_us, row.ci_high_us) == pytest.approx(
            (np.median(medians), medians[1], medians[-2])
        )
        assert row.p99_us == own.total_ns.quantile(0.99, interpolation="higher") / 1000
        assert row.max_us == own.total_ns.max() / 1000


def test_fixed_cost_and_no_credit_to_flush_for_waiting_less(tmp_path):
    text = said(
        tmp_path, ["sync=finish,flush", "batch=1,16,64"], lambda c: 20 + 2 * launches_per_wait(c)
    )
    assert number_after("A wait costs", text) == pytest.approx(20, rel=0.05)
    assert number_after("each launch", text) == pytest.approx(2, rel=0.05)
    assert number_after("Past a batch of about", text) == pytest.approx(100, rel=0.1)
    assert "at an equal 16 launches per wait, flush takes the same time" in text


def test_what_python_profiling_and_idling_cost(tmp_path):
    def sample_us(c):
        return (
            10
            * (2 if c.engine == "python" else 1)
            * (1.5 if c.queue.profiling else 1)
            * (8 if c.idle_us else 1)
        )

    text = said(
        tmp_path, ["engine=native,python", "queue.profiling=false,true", "idle_us=0,500"], sample_us
    )
    found = {
        lead: float(re.search(lead + r".*?takes ([\d.]+)×", text)[1])
        for lead in ("Python", "A profiled", "sleeping")
    }
    assert found == pytest.approx({"Python": 2, "A profiled": 1.5, "sleeping": 8}, rel=0.03)
    assert "No other single change" not in text  # each of these settings has its own sentence


def test_break_even_and_a_kernel_too_small(tmp_path):
    words = ["backend=opencl,numpy", "kernel.items=10,100,1000,10000"]
    text = said(tmp_path, words, lambda c: c.kernel.items / 50 if c.backend == "numpy" else 10)
    assert "beats NumPy on the host from 1,000 items" in text
    assert "too small to fill" in text


def test_map_or_copy(tmp_path):
    words = ["protocol=transfer", "access=copy,map", "transfer.bytes=4,400,40000"]
    text = said(tmp_path, words, lambda c: 50 if c.access == "map" else c.transfer.bytes / 4)
    assert "copy is faster at 4 bytes and map is faster from 400 to 40,000 bytes" in text


def test_like_cells_are_tied_and_one_round_supports_nothing(tmp_path):
    assert said(tmp_path / "a", ["label=a,b,c"], lambda _: 10).startswith(
        "The 3 launch cells are tied"
    )
    assert (
        said(
            tmp_path / "b",
            ["batch=1,8", "engine=native,python", "rounds=1"],
            lambda c: 10 + c.batch,
        )
        == ""
    )


def test_warnings_fit_the_settings(tmp_path):
    assert said(tmp_path / "a", [], lambda _: 10, warnings) == ""
    assert "rounds=20, or affinity=1" in said(tmp_path / "b", [], lambda _: 10, warnings, noise=0.8)
    assert "affinity" not in said(tmp_path / "c", ["affinity=1"], lambda _: 10, warnings, noise=0.8)
    assert "between 300 and 1200 MHz" in said(
        tmp_path / "d", [], lambda _: 10, warnings, clock_mhz=lambda n: 300 + 100 * n
    )


@pytest.mark.parametrize(
    ("new_cost", "noise", "verdict", "status", "strict_status"),
    [
        (10, 0.005, "same", 0, 0),
        (12, 0.005, "slower", 1, 1),
        (8, 0.005, "faster", 0, 0),
        (11, 0.3, "inconclusive", 0, 1),
        ("it broke", 0.005, "newly fails", 1, 1),
        (None, 0.005, "missing", 0, 1),
    ],
)
def test_compare(tmp_path, capsys, new_cost, noise, verdict, status, strict_status):
    old = made_up_run(tmp_path / "old", ["label=a,b"], lambda _: 10, noise)
    labels = ["label=a,b" if new_cost else "label=a"]
    new = made_up_run(
        tmp_path / "new",
        labels,
        lambda c: new_cost if c.label == "b" else 10,
        noise,
        1,
        "2",
        "other",
    )
    assert main(["compare", str(old), str(new)]) == status
    lines = capsys.readouterr().out.splitlines()
    assert next(line[1:] for line in lines if line.startswith("b ")).lstrip().startswith(verdict)
    assert ["devices.m:0.driver_version", "1", "2"] in [line.split() for line in lines]
    assert main(["compare", str(old), str(new), "--strict"]) == strict_status


def test_a_threshold_widens_same_and_nothing_in_common_fails(tmp_path):
    old, new = (str(made_up_run(tmp_path / str(us), [], lambda _, us=us: us)) for us in (10, 12))
    assert main(["compare", old, new]) == 1
    assert main(["compare", old, new, "--drift", "10%"]) == 0
    assert main(["compare", old, new, "--threshold", "30%", "--strict"]) == 0
    assert (
        main(["compare", old, str(made_up_run(tmp_path / "other", ["batch=2"], lambda _: 10))]) == 1
    )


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
    text = said(tmp_path, ["experiment=1,2"], lambda c: int(c.kernel.args[0].init), configs=folder)
    assert text.startswith("Fastest: experiment=1")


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


def to_best(folder):
    table = result_tables(Results([folder]))[0]
    return [row[table.header.index("to best")] for row in table.rows]


def test_a_tuning_sweep_has_a_winner_for_each_size(tmp_path):
    words = ["kernel=fill", "kernel.items=1024,4096", "kernel.defines.WPT=1,256", "rounds=6"]
    costs = {(1024, "1"): 10, (1024, "256"): 30, (4096, "1"): 400, (4096, "256"): 40}
    text = said(
        tmp_path,
        words,
        lambda c: costs[c.kernel.items, c.kernel.defines["WPT"]],
        configs=write(tmp_path / "conf", TUNABLE),
    )
    assert "Fastest at kernel.items=1024: kernel.defines.WPT=1," in text
    assert "Fastest at kernel.items=4096: kernel.defines.WPT=256," in text
    ratios = [1 if r == "best" else float(r.split("×")[0]) for r in to_best(tmp_path / "run")]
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
def test_different_work_is_not_ranked(tmp_path, words):
    costs = iter([10, 30])
    assert "Fastest" not in said(tmp_path, words, lambda _: next(costs))
    assert "to best" not in result_tables(Results([tmp_path / "run"]))[0].header


@pytest.mark.parametrize(("rounds", "noise"), [(2, 0.01), (2, 0.5), (3, 2)])
def test_few_rounds_are_too_few_to_tell(tmp_path, rounds, noise):
    words = ["engine=native,python", f"rounds={rounds}"]
    text = said(tmp_path, words, lambda c: 3 if c.engine == "python" else 1, noise=noise)
    assert text.count("too few rounds to tell") == 1
    assert "tied" not in text
    assert "[" not in text + "".join(to_best(tmp_path / "run"))


def test_a_resident_kernel_that_waits_for_a_core(tmp_path):
    words = ["protocol=pingpong", "dispatch=resident"]
    assert "The cores are busy" in said(tmp_path / "a", words, lambda _: 8000, warnings)
    assert said(tmp_path / "b", [*words, "sync.sleep_us=8000"], lambda _: 8060, warnings) == ""
    polling = ["sync=poll"], lambda _: 4000, warnings
    assert "busy" in said(tmp_path / "c", *polling, thread_cpu_percent=lambda _: 50)
    assert said(tmp_path / "d", *polling, thread_cpu_percent=lambda _: 99) == ""


def test_every_table_says_whether_its_cells_were_verified(tmp_path):
    words = ["experiment=pingpong,transfer,queue_order,submission", "rounds=1"]
    folders = [made_up_run(tmp_path / n, words, lambda _: 10) for n in ("a", "b")]
    tables = result_tables(Results(folders))
    assert len({table.title.split()[0] for table in tables}) == 6
    assert {row[t.header.index("verified")] for t in tables for row in t.rows} == {"no"}


@pytest.mark.parametrize(
    ("kernels_factor", "part"),
    [(1, "The difference is in the launch, not in the kernel"), (1.2, "kernel itself takes 1.20×")],
)
def test_two_apis_on_one_card(tmp_path, kernels_factor, part):
    def sample_us(config):
        launch, factor = (13, kernels_factor) if config.backend == "opencl" else (10, 1)
        return launch + factor * (config.kernel.loops - 1)

    words = ["backend=opencl,cuda", "kernel=busy", "kernel.loops=1,1001"]
    said = findings(Results([made_up_run(tmp_path, words, sample_us, noise=0.001)]))[0]
    assert said.startswith("The same kernel on the same card (kernel.loops=1) takes 1.30×")
    assert "through OpenCL as through CUDA" in said
    assert part in said


def test_wild_rounds_are_named_and_the_sentence_agrees_with_the_table(tmp_path):
    words = ["sync=finish,poll", "rounds=6"]
    text = said(tmp_path, words, lambda c: 50 if c.sync.name == "poll" else 1, noise=4, seed=3)
    low, high = sorted(runner.load(tmp_path / "run").median_us)
    assert "the rounds are too noisy to tell" in text
    assert number_after("the slowest took", text) == pytest.approx(high / low, rel=0.01)
    assert f"unsure, {re.search(r'slowest took (.*?×)', text)[1]}" in to_best(tmp_path / "run")


def test_one_odd_round_is_no_sign_of_used_up_data(tmp_path):
    def told(name, rounds):
        columns = {"fresh_us": lambda n: 90 if n < rounds else None}
        columns["used_us"] = lambda n: 10 if n < rounds else None
        return "changes its own inputs" in said(
            tmp_path / name, [], lambda _: 10, warnings, **columns
        )

    assert (told("one", 1), told("most", 8)) == (False, True)
