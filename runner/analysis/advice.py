"""Which way to drive a request or a loop, among those that a run has measured."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis.contrasts import (
    alike,
    cost,
    fastest,
    figure,
    label,
    shown,
    varying,
    verification,
)
from runner.analysis.finding import Finding, Tag
from runner.analysis.notes import ratio_notes, verification_notes
from runner.analysis.overrides import override
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row, grouped
from runner.analysis.statistics import Ratio
from runner.analysis.table import Table
from runner.analysis.wording import against, device_and_driver, in_brackets, pause_of
from runner.planning.cells.schema import FIELDS
from runner.protocols.base import HOST_COPY_KEYS, View
from runner.runs.store.settings import column_name
from runner.strategies import LOOP_KEYS, STRATEGIES

# The keys that say how the work is driven, and leave the work as it is.
WAYS = (
    *("backend", "dispatch", "access", "memory", "sync.name", "sync.sleep_us", "sync.wait"),
    *("resident.holdoff", "affinity", "queue.priority", "queue.throttle", *HOST_COPY_KEYS),
    *LOOP_KEYS,
)
BURNING_PERCENT = 75  # of a core, while requests come back to back
NEGLIGIBLE = 0.1
CHANGES = {
    **{s.setting: s.advice for s in reversed(STRATEGIES.values()) if s.advice},
    "dispatch=enqueue": "enqueue the commands one by one",
    "control=device": "let the device work out the loop's arithmetic and its end",
    "recording=again": "record them anew for each replay",
    "recording=update": "update the recording for each replay",
    "waits=needed": "drop the waits that the host has no use for",
    "allocate=once": "allocate the buffers once, before the loop, and keep them",
    "look_every": "change how many passes go out before the host looks for the end",
    "early_launch": "launch each kernel while the last one runs",
    "access=direct": "pass inputs and outputs through memory that the host and the device share",
    "access=map": "map the buffers in the place of writes and reads",
    "access=copy": "have the driver copy the data",
    "memory=device": "keep the buffers in the device's own memory",
    "memory=pool": "allocate from the driver's pool",
    "host_memory=pinned": "copy from and to pinned memory",
    "sync=finish": "wait with a plain finish",
    "sync=spin": "spin on the reply",
    "sync=poll": "poll the last event",
    "sync=event": "wait for the last event",
    "sync=callback": "sleep until the driver calls back",
    "sync=flush": "flush after each command",
    "sync.sleep_us": "sleep before the wait",
    "sync.wait=block": "let the waiting thread sleep",
}


@dataclass(frozen=True)
class Choice:
    """The ways that were measured for one piece of work, on one device and after one pause."""

    written: MeasuredRow
    others: list[MeasuredRow]

    @property
    def rows(self) -> list[MeasuredRow]:
        return [self.written, *self.others]

    def gain(self, results: Results, row: MeasuredRow) -> Ratio:
        """Its interval allows for all the ways from which this one was picked."""
        return results.ratio(self.written, row).among(len(self.others))


def overrides_of(row: Row, base: Row | None = None) -> list[str]:
    """Of WAYS, those that differ from `base` or else the defaults, as a command takes them."""
    values = {key: row.value(column_name(key)) for key in WAYS}
    usual = {key: FIELDS[key].default for key in WAYS}
    if values["access"] == "direct":
        usual["memory"] = "coherent"
    if base is not None:
        of_base = {key: base.value(column_name(key)) for key in WAYS}
        usual |= {key: v for key, v in of_base.items() if v not in (None, FIELDS[key].default)}
    changed = (key for key, value in values.items() if value not in (None, usual[key]))
    return [override(column_name(key), values[key]) for key in changed]


def _plainest(rows: list[MeasuredRow]) -> MeasuredRow:
    """The fastest, less any of its settings that gain nothing which its interval can show."""
    best = fastest(rows)
    limit = min(best.ci_high_us or 0, best.median_us * (1 + NEGLIGIBLE))
    plainer = [
        row
        for row in rows
        if row.median_us <= limit and {*overrides_of(row)} < {*overrides_of(best)}
    ]
    return min(plainer, key=lambda row: (len(overrides_of(row)), row.median_us), default=best)


def work_named(row: MeasuredRow) -> str:
    """Its loop's name if it has one, which is under its protocol's, and else its kernel's."""
    loop = row.value(row.protocol) if row.has(row.protocol) else None
    return str(loop or row.kernel or row.protocol)


def _is_as_written(row: MeasuredRow) -> bool:
    return all(word.startswith(("backend=", "memory=")) for word in overrides_of(row))


def _manner(row: MeasuredRow) -> tuple[object, ...]:
    """Rows that agree in this differ only in their memory or their API, which is no strategy."""
    return row.dispatch, row.sync, *map(row.value, LOOP_KEYS)


def choices(results: Results) -> list[Choice]:
    # A resident `increment` has no kernel among its settings. `work` tells other kernels apart.
    of_kernel = [name for name in results.settings if name.startswith("kernel")]
    free = *map(column_name, WAYS), *of_kernel, "work_items", "reset", "access_flags", "where"
    open_choices = []
    for group in alike(results, [r for r in results.suiting(View.ADVICE) if r.is_whole], *free):
        parts = grouped(
            group, lambda row: (row.device_id, row.work, row.kernel or "increment", bool(row.reset))
        )
        for rows in parts.values():
            plain = filter(_is_as_written, rows)
            written = min(plain, key=lambda row: len(overrides_of(row)), default=None)
            if written and len(set(map(_manner, rows))) > 1:
                open_choices.append(Choice(written, [row for row in rows if row is not written]))
    return sorted(open_choices, key=lambda choice: choice.written.idle_us or 0)


def _cpu_percents(results: Results) -> dict[MeasuredRow, float | None]:
    """What each way takes while it waits. A pause would count too, so its twin with none tells."""
    rows = results.suiting(View.ADVICE)
    twins = {row: row for row in rows if not row.idle_us}
    for group in alike(results, rows, "idle_us"):
        if steady := next((row for row in group if not row.idle_us), None):
            twins |= dict.fromkeys(group, steady)
    # A CPU device's own work is in the process's time.
    return {
        row: twin.thread_cpu_percent if twin.device_type == "cpu" else twin.cpu_percent
        for row, twin in twins.items()
    }


def _spares_a_core(row: MeasuredRow, cpu_percent: float | None) -> bool:
    """A spin that was put off its core would seem to."""
    spins = row.strategy.stays or row.sync in ("spin", "poll")
    if spins and (not row.sync_sleep_us or row.device_type == "cpu"):
        return False
    return cpu_percent is not None and cpu_percent < BURNING_PERCENT


def _gain(results: Results, choice: Choice, row: MeasuredRow) -> str:
    if row is choice.written:
        return ""
    ratio = choice.gain(results, row)
    if not ratio.is_telling:
        return f"{ratio}, unsure"
    is_tie = ratio.low and ratio.high and ratio.low <= 1 <= ratio.high
    return f"{ratio}, a tie" if is_tie else str(ratio)


def meaning_of(word: str) -> str | None:
    """What a program does to follow that override."""
    return CHANGES.get(word) or CHANGES.get(word.partition("=")[0])


def _in_words(overrides: list[str]) -> str:
    """A sentence to follow them, if any has an explanation."""
    steps = "; ".join(filter(None, map(meaning_of, overrides)))
    return f" That is: {steps}." if steps else ""


def export_command(results: Results, row: MeasuredRow) -> str:
    folder = str(results.runs[row.run_id].folder)
    picks = [f"cell_id={row.cell_id}"]
    if sum(other.cell_id == row.cell_id for other in results.ok) > 1:
        picks += [f"host={row.host}", f"device_slot={row.device_slot}"]
    return shown(shlex.join(["launchlab", "export", folder, "--where", *picks, "-o", "program"]))


def _what_to_change(
    results: Results, title: str, row: MeasuredRow, written: MeasuredRow
) -> Iterator[Finding]:
    words = overrides_of(row, written)
    if row is written or not words:
        yield Finding(Tag.KEEP_WAY, f"{title.capitalize()}: change nothing.", [written])
        return
    text = f"{title.capitalize()}: {' '.join(words)}.{_in_words(words)}"
    yield Finding(Tag.CHANGE_WAY, text, [written, row])
    yield Finding(Tag.COMMAND, f"  Its code: {export_command(results, row)}", [row])


def _advice_table(
    results: Results, choice: Choice, percents: dict[MeasuredRow, float | None]
) -> Table:
    written, rows = choice.written, choice.rows
    bests = {"best": _plainest(rows)}
    if sparing := [row for row in rows if _spares_a_core(row, percents.get(row))]:
        bests["best that spares a core"] = _plainest(sparing)
    picks = {"as written": written} | bests
    body = [
        [
            *(title, cost(row), _gain(results, choice, row), figure(row.untimed_us)),
            "" if (percent := percents.get(row)) is None else f"{percent:.0f}%",
            verification(row),
        ]
        for title, row in picks.items()
    ]
    notes = []
    if words := overrides_of(written):
        notes.append(Finding(Tag.CAPTION, f"As written: {' '.join(words)}.", [written]))
    for title, row in bests.items():
        notes += _what_to_change(results, title, row, written)
    if not sparing and written in percents:
        text = f"Each way that was measured takes {BURNING_PERCENT}% of a core or more."
        notes.append(Finding(Tag.BURNS_A_CORE, text, rows))
    notes += ratio_notes((choice.gain(results, row), written, row) for row in picks.values())
    notes += verification_notes([*picks.values()])
    work = shown(work_named(written))
    title = f"Advice for {work}, {pause_of(written)}, on {device_and_driver(rows)}"
    cpu = "host thread's CPU" if written.device_type == "cpu" else "CPU"
    return Table(title, ["way", "time", "gain", "untimed µs", cpu, "verified"], body, 1, notes)


def advice_tables(results: Results) -> list[Table]:
    open_choices = choices(results)
    percents = _cpu_percents(results) if open_choices else {}
    return [_advice_table(results, choice, percents) for choice in open_choices]


def best_ways(results: Results, open_choices: list[Choice]) -> Iterator[Finding]:
    """What each table of advice comes to. A change that was explained once is only named again."""
    explained: list[list[str]] = []
    names = varying(results, [choice.written for choice in open_choices])
    names = [name for name in names if name not in ("idle_us", "idle_mode")]
    for choice in open_choices:
        written, best = choice.written, _plainest(choice.rows)
        cell = in_brackets(label(written, names, brief=True))
        when, work = pause_of(written).capitalize(), shown(work_named(written)) + cell
        gain, words = choice.gain(results, best), overrides_of(best, written)
        if best is written or not words:
            text = f"{when}, no way to run {work} beats the one as written, at {cost(written)}."
            yield Finding(Tag.KEEP_WAY, text, [written])
        elif gain.is_clearly_above_one:
            how = "" if words in explained else _in_words(words)
            explained.append(words)
            text = (
                f"{when}, run {work} with {' '.join(words)}. As written it takes {gain} as long: "
                f"{against(gain, written, best)}.{how}"
            )
            yield Finding(Tag.CHANGE_WAY, text, [written, best], ratio=gain)
        else:
            doubt = "that is a tie" if gain.is_telling else gain.doubt
            text = (
                f"{when}, no way clearly speeds up {work}. As written it takes {gain} as long as "
                f"with {' '.join(words)}, but {doubt}: {against(gain, written, best)}."
            )
            tag = Tag.TIED if gain.is_telling else Tag.UNSURE
            yield Finding(tag, text, [written, best], ratio=gain)
