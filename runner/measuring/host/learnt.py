"""What a host's workers have found out, and later ones need not find out again."""

from dataclasses import dataclass, field

from runner.measuring.host.trials import TrialRunner
from runner.measuring.host.units import Unit
from runner.measuring.records.jobs import CellOnDevice
from runner.measuring.records.requests import Handshake


@dataclass
class Learnt:
    """Passes from each shift to the next."""

    trials: TrialRunner
    simulations: str  # the folder in which workers keep the long ones
    # The cells whose kernels are known to take their arguments.
    checked: set[CellOnDevice] = field(default_factory=set)
    handshakes: dict[str, list[Handshake]] = field(default_factory=dict)  # by `Unit.driver`
    apart: set[CellOnDevice] = field(default_factory=set)  # those in whose turns something failed

    def takes_turns(self, unit: Unit) -> bool:
        return unit.key not in self.apart and unit.may_take_turns
