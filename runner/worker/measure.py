"""One round of one cell: set up, warm up, sample, check."""

import time
from dataclasses import asdict, replace

import numpy as np

from runner import protocols
from runner.backends.base import Backend
from runner.backends.rig import Rig
from runner.config.cells import Task
from runner.config.checks import launches_per_wait, may_overlap
from runner.config.schema import Config, Queue
from runner.engines.engine import Engine, NoReply
from runner.engines.native import NativeEngine
from runner.engines.python import PythonEngine
from runner.errors import Unsupported
from runner.protocols import resident
from runner.script import state
from runner.script.layout import Layout, durations, lay_out
from runner.script.steps import Array, Op, Outcome, Script, Step, mark
from runner.worker import counting, sampling, telemetry, timeline, used_data
from runner.worker.expectations import Prediction, poison, run_from_fresh_data
from runner.worker.records import Record, pack

ENGINES: dict[str, type[NativeEngine] | type[PythonEngine]] = {
    "native": NativeEngine,
    "python": PythonEngine,
}


class Bench:
    """An open device, and what has been learnt about it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.is_gpu = backend.info.device_type == "gpu"
        self.sensor = telemetry.find_sensor(backend.info)
        self._coherent: dict[str, bool] = {}
        self._rests = True
        self._floors: dict[str, float] = {}

    def measure(self, task: Task, check_signatures: bool) -> Record:
        began = time.perf_counter_ns()
        config = task.config
        if self.backend.name == "numpy":
            if config.protocol.name != "launch":
                raise Unsupported("backend=numpy is a baseline for protocol=launch only")
            config = replace(config, engine="python")
        if config.protocol.name == "graph":
            self.backend.programs.clear()  # so that its first pass is a first pass
        script = protocols.SCRIPTS[config.protocol.name](config, self.is_gpu)
        script = state.with_reset(script) if config.reset else script
        rig = Rig(self.backend, script, config.queue, check_signatures)
        self._require_coherence(script, rig)
        layout = lay_out(script, config.queue.profiling, _idle(config))
        engine = ENGINES[config.engine](rig, layout)
        floor = self._floor(config.engine, rig)
        setup_ns = time.perf_counter_ns() - began
        # A driver that never rests is not waited for twice.
        self._rests = self._rests and sampling.await_idle_threads()
        ready = time.perf_counter_ns()

        warm, period = sampling.warm_up(engine, task)
        sampling_ns = time.perf_counter_ns() - ready
        prediction = self._poison(script, rig)
        before = self.sensor.read()
        block = sampling.sample(engine, task, period, config.affinity)
        device_state = telemetry.compare(before, self.sensor.read())
        relaunches = rig.relaunches

        launches = (
            launches_per_wait(config) if config.protocol.name == "launch" else script.launches
        )
        rig.check_guards()
        checks = self._check(config, script, launches, engine, prediction)
        rows, warmup = np.concatenate([warm, block.rows]), len(warm) + block.lead_in
        kinds = sorted({memory.kind for memory in rig.memories.values()})
        record = {
            "launches": launches,
            "warmup": warmup,
            "floor_ns": floor,
            "setup_ns": setup_ns,
            "sampling_ns": sampling_ns + block.wall_ns,
            "cpu_percent": 100 * block.cpu_ns / block.wall_ns,
            "thread_cpu_percent": 100 * block.thread_cpu_ns / block.wall_ns,
            "cpu_ns": block.cpu_ns / len(block.rows),
            "relaunches": relaunches - 1 if config.dispatch == "resident" else None,
            "allocation": ", ".join(kinds) or None,
            "samples": {name: pack(values) for name, values in durations(rows, layout).items()},
        }
        events = self._events(config, script, layout, rows, warmup) if layout.profiled else {}
        return record | checks | device_state | events

    def _require_coherence(self, script: Script, rig: Rig) -> None:
        """Where neither the standard nor a test vouches for shared memory, nothing is timed."""
        for name, buffer in script.buffers.items():
            memory = rig.memories[name]
            if not buffer.direct or (memory.promised and not script.needs_coherence):
                continue
            if buffer.memory not in self._coherent:
                self._coherent[buffer.memory] = self._shake_hands(buffer.memory)
            if not self._coherent[buffer.memory]:
                remedy = "" if buffer.memory == "coherent" else ": try memory=coherent"
                raise Unsupported(
                    f"a running kernel and the host do not see each other's writes to {memory.kind}"
                    f" memory here{remedy}"
                )

    def _shake_hands(self, memory: str) -> bool:
        script = resident.script(Config(memory=memory), self.is_gpu)
        try:
            NativeEngine(Rig(self.backend, script, Queue(), False), lay_out(script)).run(3)
        except NoReply:
            return False
        return True

    def _floor(self, engine: str, rig: Rig) -> float:
        """What a sample with no work in it measures."""
        if engine not in self._floors:
            layout = lay_out(Script({}, [mark("submitted")]))
            rows = ENGINES[engine](rig, layout).run(1000)
            self._floors[engine] = float(np.median(durations(rows, layout)["total_ns"]))
        return self._floors[engine]

    def _poison(self, script: Script, rig: Rig) -> Prediction | None:
        has_model = (
            not script.check and self.backend.name != "numpy" and state.is_repeatable(script)
        )
        prediction = Prediction(script, rig) if has_model else None
        for name in prediction.outputs if prediction else script.outputs:
            poison(rig, name)
        return prediction

    def _check(
        self,
        config: Config,
        script: Script,
        launches: int,
        engine: Engine,
        prediction: Prediction | None,
    ) -> Record:
        """What the samples left is looked at first, since the later checks launch again."""
        rig, engine_type = engine.rig, type(engine)
        if script.check:
            script.check(Outcome(engine.samples, rig.turn, rig.read, rig.landing))
            if not script.once:  # it ran no kernel of the user's
                return {"verified": True}
        compared = prediction.compare() if prediction else False
        record: Record = {}
        # A reset comes before each sample, but not between the launches of a batch.
        is_batch = script.once is not None and launches > 1 and not may_overlap(config)
        if not config.reset or is_batch:
            found = used_data.contrast(script, rig, engine_type)
            record = asdict(found) if found else {}
        if self.backend.name == "numpy":
            return record
        if prediction is None or script.reset:  # a reset has overwritten the poison
            prediction = run_from_fresh_data(script.single_pass, rig, engine_type)
            compared = prediction.compare()
        record |= {"verified": compared or bool(script.check) or None}
        record |= {"unchecked": ", ".join(prediction.unchecked()) or None}
        if launches and not script.check:
            in_order = config.queue.name == "in_order"
            counting.check_count(script, launches, in_order, rig, engine_type)
        return record

    def _events(
        self, config: Config, script: Script, layout: Layout, rows: Array, warmup: int
    ) -> Record:
        resolution = self.backend.info.timer_resolution_ns or 1
        found = timeline.read_timeline(rows, layout, self.backend.name == "opencl", resolution)
        start, stop = (rows[:, [layout.columns[name]]] for name in ("start", "stop"))
        names = ("queued", "submitted", "started", "ended")[-found.stamps.shape[-1] :]
        arrays = {f"{name}_ns": found.stamps[..., index] for index, name in enumerate(names)}
        arrays |= {"call_ns": found.called - start, "return_ns": found.returned - start}
        arrays |= {
            "known_ns": np.broadcast_to(stop - start, found.called.shape),
            "problem": found.problem,
        }
        record: Record = {
            "events": {name: pack(values) for name, values in arrays.items()},
            "commands": [
                [_kind(step), step.name or step.buffer, step.queue, step.iteration]
                for step in layout.profiled
            ],
        }
        if config.protocol.name == "graph":
            dependencies = script.dependencies
            chain = {(number - 1, number) for number in range(1, len(layout.profiled))}
            record["can_overlap"] = not chain <= set(dependencies)
            record["concurrency"] = timeline.assess_graph(
                found, layout, dependencies, warmup, resolution
            )
        return record


def _kind(step: Step) -> str:
    return "signal" if step.calls and step.calls[0].helper else step.op.name.lower()


def _idle(config: Config) -> Step | None:
    op = Op.SLEEP if config.idle_mode == "sleep" else Op.PAUSE
    return Step(op, value=round(config.idle_us * 1000)) if config.idle_us else None
