"""Reasons to distrust a figure, each with a remedy that fits the settings in use."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from runner.analysis.agreement import other_results
from runner.analysis.contrasts import figure, shown
from runner.analysis.distributions import histograms, two_modes
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, present
from runner.analysis.wording import Narrator
from runner.protocols.base import View

NOISY, DRIFTING, NEAR_FLOOR = 0.25, 0.1, 0.1  # shares, which docs/analysis.md explains
MOST_HISTOGRAMS, MOST_USED_UP, MOST_TEXTS = 2000, 5, 4
RESIDENT_AT_WORST_US, TIME_SLICE_US, STARVED_PERCENT = 100, 500, 70


def _others(count: int) -> str:
    return f", and likewise in {count - 1} more" if count > 1 else ""


def _steadier(row: MeasuredRow) -> str:
    remedies = [f"rounds={2 * row.rounds}", "a quieter host"]
    if row.device_type == "cpu" and not row.is_baseline:
        remedies[1] += ", since a CPU device shares its cores with everything else"
    elif row.affinity is None and not row.suits(View.START_UP):
        remedies.insert(1, "affinity=1 to pin the timing thread")
    return ", or ".join(remedies)


def _used_up(narrator: Narrator) -> Iterator[str]:
    for row in narrator.results.used_up:
        remedy = "Set reset=true"
        if row.suits(View.BATCHES) and row.launches_per_wait > 1:
            remedy = "Set reset=true with batch=1 and sync=finish: a reset comes once a sample"
        yield (
            f"The kernel changes its own inputs{narrator.at(row)}, and the samples ran on what "
            f"earlier launches left: a pass takes {figure(row.used_us)} µs on that, but "
            f"{figure(row.fresh_us)} µs on the initial data. {remedy}."
        )


def _unended(narrator: Narrator) -> Iterator[str]:
    rows = [row for row in narrator.results.ok if row.unended_percent]
    for row in rows[:1]:
        yield (
            f"In {row.unended_percent:.0f}% of the samples a loop ran out of passes before its "
            f"`until` was met{narrator.at(row)}{_others(len(rows))}. Raise its `repeat`, or check "
            "the condition and the data."
        )


def _like_replies(narrator: Narrator) -> Iterator[str]:
    rows = [row for row in narrator.results.ok if row.replies_differ is False]
    for why, alike in _by_text(rows, "why_replies_alike"):
        yield (
            f"A stale reply would have passed in the timed samples{narrator.at(alike[0])}"
            f"{_others(len(alike))}: {why or 'the replies are alike, or depend on earlier ones'}."
        )


def _by_text(rows: list[MeasuredRow], column: str) -> list[tuple[str, list[MeasuredRow]]]:
    groups: defaultdict[str, list[MeasuredRow]] = defaultdict(list)
    for row in rows:
        groups[shown(row.value(column) or "")].append(row)
    return list(groups.items())[:MOST_TEXTS]


def _foreknown(narrator: Narrator) -> Iterator[str]:
    rows = [row for row in narrator.results.ok if row.foreknowledge]
    for known, alike in _by_text(rows, "foreknowledge"):
        yield (
            f"In this loop{narrator.at(alike[0], 'dispatch')}{_others(len(alike))}, {known}. The "
            "figure holds only for a program that knows those values so far ahead."
        )


def _is_starved(row: MeasuredRow) -> bool:
    """Whether a side that spins for the other had to share its core."""
    waited_us = (row.sample_median_us or 0) - (row.sync_sleep_us or 0)
    if row.dispatch == "resident":  # it answers in microseconds whenever both sides run
        return bool(waited_us > RESIDENT_AT_WORST_US)
    sleeps = row.sync_sleep_us or row.idle_mode == "sleep"
    if row.sync not in ("spin", "poll") or sleeps or waited_us < TIME_SLICE_US:
        return False
    spinning = row.sample_median_us / (row.sample_median_us + (row.untimed_us or 0))
    return bool((row.thread_cpu_percent or 100) < STARVED_PERCENT * spinning)


def _busy_cores(narrator: Narrator) -> Iterator[str]:
    starved = [row for row in narrator.results.ok if _is_starved(row)]
    for row in starved[:1]:
        rival = "the device's threads or " if row.device_type == "cpu" else ""
        yield (
            f"The cores are busy{narrator.at(row)}{_others(len(starved))}: a thread that spins "
            f"shared its core with {rival}other work, so {figure(row.sample_median_us)} µs "
            "includes the scheduler's time slices. Spinning needs a free core for the host, and a "
            "CPU device needs its own. Free them, or try dispatch=enqueue sync=finish."
        )


def _few_rounds(narrator: Narrator) -> Iterator[str]:
    if any(row.ci_low_us is None for row in narrator.results.ok):
        is_cut = any(row.rounds_missing for row in narrator.results.ok)
        yield (
            "A median's interval needs 6 rounds: "
            f"{'resume the run' if is_cut else 'use rounds=6 or more'}."
        )


def _noise(narrator: Narrator) -> Iterator[str]:
    def spread(row: MeasuredRow) -> float:
        low, high = np.percentile(list(narrator.results.rounds(row).values()), [25, 75])
        return float((high - low) / row.median_us)

    suspects = [
        r
        for r in narrator.results.ok
        if r.ci_low_us and present(r.ci_high_us) > (1 + NOISY) * r.ci_low_us
    ]
    if noisy := [row for row in suspects if spread(row) > NOISY]:
        worst = max(noisy, key=spread)
        yield (
            f"The middle half of the rounds differ by {spread(worst):.0%}{narrator.at(worst)}"
            f"{_others(len(noisy))}: "
            f"the host is noisy. Try {_steadier(worst)}."
        )


def _clocks(narrator: Narrator) -> Iterator[str]:
    drifting = []
    for row in (row for row in narrator.results.ok if row.clock_mhz):
        columns = "clock_before_mhz", "clock_mhz"
        seen = [
            mhz for name in columns for mhz in narrator.results.rounds(row, name).values() if mhz
        ]
        if max(seen) > (1 + DRIFTING) * min(seen):
            drifting.append((row, min(seen), max(seen)))
    for row, low, high in drifting[:1]:
        can_pin = "Intel" in row.platform_name and row.device_clock_mhz is None
        remedy = f"device.clock_mhz={high:.0f}" if can_pin else "a longer warmup_ms, such as 500"
        yield (
            f"The device's clock moved between {low:.0f} and {high:.0f} MHz{narrator.at(row)}"
            f"{_others(len(drifting))}. Try {remedy}."
        )


def _modes(narrator: Narrator) -> Iterator[str]:
    rows = narrator.results.ok[:MOST_HISTOGRAMS]
    counts = histograms(narrator.results, rows)
    split = [(row, modes) for row in rows if (modes := two_modes(counts[row]))]
    for row, (low, high) in split[:1]:
        sleeps = row.sync in ("finish", "event", "callback")
        remedy = "sync=poll, which does not sleep, or " if sleeps else ""
        yield (
            f"Samples fall into two modes, near {figure(low)} and {figure(high)} µs"
            f"{narrator.at(row)}{_others(len(split))}, "
            f"and a median shows only one. Try {remedy}{_steadier(row)}."
        )


def _stamps(narrator: Narrator) -> Iterator[str]:
    if rows := [row for row in narrator.results.ok if row.invalid_stamps]:
        invalid, total = (
            sum(row.value(name) for row in rows) for name in ("invalid_stamps", "profiled_commands")
        )
        yield (
            f"{invalid:,} of {total:,} commands have zero, reversed or impossible "
            f"timestamps{narrator.at(rows[0])}"
            f"{_others(len(rows))}. They are flagged in events/ and left out; host times are "
            "unaffected."
        )


def _floor(narrator: Narrator) -> Iterator[str]:
    close = [
        row
        for row in narrator.results.ok
        if (row.floor_ns or 0) / 1000 > NEAR_FLOOR * row.sample_median_us
    ]
    for row in close[:1]:
        remedy = "Try engine=native" if row.engine == "python" else "Read it as an upper bound"
        yield (
            f"Reading the clock takes {row.floor_ns:.0f} ns of a "
            f"{figure(row.sample_median_us)} µs "
            f"sample{narrator.at(row)}{_others(len(close))}. {remedy}."
        )


def _incidents(narrator: Narrator) -> Iterator[str]:
    for row in (row for row in narrator.results.provenance if row.key == "notes"):
        yield from (shown(f"On {row.host}, {note}.") for note in row.value.splitlines()[:3])


def doubts_about_the_work(results: Results) -> list[str]:
    """Where a figure may not be that of the work that the user described, or files are amiss."""
    narrator = Narrator(results)
    used_up = list(_used_up(narrator))
    if more := used_up[MOST_USED_UP:]:
        used_up[MOST_USED_UP:] = [f"Likewise in {len(more)} more cells: see fresh_us and used_us."]
    kinds = other_results, _unended, _foreknown, _busy_cores
    return [*map(shown, results.notices), *used_up, *(t for kind in kinds for t in kind(narrator))]


def warnings(results: Results) -> list[str]:
    narrator = Narrator(results)
    kinds = _like_replies, _few_rounds, _noise, _clocks, _modes, _stamps, _floor, _incidents
    return [*doubts_about_the_work(results), *(text for kind in kinds for text in kind(narrator))]
