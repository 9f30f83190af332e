"""python -m benchmarks.picture draws the README's picture from the runs in results/examples."""

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.common import HERE

RUNS = {
    "lowest_latency": "A request of 256 bytes each way",
    "lowest_latency_loop": "A loop of ten small kernels",
}
WAYS = {
    "OpenCL, as written": ("opencl", "enqueue", "copy", "finish"),
    "CUDA, as written": ("cuda", "enqueue", "copy", "finish"),
    "OpenCL, fused + spin": ("opencl", "fused", "direct", "spin"),
    "CUDA, graph + spin": ("cuda", "recorded", "direct", "spin"),
    "CUDA, fused + spin": ("cuda", "fused", "direct", "spin"),
    "OpenCL, resident": ("opencl", "resident", "direct", ""),
}
PAUSES = {0: "back to back", 100: "after a pause of 100 µs"}


def plain_cells(run):
    cells = pd.read_parquet(HERE.parent / "results" / "examples" / run / "summary.parquet")
    is_tuned = (
        cells.affinity.notna()
        | (cells.resident_holdoff.fillna(1) == 0)
        | (cells.sync_sleep_us.fillna(0) > 0)
        | (cells.sync_wait.fillna("") == "block")
        | (cells.host_memory.fillna("") == "pinned")
    )
    keys = ["idle_us", "backend", "dispatch", "access", "sync"]
    return cells[~is_tuned].fillna({"sync": ""}).set_index(keys).sort_index()


def main():
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (run, title) in zip(figure.subplots(1, 2, sharey=True), RUNS.items(), strict=True):
        cells = plain_cells(run)
        for shift, (pause, name) in zip((-0.2, 0.2), PAUSES.items(), strict=True):
            own = cells.loc[[(pause, *way) for way in WAYS.values()]]
            errors = [own.median_us - own.ci_low_us, own.ci_high_us - own.median_us]
            places = [place + shift for place in range(len(WAYS))]
            bars = axes.barh(places, own.median_us, 0.4, xerr=errors, label=name)
            axes.bar_label(bars, [f"{value:#.3g}" for value in own.median_us], padding=3, size=8)
        axes.set(title=title, xlabel=f"µs on an {cells.device_name.iloc[0]}")
        axes.set(yticks=range(len(WAYS)), yticklabels=WAYS, ylim=(len(WAYS) - 0.4, -0.6))
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(HERE.parent / "docs" / "h100-round-trips.png", dpi=100)


if __name__ == "__main__":
    main()
