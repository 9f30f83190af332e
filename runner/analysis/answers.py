"""The question that a run asks, and the few sentences that answer it.

The question is read from what was measured and what varies, never from an experiment's name. So a
copy of a study, or the same sweep typed by hand, gets the same answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from runner.analysis import (
    advice,
    allocations,
    apis,
    cliffs,
    commands,
    effects,
    overlap,
    phases,
    places,
    rivals,
    sizes,
    studies,
    transfers,
)
from runner.analysis.contrasts import MANY_SETTINGS, PLACE, cost, fastest, shown, varying
from runner.analysis.finding import Finding, Tag
from runner.analysis.ranking import winners
from runner.analysis.results import by_protocol
from runner.analysis.rows import MeasuredRow
from runner.analysis.wording import Narrator
from runner.protocols.base import View

MOST_SENTENCES = 4  # so that an answer fits a screen
MOST_CLIFFS = 3


@dataclass(frozen=True)
class Answer:
    """What one question comes to."""

    sentences: list[Finding]
    rows: list[MeasuredRow]  # the cells that it is about
    leaves_ranking: bool = False  # whether naming the fastest of them would add something
    leaves_contrasts: bool = True  # likewise, what single settings cost among them


def _swept(narrator: Narrator) -> set[str]:
    is_whole = len(narrator.rows) == len(narrator.results.ok)
    return set(narrator.names if is_whole else varying(narrator.results, narrator.rows))


def _cliffs(narrator: Narrator) -> Answer:
    """It settles no cell, so the run's own question is answered as well."""
    return Answer(list(islice(cliffs.cliffs(narrator), MOST_CLIFFS)), [])


def _two_copies(narrator: Narrator) -> Answer:
    return Answer(list(islice(commands.two_copies(narrator), MOST_SENTENCES)), [])


def _allocations(narrator: Narrator) -> Answer:
    return Answer(list(islice(allocations.allocations(narrator), MOST_SENTENCES)), [])


def _best_way(narrator: Narrator) -> Answer:
    choices = advice.choices(narrator.results)
    rows = [row for choice in choices for row in choice.rows]
    # In a survey of every way, the widest contrasts are among ways that nobody should use.
    is_survey = len(varying(narrator.results, rows)) > MANY_SETTINGS
    sentences = list(advice.best_ways(narrator.results, choices))
    return Answer(sentences, rows, leaves_contrasts=not is_survey)


def _round_trip(narrator: Narrator) -> Answer:
    ping_pongs = studies.ping_pongs(narrator.results)
    rows = [row for study in ping_pongs for row in study.rows]
    return Answer(list(phases.round_trips(narrator, ping_pongs)), rows)


def _overlap(narrator: Narrator) -> Answer:
    has_more = bool(_swept(narrator) - {"queue", "queue_count"})
    sentences = list(overlap.verdict(narrator))
    return Answer(sentences, overlap.stamped(narrator), leaves_contrasts=has_more)


def _start_up(narrator: Narrator) -> Answer:
    rows = narrator.suiting(View.START_UP)
    return Answer(list(phases.start_up(narrator)), rows, leaves_ranking=len(rows) > MOST_SENTENCES)


def _map_or_copy(narrator: Narrator) -> Answer:
    return Answer(list(transfers.map_or_copy(narrator)), narrator.suiting(View.BYTES))


def _submission(narrator: Narrator) -> Answer:
    """Plain launches, submitted in several ways, with profiled ones to explain them."""
    launches = narrator.about(narrator.suiting(View.BATCHES))
    swept = _swept(launches)
    if "queue_profiling" not in swept or not swept & {"sync", "batch", "idle_us"}:
        return Answer([], [])
    sentences = [*phases.timeline(launches), *phases.batching(launches)]
    sentences += islice(effects.pauses(launches), 1)
    return Answer(sentences, launches.rows, leaves_ranking=True)


def _devices(narrator: Narrator) -> Answer:
    if not (_swept(narrator) & set(PLACE) or any(row.is_baseline for row in narrator.rows)):
        return Answer([], [])
    sentences = [*places.fastest_device(narrator), *islice(sizes.break_even(narrator), 1)]
    sentences += islice(sizes.too_small(narrator), 1 if sentences else 0)
    return Answer(sentences, narrator.rows, leaves_ranking="kernel_items" not in narrator.names)


def _apis(narrator: Narrator) -> Answer:
    return Answer(list(apis.same_kernel(narrator)), narrator.rows, len(_swept(narrator)) > 1)


def _cost_of_a_setting(narrator: Narrator) -> Answer:
    swept = _swept(narrator)
    is_asked = all(map(effects.has_own_sentence, swept))
    sentences = list(effects.costs_of_settings(narrator)) if is_asked else []
    return Answer(sentences, narrator.rows, leaves_ranking=len(narrator.rows) > 2)


def _fastest(narrator: Narrator) -> Answer:
    sentences = list(winners(narrator))
    if sentences and "kernel" in _swept(narrator):  # for variants of a kernel, size comes first
        sentences[:0] = islice(sizes.too_small(narrator), 1)
    return Answer([*sentences, *phases.batching(narrator)] if sentences else [], narrator.rows)


def _times(narrator: Narrator) -> Iterator[Finding]:
    for rows in by_protocol(narrator.rows):
        quick, slow = fastest(rows), max(rows, key=lambda row: row.median_us)
        works = {advice.work_named(row) for row in rows} - {quick.protocol}
        subject = f"A {quick.presentation.unit or 'sample'}"
        subject += f" of {shown(works.pop())}" if len(works) == 1 else ""
        if quick is slow:
            text = f"{subject} takes {cost(quick)}{narrator.at(quick)}."
            yield Finding(Tag.TIME_TAKEN, text, [quick], median_us=quick.median_us)
        else:
            text = (
                f"{subject} takes from {cost(quick)}{narrator.at(quick)} to {cost(slow)}"
                f"{narrator.at(slow)}."
            )
            if not rivals.unranked(narrator.about(rows)):  # which would say more
                text += " The cells do different work, so they are not ranked."
            span = {"least_us": quick.median_us, "most_us": slow.median_us}
            yield Finding(Tag.TIME_TAKEN, text, [quick, slow], **span)


def _time_taken(narrator: Narrator) -> Answer:
    """With nothing to choose between: how long it takes, and where that goes if it is known."""
    kinds = sizes.too_small, phases.timeline, commands.where_the_time_goes
    reasons = (reason for kind in kinds for reason in islice(kind(narrator), 1))
    sentences = [*_times(narrator), *reasons]
    loops = narrator.suiting(View.COMMANDS)
    if loops and not any(row.queue_profiling for row in loops):
        hint = "To see where that time goes, add queue.profiling=true."
        sentences[-1] = sentences[-1].followed_by(hint)
    return Answer(sentences, narrator.rows)


# Each takes the cells that those before it have left, so the more specific come first.
QUESTIONS: tuple[Callable[[Narrator], Answer], ...] = (
    *(_cliffs, _two_copies, _allocations, _best_way, _round_trip, _overlap, _start_up),
    *(_map_or_copy, _submission, _devices, _apis, _cost_of_a_setting, _fastest, _time_taken),
)


def answers(narrator: Narrator) -> list[Answer]:
    """One round supports none."""
    left, answered = [row for row in narrator.rows if row.rounds > 1], []
    reasons = rivals.unranked(narrator.about(left))
    for question in QUESTIONS:
        if left and (answer := question(narrator.about(left))).sentences:
            answered.append(answer)
            settled = set(answer.rows)
            left = [row for row in left if row not in settled]
    return [*answered, Answer(reasons, [])] if reasons else answered
