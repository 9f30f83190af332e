"""Which probes of the search are measured afresh."""

from collections.abc import Iterator

from runner.analysis.advising.diagnosis import Diagnosis
from runner.analysis.advising.evidence import Evidence, Figures
from runner.analysis.advising.search import CONTENDING, PARTS, merit, ranked
from runner.analysis.advising.ways import TRANSFERS, WRITTEN, Probe, replay, round_trip

CLEARLY_BETTER = 1.05  # for another API, which takes a port
MOST_RUNNERS_UP = 2


def winners(evidence: Evidence) -> list[Probe]:
    """The work as written, the best way through its API, and one through another that is better."""
    figures = evidence.searched
    own = ranked(figures, None)[0]
    return list(dict.fromkeys(filter(None, [WRITTEN, own, best_through_another_api(figures, own)])))


def contenders(evidence: Evidence, runners_up: int) -> list[Probe]:
    """The finalists that may yet be advised, after the work as written."""
    figures = evidence.leading
    own = ranked(figures, None)[0]
    probes = [WRITTEN]
    for best in filter(None, [own, best_through_another_api(figures, own)]):
        probes += [best, *_runners_up(figures, best)[:runners_up]]
    return list(dict.fromkeys(probes))


def _runners_up(figures: Figures, best: Probe) -> list[Probe]:
    """One that only adds changes, and was no faster for them, has lost."""
    us = figures[best].us
    return [
        probe
        for probe in ranked(figures, best.way.api)
        if figures[probe].us < (us if probe.way.extends(best.way) else CONTENDING * us)
    ]


def best_through_another_api(figures: Figures, rival: Probe) -> Probe | None:
    probes = (probe for probe in figures if probe.is_whole and probe.way.api)
    best = min(probes, key=lambda probe: merit(figures, probe), default=None)
    return best if best and CLEARLY_BETTER * figures[best].us <= figures[rival].us else None


def finalists(evidence: Evidence) -> list[Probe]:
    """The most needed first."""
    figures, bests = evidence.searched, winners(evidence)
    probes = [*bests, *PARTS, *_of_the_floor(evidence, bests)]
    probes += [Probe(way) for best in bests for way in best.way.beginnings()]
    probes += [round_trip(best.way) for best in bests]
    if evidence.work.has_hosts_part:  # to tell the waiting that is left from the rest
        probes += [replay(best.way) for best in bests]
    for best in {best.way.api: best for best in bests}.values():
        probes += _runners_up(figures, best)[:MOST_RUNNERS_UP]
    failed = evidence.tried.keys() - figures.keys()
    return [p for p in dict.fromkeys(map(evidence.work.plain, probes)) if p not in failed]


def _of_the_floor(evidence: Evidence, bests: list[Probe]) -> Iterator[Probe]:
    """Another API takes a worker in each round, which only a clearly lower floor is worth."""
    figures, apis = evidence.searched, {best.way.api for best in bests}
    floor = Diagnosis(evidence, {p: f for p, f in figures.items() if p.way.api in apis}).floor
    lowest = Diagnosis(evidence, figures).floor
    if lowest and (not floor or CONTENDING * lowest.us < floor.us):
        floor = lowest
    if floor:
        yield from (floor.commands, round_trip(floor.commands.way))
        yield from figures.keys() & {floor.transfers_inside}
    yield from ranked(figures, None, TRANSFERS.part)[:1]
