"""What a cell costs beyond its measurement, and how a run grows with its samples."""

import runner
from benchmarks import common
from benchmarks.common import verdict

CELLS, ROUNDS = 1000, 2


def cell_overhead():
    common.title(f"Overhead of a cell and round, over {CELLS} cells")
    effort = f"rounds={ROUNDS}", "samples=20", "warmup_ms=1"
    seconds, _, _, folder = common.command_cost("-m", f"label=range({CELLS})", *effort)
    rounds = runner.load(folder, table="rounds")
    measuring = (rounds.setup_ns.sum() + rounds.sampling_ns.sum()) / 1e9
    ms = 1000 * (seconds - measuring) / len(rounds)
    print(
        f"{ms:.1f} ms, with planning, workers, checks, storing and tables "
        f"{verdict(ms <= 10, '10 ms')}"
    )


def growth():
    common.title("From 1 to 10 million samples, in 10 cells of 10 rounds")
    costs = []
    for millions in (1, 3, 10):
        sweep = "-m", "label=range(10)", "protocol=pingpong", "dispatch=resident"
        seconds, parent, _, folder = common.command_cost(*sweep, f"samples={millions * 10_000}")
        files = sum(path.is_file() for path in folder.rglob("*"))
        print(f"{millions:2} million: {seconds:.1f} s, parent {parent:.0f} MB, {files} files")
        costs.append(seconds)
    print(
        f"seconds for each further million: {(costs[1] - costs[0]) / 2:.1f}, then "
        f"{(costs[2] - costs[1]) / 7:.1f}"
    )
    print(
        f"10 times the samples take {costs[2] / costs[0]:.1f} times as long "
        f"{verdict(costs[2] <= 10 * costs[0], 'linear')}"
    )
    print(f"parent's memory {verdict(parent < 500, '500 MB')}")
    seconds, _, _, _ = common.command_cost("report", folder)
    size = (folder / "report.html").stat().st_size / 1e6
    print(
        f"its report: {seconds:.1f} s and {size:.2f} MB "
        f"{verdict(seconds < 30 and size < 10, '30 s and 10 MB')}"
    )


def main():
    cell_overhead()
    growth()
