"""The resident kernel against plain C launch + finish, and against the same mailbox in CUDA."""

import shutil
import statistics

from benchmarks import common
from benchmarks.common import measure, on, ratios, spread, verdict
from runner.settings.schema import HOLDOFF

TURNS = 10


def side_by_side(device):
    common.title(f"Round trip through a resident kernel, {TURNS} turns each", device)

    def resident():
        effort = "rounds=1", "budget_ms=100", f"resident.holdoff={HOLDOFF},0"
        cells = measure(on(device), "protocol=pingpong", "dispatch=resident", *effort)
        assert cells.verified.all()
        return dict(zip(cells.resident_holdoff, cells.median_us, strict=True))

    def plain():
        return float(common.output_of(common.plain_c(), device.platform_name, 30, 100, 1))

    contenders = [resident, plain]
    if "NVIDIA" in device.platform_name and shutil.which("nvcc"):
        program = common.cuda_program("mailbox")
        contenders.append(lambda: {n: float(common.output_of(program, n)) for n in (HOLDOFF, 0)})
    residents, launches, *cuda = common.in_turn(TURNS, *contenders)
    print(f"C launch + finish: {spread(launches, 2)} µs")
    for holdoff in (HOLDOFF, 0):
        ours = [turn[holdoff] for turn in residents]
        gain, least = ratios(launches, ours), 6 if device.device_type == "gpu" else 10
        met = verdict(statistics.median(gain) >= least, least) if holdoff else ""
        print(f"resident.holdoff={holdoff}: {spread(ours)} µs, {spread(gain, 2)} times below {met}")
        for turns in cuda:
            times = [turn[holdoff] for turn in turns]
            met = verdict(statistics.median(ratios(ours, times)) <= 1.15, 1.15) if holdoff else ""
            print(
                f"  in CUDA: {spread(times)} µs; ours over it {spread(ratios(ours, times))} {met}"
            )


def main():
    for device in common.devices():
        side_by_side(device)
