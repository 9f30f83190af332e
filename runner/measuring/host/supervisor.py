"""Feeds cells to workers, and puts the blame for a lost worker on the right cell.

The last cell that a lost worker had is the suspect. It is blamed at once if it overran a buffer, or
if it was alone. Otherwise it is tried alone, since an earlier cell may have damaged the memory that
it fell over. If it then passes, the earlier cells are tried alone too. Any failure among
cells that take turns counts as such a loss, and they are measured apart in later rounds.
"""

from collections import deque
from collections.abc import Iterator

from runner.measuring.host.account import Account
from runner.measuring.host.crew import Crew
from runner.measuring.host.process import WorkerLost
from runner.measuring.host.shift import Shift
from runner.measuring.host.station import Station
from runner.measuring.host.units import Unit
from runner.measuring.records.jobs import CellOnDevice, Commit, Discard, Entry, Note
from runner.measuring.records.requests import Reply
from runner.settings.inputs.arrays import Content


class Supervisor:
    """Sees that each unit gets one result, whatever happens to its workers."""

    def __init__(
        self, inputs: dict[str, Content], failed: set[CellOnDevice], station: Station
    ) -> None:
        self.inputs = inputs
        self.failed = failed
        self._spares = station.spares
        self._learnt = station.learnt

    def measure(self, units: list[Unit], is_second_try: bool = False) -> Iterator[Entry]:
        """The units can share a shift."""
        pending = deque(units)
        while pending:
            shift = Shift(pending, Crew(self.inputs, self._learnt, self._spares), self._learnt)
            try:
                yield from shift.run()
            except WorkerLost as loss:
                yield Discard()
                yield from self._investigate(shift.account, loss, is_second_try)
            else:
                yield self._commit(shift.account.answered)

    def _commit(self, answered: list[tuple[Unit, Reply]]) -> Commit:
        self._learnt.checked.update(unit.key for unit, _ in answered)
        self.failed.update(unit.key for unit, reply in answered if reply.status != "ok")
        return Commit()

    def _investigate(
        self, account: Account, loss: WorkerLost, is_second_try: bool
    ) -> Iterator[Entry]:
        suspect, verdict, others = account.suspicion(loss)
        may_be_chance = loss.is_from_outside and not is_second_try
        if verdict.is_overrun or not (others or may_be_chance):
            yield suspect.result(verdict)
            yield self._commit([(suspect, verdict)])
        else:
            yield from self.measure([suspect], is_second_try=True)
        if suspect.key in self.failed:
            yield from self.measure(others)
        else:
            yield from self._try_each_alone(others, loss)

    def _try_each_alone(self, units: list[Unit], loss: WorkerLost) -> Iterator[Entry]:
        for unit in units:
            yield from self.measure([unit])
        if not any(unit.key in self.failed for unit in units):
            cause = str(loss).splitlines()[0].removesuffix(". Its last output:")
            yield Note(f"a worker was lost ({cause}); each of its cells then passed alone")
