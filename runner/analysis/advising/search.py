"""Which probes to measure next. It follows from a run's results alone, so a run can be resumed.

The first stages time parts of the work, which need no checks and so cost little. They show what
could matter, and the first whole ways combine just that. Later stages vary the best way so far.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator

from runner.analysis.advising import ways
from runner.analysis.advising.diagnosis import Diagnosis
from runner.analysis.advising.evidence import Evidence, Figures
from runner.analysis.advising.ways import Aspect, Change, Probe, Way, replay, round_trip

PARTS_STAGE, FLOOR_STAGE, MOST_STAGES = 1, 2, 7  # stage 0 has the work as it is written
PARTS = ways.REPLAY, ways.STAMPED, ways.TRANSFERS, round_trip(Way()), ways.STAMPED_ROUND_TRIP
WORTH_TRYING = 0.03  # of a sample: the least that a change must be able to save
WORTH_A_CHANGE = 1.015  # how much faster a way must be for each change that it has
NEAR_THE_FLOOR, CONTENDING, CLEAR_LOSS = 1.05, 1.1, 1.15
MOST_FIRST_MANNERS = 3


def merit(figures: Figures, probe: Probe) -> float:
    """Lower is better."""
    return figures[probe].us * WORTH_A_CHANGE ** len(probe.way.changes)


def ranked(figures: Figures, api: Change | None, part: str = "whole") -> list[Probe]:
    probes = (p for p in figures if (p.way.api, p.part, p.is_profiled) == (api, part, False))
    return sorted(probes, key=functools.partial(merit, figures))


def _is_for_requests(change: Change) -> bool:
    """To enqueue ahead saves nothing, unless there is a request to wait for."""
    strategy = change.strategy
    return change.aspect == Aspect.ACCESS or bool(strategy and strategy.enqueues_ahead)


class Search:
    """For a run whose first stage has measured the work as it is written."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.work, self.figures = evidence, evidence.work, evidence.searched
        self.diagnosis = Diagnosis(evidence, self.figures)
        self.stage = len(evidence.stages)  # the next one

    def wanted(self) -> list[Probe]:
        """For the next stage, the most promising first."""
        if self.stage == PARTS_STAGE:
            others = (Way((api,)) for api in self.work.other_apis)
            return [*PARTS, *(p for way in others for p in (replay(way), round_trip(way)))]
        if self.stage == FLOOR_STAGE and (probes := self.for_the_floor()):
            return probes
        if self.stage >= MOST_STAGES or self._is_near_the_floor(ways.WRITTEN):
            return []
        apis = sorted(self._promising_apis(), key=self._best_us)
        by_api = (self._new(map(Probe, self._ways_through(api))) for api in apis)
        return [probe for probes in itertools.zip_longest(*by_api) for probe in probes if probe]

    def anchors(self, probes: Iterable[Probe]) -> list[Probe]:
        """What to measure again beside them, so that they can be compared with earlier stages."""
        if self.stage == FLOOR_STAGE and ways.REPLAY in self.figures:
            return [ways.REPLAY]
        apis = dict.fromkeys(probe.way.api for probe in probes)
        return [best for api in apis for best in ranked(self.figures, api)[:1]] or [ways.WRITTEN]

    def _new(self, probes: Iterable[Probe]) -> list[Probe]:
        plain = dict.fromkeys(map(self.work.plain, probes))
        return [p for p in plain if p not in self.evidence.tried and self.work.allows(p.way)]

    def _is_near_the_floor(self, probe: Probe) -> bool:
        floor = self.diagnosis.floor
        return floor is not None and self.figures[probe].us <= NEAR_THE_FLOOR * floor.us

    @property
    def _floor_us(self) -> float:
        return self.diagnosis.floor.us if self.diagnosis.floor else self.diagnosis.written_us

    @property
    def _moves_data(self) -> bool:
        return ways.TRANSFERS in self.figures

    def _worthwhile(self, changes: Iterable[Change], sample_us: float) -> list[Change]:
        return [
            change
            for change in changes
            if self.work.has_use_for(change)
            and (self._moves_data or not _is_for_requests(change))
            and self._most_to_save_us(change) >= WORTH_TRYING * sample_us
        ]

    def _most_to_save_us(self, change: Change, way: Way = ways.WRITTEN.way) -> float:
        """Of what that way's own changes have left."""
        if change.aspect == Aspect.SYNC and ways.CONTROL in way.changes:
            return self.diagnosis.round_trip_us(way)  # only the last wait is left
        us = sum(map(self.diagnosis.most_to_save_us, change.saves))
        if change.aspect == Aspect.LOOKS:  # the host waits once for each batch of passes
            return us / self.work.config_for(way).look_every
        return us

    def for_the_floor(self) -> list[Probe]:
        """Transfers and replays in each manner that could be faster, and is yet to be tried."""
        sample_us = self._floor_us
        accesses = self._worthwhile([ways.PINNED, ways.DIRECT, ways.MAPPED], sample_us)
        starts = [Way().plus(access) for access in accesses] or [Way()]
        # One that works in place takes work out of the sample, and so bounds no other.
        inside = (c for c in ways.DISPATCHES if c.strategy and not c.strategy.works_in_place)
        dispatches = self._worthwhile(inside, sample_us)
        early = self._worthwhile([ways.EARLY], sample_us)
        manners = [starts[0].plus(dispatch) for dispatch in (None, *dispatches)]
        manners += [way.plus(*early) for way in manners if not way.joins]
        manners += starts[1:]
        manners.append(starts[0].plus(ways.ON_THE_DEVICE))
        limit_us = CLEAR_LOSS * (self._least_replay_us(None) or math.inf)
        others = {api: self._least_replay_us(api) for api in self.work.other_apis}
        apis = [None, *(api for api, us in others.items() if us and us <= limit_us)]
        alone = [Probe(start, ways.TRANSFERS.part) for start in starts if self._moves_data]
        replays = [replay(manner.plus(api)) for manner in manners for api in apis]
        trips = [round_trip(probe.way) for probe in replays if probe.way.records]
        joined = (Way().plus(way.to(Aspect.DISPATCH)) for way in manners if way.joins)
        stamped = [replay(way, is_profiled=True) for way in joined]
        return self._new([*alone[:1], *replays, *trips, *alone[1:], *stamped])

    def _replays(self, api: Change | None) -> list[Probe]:
        """The best first. One kernel for all cannot stand for a loop that the host steers."""
        replays = ranked(self.figures, api, ways.REPLAY.part)
        return [probe for probe in replays if not (probe.way.joins and self.work.is_steered)]

    def _least_replay_us(self, api: Change | None) -> float | None:
        return min((self.figures[probe].us for probe in self._replays(api)), default=None)

    def _best_us(self, api: Change | None) -> float:
        return next((self.figures[probe].us for probe in ranked(self.figures, api)), math.inf)

    def _promising_apis(self) -> Iterator[Change | None]:
        yield None
        own_us = self._best_us(None)
        for api in self.work.other_apis:
            if ranked(self.figures, api):
                is_promising = self._best_us(api) < CONTENDING * own_us
            elif replay_us := self._least_replay_us(api):
                trips_us = [self.diagnosis.round_trip_us(way) for way in (Way((api,)), Way())]
                waits_less = self.work.has_hosts_part and CONTENDING * trips_us[0] < trips_us[1]
                limit_us = (1 - WORTH_TRYING) * (self._least_replay_us(None) or own_us)
                is_promising = waits_less or replay_us < limit_us
            else:
                is_promising = False
            if is_promising:
                yield api

    def _ways_through(self, api: Change | None) -> Iterable[Way]:
        if not set(ranked(self.figures, api)) - {ways.WRITTEN}:
            # If all of them were refused, that was most likely for their change to the host's part.
            for host in (*self._worthwhile([ways.CONTROL, ways.FEWER_WAITS], self._floor_us), None):
                if first := self._new(map(Probe, self._first_ways(api, host))):
                    return [probe.way for probe in first]
        if not (best := ranked(self.figures, api)[:1]):
            return [Way().plus(api)]
        return [] if self._is_near_the_floor(best[0]) else self._around(best[0])

    def _first_ways(self, api: Change | None, host: Change | None) -> Iterator[Way]:
        """To vary one change at a time would miss those that work only together."""
        if not (least_us := self._least_replay_us(api)):
            return
        replays = self._replays(api)
        near = [probe.way for probe in replays if self.figures[probe].us <= CLEAR_LOSS * least_us]
        # The host's part may forbid a recording or a wrapper that a replay allows.
        safer = replays[0].way.without(Aspect.EARLINESS)
        manners = *near[:MOST_FIRST_MANNERS], safer, safer.without(Aspect.DISPATCH)
        once = self._worthwhile([ways.ONCE], self._floor_us)
        best, *others = (way.plus(host, *once) for way in manners)
        yield best
        if (fastest := ranked(self.figures, api, ways.REPLAY.part)[0]) not in replays:
            yield fastest.way.plus(*once)  # it joins what lies between the host's turns
        if best.to(Aspect.DISPATCH) and not self.work.is_steered:
            staying = (c for c in ways.DISPATCHES if c.strategy and c.strategy.stays)
            yield from (self._completed(Way().plus(api, change)) for change in staying)
        yield from others

    def _around(self, best: Probe) -> Iterator[Way]:
        api, us = best.way.api, self.figures[best].us
        changes = (change for change in ways.CHANGES if self._may_improve(change, best.way))
        to_save_us = {c: self._most_to_save_us(c, best.way) for c in self._worthwhile(changes, us)}
        for change in sorted(to_save_us, key=lambda change: -to_save_us[change]):
            if to_save_us[change] < WORTH_TRYING * us:
                break
            way = self._completed(best.way.varied(change))
            if not any(self._has_lost(c, way) for c in way.changes if c not in best.way.changes):
                yield way
        for change in (change for change in best.way.changes if change != api):
            yield self._completed(best.way.without(change.aspect))

    def _may_improve(self, change: Change, way: Way) -> bool:
        """One that the work is written with would only undo another, which is tried last."""
        if change in ways.UPDATES:  # which add work to a recording, and need an API that has those
            return not way.records and any(probe.way.records for probe in self._replays(way.api))
        return change.aspect != Aspect.API and not self.work.is_written_with(change)

    def _completed(self, way: Way) -> Way:
        """With the access that its other changes need."""
        return way.plus(ways.DIRECT) if self._moves_data and self.work.is_in_place(way) else way

    def _has_lost(self, change: Change, way: Way) -> bool:
        """Whether it has gained nothing in any like way, or else clearly lost in each replay."""
        for part, limit in (("whole", 1 / WORTH_A_CHANGE), (ways.REPLAY.part, CLEAR_LOSS)):
            if effects := list(self._effects(change, way, part)):
                return min(effects) > limit
        return False

    def _effects(self, change: Change, way: Way, part: str) -> Iterator[float]:
        """Each time with it, over the best time that differs only in its aspect."""
        others = [p for p in ranked(self.figures, way.api, part) if change not in p.way.changes]
        for probe in self.evidence.tried:
            if probe != Probe(probe.way, part) or change not in probe.way.changes:
                continue
            if probe.is_whole and probe.way.strategy is not way.strategy:
                continue  # what slow launches hide may matter once those are gone
            if change.aspect == Aspect.ACCESS and not (probe.is_whole or probe in self.figures):
                continue  # it may need the very waits that a replay lacks
            rest = probe.way.without(change.aspect)
            if rival := next((p for p in others if p.way.without(change.aspect) == rest), None):
                us = self.figures[probe].us if probe in self.figures else math.inf
                yield us / self.figures[rival].us
