"""One round of one cell: set up, warm up, sample, check."""

import functools
import statistics
import time
from dataclasses import replace

import numpy as np

from runner.backends.base import Backend
from runner.backends.workspace import Workspace
from runner.cells.tasks import Task
from runner.config.schema import Config
from runner.engines import engine_for
from runner.engines.engine import Engine
from runner.errors import Unsupported
from runner.protocols import PROTOCOLS
from runner.records.measurements import Costs, Measurement
from runner.script import state
from runner.script.layout import SUBMITTED, Layout, durations, lay_out
from runner.script.parts import nanoseconds
from runner.script.paths import LAUNCH_COUNT, UNENDED
from runner.script.script import Lane, Script
from runner.script.steps import Mark, Pause, Replay, Sleep
from runner.wire import pack
from runner.worker import load, sampling, telemetry, timeline
from runner.worker.checking import Checker
from runner.worker.handshakes import Handshakes
from runner.worker.recordings import stamps_span_recordings
from runner.worker.rewrites import Reference, RewriteChecker

FLOOR_SAMPLES = 1000


def check_baseline(task: Task) -> None:
    if not (task.backend.runs_kernels or task.protocol.has_host_baseline):
        names = ",".join(name for name, other in PROTOCOLS.items() if other.has_host_baseline)
        raise Unsupported(f"backend={task.backend.name} is a baseline for protocol={names} only")


def prepare_script(config: Config, is_gpu: bool) -> tuple[Script, Layout]:
    """The protocol's script, with what the keys that all protocols share add to it."""
    script = PROTOCOLS[config.protocol.name].script(config, is_gpu)
    script = replace(state.with_buffer_keys(script, config), wait=config.sync.wait)
    script = state.with_reset(script) if config.reset else script
    idle = (Sleep if config.idle_mode == "sleep" else Pause)(nanoseconds(config.idle_us))
    return script, lay_out(script, config.queue.profiling, idle if config.idle_us else None)


class Bench:
    """An open device, and what has been learnt about it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.sensor = telemetry.find_sensor(backend.info)
        self.handshakes = Handshakes(backend)
        self._rests = True
        self._floors: dict[type[Engine], float] = {}

    def measure(self, task: Task, check_signatures: bool) -> Measurement:
        began = time.perf_counter_ns()
        check_baseline(task)
        config, backend = task.config, self.backend
        engine_type = engine_for(backend.spec, config.engine)
        if task.protocol.rebuilds_programs:
            backend.programs.built.clear()
        script, layout = prepare_script(config, backend.is_gpu)
        compiled_ns = backend.programs.spent_ns
        # The user's kernels come first, so that a fault in one is not taken for a wrapper's.
        reference = script.as_written and Reference(
            script.as_written, config, backend, engine_type, check_signatures
        )
        workspace = Workspace(backend, script, config.queue, check_signatures and not reference)
        compile_ns = backend.programs.spent_ns - compiled_ns
        self.handshakes.require(workspace)
        launches = task.protocol.promised_launches(config) or (script.as_written or script).launches
        checker = (
            RewriteChecker(config, script, reference, workspace, engine_type)
            if reference
            else Checker(config, script, launches, workspace, engine_type)
        )
        engine = engine_type(workspace, layout)
        options = workspace.options_used()
        floor = self._floor(engine_type, workspace)
        setup_ns = time.perf_counter_ns() - began
        # A driver that never rests is not waited for twice.
        self._rests = self._rests and sampling.await_idle_threads()
        with load.running(config.load, config.backend, backend.info.device_slot):
            ready = time.perf_counter_ns()
            warm, period = sampling.warm_up(engine, task)
            warm_up_ns = time.perf_counter_ns() - ready
            checker.poison_outputs()
            before = self.sensor.read()
            block = sampling.sample(engine, task, period, config.affinity)
            device_state = telemetry.compare(before, self.sensor.read())
        checks = checker.check(engine.samples)

        rows, warmup = np.concatenate([warm, block.rows]), len(warm) + block.lead_in
        kinds = sorted({workspace.memories[name].kind for name in script.buffers})
        costs = Costs(
            floor_ns=floor,
            setup_ns=setup_ns,
            compile_us=compile_ns / 1000,
            sampling_ns=warm_up_ns + block.wall_ns,
            cpu_us=block.cpu_ns / len(block.rows) / 1000,
            cpu_percent=100 * block.cpu_ns / block.wall_ns,
            thread_cpu_percent=100 * block.thread_cpu_ns / block.wall_ns,
            relaunches=engine.kernel_starts - 1 if engine.kernel_starts else None,
            build_options=options,
            allocation=", ".join(kinds) or None,
        )
        samples = {name: pack(values) for name, values in durations(rows, layout).items()}
        replays = [isinstance(command, Replay) for command in layout.profiled]
        misleading = [is_replay and not self._stamps_recordings for is_replay in replays]
        profile = timeline.profile(rows, warmup, script, layout, backend, misleading)
        measured = Measurement(launches, warmup, samples, costs, checks, device_state, profile)
        if not script.has_jumps:
            return measured
        counts = rows[:, layout.columns[LAUNCH_COUNT]]
        usual = statistics.median_low(counts[warmup:].tolist())
        unended = 100 * float(np.mean(rows[warmup:, layout.columns[UNENDED]] > 0))
        checks = replace(checks, unended_percent=unended)
        return replace(measured, launches=usual, launch_counts=pack(counts), checks=checks)

    @functools.cached_property
    def _stamps_recordings(self) -> bool:
        return stamps_span_recordings(self.backend)

    def _floor(self, engine_type: type[Engine], workspace: Workspace) -> float:
        """What a sample with no work in it measures."""
        if engine_type not in self._floors:
            empty = engine_type(workspace, lay_out(Script({}, [Lane([Mark(SUBMITTED)])])))
            self._floors[engine_type] = float(np.median(empty.times(FLOOR_SAMPLES)))
        return self._floors[engine_type]
