"""Findings about the parts that a launch's, a round trip's or a start's time is made of."""

import statistics
from collections.abc import Iterator

from runner.analysis import studies
from runner.analysis.contrasts import alike, cost, fastest, figure, interval
from runner.analysis.rows import present
from runner.analysis.wording import Narrator, caveat, estimate
from runner.protocols.base import START_UP_PHASES, View

WORTH_GAINING = 0.1  # a share of a launch's cost


def timeline(narrator: Narrator) -> Iterator[str]:
    for row in [row for row in studies.timelines(narrator.results) if not row.idle_us][:1]:
        running = estimate(narrator.results.rounds(row, "execution_us").values())
        waiting = row.queued_to_started_us or row.submitted_to_started_us
        text = (
            f"Of a profiled launch's {cost(row)}"
            f"{narrator.at(row, 'queue_profiling', 'idle_us', 'batch')}, "
        )
        text += f"the kernel runs for {running or figure(row.execution_us) + ' µs'}"
        if waiting is None:  # then the first stamp comes before the launch
            yield f"{text} at most: these timestamps include the launch."
            continue
        text += f", after waiting {figure(waiting)} µs to start"
        if row.wake_max_us is not None:
            text += f"; {figure(row.wake_max_us)} µs go to the host's call and wake-up"
        if present(row.execution_us) < row.median_us / 2:
            yield f"Most of the time goes to starting the kernel and learning of its end. {text}."
        else:
            yield f"Most of the time is the kernel's own. {text}."


def batching(narrator: Narrator) -> Iterator[str]:
    rows = [row for row in narrator.suiting(View.BATCHES) if row.sync != "flush"]
    for group in alike(narrator.results, rows, "batch")[:1]:
        small, *_, large = sorted(group, key=lambda row: present(row.batch))
        few, many = present(small.batch), present(large.batch)
        times = [narrator.results.rounds(row, "sample_median_us") for row in (small, large)]
        rounds = sorted(times[0].keys() & times[1].keys())
        slopes = [(times[1][n] - times[0][n]) / (many - few) for n in rounds]
        fixed = [times[0][n] - slope * few for n, slope in zip(rounds, slopes, strict=True)]
        per_launch, per_wait = estimate(slopes, positive=True), estimate(fixed, positive=True)
        if per_launch and per_wait:
            knee = max(
                round(statistics.median(fixed) / statistics.median(slopes) / WORTH_GAINING), 1
            )
            yield (
                f"A wait costs {per_wait} and each launch {per_launch}"
                f"{narrator.at(small, 'batch')}. "
                f"Past a batch of about {knee}, at most {WORTH_GAINING:.0%} is left to gain."
            )


def round_trips(narrator: Narrator, found: list[studies.PingPong]) -> Iterator[str]:
    for study in found:
        best, reference = fastest(study.trips), fastest(study.references)
        yield (
            f"A round trip takes {cost(best)} at best{narrator.at(best, 'protocol')}. A bare "
            f"{study.reference_text} takes {cost(reference)}, and reaching the data adds "
            f"{study.overhead_text}{caveat(study.overhead, best, reference)}."
        )


def start_up(narrator: Narrator) -> Iterator[str]:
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
        yield text
