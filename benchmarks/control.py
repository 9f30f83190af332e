"""Loops of a real size with less of the host in them, against the same loops as written."""

from pathlib import Path

from benchmarks import common
from runner.analysis.advice import overrides_of
from runner.analysis.results import Results
from runner.measuring.host.devices import list_devices

EXAMPLES = common.HERE.parent / "examples"
EFFORT = "rounds=6", "warmup_ms=20", "budget_ms=40"
PINNED = "host_memory:pinned"
ON_THE_DEVICE = f"control:device,{PINNED}"
GRAPH = f"dispatch:recorded,{PINNED}"
STEERED = ON_THE_DEVICE, f"control:device,{GRAPH}", f"control:device,{GRAPH},early_launch:true"
RENEWED = "dispatch:recorded,recording:[again,update]"
# Each loop's words, and its ways through OpenCL and through CUDA.
LOOPS = {
    "experiment=poisson": ([ON_THE_DEVICE], [*STEERED, RENEWED]),
    "experiment=cooling": ([ON_THE_DEVICE], STEERED),
}


def side_by_side(device, backend, loop, ways):
    cases = f"sweep.cases=[{{}},{','.join(f'{{{way}}}' for way in ways)}]"
    words = "--config-dir", str(EXAMPLES), f"backend={backend}", common.on(device), loop, cases
    summary = common.measure(*words, *EFFORT)
    assert summary.verified.all()
    assert summary.launches_per_wait.nunique() == 1
    results = Results([Path(summary.attrs["folder"])])
    written, *others = results.ok
    print(f"{loop} as written: {written.median_us:,.0f} µs")
    for row in others:
        way = " ".join(overrides_of(row, written))
        print(f"  {way}: {row.median_us:,.0f} µs, a gain of {results.ratio(written, row)}")


def main():
    gpus = [("opencl", device) for device in common.devices() if device.is_gpu]
    cards = [("cuda", device) for device in list_devices("cuda", {}).devices[:1]]
    for backend, device in (*gpus, *cards):
        common.title(f"backend={backend}: with less of the host, 6 rounds", device)
        for loop, (opencls, cudas) in LOOPS.items():
            side_by_side(device, backend, loop, cudas if backend == "cuda" else opencls)
