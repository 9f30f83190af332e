"""The sentences of the answer."""

from collections.abc import Iterator

from runner import backends
from runner.analysis.advice import export_command, meaning_of, overrides_of, work_named
from runner.analysis.advising.diagnosis import Floor
from runner.analysis.advising.finalists import CLEARLY_BETTER
from runner.analysis.advising.gap import causes_of, obstacle_to
from runner.analysis.advising.outcome import Outcome, Pick, Stride
from runner.analysis.advising.parts_table import as_precise_as, parts_of
from runner.analysis.advising.search import PARTS_STAGE, Search
from runner.analysis.advising.ways import WRITTEN, Aspect, Change, Way
from runner.analysis.contrasts import cost, shown, verification
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import ADVISED
from runner.analysis.rows import MeasuredRow
from runner.analysis.wording import api_of, departure, listed

LITTLE_TO_GAIN, NEAR_ENOUGH = 1.1, 1.25  # times the floor
SMALLEST_FLOOR, WORTH_A_RATIO = 0.02, 0.1  # as shares of the fastest sample
APART_FROM_THE_MEDIANS = 0.05  # for a gain, which then needs a word
MOST_UNTRIED = 3
BOUNDS = {"kernels": "its kernels", "transfers": "its transfers"}
CHECKED = {
    "yes": "It is verified.",
    "partly": "It gives the same results, which are partly verified.",
    "no": "It gives the same results, which no `expect` verifies.",
}


def _with(way: Way) -> str:
    return f" with {way.words}" if way.changes else ""


def _sample(row: MeasuredRow) -> str:
    """With its interval, which the summary gives for one launch of a batch."""
    launches = row.sample_median_us / row.median_us
    names = filter(row.has, ("median_us", "ci_low_us", "ci_high_us"))
    return cost(row.replaced(**{name: row.value(name) * launches for name in names}))


class Teller:
    """It explains each change once."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.diagnosis = outcome, outcome.diagnosis
        self.evidence, self.work = outcome.evidence, outcome.evidence.work
        self.written, self.floor = outcome.written, outcome.diagnosis.floor
        self._facts = {fact.key: fact.value for fact in self.evidence.results.provenance}
        self._rounds_wanted = int(self._facts["effort.rounds"])
        self._search = Search(self.evidence)
        self._wanted = self._search.wanted()  # by a stage for which there was no time
        self._explained: set[Change] = set()

    def answer(self) -> list[Finding]:
        floor = [self._floor(self.floor)] if self.floor else []
        return [
            self._bound(),
            *floor,
            *self._ways(),
            *self._gap(),
            *self._failed(),
            *self._untried(),
        ]

    def _us(self, us: float) -> str:
        return f"{as_precise_as(self.outcome.leading[self.outcome.best].us, us)} µs"

    @property
    def _has_little_to_gain(self) -> bool:
        is_near = self.floor and self.written.us <= LITTLE_TO_GAIN * self.floor.us
        return bool(is_near) and self.outcome.best == WRITTEN

    def _bound(self) -> Finding:
        row = self.written.row
        text = f"As written, {shown(work_named(row))} takes {_sample(row)}"
        if part := max(parts_of(self.diagnosis), key=lambda part: part.us, default=None):
            text += f", and is bound by {BOUNDS.get(part.name, part.name)}"
            text += f", most of all by {part.dearest}" if part.dearest else ""
        if self._has_little_to_gain:
            text += ". There is little to gain from driving it in another way"
            return Finding(Tag.LITTLE_TO_GAIN, f"{text}.", [row])
        return Finding(Tag.TIME_TAKEN, f"{text}.", [row], median_us=self.written.us)

    def _floor(self, floor: Floor) -> Finding:
        lowest = self.outcome.leading[self.outcome.best]
        if lowest.us < floor.us:
            text = f"The floor is at most {self._us(lowest.us)}, since the whole work ran in that. "
            text += f"Its estimate was {self._us(floor.us)}: {self._method(floor)}."
            return Finding(Tag.FLOOR, text, [lowest.row], us=lowest.us)
        is_visible = floor.us > SMALLEST_FLOOR * lowest.us
        size = self._us(floor.us) if is_visible else "next to nothing"
        text = f"The floor is {size}: {self._method(floor)}."
        return Finding(Tag.FLOOR, text, [self.diagnosis.figures[floor.commands].row], us=floor.us)

    def _method(self, floor: Floor) -> str:
        manner = _with(floor.commands.way)
        if not floor.commands.is_profiled:
            known = ", and with nothing left to the host" if self.work.has_hosts_part else ""
            return f"its commands back to back{manner}{known}, less one empty launch"
        kernels = f"its kernels by the device's clock{manner}"
        if not floor.transfers:
            return kernels
        transfers = f"its transfers alone{_with(floor.transfers.way)}"
        if self.work.may_overlap:
            return f"the longer of {kernels}, and {transfers}"
        return f"{kernels}, plus {transfers}"

    def _ways(self) -> Iterator[Finding]:
        if self._has_little_to_gain:
            return
        own, other = self.outcome.own, self.outcome.other
        has_tried = any(probe.is_whole and probe != WRITTEN for probe in self.evidence.tried)
        if own and (own.is_clear or own.gain.shown >= CLEARLY_BETTER):
            yield from self._advice(own) if own.is_clear else [self._doubt(own)]
        elif has_tried:
            text = f"Through {api_of(self.written.row)}, no other way is clearly faster."
            yield Finding(Tag.KEEP_WAY, text, [self.written.row])
        elif self.floor and not self._wanted:
            yield Finding(Tag.KEEP_WAY, "The search found no change that was worth trying.")
        if other:
            yield from self._advice(other) if other.is_clear else [self._doubt(other)]

    def _advice(self, pick: Pick) -> Iterator[Finding]:
        row, written = pick.figure.row, self.written.row
        in_order = [change.word for change in pick.probe.way.changes]
        implied = [word for word in overrides_of(row, written) if word not in in_order]
        is_apart = departure(pick.gain, written, row) > APART_FROM_THE_MEDIANS
        gain = f"{pick.gain} in the mean over rounds" if is_apart else pick.gain
        text = (
            f"Through {api_of(row)}, use {' '.join([*in_order, *implied])}. That takes "
            f"{_sample(row)}, a gain of {gain}. {CHECKED[verification(row)]}"
        )
        yield Finding(Tag.CHANGE_WAY, text, [written, row], ratio=pick.gain)
        for stride in pick.strides:
            yield Finding(Tag.SAVING, self._stride(stride), [row], saved_us=stride.saved_us)
        if row.strategy.enqueues_ahead and row.untimed_us:
            text = f"It needs {self._us(row.untimed_us)} between two requests, which are not timed."
            yield Finding(Tag.SAVING, text, [row], untimed_us=row.untimed_us)
        yield Finding(Tag.COMMAND, f"Its code: {export_command(self.evidence.results, row)}", [row])

    def _stride(self, stride: Stride) -> str:
        def told(change: Change) -> str:
            if change.aspect == Aspect.API:
                return f"go through {backends.SPECS[str(change.settings[0][1])].title}"
            meaning = None if change in self._explained else meaning_of(change.word)
            self._explained.add(change)
            return meaning or f"use {change.word}"

        return f"To save {self._us(stride.saved_us)}, {', and '.join(map(told, stride.changes))}."

    def _doubt(self, pick: Pick) -> Finding:
        row, gain = pick.figure.row, pick.gain
        doubt = "that may be chance" if gain.is_telling else gain.doubt
        text = (
            f"Through {api_of(row)}, no way is clearly faster. With {pick.probe.way.words} it "
            f"took {self._us(pick.figure.us)}, but {doubt}."
        )
        return Finding(Tag.UNSURE, text, [self.written.row, row], ratio=gain)

    def _gap(self) -> Iterator[Finding]:
        best = self.outcome.best
        taken = self.outcome.figures[best]
        if not self.floor or self._has_little_to_gain:
            return
        subject = "As written, it" if best == WRITTEN else "The best way"
        gap_us = taken.us - self.floor.us
        if gap_us <= 0:
            yield Finding(Tag.GAP_TO_FLOOR, f"{subject} is at the floor.", [taken.row], us=0)
            return
        text = f"{subject} is {self._us(gap_us)} above the floor"
        if self.floor.us > WORTH_A_RATIO * taken.us:
            text += f", or {taken.us / self.floor.us:.2f} times as long"
        if taken.us > NEAR_ENOUGH * self.floor.us:
            causes = causes_of(self.diagnosis, best.way, gap_us)
            text += f". That goes to {listed([f'{c.text} ({self._us(c.us)})' for c in causes])}"
            if obstacle := obstacle_to(self.evidence, causes[0]):
                text += f". In the way: {shown(obstacle)}"
        yield Finding(Tag.GAP_TO_FLOOR, f"{text}.", [taken.row], us=gap_us)

    def _failed(self) -> Iterator[Finding]:
        rows = {**self.evidence.tried, **self.evidence.finals}
        failed = {p: row for p, row in rows.items() if row.status not in ("ok", "unsupported")}
        if ways := [probe for probe in failed if probe.is_whole]:
            others = f", and {len(ways) - 1} more" if ways[1:] else ""
            text = (
                f"Dropped: {ways[0].way.words} ({failed[ways[0]].status}){others}. "
                "`launchlab report` has the reason."
            )
            yield Finding(Tag.WAY_FAILED, text, [failed[probe] for probe in ways])

    def _untried(self) -> Iterator[Finding]:
        lacks = []
        if self._search.stage == PARTS_STAGE:
            lacks.append("take it apart or try another way")
        elif not self._has_little_to_gain and (names := self._untried_changes()):
            lacks.append(f"try {listed(names)}")
        if self.written.row.rounds < self._rounds_wanted and not self._has_little_to_gain:
            lacks.append(f"take {self._rounds_wanted} rounds")
        if lacks:
            text = f"In {self._facts[ADVISED]} there was no time to {', or to '.join(lacks)}."
            yield Finding(Tag.UNTRIED, f"{text} Raise max_time_s for that.")

    def _untried_changes(self) -> list[str]:
        """What the next stage would have added to the best way so far."""
        ways = [probe.way for probe in self._wanted]
        made = {change for p in self.evidence.tried if p.is_whole for change in p.way.changes}
        names = list(dict.fromkeys(c.word for way in ways for c in way.changes if c not in made))
        if len(names) > MOST_UNTRIED:
            names[MOST_UNTRIED:] = [f"{len(names) - MOST_UNTRIED} more"]
        return names or (["some mixes of the changes"] if ways else [])
