"""Times the way from a fresh process to a steady launch. Its phases take milliseconds."""

import time
from dataclasses import replace

import numpy as np

from runner import backends
from runner.backends.workspace import Workspace
from runner.measuring.engines import ENGINES
from runner.measuring.records.measurements import Costs, Measurement
from runner.measuring.wire import pack
from runner.measuring.worker import load, used_data
from runner.measuring.worker.coverage import Coverage
from runner.measuring.worker.measure import check_baseline, evicted_bytes, script_of, target_of
from runner.measuring.worker.prediction import Prediction, poison
from runner.planning.cells.tasks import Task
from runner.programs.sources import with_macros
from runner.protocols.base import START_UP_PHASES
from runner.script import state
from runner.script.layout import lay_out
from runner.settings.inputs.files import StoredFiles

STEADY_NS, STEADY_SAMPLES = 2 * 10**7, 200


def measure_start_up(
    task: Task, slot: str, inputs: StoredFiles, check_signatures: bool
) -> Measurement:
    check_baseline(task)
    with load.running(task.config.load, task.backend.name, slot):
        return _start_up(task, slot, inputs, check_signatures)


def _start_up(task: Task, slot: str, inputs: StoredFiles, check_signatures: bool) -> Measurement:
    config, engine_type = task.config, ENGINES[task.backend.engines[0]]
    np.random.default_rng()  # NumPy loads this on first use, which is no part of any phase
    if config.kernel.source in inputs:  # nor is leaving out a file's host code, which is kept
        with_macros(config.kernel, bytes(inputs[config.kernel.source]))
    readings = [time.perf_counter_ns()]
    backend_type = backends.load(config.backend)
    backend_type.find_devices()
    readings.append(time.perf_counter_ns())
    backend = backend_type.open(slot, inputs)
    readings.append(time.perf_counter_ns())
    backend.program(config.kernel)
    readings.append(time.perf_counter_ns())
    script = state.with_buffer_keys(task.protocol.script(config, target_of(backend)), config)
    workspace = Workspace(backend, script, config.queue, check_signatures)
    readings.append(time.perf_counter_ns())

    prediction = Prediction(script, inputs)
    for name in prediction.outputs:
        poison(workspace, name)
    engine = engine_type(workspace, lay_out(script))
    (first,) = engine.times(1)
    workspace.check_guards()
    prediction.compare(workspace)
    checks = Coverage(prediction, workspace).checks()
    if config.reset or config.cache == "cold":  # with objects of their own, which are in no phase
        script = script_of(config, target_of(backend))
        engine = engine_type(Workspace(backend, script, config.queue, False), lay_out(script))
    (second,) = engine.times(1)
    steady = engine.times(min(STEADY_NS // second + 1, STEADY_SAMPLES))
    if not config.reset and (contrast := used_data.contrast(script, workspace, engine_type)):
        checks = replace(checks, fresh_us=contrast.fresh_us, used_us=contrast.used_us)

    parts = dict(zip(START_UP_PHASES, [*np.diff(readings), first], strict=True))
    parts |= {"total": sum(parts.values()), "steady": np.median(steady)}
    samples = {f"{name}_ns": pack(np.array([value])) for name, value in parts.items()}
    costs = Costs(
        cache_bytes=evicted_bytes(config, backend), build_options=workspace.options_used()
    )
    return Measurement(script.launches, warmup=0, samples=samples, costs=costs, checks=checks)
