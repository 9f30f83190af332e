"""The changes that `advise` can make to a cell, and the ways that they add up to."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from runner import backends
from runner.analysis.overrides import override
from runner.runs.store.settings import column_name
from runner.strategies import STRATEGIES
from runner.strategies.base import Strategy, Submitting


class Aspect(IntEnum):
    """A way has at most one change to each. Each can be made once those above it are."""

    API = auto()
    ALLOCATION = auto()
    HOST = auto()
    PLACEMENT = auto()
    ACCESS = auto()
    DISPATCH = auto()
    EARLINESS = auto()
    SYNC = auto()
    LOOKS = auto()


class Overhead(Enum):
    """What a change can save."""

    TRANSFERS = auto()
    LAUNCHING = auto()
    WAITING = auto()  # for the host
    LAST_WAIT = auto()  # the one that ends a sample
    KERNELS = auto()


@dataclass(frozen=True)
class Change:
    """One thing that a program can do otherwise."""

    aspect: Aspect
    settings: tuple[tuple[str, object], ...]  # keys and values; the last says most
    saves: frozenset[Overhead]

    @property
    def strategy(self) -> Strategy | None:
        return STRATEGIES.get(str(dict(self.settings).get("dispatch")))

    @property
    def word(self) -> str:
        """The override that names it."""
        key, value = self.settings[-1]
        return override(column_name(key), value)


def _change(aspect: Aspect, settings: dict[str, object], *saves: Overhead) -> Change:
    return Change(aspect, tuple(settings.items()), frozenset(saves))


_OF_ACCESS = Overhead.TRANSFERS, Overhead.WAITING  # a read that the host waits for gains too
_OF_SYNC = Overhead.WAITING, Overhead.LAST_WAIT
APIS = {
    name: _change(Aspect.API, {"backend": name}, *Overhead)
    for name in backends.NAMES
    if backends.runs_kernels(name)
}
CONTROL = _change(Aspect.HOST, {"control": "device"}, Overhead.WAITING)
FEWER_WAITS = _change(Aspect.HOST, {"waits": "needed"}, Overhead.WAITING)
ON_THE_DEVICE = _change(Aspect.PLACEMENT, {"memory": "device"}, *Overhead)
ONCE = _change(Aspect.ALLOCATION, {"allocate": "once"}, Overhead.WAITING)
POOL = _change(Aspect.ALLOCATION, {"memory": "pool"}, Overhead.WAITING)
PINNED = _change(Aspect.ACCESS, {"access": "copy", "host_memory": "pinned"}, *_OF_ACCESS)
DIRECT = _change(Aspect.ACCESS, {"memory": "coherent", "access": "direct"}, *_OF_ACCESS)
MAPPED = _change(Aspect.ACCESS, {"memory": "host", "access": "map"}, Overhead.TRANSFERS)
DISPATCHES = [_change(Aspect.DISPATCH, {"dispatch": n}, Overhead.LAUNCHING) for n in STRATEGIES]
UPDATES = [
    _change(Aspect.DISPATCH, {"dispatch": name, "recording": "update"}, Overhead.LAUNCHING)
    for name, strategy in STRATEGIES.items()
    if strategy.records
]
EARLY = _change(Aspect.EARLINESS, {"early_launch": True}, Overhead.LAUNCHING)
CHANGES = (
    *APIS.values(),
    *(CONTROL, FEWER_WAITS, ON_THE_DEVICE, ONCE, POOL, PINNED, DIRECT, MAPPED),
    *(*DISPATCHES, *UPDATES, EARLY),
    *(_change(Aspect.SYNC, {"sync.name": name}, *_OF_SYNC) for name in ("spin", "poll", "finish")),
    _change(Aspect.SYNC, {"sync.name": "flush"}, Overhead.LAUNCHING),
    *(_change(Aspect.LOOKS, {"look_every": passes}, Overhead.WAITING) for passes in (64, 4)),
)


@dataclass(frozen=True)
class Way:
    """The changes to the work as it is written, in the order of their aspects."""

    changes: tuple[Change, ...] = ()

    def to(self, aspect: Aspect) -> Change | None:
        return next((change for change in self.changes if change.aspect == aspect), None)

    def plus(self, *changes: Change | None) -> "Way":
        """Each takes the place of any other to its aspect."""
        by_aspect = {change.aspect: change for change in (*self.changes, *changes) if change}
        return Way(tuple(by_aspect[aspect] for aspect in sorted(by_aspect)))

    def varied(self, change: Change) -> "Way":
        """With it, and without those that it rules out."""
        way = self.plus(change)
        if not way.joins:
            return way
        if change in way.wrapping:
            return way.without(Aspect.DISPATCH)
        return way.without(*(other.aspect for other in way.wrapping))

    def without(self, *aspects: Aspect) -> "Way":
        return Way(tuple(change for change in self.changes if change.aspect not in aspects))

    def extends(self, other: "Way") -> bool:
        """Whether it goes through the same API, and has all of the other's changes."""
        return self.api == other.api and set(other.changes) <= set(self.changes)

    def beginnings(self) -> list["Way"]:
        """The ways that lead up to it, one change at a time, and then itself."""
        return [Way(self.changes[:count]) for count in range(1, len(self.changes) + 1)]

    @property
    def api(self) -> Change | None:
        """None stands for the user's own."""
        return self.to(Aspect.API)

    @property
    def strategy(self) -> Strategy | None:
        """None stands for the user's own."""
        dispatch = self.to(Aspect.DISPATCH)
        return dispatch.strategy if dispatch else None

    @property
    def records(self) -> bool:
        return bool(self.strategy and self.strategy.records)

    @property
    def joins(self) -> bool:
        """Whether its strategy makes one kernel of many."""
        return bool(self.strategy) and not isinstance(self.strategy, Submitting)

    @property
    def wrapping(self) -> list[Change]:
        """Its changes that wrap each launch, so that no strategy can join those."""
        return [change for change in self.changes if change in (CONTROL, EARLY)]

    @property
    def words(self) -> str:
        return " ".join(change.word for change in self.changes)

    @property
    def settings(self) -> dict[str, object]:
        return {key: value for change in self.changes for key, value in change.settings}


@dataclass(frozen=True)
class Probe:
    """A cell that `advise` can measure: a way to do the whole work, or one of its parts."""

    way: Way = Way()
    part: str = "whole"  # a value of that key
    is_profiled: bool = False

    @property
    def is_whole(self) -> bool:
        return self.part == "whole"

    @property
    def settings(self) -> dict[str, object]:
        return self.way.settings | {"part": self.part, "queue.profiling": self.is_profiled}


def replay(way: Way, is_profiled: bool = False) -> Probe:
    """The way's commands back to back, with nothing left for the host to do."""
    return Probe(way.without(Aspect.ALLOCATION, Aspect.HOST, Aspect.LOOKS), "commands", is_profiled)


def round_trip(way: Way) -> Probe:
    """One empty launch through the way's API. That of a recording takes another time."""
    recordings = (c for c in DISPATCHES if c.strategy is way.strategy and way.records)
    return Probe(Way().plus(way.api, *recordings), "round_trip")


WRITTEN, REPLAY, STAMPED = Probe(), replay(Way()), replay(Way(), is_profiled=True)
TRANSFERS = Probe(part="transfers")
STAMPED_ROUND_TRIP = Probe(part="round_trip", is_profiled=True)
