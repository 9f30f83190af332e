"""Reasons to distrust a figure, each with a remedy that fits the settings in use."""

from collections.abc import Callable, Iterator

import numpy as np

from runner.analysis.agreement import other_results
from runner.analysis.contrasts import figure, shown
from runner.analysis.distributions import histograms, two_modes
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, grouped, present
from runner.analysis.wording import Narrator
from runner.protocols.base import View

NOISY, DRIFTING, NEAR_FLOOR = 0.25, 0.1, 0.1  # shares, which docs/analysis.md explains
MOST_HISTOGRAMS, MOST_USED_UP, MOST_TEXTS = 2000, 5, 4
RESIDENT_AT_WORST_US, TIME_SLICE_US, STARVED_PERCENT = 100, 500, 70


def _in_cells(narrator: Narrator, rows: list[MeasuredRow], *mentioned: str) -> str:
    """Names the first, and counts the others."""
    others = f", and likewise in {len(rows) - 1} more" if len(rows) > 1 else ""
    return narrator.at(rows[0], *mentioned) + others


def _steadier(row: MeasuredRow) -> str:
    remedies = [f"rounds={2 * row.rounds}", "a quieter host"]
    if row.device_type == "cpu" and not row.is_baseline:
        remedies[1] += ", since a CPU device shares its cores with everything else"
    elif row.affinity is None and not row.suits(View.START_UP):
        remedies.insert(1, "affinity=1 to pin the timing thread")
    return ", or ".join(remedies)


def _used_up(narrator: Narrator) -> Iterator[Finding]:
    rows = narrator.results.used_up
    for row in rows[:MOST_USED_UP]:
        remedy = "Set reset=true"
        if row.suits(View.BATCHES) and row.launches_per_wait > 1:
            remedy = "Set reset=true with batch=1 and sync=finish: a reset comes once a sample"
        text = (
            f"The kernel changes its own inputs{narrator.at(row)}, and the samples ran on what "
            f"earlier launches left: a pass takes {figure(row.used_us)} µs on that, but "
            f"{figure(row.fresh_us)} µs on the initial data. {remedy}."
        )
        yield Finding(Tag.USED_UP, text, [row], used_us=row.used_us, fresh_us=row.fresh_us)
    if more := rows[MOST_USED_UP:]:
        text = f"Likewise in {len(more)} more cells: see fresh_us and used_us."
        yield Finding(Tag.USED_UP, text, more)


def _unended(narrator: Narrator) -> Iterator[Finding]:
    if rows := [row for row in narrator.results.ok if row.unended_percent]:
        percent = rows[0].unended_percent
        text = (
            f"In {percent:.0f}% of the samples a loop ran out of passes before its `until` was "
            f"met{_in_cells(narrator, rows)}. Raise its `repeat`, or check the condition and the "
            "data."
        )
        yield Finding(Tag.UNENDED, text, rows, percent=percent)


def _like_replies(narrator: Narrator) -> Iterator[Finding]:
    rows = [row for row in narrator.results.ok if row.replies_differ is False]
    for why, alike in _by_text(rows, lambda row: row.why_replies_alike):
        text = (
            f"A stale reply would have passed in the timed samples{_in_cells(narrator, alike)}: "
            f"{why or 'the replies are alike, or depend on earlier ones'}."
        )
        yield Finding(Tag.LIKE_REPLIES, text, alike)


def _by_text(
    rows: list[MeasuredRow], text_of: Callable[[MeasuredRow], str | None]
) -> list[tuple[str, list[MeasuredRow]]]:
    return list(grouped(rows, lambda row: shown(text_of(row))).items())[:MOST_TEXTS]


def _foreknown(narrator: Narrator) -> Iterator[Finding]:
    rows = [row for row in narrator.results.ok if row.foreknowledge]
    for known, alike in _by_text(rows, lambda row: row.foreknowledge):
        text = (
            f"In this loop{_in_cells(narrator, alike, 'dispatch')}, {known}. The figure holds only "
            "for a program that knows those values so far ahead."
        )
        yield Finding(Tag.FOREKNOWLEDGE, text, alike)


def _beats_a_launch(results: Results, row: MeasuredRow) -> bool:
    """Then a resident kernel's time is that of its work."""
    alike = (
        other for other in results.ok if (other.work, other.device_id) == (row.work, row.device_id)
    )
    launched = [other.median_us for other in alike if not other.strategy.stays]
    return row.median_us < min(launched, default=0)


def _is_starved(results: Results, row: MeasuredRow) -> bool:
    """Whether a side that spins for the other had to share its core."""
    waited_us = row.sample_median_us - (row.sync_sleep_us or 0)
    if row.strategy.stays:  # it answers in microseconds whenever both sides run
        return waited_us > RESIDENT_AT_WORST_US and not _beats_a_launch(results, row)
    sleeps = row.sync_sleep_us or row.idle_mode == "sleep"
    if row.sync not in ("spin", "poll") or sleeps or waited_us < TIME_SLICE_US:
        return False
    spinning = row.sample_median_us / (row.sample_median_us + (row.untimed_us or 0))
    return (row.thread_cpu_percent or 100) < STARVED_PERCENT * spinning


def _busy_cores(narrator: Narrator) -> Iterator[Finding]:
    results = narrator.results
    if rows := [row for row in results.ok if _is_starved(results, row)]:
        sample_us = rows[0].sample_median_us
        rival = "the device's threads or " if rows[0].device_type == "cpu" else ""
        text = (
            f"The cores are busy{_in_cells(narrator, rows)}: a thread that spins shared its core "
            f"with {rival}other work, so {figure(sample_us)} µs includes the scheduler's time "
            "slices. Spinning needs a free core for the host, and a CPU device needs its own. Free "
            "them, or try dispatch=enqueue sync=finish."
        )
        yield Finding(Tag.BUSY_CORES, text, rows, sample_us=sample_us)


def _few_rounds(narrator: Narrator) -> Iterator[Finding]:
    if rows := [row for row in narrator.results.ok if row.ci_low_us is None]:
        is_cut = any(row.rounds_missing for row in narrator.results.ok)
        remedy = "resume the run" if is_cut else "use rounds=6 or more"
        yield Finding(Tag.FEW_ROUNDS, f"A median's interval needs 6 rounds: {remedy}.", rows)


def _noise(narrator: Narrator) -> Iterator[Finding]:
    def spread(row: MeasuredRow) -> float:
        low, high = np.percentile(list(narrator.results.rounds(row).values()), [25, 75])
        return float((high - low) / row.median_us)

    def is_wide(low: float | None, high: float | None) -> bool:
        return bool(low and high and high > (1 + NOISY) * low)

    suspects = (row for row in narrator.results.ok if is_wide(row.ci_low_us, row.ci_high_us))
    if rows := sorted((row for row in suspects if spread(row) > NOISY), key=spread, reverse=True):
        text = (
            f"The middle half of the rounds differ by {spread(rows[0]):.0%}"
            f"{_in_cells(narrator, rows)}: the host is noisy. Try {_steadier(rows[0])}."
        )
        yield Finding(Tag.NOISE, text, rows, spread=spread(rows[0]))


def _clocks(narrator: Narrator) -> Iterator[Finding]:
    def span(row: MeasuredRow) -> tuple[float, float]:
        readings = (narrator.results.rounds(row, n) for n in ("clock_before_mhz", "clock_mhz"))
        seen = [mhz for rounds in readings for mhz in rounds.values() if mhz]
        return min(seen), max(seen)

    spans = {row: span(row) for row in narrator.results.ok if row.clock_mhz}
    if rows := [row for row, (low, high) in spans.items() if high > (1 + DRIFTING) * low]:
        low, high = spans[rows[0]]
        can_pin = "Intel" in rows[0].platform_name and rows[0].device_clock_mhz is None
        remedy = f"device.clock_mhz={high:.0f}" if can_pin else "a longer warmup_ms, such as 500"
        text = (
            f"The device's clock moved between {low:.0f} and {high:.0f} MHz"
            f"{_in_cells(narrator, rows)}. Try {remedy}."
        )
        yield Finding(Tag.CLOCK_DRIFT, text, rows, low_mhz=low, high_mhz=high)


def _modes(narrator: Narrator) -> Iterator[Finding]:
    looked_at = narrator.results.ok[:MOST_HISTOGRAMS]
    counts = histograms(narrator.results, looked_at)
    split = {row: modes for row in looked_at if (modes := two_modes(counts[row]))}
    if rows := list(split):
        low, high = split[rows[0]]
        sleeps = rows[0].sync in ("finish", "event", "callback")
        remedy = "sync=poll, which does not sleep, or " if sleeps else ""
        text = (
            f"Samples fall into two modes, near {figure(low)} and {figure(high)} µs"
            f"{_in_cells(narrator, rows)}, and a median shows only one. "
            f"Try {remedy}{_steadier(rows[0])}."
        )
        yield Finding(Tag.TWO_MODES, text, rows, low_us=low, high_us=high)


def _stamps(narrator: Narrator) -> Iterator[Finding]:
    if rows := [row for row in narrator.results.ok if row.invalid_stamps]:
        invalid = sum(present(row.invalid_stamps) for row in rows)
        total = sum(present(row.profiled_commands) for row in rows)
        text = (
            f"{invalid:,} of {total:,} commands have zero, reversed or impossible timestamps"
            f"{_in_cells(narrator, rows)}. They are flagged in events/ and left out; host times "
            "are unaffected."
        )
        yield Finding(Tag.INVALID_STAMPS, text, rows, invalid=invalid, total=total)


def _floor(narrator: Narrator) -> Iterator[Finding]:
    def is_near(row: MeasuredRow) -> bool:
        return (row.floor_ns or 0) / 1000 > NEAR_FLOOR * row.sample_median_us

    if rows := list(filter(is_near, narrator.results.ok)):
        row = rows[0]
        remedy = "Try engine=native" if row.engine == "python" else "Read it as an upper bound"
        text = (
            f"Reading the clock takes {row.floor_ns:.0f} ns of a {figure(row.sample_median_us)} µs "
            f"sample{_in_cells(narrator, rows)}. {remedy}."
        )
        yield Finding(Tag.NEAR_FLOOR, text, rows, floor_ns=row.floor_ns)


def _incidents(narrator: Narrator) -> Iterator[Finding]:
    for fact in (fact for fact in narrator.results.provenance if fact.key == "notes"):
        for note in fact.value.splitlines()[:3]:
            yield Finding(Tag.INCIDENT, shown(f"On {fact.host}, {note}."))


def _files_amiss(narrator: Narrator) -> Iterator[Finding]:
    return (Finding(Tag.FILES_AMISS, shown(notice)) for notice in narrator.results.notices)


def doubts_about_the_work(results: Results) -> list[Finding]:
    """Where a figure may not be that of the work that the user described, or files are amiss."""
    narrator = Narrator(results)
    kinds = _files_amiss, _used_up, other_results, _unended, _foreknown, _busy_cores
    return [doubt for kind in kinds for doubt in kind(narrator)]


def warnings(results: Results) -> list[Finding]:
    narrator = Narrator(results)
    kinds = _like_replies, _few_rounds, _noise, _clocks, _modes, _stamps, _floor, _incidents
    return doubts_about_the_work(results) + [doubt for kind in kinds for doubt in kind(narrator)]
