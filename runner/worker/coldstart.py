"""Times the way from a fresh process to a steady launch. Its phases take milliseconds."""

import time
from dataclasses import asdict

import numpy as np

from runner import backends
from runner.backends.rig import Rig
from runner.config.cells import Task
from runner.engines.native import NativeEngine
from runner.errors import Unsupported
from runner.protocols import launch
from runner.script import state
from runner.script.data import Inputs
from runner.script.layout import durations, lay_out
from runner.worker import used_data
from runner.worker.expectations import Prediction, poison
from runner.worker.records import Record, pack

STEADY_NS, STEADY_SAMPLES = 2 * 10**7, 200


def measure_cold_start(task: Task, slot: str, inputs: Inputs, check_signatures: bool) -> Record:
    config = task.config
    if config.backend == "numpy":
        raise Unsupported("backend=numpy is a baseline for protocol=launch only")
    np.random.default_rng()  # NumPy loads this on first use, which is no part of any phase
    readings = [time.perf_counter_ns()]
    module = backends.load(config.backend)
    module.find_devices()
    readings.append(time.perf_counter_ns())
    backend = module.open_device(slot, inputs)
    readings.append(time.perf_counter_ns())
    backend.program(config.kernel)
    readings.append(time.perf_counter_ns())

    script = launch.script(config, backend.info.device_type == "gpu")
    rig, layout = Rig(backend, script, config.queue, check_signatures), lay_out(script)
    readings.append(time.perf_counter_ns())
    prediction = Prediction(script, rig)
    for name in prediction.outputs:
        poison(rig, name)
    engine = NativeEngine(rig, layout)
    first = int(durations(engine.run(1), layout)["total_ns"][0])
    rig.check_guards()
    checks: Record = {"verified": prediction.compare() or None}
    checks |= {"unchecked": ", ".join(prediction.unchecked()) or None}
    if config.reset:  # with objects of its own, so that its copies of the data are in no phase
        script = state.with_reset(script)
        rig, layout = Rig(backend, script, config.queue, False), lay_out(script)
        engine = NativeEngine(rig, layout)
    second = int(durations(engine.run(1), layout)["total_ns"][0])
    steady = durations(engine.run(min(STEADY_NS // second + 1, STEADY_SAMPLES)), layout)["total_ns"]
    if not config.reset and (found := used_data.contrast(script, rig, NativeEngine)):
        checks |= asdict(found)

    names = "driver_ns", "context_ns", "build_ns", "objects_ns", "first_launch_ns"
    phases = dict(zip(names, [*np.diff(readings).tolist(), first], strict=True))
    phases |= {"total_ns": sum(phases.values()), "steady_ns": np.median(steady)}
    samples = {name: pack(np.array([value])) for name, value in phases.items()}
    return checks | {"launches": 1, "warmup": 0, "samples": samples}
