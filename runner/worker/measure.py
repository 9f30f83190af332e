"""One round of one cell: set up, warm up, sample, check."""

import time
from dataclasses import replace

import numpy as np

from runner import protocols
from runner.backends.base import Backend
from runner.backends.rig import Rig
from runner.config.cells import Task
from runner.config.checks import launches_per_wait
from runner.config.schema import Config, Queue
from runner.engines.engine import Engine, NoReply
from runner.engines.native import NativeEngine
from runner.engines.python import PythonEngine
from runner.errors import Unsupported
from runner.protocols import resident
from runner.script.layout import Layout, lay_out
from runner.script.steps import Array, Op, Outcome, Script, Step, mark
from runner.worker import counting, sampling, telemetry, timeline
from runner.worker.expectations import Prediction, is_repeatable, poison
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
        state = self.sensor.read()
        block = sampling.sample(engine, task, period, config.affinity)
        device_state = telemetry.compare(state, self.sensor.read())
        relaunches = rig.relaunches

        launches = (
            launches_per_wait(config) if config.protocol.name == "launch" else script.launches
        )
        rig.check_guards()
        verified = self._verify(config, script, launches, engine, prediction)
        rows, warmup = np.concatenate([warm, block.rows]), len(warm) + block.lead_in
        kinds = sorted({memory.kind for memory in rig.memories.values()})
        record = {
            "verified": verified,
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
        return record | device_state | events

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
        has_model = not script.check and self.backend.name != "numpy" and is_repeatable(script)
        prediction = Prediction(script, rig) if has_model else None
        for name in prediction.outputs if prediction else script.outputs:
            poison(rig, name)
        return prediction

    def _verify(
        self,
        config: Config,
        script: Script,
        launches: int,
        engine: Engine,
        prediction: Prediction | None,
    ) -> bool | None:
        rig = engine.rig
        if script.check:
            script.check(Outcome(engine.samples, rig.turn, rig.read, rig.landing))
            return True
        if self.backend.name == "numpy":
            return None
        if prediction is None:
            once = script.once or script
            prediction = Prediction(once, rig)
            for name in (name for name, buffer in script.buffers.items() if not buffer.direct):
                rig.reset(name)
            for name in prediction.outputs:
                poison(rig, name)
            type(engine)(rig, lay_out(once)).run(1)
        compared = prediction.compare()
        if launches:
            counting.check_count(
                script, launches, config.queue.name == "in_order", rig, type(engine)
            )
        return compared or None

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


def durations(rows: Array, layout: Layout) -> dict[str, Array]:
    def since(first: str, second: str) -> Array:
        difference: Array = rows[:, layout.columns[second]] - rows[:, layout.columns[first]]
        return difference

    found = {"total_ns": since("start", "stop"), "untimed_ns": np.zeros(len(rows), np.int64)}
    if "begin" in layout.columns:
        found["untimed_ns"] = since("begin", "end") - found["total_ns"]
    if "submitted" in layout.columns:
        found["submit_ns"] = since("start", "submitted")
    marks = (name for name in layout.columns if name.startswith("mark_"))
    return found | {f"{name}_ns": since("start", name) for name in marks}
