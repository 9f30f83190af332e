"""Which of the host's times between calls get a `busy` step of their own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

# Shorter times are taken together, since a step between two launches keeps them out of one
# recording. After a wait the device is idle, so there it matters less where they stand.
OWN_STEP_NS, OWN_STEP_AFTER_A_WAIT_NS = 4000, 10_000


@dataclass(frozen=True)
class HostTime:
    """What the host spends before one step, in a pass."""

    ns: float
    follows_a_wait: bool

    @property
    def is_long(self) -> bool:
        return self.ns >= (OWN_STEP_AFTER_A_WAIT_NS if self.follows_a_wait else OWN_STEP_NS)


def gathered(in_a_row: Iterable[HostTime]) -> list[HostTime]:
    """A short one joins the last long one since a wait, where the device may still hide it."""
    times: list[HostTime] = []
    last_long = None
    for place, time in enumerate(in_a_row):
        times.append(time)
        if time.is_long:
            last_long = place
        elif time.follows_a_wait:
            last_long = None
        elif last_long is not None:
            times[last_long] = replace(times[last_long], ns=times[last_long].ns + time.ns)
            times[place] = replace(time, ns=0)
    return times
