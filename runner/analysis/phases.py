"""Findings about the parts that a launch's, a round trip's or a start's time is made of."""

import statistics
from collections.abc import Iterator

from runner.analysis import studies
from runner.analysis.contrasts import alike, cost, figure, interval
from runner.analysis.finding import Finding, Tag
from runner.analysis.rows import present
from runner.analysis.wording import Narrator, caveat, estimate
from runner.protocols.base import START_UP_PHASES, View

WORTH_GAINING = 0.1  # a share of a launch's cost


def timeline(narrator: Narrator) -> Iterator[Finding]:
    row = next((row for row in studies.timelines(narrator.results) if not row.idle_us), None)
    if row is None:
        return
    running = estimate(narrator.results.rounds(row, "execution_us").values())
    waiting = row.queued_to_started_us or row.submitted_to_started_us
    text = (
        f"Of a profiled launch's {cost(row)}"
        f"{narrator.at(row, 'queue_profiling', 'idle_us', 'batch')}, "
        f"the kernel runs for {running or figure(row.execution_us) + ' µs'}"
    )
    if waiting is None:  # then the first stamp comes before the launch
        text += " at most: these timestamps include the launch"
    else:
        lead = "is the kernel's own"
        if present(row.execution_us) < row.median_us / 2:
            lead = "goes to starting the kernel and learning of its end"
        text = f"Most of the time {lead}. {text}, after waiting {figure(waiting)} µs to start"
        if row.wake_max_us is not None:
            text += f"; {figure(row.wake_max_us)} µs go to the host's call and wake-up"
    yield Finding(Tag.TIMELINE, f"{text}.", [row], running_us=row.execution_us, waiting_us=waiting)


def batching(narrator: Narrator) -> Iterator[Finding]:
    rows = [row for row in narrator.suiting(View.BATCHES) if row.sync != "flush"]
    if not (groups := alike(narrator.results, rows, "batch")):
        return
    small, *_, large = sorted(groups[0], key=lambda row: present(row.batch))
    few, many = present(small.batch), present(large.batch)
    short, long = (narrator.results.rounds(row, "sample_median_us") for row in (small, large))
    rounds = sorted(short.keys() & long.keys())
    slopes = [(long[n] - short[n]) / (many - few) for n in rounds]
    fixed = [short[n] - slope * few for n, slope in zip(rounds, slopes, strict=True)]
    per_launch, per_wait = estimate(slopes, positive=True), estimate(fixed, positive=True)
    if per_launch and per_wait:
        wait_us, launch_us = statistics.median(fixed), statistics.median(slopes)
        knee = max(round(wait_us / launch_us / WORTH_GAINING), 1)
        text = (
            f"A wait costs {per_wait} and each launch {per_launch}{narrator.at(small, 'batch')}. "
            f"Past a batch of about {knee}, at most {WORTH_GAINING:.0%} is left to gain."
        )
        figures = {"wait_us": wait_us, "launch_us": launch_us, "batch": knee}
        yield Finding(Tag.BATCHING, text, [small, large], **figures)


def round_trips(narrator: Narrator, ping_pongs: list[studies.PingPong]) -> Iterator[Finding]:
    for study in ping_pongs:
        best, reference = study.bests
        text = (
            f"A round trip takes {cost(best)} at best{narrator.at(best, 'protocol')}. A bare "
            f"{study.reference_text} takes {cost(reference)}, and reaching the data adds "
            f"{study.overhead_text}{caveat(study.overhead, best, reference)}."
        )
        yield Finding(Tag.ROUND_TRIP, text, [best, reference], ratio=study.overhead)


def start_up(narrator: Narrator) -> Iterator[Finding]:
    for row in narrator.suiting(View.START_UP):
        phase = max(START_UP_PHASES, key=lambda name: row.value(f"{name}_us") or 0)
        rounds = [us / 1000 for us in narrator.results.rounds(row, f"{phase}_us").values()]
        ends = (us and us / 1000 for us in (row.ci_low_us, row.ci_high_us))
        total = f"{figure(row.median_us / 1000)} ms {interval(*ends)}".strip()
        text = f"A first result takes {total}{narrator.at(row)}."
        if rounds:
            longest = estimate(rounds, " ms") or f"{figure(statistics.median(rounds))} ms"
            text += (
                f" The longest part, {longest}, is {START_UP_PHASES[phase]}. A later launch takes "
                f"{figure(row.value('steady_us'))} µs."
            )
        longest_us = row.value(f"{phase}_us")
        yield Finding(Tag.START_UP, text, [row], median_us=row.median_us, longest_us=longest_us)
