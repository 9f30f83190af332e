"""What a host keeps from one job to the next, so that a run can grow in many small ones."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.measuring.host.devices import Listings
from runner.measuring.host.learnt import Learnt
from runner.measuring.host.spares import Spares
from runner.measuring.host.trials import TrialRunner
from runner.settings.inputs.files import StoredFiles


@dataclass(frozen=True)
class Station:
    """It lasts for one command on this machine, and for one job on a lab host."""

    learnt: Learnt
    spares: Spares
    expects_more: bool  # whether other jobs may follow
    listings: Listings = field(default_factory=dict)


@contextlib.contextmanager
def open_station(inputs: StoredFiles, expects_more: bool = False) -> Iterator[Station]:
    with (
        tempfile.TemporaryDirectory(prefix="launchlab-") as simulations,
        contextlib.closing(Spares()) as spares,
    ):
        yield Station(Learnt(TrialRunner(inputs, simulations), simulations), spares, expects_more)
