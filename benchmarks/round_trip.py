"""The resident kernel against plain C launch + finish, and against the same mailbox in CUDA."""

import shutil
import statistics

from benchmarks import common
from benchmarks.common import measure, on, ratios, spread, verdict

TURNS = 10


def side_by_side(device):
    common.title(f"Round trip through a resident kernel, {TURNS} turns each", device)

    def resident():
        cell = measure(
            on(device), "protocol=pingpong", "dispatch=resident", "rounds=1", "budget_ms=100"
        )
        assert cell.verified.all()
        return cell.median_us[0]

    def plain():
        return float(common.output_of(common.plain_c(), device["platform_name"], 30, 100, 1))

    contenders = [resident, plain]
    if "NVIDIA" in device["platform_name"] and shutil.which("nvcc"):
        program = common.SCRATCH / "mailbox"
        common.output_of("nvcc", "-O2", "-arch=native", common.HERE / "mailbox.cu", "-o", program)
        contenders.append(lambda: float(common.output_of(program)))
    ours, launches, *cuda = common.in_turn(TURNS, *contenders)
    gain, least = ratios(launches, ours), 6 if device["device_type"] == "gpu" else 10
    print(f"resident {spread(ours)} µs; C launch + finish {spread(launches, 2)} µs")
    print(f"times below: {spread(gain, 2)} {verdict(statistics.median(gain) >= least, least)}")
    for times in cuda:
        each = ratios(ours, times)
        print(f"CUDA mailbox {spread(times)} µs")
        print(f"over CUDA: {spread(each)} {verdict(statistics.median(each) <= 1.15, 1.15)}")


def main():
    for device in common.devices():
        side_by_side(device)
