"""One worker's life: it starts, measures cells until it is spent, and exits or is lost."""

import contextlib
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.backends.spec import DeviceInfo
from runner.cells.identity import canonical
from runner.cells.tasks import Task
from runner.errors import Unsupported
from runner.host.clock import pinned_clock
from runner.host.process import Worker, WorkerLost
from runner.records.jobs import CellOnDevice, Result
from runner.records.requests import Handshake, Measure, OpenDevice, Reply, Start

WORKER_LIFE_S = 30
WORKER_BYTES = 8 * 2**20  # of packed results, which the parent holds until the commit


@dataclass(frozen=True, slots=True)
class Unit:
    """One round of one cell on one device."""

    number: int  # the task's position in the plan
    task: Task
    device: DeviceInfo
    round: int

    @property
    def key(self) -> CellOnDevice:
        return self.task.cell_id, self.device.device_slot

    @property
    def driver(self) -> str:
        """Equal for units that meet the same device through a driver that is set up alike."""
        return canonical([self.task.backend.name, self.device.device_slot, self.task.env])

    def result(self, reply: Reply, elapsed_ns: int | None = None) -> Result:
        return Result(
            task=self.number,
            round=self.round,
            device=self.device,
            finished=time.time(),
            status=reply.status,
            reason=reply.reason,
            measurement=reply.measurement,
            elapsed_ns=elapsed_ns,
        )


@dataclass
class Learnt:
    """What a job's workers have found out, and later ones need not find out again."""

    # The cells whose kernels are known to take their arguments.
    checked: set[CellOnDevice] = field(default_factory=set)
    handshakes: dict[str, list[Handshake]] = field(default_factory=dict)  # by `Unit.driver`


class Shift:
    """Runs one worker, and remembers enough of it to tell whose fault its loss was."""

    def __init__(self, inputs: dict[str, bytes], learnt: Learnt) -> None:
        self.inputs = inputs
        self.learnt = learnt
        self.answered: list[tuple[Unit, Reply]] = []  # without the measurements
        self.in_hand: Unit | None = None  # asked for, and not yet answered
        self.loss: WorkerLost | None = None

    def run(self, pending: deque[Unit]) -> Iterator[Result]:
        """Takes one unit or more from `pending`, which must be able to share a process."""
        first = pending[0]
        with contextlib.ExitStack() as stack:
            try:
                mhz = first.task.config.device.clock_mhz
                stack.enter_context(pinned_clock(first.device.pci_address, mhz))
            except Unsupported as error:
                yield from self._refuse(pending, Reply("unsupported", str(error)))
                return
            self.in_hand = pending.popleft()
            try:
                worker, opening = self._start(first, stack)
                if opening.status == "ok":
                    yield from self._serve(worker, pending)
                else:
                    pending.appendleft(first)
                    yield from self._refuse(pending, opening)
                worker.close()
            except WorkerLost as lost:
                self.loss = lost

    def _refuse(self, pending: deque[Unit], reply: Reply) -> Iterator[Result]:
        self.in_hand = None
        while pending:
            self.answered.append((unit := pending.popleft(), reply))
            yield unit.result(reply)

    def _start(self, unit: Unit, stack: contextlib.ExitStack) -> tuple[Worker, Reply]:
        task = unit.task
        if not task.protocol.times_start_up:
            worker = stack.enter_context(Worker(task.env))
            return worker, worker.ask(OpenDevice(task.backend.name, unit.device.device_slot))
        # A start is timed with build caches of its own, in a known state.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="launchlab-"))
        spec, starts_warm = task.backend, task.protocol.starts_warm(task.settings)
        # Intel's GPU driver caches nothing unless the folder is there when it starts.
        (cache := Path(folder, "warm")).mkdir()
        warm = {**dict.fromkeys(spec.cache_variables, str(cache)), **spec.caches_on, **task.env}
        cold = {**dict.fromkeys(spec.cache_variables, folder), **spec.caches_off, **task.env}
        needs_rehearsal = starts_warm or unit.key not in self.learnt.checked
        rehearsal = self._rehearse(unit, warm) if needs_rehearsal else Reply()
        worker = stack.enter_context(Worker(warm if starts_warm else cold))
        return worker, worker.ask(Start()) if rehearsal.status == "ok" else rehearsal

    def _rehearse(self, unit: Unit, env: dict[str, str]) -> Reply:
        """Warms the caches, and checks the kernel's arguments, which takes a build."""
        with Worker(env) as worker:
            worker.ask(Start())
            reply = worker.ask(self._request(unit, set()), unit.task.timeout_s)
            worker.close()
        self.learnt.checked.add(unit.key)
        return reply

    def _serve(self, worker: Worker, pending: deque[Unit]) -> Iterator[Result]:
        deadline, size = time.monotonic() + WORKER_LIFE_S, 0
        sent: set[str] = set()
        while unit := self.in_hand:
            began = time.perf_counter_ns()
            reply = worker.ask(self._request(unit, sent), unit.task.timeout_s)
            self.in_hand = None
            self.learnt.handshakes[unit.driver] = reply.handshakes
            self.answered.append((unit, replace(reply, measurement=None)))
            if reply.is_overrun:  # what was measured beside damaged memory is measured again
                raise WorkerLost(reply.status, reply.reason or "")
            # The worker stands still while the caller handles this, so nothing competes with it.
            yield unit.result(reply, time.perf_counter_ns() - began)
            size += reply.measurement.size if reply.measurement else 0
            is_spent = reply.is_tainted or time.monotonic() > deadline or size > WORKER_BYTES
            if pending and not is_spent:
                self.in_hand = pending.popleft()

    def _request(self, unit: Unit, sent: set[str]) -> Measure:
        new = {name: self.inputs[name] for name in unit.task.inputs - sent}
        sent.update(new)
        must_check = unit.key not in self.learnt.checked
        handshakes = self.learnt.handshakes.get(unit.driver, [])
        return Measure(unit.task, unit.device.device_slot, new, must_check, handshakes)
