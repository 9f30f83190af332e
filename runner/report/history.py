"""A history as a page with a time axis, and as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib

from runner.analysis.contrasts import shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.history import telling
from runner.analysis.history.causes import COMMIT_LETTERS
from runner.analysis.history.history import Change, History
from runner.analysis.history.series import Series
from runner.analysis.history.telling import Account
from runner.analysis.rows import grouped
from runner.analysis.table import Table
from runner.report import drawing
from runner.report.drawing import COLOURS, Chart
from runner.report.exports import fenced, markdown_table, plain, shortened
from runner.report.page import TEMPLATES

MOST_CHARTS, MOST_DOTS, MOST_NUMBERS, MOST_IN_MARKDOWN = 24, 60, 12, 10
KEY = (
    "A dot is a run, with its 95% interval, and a line is a level. A ring marks an odd run, and a "
    "cross one that failed. A number above a chart is that of a change."
)


@dataclass(frozen=True)
class Told:
    """What is said of a history, in whichever format."""

    history: History
    accounts: list[Account]
    answer: list[Finding]
    series: Table


def told(history: History) -> Told:
    accounts = [telling.account_of(change, history) for change in history.changes]
    return Told(history, accounts, telling.answer(history, accounts), telling.series_table(history))


def as_html(contents: Told) -> str:
    history = contents.history
    cells = list(grouped(history.series, lambda series: series.cell).values())
    changed = {m.series.cell: c.number for c in history.changes if _lasts(c) for m in c.moves}
    cells.sort(key=lambda places: -changed.get(places[0].cell, 0))
    rest = f" Of {len(cells):,} cells, {MOST_CHARTS} are drawn: --where picks others."
    places = list(dict.fromkeys(map(_place, history.series)))
    with matplotlib.rc_context(drawing.STYLE | {"date.converter": "concise"}):
        charts = [_chart(cell, places, history.changes) for cell in cells[:MOST_CHARTS]]
    return TEMPLATES.get_template("history.html").render(
        vars(contents),
        title="How did the costs move, and when?",
        overview=telling.overview(history),
        left_out=list(map(shown, history.archive.left_out)),
        charts=charts,
        key_to_charts=KEY + (rest if cells[MOST_CHARTS:] else ""),
        runs=_runs(history),
    )


def _lasts(change: Change) -> bool:
    return change.lead.tag is not Tag.ODD_RUN


def _runs(history: History) -> Table:
    rows = [
        [
            run.name,
            f"{run.started:%Y-%m-%d %H:%M}",
            (run.commit or "")[:COMMIT_LETTERS],
            ", ".join(run.hosts),
        ]
        for run in reversed(history.runs)
    ]
    return Table("Runs", ["run", "started", "commit", "hosts"], [[*map(shown, r)] for r in rows], 4)


def _place(series: Series) -> str:
    return shown(f"{series.host}: {series.device}")


def _chart(cell: list[Series], places: list[str], changes: Sequence[Change]) -> Chart:
    """One cell, with its hosts side by side. A place keeps its colour, if there are enough."""
    axes, drawn = drawing.new_axes(2.6), cell[: len(COLOURS)]
    # Fixed margins, since fitting them means drawing each chart twice.
    axes.figure.set_layout_engine(None)
    axes.figure.subplots_adjust(left=0.14, right=0.98, bottom=0.17, top=0.92)
    order = places if len(places) <= len(COLOURS) else list(map(_place, drawn))
    legend = [drawing.Series(COLOURS[order.index(_place(one))], _place(one)) for one in drawn]
    for series, entry in zip(drawn, legend, strict=True):
        _draw(axes, series, entry.colour)
    _mark(axes, [change for change in changes if _lasts(change)], drawn)
    medians = [row.median_us for series in drawn for row in series.rows]
    # One wide interval may run off the chart, and does not squeeze the rest.
    axes.set(ylim=(min(medians) / 1.12, max(medians) * 1.12), ylabel="µs")
    if drawing.spans_decades(medians):
        axes.set(yscale="log", ylabel="µs (log scale)")
        drawing.log_ticks(axes.yaxis, min(medians), max(medians))
    caption = f"{len(drawn)} of its {len(cell)} places." if cell[len(drawn) :] else ""
    return drawing.finished(axes, cell[0].label, caption, legend)


def _draw(axes: Any, series: Series, colour: str) -> None:
    times, rows = [point.run.started for point in series.measured], series.rows
    medians = [row.median_us for row in rows]
    lows = [row.ci_low_us or row.median_us for row in rows]
    highs = [row.ci_high_us or row.median_us for row in rows]
    if len(rows) <= MOST_DOTS:
        axes.vlines(times, lows, highs, color=colour, alpha=0.45, linewidth=1.2)
        axes.plot(times, medians, "o", color=colour, markersize=3)
    else:
        axes.fill_between(times, lows, highs, color=colour, alpha=0.2, linewidth=0)
        axes.plot(times, medians, color=colour, alpha=0.6, linewidth=0.6)
    for runs in series.levels.stretches:
        ends = times[runs[0]], times[runs[-1]]
        axes.plot(ends, [series.level_us(runs)] * 2, color=colour, linewidth=1.4)
    odd = [number for excursion in series.levels.excursions for number in excursion.runs]
    ring = {"markerfacecolor": "none", "markersize": 8, "color": colour}
    axes.plot([times[n] for n in odd], [medians[n] for n in odd], "o", **ring)
    failed = [point.run.started for point in series.points if point.row.status != "ok"]
    axes.plot(failed, [0.04] * len(failed), "x", color=colour, transform=axes.get_xaxis_transform())


def _mark(axes: Any, changes: Sequence[Change], drawn: Sequence[Series]) -> None:
    ours = [change for change in changes if any(move.series in drawn for move in change.moves)]
    by_runs = grouped(ours, lambda change: (change.lead.before.run, change.lead.after.run))
    for (before, after), together in list(by_runs.items())[-MOST_NUMBERS:]:
        middle = before.started + (after.started - before.started) / 2
        axes.axvline(middle, color="#555555", linestyle=":", linewidth=1)
        numbers = ", ".join(str(change.number) for change in together)
        axes.text(
            middle, 1.01, numbers, transform=axes.get_xaxis_transform(), ha="center", va="bottom"
        )


def as_markdown(contents: Told) -> list[str]:
    """Short enough for a comment or a job's summary."""
    history = contents.history
    lines = ["", "# History", "", plain(telling.overview(history)), "", "## Answer", ""]
    lines += [f"- {plain(finding.text)}" for finding in contents.answer]
    if history.archive.left_out:
        lines += ["", "## Left out", "", *(f"- {plain(text)}" for text in history.archive.left_out)]
    for account in worth_showing(contents.accounts, MOST_IN_MARKDOWN):
        lines += _account_lines(account)
    return [*lines, *markdown_table(shortened(contents.series, "the page"))]


def worth_showing(accounts: Sequence[Account], most: int) -> list[Account]:
    """The latest, and odd runs only where there is room."""
    ranked = sorted(accounts, key=lambda one: (one.finding.tag is not Tag.ODD_RUN, one.number))
    return sorted(ranked[-most:], key=lambda account: account.number)


def _account_lines(account: Account) -> Iterator[str]:
    yield from markdown_table(shortened(account.cells, "the page"))
    yield from markdown_table(account.differences, "###") if account.differences else ()
    for diff in account.diffs:
        yield from ("", plain(diff.file), *fenced(diff.text, "diff"))
    for note in account.notes:
        is_command = note.tag is Tag.COMMAND
        yield from fenced(note.text.strip(), "sh") if is_command else ("", plain(note.text))
