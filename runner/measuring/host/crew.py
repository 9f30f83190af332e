"""Starts the workers of a shift, and puts its requests to them."""

import contextlib
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from runner.measuring.host.learnt import Learnt
from runner.measuring.host.process import Worker
from runner.measuring.host.spares import Spares
from runner.measuring.host.units import Unit
from runner.measuring.records.requests import Measure, Reply, Request, Start
from runner.settings.inputs.arrays import Content


class Crew:
    """One worker, or one for each of two paired cells that cannot share it."""

    def __init__(self, inputs: dict[str, Content], learnt: Learnt, spares: Spares) -> None:
        self._inputs = inputs
        self._learnt = learnt
        self._spares = spares
        self._workers: dict[str, Worker] = {}  # by `Unit.process`
        self._sent: defaultdict[str, set[str]] = defaultdict(set)  # each one's inputs
        self._stack = contextlib.ExitStack()

    def serves(self, unit: Unit) -> bool:
        return unit.process in self._workers

    def start(self, unit: Unit) -> Reply:
        task = unit.task
        if task.protocol.times_start_up:
            return self._start_with_known_caches(unit)
        worker = self._stack.enter_context(self._spares.worker(task.env))
        self._workers[unit.process] = worker
        return worker.ask(unit.opening(self._learnt.simulations))

    def measure(self, unit: Unit, may_hold: bool) -> tuple[Reply, int]:
        request = self._request(unit, self._sent[unit.process], may_hold)
        reply, elapsed_ns = self.ask(unit, request, unit.task.timeout_s)
        self._learnt.handshakes[unit.driver] = reply.handshakes
        return reply, elapsed_ns

    def ask(self, unit: Unit, request: Request, timeout_s: float) -> tuple[Reply, int]:
        """The reply of that unit's worker, and the nanoseconds that it took."""
        began = time.perf_counter_ns()
        reply = self._workers[unit.process].ask(request, timeout_s)
        return reply, time.perf_counter_ns() - began

    def dismiss(self) -> None:
        """Raises `WorkerLost` unless each one exits cleanly."""
        for worker in self._workers.values():
            worker.close()

    def end(self) -> None:
        self._stack.close()

    def _start_with_known_caches(self, unit: Unit) -> Reply:
        task, spec = unit.task, unit.task.backend
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="launchlab-"))
        starts_warm = task.protocol.starts_warm(task.settings)
        # Intel's GPU driver caches nothing unless the folder is there when it starts.
        (cache := Path(folder, "warm")).mkdir()
        warm = {**dict.fromkeys(spec.cache_variables, str(cache)), **spec.caches_on, **task.env}
        cold = {**dict.fromkeys(spec.cache_variables, folder), **spec.caches_off, **task.env}
        needs_rehearsal = starts_warm or unit.key not in self._learnt.checked
        rehearsal = self._rehearse(unit, warm) if needs_rehearsal else Reply()
        worker = self._stack.enter_context(Worker(warm if starts_warm else cold))
        self._workers[unit.process] = worker
        return worker.ask(Start()) if rehearsal.status == "ok" else rehearsal

    def _rehearse(self, unit: Unit, env: dict[str, str]) -> Reply:
        """Warms the caches, and checks the kernel's arguments, which takes a build."""
        with Worker(env) as worker:
            worker.ask(Start())
            reply = worker.ask(self._request(unit, set(), may_hold=False), unit.task.timeout_s)
            worker.close()
        self._learnt.checked.add(unit.key)
        return reply

    def _request(self, unit: Unit, sent: set[str], may_hold: bool) -> Measure:
        new = {name: self._inputs[name] for name in unit.task.inputs - sent}
        sent.update(new)
        must_check = unit.key not in self._learnt.checked
        handshakes = self._learnt.handshakes.get(unit.driver, [])
        return Measure(unit.task, unit.device.device_slot, new, must_check, handshakes, may_hold)
