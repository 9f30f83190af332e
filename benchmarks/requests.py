"""A user's request and a user's loop: as written, at their best, by hand in CUDA, and exported."""

import itertools
import shutil
import statistics
from collections import defaultdict

from benchmarks import common
from benchmarks.common import ratios, spread, verdict
from runner.measuring.host.devices import list_devices
from runner.settings.schema import HOLDOFF

TURNS, PAUSES = 12, (0, 100)
WORKS = {"request": "protocol:pingpong", "loop": "protocol:sequence,sequence:ten_stages"}
WRITTEN = "OpenCL as written"
WAYS = {
    WRITTEN: "backend:opencl",
    "OpenCL fused + spin": "backend:opencl,dispatch:fused,sync:spin",
    "OpenCL resident": "backend:opencl,dispatch:resident",
    "CUDA as written": "backend:cuda",
    "CUDA graph + spin": "backend:cuda,dispatch:recorded,sync:spin",
    "CUDA gated + spin": "backend:cuda,dispatch:gated,sync:spin",
    "CUDA fused + spin": "backend:cuda,dispatch:fused,sync:spin",
    "CUDA resident": "backend:cuda,dispatch:resident",
}
EXPORTED = {"request": (WRITTEN, "OpenCL resident"), "loop": ("CUDA fused + spin", "CUDA resident")}
# By work, and by whether the way is resident: how many times below the loop as written.
TARGETS = {("request", True): 6, ("loop", True): 12, ("loop", False): 3}
OVER_HAND_WRITTEN = 1.3


def measure(device, ways, seed):
    cases = (
        f"{{{keys},{WAYS[way]},label:'{work}: {way}'}}"
        for work, keys in WORKS.items()
        for way in ways
    )
    cells = common.measure(
        *("--config-dir", str(common.HERE.parent / "examples"), "kernel=stage", common.on(device)),
        *(f"sweep.cases=[{','.join(cases)}]", "idle_us=0,100", "idle_mode=spin"),
        *("rounds=1", "budget_ms=50", f"seed={seed}"),
    )
    assert cells.verified.all()
    return cells


def exported(cells):
    """By label and pause, a built program."""
    programs = {}
    for cell in cells.itertuples():
        work, _, way = cell.label.partition(": ")
        if way in EXPORTED[work]:
            programs[cell.label, cell.idle_us] = common.exported(
                cells.attrs["folder"], cell.cell_id
            )
    return programs


def side_by_side(device):
    common.title(
        f"A request of 256 bytes each way, and a loop of ten kernels, {TURNS} turns", device
    )
    has_cuda = any(d.device_id == device.device_id for d in list_devices("cuda", {}).devices)
    ways = [way for way in WAYS if has_cuda or not way.startswith("CUDA")]
    programs, seeds = exported(measure(device, ways, 0)), itertools.count(1)
    by_hand = common.cuda_program("request") if has_cuda and shutil.which("nvcc") else None
    cells, exports, hands = defaultdict(list), defaultdict(list), defaultdict(list)

    def product():
        for cell in measure(device, ways, next(seeds)).itertuples():
            cells[cell.label, cell.idle_us].append(cell.median_us)

    def plain():
        for key, folder in programs.items():
            exports[key].append(common.median_us_of(folder))
        for pause in PAUSES if by_hand else ():
            hands[pause].append(float(common.output_of(by_hand, HOLDOFF, pause)))

    common.in_turn(TURNS, product, plain)
    for work, pause in itertools.product(WORKS, PAUSES):
        print(f"the {work}, after a pause of {pause} µs:")
        times = {way: cells[f"{work}: {way}", pause] for way in ways}
        show_gains(work, times, has_targets=device.device_type == "gpu")
        if work == "request" and hands:
            print(f"  by hand in CUDA: {spread(hands[pause], 2)} µs")
            for way in ("OpenCL resident", "CUDA resident"):
                over = ratios(times[way], hands[pause])
                met = verdict(statistics.median(over) <= OVER_HAND_WRITTEN, OVER_HAND_WRITTEN)
                print(f"    {way} over that: {spread(over, 2)} {met}")
        for way in (way for way in ways if way in EXPORTED[work]):
            over = ratios(exports[f"{work}: {way}", pause], times[way])
            allowed = 0.1 if "resident" in way or device.device_type != "gpu" else 0.03
            met = verdict(abs(statistics.median(over) - 1) <= allowed, f"within {allowed:.0%}")
            print(f"  {way}, exported, over its cell: {spread(over)} {met}")


def show_gains(work, times, has_targets):
    gains = {way: ratios(times[WRITTEN], own) for way, own in times.items()}
    medians = {way: statistics.median(own) for way, own in gains.items()}
    for way, own in times.items():
        is_resident = "resident" in way
        rivals = (other for other in times if ("resident" in other) == is_resident)
        least = (
            has_targets and way == max(rivals, key=medians.get) and TARGETS.get((work, is_resident))
        )
        met = verdict(medians[way] >= least, least) if least else ""
        print(f"  {way}: {spread(own, 2)} µs, {spread(gains[way], 2)} times below {met}")


def main():
    for device in common.devices():
        side_by_side(device)
