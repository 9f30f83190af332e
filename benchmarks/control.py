"""Loops of a real size with less of the host, against the same as written, by hand and exported."""

import shutil
import statistics
from pathlib import Path

from benchmarks import common
from runner.analysis.advice import overrides_of
from runner.analysis.results import Results
from runner.measuring.host.devices import list_devices

EXAMPLES = common.HERE.parent / "examples"
ROUNDS, WARMUP_MS, SAMPLING_MS = 6, 20, 40
EFFORT = f"warmup_ms={WARMUP_MS}", f"budget_ms={SAMPLING_MS}"
OVER_HAND_WRITTEN, EXPORT_WITHIN = 1.2, 0.05
PINNED = "host_memory:pinned"
ON_THE_DEVICE = f"control:device,{PINNED}"
GRAPHS = f"dispatch:recorded,{PINNED},early_launch:'false,true'"
STEERED = ON_THE_DEVICE, f"control:device,{GRAPHS}"
RENEWED = "dispatch:recorded,recording:[again,update]"
# Each loop's sizes, as steered.cu has them, and its ways through OpenCL and through CUDA.
LOOPS = {
    "poisson": ([], [ON_THE_DEVICE], [*STEERED, RENEWED]),
    "cooling": ([], [ON_THE_DEVICE], STEERED),
    "stencil": (
        ["kernel.items=256", "kernel.loops=100", "kernel.local_size=[16,16]"],
        [PINNED],
        [GRAPHS],
    ),
}


def side_by_side(words, ways):
    """Returns the run's folder, and its fastest cell."""
    cases = f"sweep.cases=[{{}},{','.join(f'{{{way}}}' for way in ways)}]"
    summary = common.measure(*words, cases, f"rounds={ROUNDS}", *EFFORT)
    assert summary.verified.all()
    assert summary.launches_per_wait.nunique() == 1
    results = Results([folder := Path(summary.attrs["folder"])])
    written, *others = results.ok
    print(f"{written.sequence} as written: {written.median_us:,.0f} µs")
    for row in others:
        way = " ".join(overrides_of(row, written))
        print(f"  {way}: {row.median_us:,.0f} µs, a gain of {results.ratio(written, row)}")
    return folder, min(others, key=lambda row: row.median_us)


def against_programs(words, run, best, by_hand):
    program = common.exported(run, best.cell_id)
    way = (word for word in overrides_of(best) if not word.startswith("backend="))
    cell = *words, *way, "rounds=1", *EFFORT

    def hand_written():
        arguments = by_hand, WARMUP_MS, SAMPLING_MS, best.sequence
        return min(float(common.output_of(*arguments, is_early)) for is_early in (0, 1))

    cells, exports, hands = common.in_turn(
        ROUNDS,
        lambda: common.measure(*cell).median_us[0],
        lambda: common.median_us_of(program),
        hand_written,
    )
    over_hands, of_export = common.ratios(cells, hands), common.ratios(exports, cells)
    met = common.verdict(statistics.median(over_hands) <= OVER_HAND_WRITTEN, OVER_HAND_WRITTEN)
    print(
        f"  the best over {common.spread(hands, 0)} µs by hand: {common.spread(over_hands)} {met}"
    )
    met = common.verdict(abs(statistics.median(of_export) - 1) <= EXPORT_WITHIN, "5%")
    print(f"  its export over it: {common.spread(of_export)} {met}")


def main():
    gpus = [("opencl", device) for device in common.devices() if device.is_gpu]
    cards = [("cuda", device) for device in list_devices("cuda", {}).devices[:1]]
    by_hand = common.cuda_program("steered") if cards and shutil.which("nvcc") else None
    for backend, device in (*gpus, *cards):
        common.title(f"backend={backend}: with less of the host, {ROUNDS} rounds", device)
        for loop, (sizes, opencls, cudas) in LOOPS.items():
            words = "--config-dir", str(EXAMPLES), f"experiment={loop}", *sizes
            words += f"backend={backend}", common.on(device)
            run, best = side_by_side(words, cudas if backend == "cuda" else opencls)
            if backend == "cuda" and by_hand:
                against_programs(words, run, best, by_hand)
