"""One round of one cell: set up, warm up, sample, check."""

import functools
import time
from dataclasses import replace

import numpy as np

from runner.backends.base import Backend
from runner.backends.workspace import QueuePool, Workspace
from runner.errors import Unsupported
from runner.measuring.engines import engine_for
from runner.measuring.engines.engine import Engine
from runner.measuring.records.measurements import Costs, DeviceState, Measurement
from runner.measuring.records.phases import Phase, announced
from runner.measuring.records.requests import Hold
from runner.measuring.worker import load, sampling, telemetry, turns
from runner.measuring.worker.checking import Checker, GuardChecker
from runner.measuring.worker.handshakes import Handshakes
from runner.measuring.worker.open_round import OpenRound
from runner.measuring.worker.recordings import stamps_span_recordings
from runner.measuring.worker.rewrites import AnyChecker, LaterChecker, Reference, RewriteChecker
from runner.measuring.worker.sampling import Block
from runner.planning.cells.tasks import Task
from runner.protocols import PROTOCOLS
from runner.script import partial, state
from runner.script.eviction import EVICTOR, with_eviction
from runner.script.layout import Layout, lay_out
from runner.script.parts import nanoseconds
from runner.script.script import Lane, Script
from runner.script.steps import SUBMITTED, Mark, Pause, Replay, Sleep, Step
from runner.settings.schema import Config
from runner.strategies import STRATEGIES, on_the_device
from runner.strategies.base import Scalars, Target

FLOOR_SAMPLES = 1000
REHEARSALS = 2  # the second starts as later samples do, with what the last one left


def check_baseline(task: Task) -> None:
    if not (task.backend.runs_kernels or task.protocol.has_host_baseline):
        names = ",".join(name for name, other in PROTOCOLS.items() if other.has_host_baseline)
        raise Unsupported(f"backend={task.backend.name} is a baseline for protocol={names} only")


def target_of(backend: Backend) -> Target:
    def rehearse(loop: Script, config: Config) -> Scalars:
        script = on_the_device(state.with_reset(loop) if config.reset else loop)
        workspace = Workspace(backend, script, config.queue, check_signatures=False)
        engine_for(backend.spec, config.engine)(workspace, lay_out(script)).run(REHEARSALS)
        return lambda name: float(workspace.scalar(name)[0])

    cache_bytes = functools.partial(_cache_bytes, backend)
    return Target(backend.info, backend.spec, backend.inputs, cache_bytes, rehearse)


def evicted_bytes(config: Config, backend: Backend) -> int | None:
    return _cache_bytes(backend) if config.cache == "cold" else None


_cache_bytes = functools.lru_cache(1)(lambda backend: backend.cache_bytes())


def script_of(config: Config, target: Target) -> Script:
    """The protocol's script, with what the keys that all protocols share add to it."""
    if config.part == "round_trip":
        script = partial.bare_round_trip(STRATEGIES[config.dispatch].records)
    else:
        script = PROTOCOLS[config.protocol.name].script(config, target)
    if config.part == "transfers":
        script = partial.only_transfers(script, config.queue)
    script = replace(state.with_buffer_keys(script, config), wait=config.sync.wait)
    script = state.with_reset(script) if config.reset else script
    return with_eviction(script, target.cache_bytes()) if config.cache == "cold" else script


def idle_step(config: Config) -> Step | None:
    kind = Sleep if config.idle_mode == "sleep" else Pause
    return kind(nanoseconds(config.idle_us)) if config.idle_us else None


def prepare_script(config: Config, target: Target) -> tuple[Script, Layout]:
    script = script_of(config, target)
    return script, lay_out(script, config.queue.profiling, idle_step(config))


class Bench:
    """An open device, and what has been learnt about it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.sensor = telemetry.find_sensor(backend.info)
        self.handshakes = Handshakes(backend)
        self._rests, self._last_was_held = True, False
        self._floors: dict[type[Engine], float] = {}
        self._held: dict[str, OpenRound] = {}  # by cell
        # Two queues can differ by a tenth for good, so cells that take turns use the same one.
        self._pool: QueuePool = {}
        self._turns: turns.Turns | None = None

    def measure(self, task: Task, check_signatures: bool, may_hold: bool) -> Measurement | Hold:
        config, backend = task.config, self.backend
        with announced(Phase.SET_UP):
            opened = self._set_up(task, check_signatures, may_hold)
        # A held cell disturbs no other. On a GPU, the warm-up must show whose threads are busy.
        if backend.info.is_gpu or not self._last_was_held:
            self._await_rest()
        self._last_was_held = False
        beside = load.running(config.load, config.backend, backend.info.device_slot)
        with announced(Phase.SAMPLES), beside:
            with announced(Phase.WARM_UP):
                warm = opened.warm_up()
            if may_hold and (hold := turns.hold_for(opened, backend.info.is_gpu)):
                opened.workspace.check_guards()  # before it gets the chance to harm the others
                self._held[task.cell_id], self._last_was_held = opened, True
                return hold
            opened.checker.poison_outputs()
            before = self.sensor.read()
            block = sampling.sample(opened.engine, task, warm.period_ns, config.affinity)
            device_state = telemetry.compare(before, self.sensor.read())
        return self._concluded(opened, block, device_state)

    @announced(Phase.SAMPLES)
    def take_turns(self, seed: int, part: int, parts: int) -> None:
        if part == 0:
            self._last_was_held = False
            self._await_rest()
            self._turns = turns.Turns(list(self._held.values()), seed, parts, self.sensor)
        assert self._turns
        self._turns.take(part)

    def conclude(self, cell_id: str) -> Measurement:
        assert self._turns
        opened = self._held.pop(cell_id)
        block, device_state = self._turns.block_of(opened), self._turns.device_state
        return self._concluded(opened, block, device_state)

    def _await_rest(self) -> None:
        """A driver that never rests is not waited for twice."""
        self._rests = self._rests and sampling.await_idle_threads()

    def _set_up(self, task: Task, check_signatures: bool, may_hold: bool) -> OpenRound:
        began = time.perf_counter_ns()
        check_baseline(task)
        config, backend = task.config, self.backend
        engine_type = engine_for(backend.spec, config.engine)
        if task.protocol.rebuilds_programs:
            backend.programs.built.clear()
        script, layout = prepare_script(config, target_of(backend))
        shares_queue = may_hold and script.queues == 1 and not script.has_accessors
        pool = self._pool if shares_queue else None
        compiled_ns = backend.programs.spent_ns
        # The user's kernels come first, so that a fault in one is not taken for a wrapper's.
        refer = functools.partial(Reference, script, config, backend, engine_type)
        is_held_to_one = config.is_whole and script.as_written and not script.allocates
        reference = refer(check_signatures, pool) if is_held_to_one else None
        must_check = check_signatures and not reference
        workspace = Workspace(backend, script, config.queue, must_check, pool)
        compile_ns = backend.programs.spent_ns - compiled_ns
        self.handshakes.require(workspace)
        launches = task.protocol.promised_launches(config) or (script.as_written or script).launches
        checker: AnyChecker
        if not config.is_whole:
            checker = GuardChecker(workspace)
        elif reference:
            checker = RewriteChecker(config, script, reference, workspace, engine_type)
        elif script.allocates:
            checker = LaterChecker(
                lambda: RewriteChecker(
                    config, script, refer(check_signatures), workspace, engine_type
                )
            )
        else:
            checker = Checker(config, script, launches, workspace, engine_type)
        engine = engine_type(workspace, layout)
        kinds = sorted(
            {workspace.memories[name].kind for name in script.buffers if name != EVICTOR} - {""}
        )
        costs = Costs(
            build_options=workspace.options_used(),
            floor_ns=self._floor(engine_type, workspace),
            setup_ns=time.perf_counter_ns() - began,
            compile_us=compile_ns / 1000,
            cache_bytes=evicted_bytes(config, backend),
            allocation=", ".join(kinds) or None,
        )
        programs = list(backend.programs.built.values())
        return OpenRound(task, script, launches, engine, checker, costs, programs)

    @announced(Phase.CHECK)
    def _concluded(self, opened: OpenRound, block: Block, device: DeviceState) -> Measurement:
        if not self._held:
            self._turns, self._pool = None, {}
        replays = (isinstance(command, Replay) for command in opened.engine.layout.profiled)
        checks = opened.checker.check(opened.engine.samples)
        misleading = [is_replay and not self._stamps_recordings for is_replay in replays]
        return opened.measurement(block, checks, device, misleading)

    @functools.cached_property
    def _stamps_recordings(self) -> bool:
        return stamps_span_recordings(self.backend)

    def _floor(self, engine_type: type[Engine], workspace: Workspace) -> float:
        """What a sample with no work in it measures."""
        if engine_type not in self._floors:
            empty = engine_type(workspace, lay_out(Script({}, [Lane([Mark(SUBMITTED)])])))
            self._floors[engine_type] = float(np.median(empty.times(FLOOR_SAMPLES)))
        return self._floors[engine_type]
