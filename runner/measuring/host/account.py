"""Where each unit of a shift stands, which tells whose fault the loss of a worker may be."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from runner.measuring.host.group import Group
from runner.measuring.host.process import WorkerLost
from runner.measuring.host.units import Unit
from runner.measuring.records.requests import Reply


class Suspicion(NamedTuple):
    """The unit that a lost worker had last."""

    suspect: Unit
    verdict: Reply  # its result, if it gets the blame
    others: list[Unit]  # those whose results were lost with it


@dataclass
class Account:
    """A unit is in hand, may then wait in the group for its turns, and is at last answered."""

    in_hand: Unit | None = None
    group: Group = field(default_factory=Group)
    answered: list[tuple[Unit, Reply]] = field(default_factory=list)  # without the measurements

    def note_answer(self, unit: Unit, reply: Reply) -> None:
        self.in_hand = None
        self.answered.append((unit, replace(reply, measurement=None)))

    def suspicion(self, loss: WorkerLost) -> Suspicion:
        others = [unit for unit, _ in self.answered]
        if self.in_hand:
            suspect, verdict = self.in_hand, loss.reply
        else:  # it was lost after its last reply, which may say more than its end does
            suspect, last_reply = others.pop(), self.answered[-1][1]
            verdict = last_reply if last_reply.is_tainted else loss.reply
        others += [unit for unit in self.group.units if unit is not suspect]
        return Suspicion(suspect, verdict, others)
