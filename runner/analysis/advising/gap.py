"""What stands between a way and the floor."""

from typing import NamedTuple

from runner.analysis.advising.diagnosis import Diagnosis
from runner.analysis.advising.evidence import Evidence
from runner.analysis.advising.ways import CONTROL, ONCE, Aspect, Change, Probe, Way, replay
from runner.analysis.advising.work import Work
from runner.analysis.wording import listed

WORTH_NAMING = 0.1  # of the gap


class Cause(NamedTuple):
    """One share of the gap."""

    text: str
    us: float
    remedies: tuple[Change, ...] = ()  # which the way lacks


def causes_of(diagnosis: Diagnosis, way: Way, gap_us: float) -> list[Cause]:
    """The largest first."""
    work, figures = diagnosis.evidence.work, diagnosis.figures
    trip_us, waiting_us = min(diagnosis.round_trip_us(way), gap_us), 0.0
    if work.has_hosts_part:
        if not (shares := _waiting_shares(diagnosis, way)):
            return [Cause("launching and waiting for the host", gap_us, (CONTROL,))]
        waiting_us = min(max(0, *shares) * figures[Probe(way)].us, gap_us - trip_us)
    causes = [
        _waiting(work, way, waiting_us),
        _launching(diagnosis, way, gap_us - waiting_us - trip_us),
        Cause("one trip to the device and back", trip_us),
    ]
    named = (cause for cause in causes if cause.us >= WORTH_NAMING * gap_us)
    return sorted(named, key=lambda cause: -cause.us)


def _waiting_shares(diagnosis: Diagnosis, way: Way) -> list[float]:
    """What this way waits, and what is still waited with more changes, as shares of its time.

    A replay's reads to pageable memory wait too. Only a way with other memory shows those waits.
    """
    shares: dict[Way, float] = {}
    # Where the finalists give a way's share, that replaces the search's.
    for figures in (diagnosis.evidence.searched, diagnosis.figures):
        if not (own := figures.get(Probe(way))):
            continue
        for probe in (probe for probe in figures if probe.is_whole and probe.way.extends(way)):
            if commands := figures.get(diagnosis.evidence.work.plain(replay(probe.way))):
                shares[probe.way] = (min(figures[probe].us, own.us) - commands.us) / own.us
    return list(shares.values()) if way in shares else []


def _waiting(work: Work, way: Way, us: float) -> Cause:
    if work.config_for(way).control == "device":
        return Cause("steering the loop on the device", us)
    saved = "alloc" if ONCE in way.changes else None
    own = [f"`{verb}`" for verb in work.hosts_own_steps if verb != saved]
    text = "waiting for the host" + (f", with its {listed(own)} steps" if own else "")
    return Cause(text, us, (CONTROL,))


def _launching(diagnosis: Diagnosis, way: Way, us: float) -> Cause:
    assert diagnosis.floor
    manner = diagnosis.floor.commands.way
    lacking = manner.without(*(change.aspect for change in way.changes))
    if manner.joins and not way.joins:
        lacking = lacking.plus(manner.to(Aspect.DISPATCH))
    text = "slower launches or transfers than the floor's"
    text += f", for lack of {lacking.words}" if lacking.changes else ""
    if lacking.joins and way.wrapping:
        text += f", which {way.wrapping[0].word} rules out"
    return Cause(text, us, lacking.changes)


def obstacle_to(evidence: Evidence, cause: Cause) -> str | None:
    """Why a remedy cannot be had, if every way with it was refused."""
    for remedy in cause.remedies:
        ways = [probe for probe in evidence.tried if probe.is_whole]
        ways.sort(key=lambda probe: len(probe.way.changes))  # whose refusal is of the remedy itself
        rows = [evidence.tried[probe] for probe in ways if remedy in probe.way.changes]
        if rows and all(row.status == "unsupported" for row in rows):
            return str(rows[0].reason).splitlines()[0]
    return None
