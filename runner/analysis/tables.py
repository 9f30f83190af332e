"""The tables that a run ends with, as text that the terminal, Markdown and HTML all can show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from runner.analysis import commands, studies
from runner.analysis.contrasts import (
    MANY_SETTINGS,
    PLACE,
    cost,
    entry,
    fastest,
    figure,
    heading,
    interval,
    label,
    short_labels,
    shown,
    varying,
    verification,
)
from runner.analysis.ranking import Ranking, rankings
from runner.analysis.results import Results, by_protocol
from runner.analysis.rows import MeasuredRow, Row, present
from runner.analysis.wording import device_and_driver, listed, ratio_notes
from runner.analysis.work import by_work
from runner.protocols.base import HOST_COPY_KEYS, View
from runner.script.layout import USERS_MARK

Columns = dict[str, Callable[[MeasuredRow], str]]
MOST_PLACES, MOST_SIZES = 6, 8  # that stand side by side
LEADING_WAYS = 8  # the advice has picked from the rest
MOST_REASONS = 5


@dataclass(frozen=True)
class Table:
    """A table whose cells are finished text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the first ones; the rest hold figures
    notes: list[str] = field(default_factory=list)  # an indented one has a command, and stays whole
    rows_at_a_glance: int | None = None  # if the first few are enough for a terminal


def _of(column: str) -> Callable[[MeasuredRow], str]:
    return lambda row: (
        str(row.value(column)) if isinstance(row.value(column), int) else figure(row.value(column))
    )


def _cpu(row: MeasuredRow) -> str:
    return "" if row.cpu_percent is None else f"{row.cpu_percent:.0f}%"


def _table(results: Results, title: str, rows: Sequence[MeasuredRow], columns: Columns) -> Table:
    names, columns = varying(results, rows), columns | {"verified": verification}
    notes = [*_driver_notes(rows), *verification_notes(rows)]
    if len(names) > MANY_SETTINGS:
        labels, note = short_labels(rows, names)
        header, leads = ["cell"], [[text] for text in labels]
        notes[:0] = [note] if note else []
    else:
        header = [heading(name) for name in names]
        leads = [[entry(row, name) for name in names] for row in rows]
    body = [
        [*lead, *(show(row) for show in columns.values())]
        for lead, row in zip(leads, rows, strict=True)
    ]
    return Table(_titled(title, rows), [*header, *columns], body, len(header), notes)


def verification_notes(rows: Sequence[Row]) -> list[str]:
    texts = (
        row.why_unchecked or f"No `expect` puts {row.unchecked} to the test."  # of old runs
        for row in rows
        if row.unchecked
    )
    reasons = list(dict.fromkeys(line for text in texts for line in text.splitlines()))
    notes = [f"Not verified: {shown(reason)}" for reason in reasons[:MOST_REASONS]]
    return [*notes, "The column why_unchecked has more."] if reasons[MOST_REASONS:] else notes


def _joint_verification(cells: dict[str, MeasuredRow]) -> str:
    """For a line of several cells, by their columns. A baseline has no kernel to verify."""
    cells = {column: row for column, row in cells.items() if not row.is_baseline} or cells
    found = {column: verification(row) for column, row in cells.items()}
    usual, _ = Counter(found.values()).most_common(1)[0]
    others = [f"{word} for {column}" for column, word in found.items() if word != usual]
    return f"{usual}, but {listed(others)}" if others else usual


def _by_device(rows: Sequence[MeasuredRow]) -> list[list[MeasuredRow]]:
    found: defaultdict[str, list[MeasuredRow]] = defaultdict(list)
    for row in rows:
        found[row.where].append(row)
    return list(found.values())


def _titled(title: str, rows: Sequence[MeasuredRow]) -> str:
    return title.rstrip(",") if _by_device(rows)[1:] else f"{title} on {device_and_driver(rows)}"


def _with_cell(title: str, cell: str) -> str:
    return f"{title}: {cell}" if cell else title


def _driver_notes(rows: Sequence[MeasuredRow]) -> list[str]:
    """Where there are too many devices for the title."""
    devices = _by_device(rows)
    named = (own for own in devices if devices[1:] and not own[0].is_baseline)
    return [f"Device: {device_and_driver(own)}." for own in named]


def _against_best(found: list[Ranking]) -> dict[MeasuredRow, str]:
    """A cell whose work no other does has no entry."""
    texts = {}
    for ranking in found:
        texts[ranking.best] = "best"
        for other in ranking.others:
            verdict = "" if other.is_slower else "tied, " if other.is_tied else "unsure, "
            texts[other.row] = f"{verdict}{other.to_best}"
    return texts


def _ranking_notes(texts: Collection[str], amounts: int, cells: int) -> Iterator[str]:
    if amounts > 1:
        yield "Each amount of work has its own best."
    if any(text.startswith("tied") for text in texts):
        yield f"Tied: not told apart from the best, allowing for all pairs of {cells} cells."
    if any(text.startswith("unsure") for text in texts):
        yield "Unsure: the rounds are too few or too noisy to tell. This is the medians' quotient."


def _has_untimed_work(row: MeasuredRow) -> bool:
    return bool(row.dispatch == "gated" or row.sync == "spin" or row.reset)


def _cost_title(row: MeasuredRow) -> str:
    return f"Cost of a {row.presentation.unit or row.protocol}"


def time_unit(row: MeasuredRow) -> str:
    return f"µs per {row.presentation.unit or 'sample'}"


def pause_of(row: MeasuredRow) -> str:
    return f"after a pause of {shown(row.idle_us)} µs" if row.idle_us else "back to back"


def _costs(
    results: Results, rows: list[MeasuredRow], when: str = "", ranked: list[Ranking] | None = None
) -> Table:
    """`ranked` is for cells that have rivals in other tables."""
    first = rows[0]
    if first.suits(View.ROUND_TRIPS) or _compares_ways(rows):
        rows = sorted(rows, key=lambda row: row.median_us)
    groups, own = by_work(rows), set(rows)
    ranked = rankings(results, rows) if ranked is None else ranked
    is_survey = _compares_ways(rows) and len(groups) == 1 and len(rows) > 2 * LEADING_WAYS
    columns: Columns = {
        time_unit(first): _of("median_us"),
        "95% interval": lambda row: interval(row.ci_low_us, row.ci_high_us),
    }
    if to_best := _against_best(ranked):
        rows = [row for group in groups for row in group]
        columns["to best"] = lambda row: to_best.get(row, "")
    for title, name in first.presentation.columns.items():
        if name != "sample_median_us" or any(row.value(name) != row.median_us for row in rows):
            columns[title] = _of(name)
    if any(_has_untimed_work(row) for row in rows):
        columns["untimed µs"] = _of("untimed_us")
    compares_copies = any(
        len({row.value(name) for row in rows} - {None}) > 1 for name in HOST_COPY_KEYS
    )
    if compares_copies and first.submit_us and not is_survey:
        columns["submitted µs"] = _of("submit_us")  # which shows a call that blocks
    marks = dict.fromkeys(name for row in rows for name in row.marks)
    columns |= {
        f"{name.removeprefix(USERS_MARK).removesuffix('_us')} µs": _of(name) for name in marks
    }
    if not first.suits(View.START_UP):
        columns["CPU"] = _cpu
    table = _table(results, _cost_title(first) + when, rows, columns)
    if to_best:
        texts = [text for row, text in to_best.items() if row in own]
        table.notes.extend(_ranking_notes(texts, len(groups), len(to_best)))
    if not to_best.keys() <= own:
        table.notes.append("The best is that of all the devices.")
    ratios = ((s.to_best, s.row, r.best) for r in ranked for s in r.others if s.row in own)
    table.notes.extend(ratio_notes(ratios))
    return replace(table, rows_at_a_glance=LEADING_WAYS) if is_survey else table


def _pivot(
    results: Results,
    title: str,
    rows: list[MeasuredRow],
    across: list[str],
    show: Callable[[MeasuredRow], str],
    implied: Sequence[str] = (),
) -> Table:
    names = [name for name in varying(results, rows) if name not in (*across, *implied)]
    columns = list(
        dict.fromkeys(" ".join(shown(row.value(name)) for name in across) for row in rows)
    )
    lines: defaultdict[tuple[str, ...], dict[str, MeasuredRow]] = defaultdict(dict)
    for row in rows:
        column = " ".join(shown(row.value(name)) for name in across)
        lines[tuple(entry(row, name) for name in names)][column] = row
    body = [
        [*key, *(show(cells[c]) if c in cells else "" for c in columns), _joint_verification(cells)]
        for key, cells in lines.items()
    ]
    header = [*map(heading, names), *columns, "verified"]
    notes = [*_driver_notes(rows), *verification_notes(rows)]
    return Table(_titled(title, rows), header, body, len(names), notes)


def _ping_pong(results: Results, study: studies.PingPong, names: list[str]) -> Table:
    rows, reference = [*study.trips, *study.references], f"reference: {study.reference_text}"
    lines: defaultdict[str, dict[str, MeasuredRow]] = defaultdict(dict)
    for row in rows:
        lines[present(row.memory)][row.access or reference] = row
    columns = [*dict.fromkeys(present(row.access) for row in study.trips), reference]
    body = [
        [
            memory,
            *(cost(cells[c]) if c in cells else "" for c in columns),
            _joint_verification(cells),
        ]
        for memory, cells in lines.items()
    ]
    overhead = "Host overhead, (best round trip − best reference) / best reference"
    notes = [*verification_notes(rows), f"{overhead}: {study.overhead_text}"]
    notes += ratio_notes([(study.overhead, fastest(study.trips), fastest(study.references))])
    title = _with_cell(_titled("Ping-pong", rows), label(study.trips[0], names))
    return Table(title, ["memory", *columns, "verified"], body, 1, notes)


def _timeline(results: Results, rows: list[MeasuredRow]) -> Table:
    columns: Columns = {
        "enqueue call": _of("enqueue_us"),
        "queued to submitted": _of("queued_to_submitted_us"),
        "submitted to started": _of("submitted_to_started_us"),
        "running": _of("execution_us"),
        "wake-up": lambda r: (
            f"{figure(r.wake_min_us)} to {figure(r.wake_max_us)}" if r.wake_max_us else ""
        ),
        "whole sample": _of("sample_median_us"),
        "invalid stamps": lambda row: f"{row.invalid_stamps} of {row.profiled_commands}",
    }
    if any(row.clock_mhz is not None for row in rows):
        columns["clock"] = lambda row: f"{figure(row.clock_mhz)} MHz {row.power_state or ''}"
    return _table(results, "Where a profiled launch's time goes, in µs,", rows, columns)


def _graph(results: Results, rows: list[MeasuredRow]) -> Table:
    def order(row: MeasuredRow) -> str:
        return "kept" if row.concurrency else "unknown"

    columns: Columns = {
        "first pass µs": _of("first_us"),
        "with build µs": lambda row: figure(row.compile_us and row.compile_us + row.first_us),
        "steady pass": cost,
        "concurrency": lambda row: f"{row.concurrency:.2f}" if row.concurrency else "",
        "dependencies": order,
        "verdict": lambda row: studies.overlap_verdict(results, row),
    }
    return _table(results, "Do the kernels overlap", rows, columns)


def _transfers(results: Results, rows: list[MeasuredRow]) -> Iterator[Table]:
    def show(row: MeasuredRow) -> str:
        return f"{figure(row.median_us)} ({row.bandwidth_gb_s:.2f})"

    rows = sorted(rows, key=lambda row: present(row.transfer_bytes))
    for direction in dict.fromkeys(row.transfer_direction for row in rows):
        own = [row for row in rows if row.transfer_direction == direction]
        title = f"Transfers with {label(own[0], ['transfer_direction'])}, in µs (GB/s) by bytes,"
        yield _pivot(results, title, own, ["transfer_bytes"], show)


def _by_command(results: Results) -> Iterator[Table]:
    names = [n for n in varying(results, results.suiting(View.COMMANDS)) if n != "where"]
    for row, costs in commands.breakdowns(results):
        body = [
            [
                *(str(found.command), f"{found.count:,}"),
                *(figure(found.device_us), figure(found.gap_us), f"{found.share:.1%}"),
            ]
            for found in costs
        ]
        verdicts = commands.idle_text, commands.overlap_text, commands.trend_text
        notes = [f"{text}." for verdict in verdicts if (text := verdict(results, row))]
        title = _titled("Time by command, in a profiled sample,", [row])
        header = ["command", "count", "on the device µs", "gap before µs", "share", "verified"]
        body = [[*line, verification(row)] for line in body]
        yield Table(_with_cell(title, label(row, names, brief=True)), header, body, 1, notes)


def _side_by_side(results: Results, rows: list[MeasuredRow]) -> Iterator[Table]:
    across = [name for name in PLACE if len({row.value(name) for row in rows}) > 1]
    places = {tuple(row.value(name) for name in PLACE) for row in rows}
    if not 1 < len(places) <= min(len(rows) / 2, MOST_PLACES):
        return
    # With one API, the host is one more column.
    has_one_api = len({row.backend for row in rows if not row.is_baseline}) == 1
    title = f"{_cost_title(rows[0])}, side by side"
    yield _pivot(results, title, rows, across, cost, ["backend"] * has_one_api)


def _compares_ways(rows: list[MeasuredRow]) -> bool:
    return rows[0].suits(View.ADVICE) and len({(row.dispatch, row.sync) for row in rows}) > 1


def _of_one_protocol(results: Results, rows: list[MeasuredRow]) -> list[Table]:
    pauses = sorted({row.idle_us or 0 for row in rows}) if _compares_ways(rows) else []
    if len(pauses) > 1:
        groups = ([row for row in rows if (row.idle_us or 0) == pause] for pause in pauses)
        return [_costs(results, own, f", {pause_of(own[0])},") for own in groups]
    if rows[0].suits(View.OVERLAP) and pauses:
        stamped = [row for row in rows if row.can_overlap is not None]
        return [_costs(results, rows), *([_graph(results, stamped)] if stamped else [])]
    if rows[0].suits(View.OVERLAP):
        return [_graph(results, rows)]
    if rows[0].suits(View.BYTES) and 1 < len({r.transfer_bytes for r in rows}) <= MOST_SIZES:
        return list(_transfers(results, rows))
    if side_by_side := list(_side_by_side(results, rows)):
        ranked = rankings(results, rows)  # a device's name is too wide for a column among many
        return [*(_costs(results, own, "", ranked) for own in _by_device(rows)), *side_by_side]
    return [_costs(results, rows)]


def result_tables(results: Results) -> list[Table]:
    pairs = studies.ping_pongs(results)
    groups = by_protocol(studies.outside_ping_pongs(results))
    tables = [table for rows in groups for table in _of_one_protocol(results, rows)]
    if profiled := [
        row for row in results.ok if row.profiled_commands and not row.suits(View.OVERLAP)
    ]:
        tables.append(_timeline(results, profiled))
    tables += _by_command(results)
    apart = ("where", "memory", "access")
    names = [
        name for name in varying(results, [study.trips[0] for study in pairs]) if name not in apart
    ]
    return tables + [_ping_pong(results, study, names) for study in pairs]
