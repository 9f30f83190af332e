"""One worker's life: it starts, measures cells until it is spent, and exits or is lost."""

import contextlib
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.errors import Unsupported
from runner.host.clock import pinned_clock
from runner.host.group import Group, Member
from runner.host.process import Worker, WorkerLost
from runner.host.spares import Spares
from runner.host.trials import TrialRunner
from runner.host.units import Unit
from runner.records.jobs import CellOnDevice, Result
from runner.records.requests import (
    Conclude,
    Handshake,
    Measure,
    OpenDevice,
    Reply,
    Request,
    Start,
)

WORKER_LIFE_S = 30
WORKER_BYTES = 8 * 2**20  # of packed results, which the parent holds until the commit


@dataclass
class Learnt:
    """What a job's workers have found out, and later ones need not find out again."""

    trials: TrialRunner
    # The cells whose kernels are known to take their arguments.
    checked: set[CellOnDevice] = field(default_factory=set)
    handshakes: dict[str, list[Handshake]] = field(default_factory=dict)  # by `Unit.driver`
    apart: set[CellOnDevice] = field(default_factory=set)  # those in whose turns something failed


class Shift:
    """Runs one worker, and remembers enough of it to tell whose fault its loss was.

    Paired cells that cannot share a worker have one each, and those live and are lost together.
    """

    def __init__(self, inputs: dict[str, bytes], learnt: Learnt, spares: Spares) -> None:
        self.inputs = inputs
        self.learnt = learnt
        self.spares = spares
        self.answered: list[tuple[Unit, Reply]] = []  # without the measurements
        self.in_hand: Unit | None = None  # asked for, and not yet answered
        self.loss: WorkerLost | None = None
        self._workers: dict[str, Worker] = {}  # by `Unit.process`
        self._sent: defaultdict[str, set[str]] = defaultdict(set)  # each one's inputs
        self._group = Group()
        self._size = 0

    @property
    def held(self) -> list[Unit]:
        return self._group.units

    def run(self, pending: deque[Unit]) -> Iterator[Result]:
        """Takes one unit or more from `pending`, which must be able to share a shift."""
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
                opening = self._start(first, stack)
                if opening.status == "ok":
                    yield from self._serve(pending, stack)
                else:
                    pending.appendleft(first)
                    yield from self._refuse(pending, opening, first.process)
                for worker in self._workers.values():
                    worker.close()
            except WorkerLost as lost:
                self.loss = lost

    def _refuse(
        self, pending: deque[Unit], reply: Reply, process: str | None = None
    ) -> Iterator[Result]:
        """All of them, or those for one worker."""
        self.in_hand, units = None, list(pending)
        pending.clear()
        pending.extend(unit for unit in units if process not in (None, unit.process))
        for unit in (unit for unit in units if process in (None, unit.process)):
            self.answered.append((unit, reply))
            yield unit.result(reply)

    def _start(self, unit: Unit, stack: contextlib.ExitStack) -> Reply:
        task = unit.task
        if not task.protocol.times_start_up:
            worker = self._workers[unit.process] = stack.enter_context(self.spares.worker(task.env))
            return worker.ask(OpenDevice(task.backend.name, unit.device.device_slot))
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
        self._workers[unit.process] = worker
        return worker.ask(Start()) if rehearsal.status == "ok" else rehearsal

    def _rehearse(self, unit: Unit, env: dict[str, str]) -> Reply:
        """Warms the caches, and checks the kernel's arguments, which takes a build."""
        with Worker(env) as worker:
            worker.ask(Start())
            reply = worker.ask(self._request(unit, set()), unit.task.timeout_s)
            worker.close()
        self.learnt.checked.add(unit.key)
        return reply

    def _serve(self, pending: deque[Unit], stack: contextlib.ExitStack) -> Iterator[Result]:
        deadline = time.monotonic() + WORKER_LIFE_S
        while unit := self.in_hand:
            if unit.process not in self._workers and self._start(unit, stack).status != "ok":
                raise WorkerLost("error", "a second worker could not open the device")
            has_company = bool(self.held) or (bool(pending) and self._takes_turns(pending[0]))
            request = self._request(unit, self._sent[unit.process])
            request = replace(request, may_hold=has_company and self._takes_turns(unit))
            reply, elapsed_ns = self._ask(unit, request, unit.task.timeout_s)
            self.learnt.handshakes[unit.driver] = reply.handshakes
            if reply.hold:
                self.in_hand = None
                self._group.members.append(Member(unit, reply.hold, elapsed_ns))
            else:
                yield self._answer(unit, reply, elapsed_ns)
            if reply.is_tainted:  # the next worker sets those up again
                pending.extendleft(reversed(self.held))
                self._group = Group()
                return
            is_late = time.monotonic() > deadline
            if self.held and not (pending and self._may_join(pending[0], unit, is_late)):
                yield from self._take_turns()
            is_spent = time.monotonic() > deadline or self._size > WORKER_BYTES
            if pending and (self.held or not is_spent):
                self.in_hand = pending.popleft()

    def _takes_turns(self, unit: Unit) -> bool:
        return unit.key not in self.learnt.apart and unit.may_take_turns

    def _may_join(self, unit: Unit, last: Unit, is_late: bool) -> bool:
        is_partner = unit.task.pairing is not None and unit.task.pairing == last.task.pairing
        return self._takes_turns(unit) and (is_partner or not (self._group.is_full or is_late))

    def _take_turns(self) -> Iterator[Result]:
        group, keys = self._group, {unit.key for unit in self.held}
        self.learnt.apart |= keys  # unless all goes well
        for lead, part in group.turns():
            self._require(lead, part, group.limit_s)
        while group.members:
            member = group.members[0]  # and a member still, if its checks fail
            request = Conclude(member.unit.task.cell_id)
            reply, elapsed_ns = self._require(member.unit, request, member.time_left_s)
            assert reply.measurement
            group.members.pop(0)
            yield self._answer(member.unit, reply, member.spent_ns(reply.measurement) + elapsed_ns)
        self.learnt.apart -= keys

    def _ask(self, unit: Unit, request: Request, timeout_s: float) -> tuple[Reply, int]:
        self.in_hand, began = unit, time.perf_counter_ns()
        return self._workers[unit.process].ask(request, timeout_s), time.perf_counter_ns() - began

    def _require(self, unit: Unit, request: Request, timeout_s: float) -> tuple[Reply, int]:
        """Once cells have taken turns, a failure may be any one's fault."""
        reply, elapsed_ns = self._ask(unit, request, timeout_s)
        if reply.status != "ok":
            raise WorkerLost(reply.status, reply.reason or "")
        return reply, elapsed_ns

    def _answer(self, unit: Unit, reply: Reply, elapsed_ns: int) -> Result:
        """The workers stand still while the caller handles it, so nothing competes with them."""
        self.in_hand = None
        self.answered.append((unit, replace(reply, measurement=None)))
        if reply.is_overrun:  # what was measured beside damaged memory is measured again
            raise WorkerLost(reply.status, reply.reason or "")
        if measured := reply.measurement:
            self._size += measured.size
            checks = self.learnt.trials.settled(unit, measured.checks)
            reply = replace(reply, measurement=replace(measured, checks=checks))
        return unit.result(reply, elapsed_ns)

    def _request(self, unit: Unit, sent: set[str]) -> Measure:
        new = {name: self.inputs[name] for name in unit.task.inputs - sent}
        sent.update(new)
        must_check = unit.key not in self.learnt.checked
        handshakes = self.learnt.handshakes.get(unit.driver, [])
        return Measure(unit.task, unit.device.device_slot, new, must_check, handshakes)
