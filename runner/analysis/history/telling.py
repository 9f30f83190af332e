"""A history as tables and sentences, for the terminal, Markdown and the page alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.analysis.changes import short
from runner.analysis.contrasts import figure, shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.history.causes import DIRTY, DRIVER, Cause, SourceDiff, rerun_command
from runner.analysis.history.history import Change, History
from runner.analysis.history.moves import Move
from runner.analysis.history.runs import PastRun
from runner.analysis.history.series import Series
from runner.analysis.rows import grouped
from runner.analysis.table import Table
from runner.analysis.wording import counted, first_few, listed

MOST_ANSWERS, MOST_NAMED, MOST_CAUSES, CELLS_AT_A_GLANCE, MOST_REASON_LETTERS = 6, 3, 4, 8, 300


@dataclass(frozen=True)
class Account:
    """All that is said of one change."""

    number: int
    finding: Finding
    cells: Table
    differences: Table | None
    diffs: Sequence[SourceDiff]
    notes: list[Finding]


def when(run: PastRun) -> str:
    return f"{shown(run.name)} ({run.started:%Y-%m-%d %H:%M})"


def _listed(items: Sequence[str], most: int = MOST_NAMED) -> str:
    return listed(first_few(items, most))


def overview(history: History) -> str:
    first, last = history.runs[0], history.runs[-1]
    cells, hosts = {s.cell for s in history.series}, {s.host for s in history.series}
    text = f"{counted(len(history.runs), 'run')}, from {when(first)} to {when(last)}"
    return f"{text}: {counted(len(cells), 'cell')} on {counted(len(hosts), 'host')}. Times are UTC."


def series_table(history: History) -> Table:
    numbers: dict[Series, list[str]] = {}
    for change in history.changes:
        for move in change.moves:
            numbers.setdefault(move.series, []).append(str(change.number))

    def line(series: Series) -> list[str]:
        latest, levels = series.points[-1].row, series.levels.stretches
        levels_us = (figure(series.level_us(runs)) for runs in (levels[0], levels[-1]))
        now = figure(latest.median_us) or latest.status
        place, runs = map(shown, (series.host, series.device)), str(len(series.points))
        return [series.label, *place, runs, *levels_us, now, ", ".join(numbers.get(series, []))]

    header = ["cell", "host", "device", "runs", "first level µs", "last level µs", "latest µs"]
    changed_first = sorted(history.series, key=lambda series: series not in numbers)
    notes = [history.usual_settings] if history.usual_settings else []
    if history.unfollowed:
        notes.append(f"Not shown: {history.unfollowed:,} that only one run has, or that never ran.")
    captions = [Finding(Tag.CAPTION, note) for note in notes]
    return Table("Series", [*header, "changes"], list(map(line, changed_first)), 3, captions, 20)


def account_of(change: Change, history: History) -> Account:
    lead, cause = change.lead, change.cause
    title = (
        f"Change {change.number}: {_what(lead)}, {when(lead.before.run)} to {when(lead.after.run)}"
    )
    header = ["cell", "host", "device", "before µs", "after µs", "ratio"]
    cells = Table(title, header, list(map(_line, change.moves)), 3, [], CELLS_AT_A_GLANCE)
    said = Finding(
        lead.tag,
        f"Change {change.number}: {_sentence(change)} {_suspects(change)}",
        [move.after.row for move in change.moves],
        ratio=lead.ratio,
        before_us=lead.before_us,
        after_us=lead.after_us,
    )
    if not cause:
        return Account(change.number, said, cells, None, (), [Finding(lead.tag, _suspects(change))])
    body = [[shown(one.key), short(one.old), short(one.new)] for one in cause.differences]
    differences = Table("What differed", ["", "before", "after"], body, 3) if body else None
    notes = [*_reason(lead, history), Finding(lead.tag, _suspects(change))]
    notes += _next_steps(change, cause)
    return Account(change.number, said, cells, differences, cause.diffs, notes)


def _what(move: Move) -> str:
    way = ("slower" if move.is_worse else "faster") if move.ratio else "failed"
    return {
        Tag.STEP: way,
        Tag.ODD_RUN: f"{way} for {counted(move.runs, 'run')}",
        Tag.LATEST_DIFFERS: f"{way} of late",
        Tag.BEGAN_TO_FAIL: "began to fail",
        Tag.WORKS_AGAIN: "began to work",
    }[move.tag]


def _line(move: Move) -> list[str]:
    place = map(shown, (move.after.row.host, move.series.device))
    before = figure(move.before_us) or move.before.row.status
    after = figure(move.after_us) or move.after.row.status
    return [move.series.label, *place, before, after, str(move.ratio or "")]


def _company(moves: Sequence[Move]) -> str:
    """The other cells and hosts of a change."""
    others = len({move.series.cell for move in moves}) - 1
    hosts = [shown(host) for host in grouped(moves, lambda move: move.after.row.host)]
    if others:
        return f", along with {counted(others, 'other cell')} on {_listed(hosts)}"
    return f", and likewise on {_listed(hosts[1:])}" if hosts[1:] else ""


def _sentence(change: Change) -> str:
    lead, run, company = change.lead, when(change.lead.after.run), _company(change.moves)
    subject = f"{lead.series.label} on {shown(lead.after.row.host)}"
    figures = f"{figure(lead.after_us)} µs against {figure(lead.before_us)}"
    took = f"took {lead.ratio} as long ({figures})" if lead.ratio else "failed"
    runs = run if lead.runs == 1 else f"{run} and the next run"
    if lead.tag is Tag.STEP:
        return f"From {run} on, {subject} {took}{company}."
    if lead.tag is Tag.LATEST_DIFFERS:
        return f"In {runs}, {subject} {took}{company}. Later runs will tell whether that lasts."
    if lead.tag is Tag.ODD_RUN:
        return f"Only in {runs}, {subject} {took}{company}. That is an odd run, and no step."
    if lead.tag is Tag.BEGAN_TO_FAIL:
        return f"In {run}, {subject} began to fail ({lead.after.row.status}){company}."
    return f"In {run}, {subject} began to work (it was {lead.before.row.status}){company}."


def _suspects(change: Change) -> str:
    if not (cause := change.cause):
        return "To see what differed, name fewer runs."
    commits, words = cause.commits(), cause.in_words()
    if not words and commits:
        return f"Only the commit differed ({commits}), and it changed no file or setting of theirs."
    if not words:
        return "Nothing that launchlab records differed."
    text = f"What differed: {_listed(words, MOST_CAUSES)}."
    if len({move.is_edited for move in change.moves}) > 1:
        text += " Cells that were not edited moved too."
    return text


def _reason(move: Move, history: History) -> Iterator[Finding]:
    if move.is_worse and not move.ratio:
        (row,) = history.archive.results_of([move.after.row]).rows
        yield Finding(Tag.CAPTION, f"The reason: {shown(row.reason)[:MOST_REASON_LETTERS]}", [row])


def _next_steps(change: Change, cause: Cause) -> Iterator[Finding]:
    def advice(text: str, command: str) -> tuple[Finding, Finding]:
        return Finding(Tag.CAPTION, text), Finding(Tag.COMMAND, f"  {command}")

    if commits := cause.commits():
        text = "The commits between them"
        text += ", beside edits that were not committed:" if cause.of(DIRTY) else ":"
        yield from advice(text, f"git log {commits}")
    if cause.edits:
        moves = [move for move in change.moves if move.is_edited] or change.moves
        host = shown(moves[0].after.row.host)
        text = f"To settle whether the edit is to blame, measure both versions in turns on {host}:"
        yield from advice(text, rerun_command(moves))
    if cause.of(DRIVER):
        yield Finding(Tag.CAPTION, "No rerun can test the driver, since the old one is gone.")


def answer(history: History, accounts: Sequence[Account]) -> list[Finding]:
    """The latest changes that last, and then the odd runs and the state of the latest run."""
    if not history.series:
        return [
            Finding(Tag.STEADY, "No cell was measured in two runs, so there is no history yet.")
        ]
    odd = [account for account in accounts if account.finding.tag is Tag.ODD_RUN]
    lasting = [account.finding for account in accounts if account.finding.tag is not Tag.ODD_RUN]
    said = lasting[-MOST_ANSWERS:]
    if earlier := len(lasting) - len(said):
        said.insert(0, Finding(Tag.TALLY, f"The page has {counted(earlier, 'earlier change')}."))
    if not lasting:
        text = f"No cell's level clearly changed by {history.threshold * 100:g}% or more"
        said.append(Finding(Tag.STEADY, f"{text} in these {len(history.runs):,} runs."))
    if len(odd) > 2:
        runs = (change.lead for change in history.changes if change.lead.tag is Tag.ODD_RUN)
        names = list(dict.fromkeys(shown(move.after.run.name) for move in runs))
        said.append(Finding(Tag.ODD_RUN, f"Odd runs, which are no steps: {_listed(names[::-1])}."))
    else:
        said += [account.finding for account in odd]
    state = "has a cell that is clearly slower than the level before it, or that newly fails"
    state = state if history.regressions else "is not clearly slower than the level before it"
    return [*said, Finding(Tag.TALLY, f"The latest run, {shown(history.runs[-1].name)}, {state}.")]
