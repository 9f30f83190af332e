"""Plain sentences about a run: its answer, and then whatever adds to that."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from runner.analysis import apis, commands, effects, overlap, phases, sizes
from runner.analysis.answers import MOST_SENTENCES, Answer, answers
from runner.analysis.finding import Finding
from runner.analysis.ranking import winners
from runner.analysis.results import Results
from runner.analysis.wording import Narrator

MOST_OF_A_KIND = 3
KINDS: Iterable[Callable[[Narrator], Iterator[Finding]]] = (
    *(apis.same_kernel, phases.timeline, overlap.pairs, sizes.break_even, sizes.too_small),
    *(phases.batching, commands.where_the_time_goes, commands.copy_overlaps, commands.trends),
)


class Findings(NamedTuple):
    """Each sentence is made only where the data supports it."""

    answer: list[Finding]
    further: list[Finding]


def _without(narrator: Narrator, settled: Iterable[Answer]) -> Narrator:
    covered = {row for answer in settled for row in answer.rows}
    return narrator.about([row for row in narrator.rows if row not in covered])


def answer_and_further(results: Results) -> Findings:
    narrator = Narrator(results)
    answered = answers(narrator)
    lead = [finding for answer in answered for finding in answer.sentences[:MOST_SENTENCES]]
    contrasted = _without(narrator, (answer for answer in answered if not answer.leaves_contrasts))
    unranked = _without(narrator, (answer for answer in answered if not answer.leaves_ranking))
    further = [
        *(finding for answer in answered for finding in answer.sentences[MOST_SENTENCES:]),
        *(finding for kind in KINDS for finding in islice(kind(contrasted), MOST_OF_A_KIND)),
        *winners(unranked),
        *effects.costs_of_settings(contrasted),
        *effects.widest_gap(contrasted),
    ]
    return Findings(lead, [finding for finding in dict.fromkeys(further) if finding not in lead])


def findings(results: Results) -> list[Finding]:
    """The answer comes first."""
    answer, further = answer_and_further(results)
    return [*answer, *further]
