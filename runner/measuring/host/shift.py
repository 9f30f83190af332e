"""One worker's life: it starts, measures cells until it is spent, and exits or is lost."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from runner.errors import Unsupported
from runner.measuring.host.account import Account
from runner.measuring.host.clock import pinned_clock
from runner.measuring.host.crew import Crew
from runner.measuring.host.group import Group, Member
from runner.measuring.host.learnt import Learnt
from runner.measuring.host.process import WorkerLost
from runner.measuring.host.units import Unit
from runner.measuring.records.jobs import Result
from runner.measuring.records.requests import Conclude, Reply, Request

WORKER_LIFE_S = 30
WORKER_BYTES = 8 * 2**20  # of packed results, which the parent holds until the commit


class Shift:
    """Decides what a crew measures next. It takes one unit or more from `pending`."""

    def __init__(self, pending: deque[Unit], crew: Crew, learnt: Learnt) -> None:
        self.account = Account()
        self._pending = pending
        self._crew = crew
        self._learnt = learnt
        self._result_bytes = 0

    def run(self) -> Iterator[Result]:
        """If it raises `WorkerLost`, none of its results can be trusted."""
        first = self._pending[0]
        with contextlib.ExitStack() as stack:
            try:
                mhz = first.task.config.device.clock_mhz
                stack.enter_context(pinned_clock(first.device.pci_address, mhz))
            except Unsupported as error:
                yield from self._refuse(Reply("unsupported", str(error)))
                return
            stack.callback(self._crew.end)
            self.account.in_hand = self._pending.popleft()
            opening = self._crew.start(first)
            if opening.status == "ok":
                yield from self._serve()
            else:
                self._pending.appendleft(first)
                yield from self._refuse(opening, first.process)
            self._crew.dismiss()

    def _refuse(self, reply: Reply, process: str | None = None) -> Iterator[Result]:
        """All pending units, or those for one worker."""
        units = list(self._pending)
        self._pending.clear()
        for unit in units:
            if process in (None, unit.process):
                self.account.note_answer(unit, reply)
                yield unit.result(reply)
            else:
                self._pending.append(unit)

    def _serve(self) -> Iterator[Result]:
        account, deadline = self.account, time.monotonic() + WORKER_LIFE_S
        while unit := account.in_hand:
            reply, elapsed_ns = self._measure(unit)
            if reply.hold:
                account.in_hand = None
                account.group.members.append(Member(unit, reply.hold, elapsed_ns))
            else:
                yield self._answer(unit, reply, elapsed_ns)
            if reply.is_tainted:  # the next worker sets the held units up again
                self._pending.extendleft(reversed(account.group.units))
                account.group = Group()
                return
            if account.group.members and not self._next_may_join(unit, deadline):
                yield from self._take_turns(account.group)
            is_spent = time.monotonic() > deadline or self._result_bytes > WORKER_BYTES
            if self._pending and (account.group.members or not is_spent):
                account.in_hand = self._pending.popleft()

    def _measure(self, unit: Unit) -> tuple[Reply, int]:
        if not self._crew.serves(unit) and self._crew.start(unit).status != "ok":
            raise WorkerLost("error", "a second worker could not open the device")
        has_company = bool(self.account.group.members) or self._next_takes_turns()
        return self._crew.measure(unit, may_hold=has_company and self._learnt.takes_turns(unit))

    def _next_takes_turns(self) -> bool:
        return bool(self._pending) and self._learnt.takes_turns(self._pending[0])

    def _next_may_join(self, last: Unit, deadline: float) -> bool:
        if not self._next_takes_turns():
            return False
        pairing = self._pending[0].task.pairing
        is_partner = pairing is not None and pairing == last.task.pairing
        return is_partner or not (self.account.group.is_full or time.monotonic() > deadline)

    def _take_turns(self, group: Group) -> Iterator[Result]:
        keys = {unit.key for unit in group.units}
        self._learnt.apart |= keys  # unless all goes well
        for lead, part in group.turns():
            self._require(lead, part, group.limit_s)
        while group.members:
            member = group.members[0]  # and a member still, if its checks fail
            request = Conclude(member.unit.task.cell_id)
            reply, elapsed_ns = self._require(member.unit, request, member.time_left_s)
            assert reply.measurement
            group.members.pop(0)
            yield self._answer(member.unit, reply, member.spent_ns(reply.measurement) + elapsed_ns)
        self._learnt.apart -= keys

    def _require(self, unit: Unit, request: Request, timeout_s: float) -> tuple[Reply, int]:
        """Once cells have taken turns, a failure may be any one's fault."""
        self.account.in_hand = unit
        reply, elapsed_ns = self._crew.ask(unit, request, timeout_s)
        if reply.status != "ok":
            raise WorkerLost(reply.status, reply.reason or "")
        return reply, elapsed_ns

    def _answer(self, unit: Unit, reply: Reply, elapsed_ns: int) -> Result:
        """The workers stand still while the caller handles it, so nothing competes with them."""
        self.account.note_answer(unit, reply)
        if reply.is_overrun:  # what was measured beside damaged memory is measured again
            raise WorkerLost(reply.status, reply.reason or "")
        if measured := reply.measurement:
            self._result_bytes += measured.size
            checks = self._learnt.trials.settled(unit, measured.checks)
            reply = replace(reply, measurement=replace(measured, checks=checks))
        return unit.result(reply, elapsed_ns)
