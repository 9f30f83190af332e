"""python -m benchmarks [NAME...]; BENCH_DEVICE=TEXT keeps the devices that match."""

import importlib
import sys

NAMES = (
    "exactness",
    "turns",
    "loops",
    "host_steps",
    "control",
    "advice",
    "capture",
    "cuda",
    "sycl",
    "round_trip",
    "requests",
    "clpeak",
    "planning",
    "scale",
    "launchers",
    "calibration",
    "history",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"unknown benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    importlib.import_module(f"benchmarks.{name}").main()
