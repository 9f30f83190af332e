"""Draws the README's picture from the runs in results/examples, as a part of `make examples`."""

import pandas as pd
from matplotlib.figure import Figure

from tools.examples import ROOT
from tools.figures import cell_of, way

RUNS = {
    "lowest_latency": "A request of 256 bytes each way",
    "lowest_latency_loop": "A loop of ten small kernels",
}
WAYS = {
    "OpenCL, as written": ("opencl", way("enqueue", "copy", "finish")),
    "CUDA, as written": ("cuda", way("enqueue", "copy", "finish")),
    "OpenCL, fused + spin": ("opencl", way("fused", "direct", "spin")),
    "CUDA, graph + spin": ("cuda", way("recorded", "direct", "spin")),
    "CUDA, fused + spin": ("cuda", way("fused", "direct", "spin")),
    "OpenCL, resident": ("opencl", way("resident", "direct", None)),
}
PAUSES = {0: "back to back", 100: "after a pause of 100 µs"}


def cells_of(run: str, pause_us: int) -> pd.DataFrame:
    return pd.DataFrame(
        cell_of(run, f"idle_us == {pause_us}", f"backend == '{backend}'", condition)
        for backend, condition in WAYS.values()
    )


def main() -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (run, title) in zip(figure.subplots(1, 2, sharey=True), RUNS.items(), strict=True):
        for shift, (pause, name) in zip((-0.2, 0.2), PAUSES.items(), strict=True):
            own = cells_of(run, pause)
            errors = [own.median_us - own.ci_low_us, own.ci_high_us - own.median_us]
            places = [place + shift for place in range(len(WAYS))]
            bars = axes.barh(places, own.median_us, 0.4, xerr=errors, label=name)
            axes.bar_label(bars, [f"{value:#.3g}" for value in own.median_us], padding=3, size=8)
        axes.set(title=title, xlabel=f"µs on an {own.device_name.iloc[0]}")
        axes.set(yticks=range(len(WAYS)), yticklabels=WAYS, ylim=(len(WAYS) - 0.4, -0.6))
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(ROOT / "docs" / "h100-round-trips.png", dpi=100)


if __name__ == "__main__":
    main()
