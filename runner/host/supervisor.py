"""Feeds cells to workers, and puts the blame for a lost worker on the right cell."""

import contextlib
import tempfile
import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from runner.config.cells import Task
from runner.errors import Unsupported
from runner.host.clock import pinned_clock
from runner.host.process import Worker, WorkerLost
from runner.worker.records import Record, pack_files

WORKER_LIFE_S = 30
WORKER_BYTES = 8 * 2**20  # of packed results, which the parent holds until the commit
CACHE_FOLDERS = (
    "XDG_CACHE_HOME",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "NEO_CACHE_DIR",
    "SYCL_CACHE_DIR",
)
CACHES_OFF = {"PYOPENCL_NO_CACHE": "1", "POCL_KERNEL_CACHE": "0", "CUDA_CACHE_DISABLE": "1"}
CACHES_OFF |= {"NEO_CACHE_PERSISTENT": "0", "SYCL_CACHE_PERSISTENT": "0"}
COMMIT, DISCARD = {"kind": "commit"}, {"kind": "discard"}


@dataclass(frozen=True, slots=True)
class Unit:
    """One round of one cell on one device."""

    number: int
    task: Task
    device: Record
    round: int

    @property
    def key(self) -> tuple[str, str]:
        return self.task.cell_id, self.device["device_slot"]

    def result(self, reply: Record) -> Record:
        place = {"task": self.number, "round": self.round, "device": self.device}
        return reply | place | {"kind": "result", "finished": time.time()}


@dataclass
class _Shift:
    """What one worker did."""

    answered: list[tuple[Unit, Record]]
    current: Unit | None = None  # the cell in hand when the worker was lost
    loss: Record | None = None
    is_from_outside: bool = False


class Supervisor:
    def __init__(self, inputs: dict[str, bytes], failed: set[tuple[str, str]]) -> None:
        self.inputs = inputs
        self.failed = failed
        self._seen: set[tuple[str, str]] = set()

    def measure(self, units: list[Unit], is_second_try: bool = False) -> Iterator[Record]:
        """The units can share a process."""
        pending = deque(units)
        while pending:
            shift = yield from self._shift(pending)
            if shift.loss is None:
                yield from self._commit(shift.answered)
            else:
                yield DISCARD
                yield from self._find_culprit(shift, is_second_try)

    def _commit(self, answered: list[tuple[Unit, Record]]) -> Iterator[Record]:
        for unit, reply in answered:
            self._seen.add(unit.key)
            if reply["status"] != "ok":
                self.failed.add(unit.key)
        yield COMMIT

    def _find_culprit(self, shift: _Shift, is_second_try: bool) -> Iterator[Record]:
        assert shift.loss
        units = [unit for unit, _ in shift.answered] + ([shift.current] if shift.current else [])
        last_reply = shift.answered[-1][1] if shift.answered and not shift.current else {}
        last, earlier = units[-1], units[:-1]
        may_be_chance = shift.is_from_outside and not is_second_try
        if last_reply.get("overrun") or not (earlier or may_be_chance):
            verdict = last_reply if last_reply.get("tainted") else shift.loss
            yield last.result(verdict)
            yield from self._commit([(last, verdict)])
        else:
            # An earlier cell may have damaged the memory that this one fell over.
            yield from self.measure([last], is_second_try=True)
        if last.key in self.failed:
            yield from self.measure(earlier)
            return
        for unit in earlier:
            yield from self.measure([unit])
        if not any(unit.key in self.failed for unit in earlier):
            cause = shift.loss["reason"].splitlines()[0]
            yield {
                "kind": "note",
                "text": f"a worker was lost ({cause}); each of its cells then passed alone",
            }

    def _shift(self, pending: deque[Unit]) -> Generator[Record, None, _Shift]:
        first, shift = pending[0], _Shift([])
        config = first.task.config
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(
                    pinned_clock(first.device["pci_address"], config.device.clock_mhz)
                )
            except Unsupported as error:
                reply = {"status": "unsupported", "reason": str(error)}
                while pending:
                    shift.answered.append((unit := pending.popleft(), reply))
                    yield unit.result(reply)
                return shift
            shift.current = pending.popleft()
            try:
                if config.protocol.name == "coldstart":
                    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="launchlab-"))
                    env, failure = self._prepare_start(first, folder)
                    worker = stack.enter_context(Worker(env))
                    opened = failure or worker.ask({"do": "start"})
                else:
                    worker = stack.enter_context(Worker(config.env))
                    opened = worker.ask(_opening(first))
                yield from self._serve(worker, opened, shift, pending)
                worker.close()
            except WorkerLost as lost:
                shift.loss, shift.is_from_outside = lost.result, lost.is_from_outside
        return shift

    def _serve(
        self, worker: Worker, opened: Record, shift: _Shift, pending: deque[Unit]
    ) -> Iterator[Record]:
        deadline, size = time.monotonic() + WORKER_LIFE_S, 0
        sent: set[str] = set()
        while unit := shift.current:
            began = time.perf_counter_ns()
            reply = opened
            if opened["status"] == "ok":
                reply = worker.ask(self._request(unit, sent), unit.task.timeout_s)
            shift.current = None
            size += sum(
                len(text) for name in ("samples", "events") for text in reply.get(name, {}).values()
            )
            shift.answered.append(
                (unit, {k: reply.get(k) for k in ("status", "reason", "tainted", "overrun")})
            )
            if reply.get("overrun"):  # what was measured beside damaged memory is measured again
                raise WorkerLost(reply["status"], reply["reason"])
            # The worker stands still while the caller handles this, so nothing competes with it.
            yield unit.result(reply | {"elapsed_ns": time.perf_counter_ns() - began})
            is_spent = time.monotonic() > deadline or size > WORKER_BYTES
            if pending and not is_spent and not (reply.get("tainted") and reply is not opened):
                shift.current = pending.popleft()

    def _request(self, unit: Unit, sent: set[str]) -> Record:
        new = {name: self.inputs[name] for name in unit.task.inputs - sent}
        sent.update(new)
        return {
            "do": "measure",
            "task": vars(unit.task),
            "slot": unit.device["device_slot"],
            "inputs": pack_files(new),
            "check_signatures": unit.key not in self._seen,
        }

    def _prepare_start(self, unit: Unit, folder: str) -> tuple[dict[str, str], Record | None]:
        """Caches of its own, in a known state, and a failure if the rehearsal had one.

        The rehearsal warms the caches, and checks the kernel's arguments, which takes a build.
        """
        config = unit.task.config
        warm = dict.fromkeys(CACHE_FOLDERS, f"{folder}/warm") | config.env
        cold = dict.fromkeys(CACHE_FOLDERS, folder) | CACHES_OFF | config.env
        env = warm if config.coldstart.cache == "warm" else cold
        if env is cold and unit.key in self._seen:
            return env, None
        with Worker(warm) as rehearsal:
            rehearsal.ask({"do": "start"})
            reply = rehearsal.ask(self._request(unit, set()), unit.task.timeout_s)
            rehearsal.close()
        self._seen.add(unit.key)
        return env, None if reply["status"] == "ok" else reply


def _opening(unit: Unit) -> Record:
    return {
        "do": "open",
        "backend": unit.task.settings["backend"],
        "slot": unit.device["device_slot"],
    }
