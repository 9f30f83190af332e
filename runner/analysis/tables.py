"""The tables that a run ends with: which it gets, and their columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from runner.analysis import commands, studies
from runner.analysis.contrasts import (
    PLACE,
    by_device,
    cost,
    entry,
    figure,
    heading,
    interval,
    label,
    shown,
    varying,
    verification,
)
from runner.analysis.notes import driver_notes, overhead_notes, ranking_notes, verification_notes
from runner.analysis.ranking import Ranking, rankings
from runner.analysis.results import Results, by_protocol
from runner.analysis.rows import MeasuredRow, by_work, distinct, grouped, present
from runner.analysis.table import Table, naming_of
from runner.analysis.wording import device_and_driver, listed, pause_of, time_unit
from runner.protocols.base import HOST_COPY_KEYS, View
from runner.script.layout import USERS_MARK

Columns = dict[str, Callable[[MeasuredRow], str]]
MOST_PLACES, MOST_SIZES = 6, 8  # that stand side by side
LEADING_WAYS = 8  # the advice has picked from the rest


def _of(column: str, row: MeasuredRow) -> str:
    """For a column that a protocol or a user has named."""
    value = row.value(column)
    return str(value) if isinstance(value, int) else figure(value)


def _table(results: Results, title: str, rows: Sequence[MeasuredRow], columns: Columns) -> Table:
    """A line for each cell."""
    naming, columns = naming_of(rows, varying(results, rows)), columns | {"verified": verification}
    body = [
        [*name, *(show(row) for show in columns.values())]
        for name, row in zip(naming.lines, rows, strict=True)
    ]
    notes = [*naming.notes, *driver_notes(rows), *verification_notes(rows)]
    return Table(_titled(title, rows), [*naming.header, *columns], body, len(naming.header), notes)


def _joint_verification(cells: dict[str, MeasuredRow]) -> str:
    """For a line of several cells, by their columns. A baseline has no kernel to verify."""
    cells = {column: row for column, row in cells.items() if not row.is_baseline} or cells
    words = {column: verification(row) for column, row in cells.items()}
    usual, _ = Counter(words.values()).most_common(1)[0]
    others = [f"{word} for {column}" for column, word in words.items() if word != usual]
    return f"{usual}, but {listed(others)}" if others else usual


def _titled(title: str, rows: Sequence[MeasuredRow]) -> str:
    return title.rstrip(",") if by_device(rows)[1:] else f"{title} on {device_and_driver(rows)}"


def _with_cell(title: str, cell: str) -> str:
    return f"{title}: {cell}" if cell else title


def _to_best(ranked: list[Ranking]) -> dict[MeasuredRow, str]:
    """A cell whose work no other does has no entry."""
    texts = {ranking.best: "best" for ranking in ranked}
    for standing in (standing for ranking in ranked for standing in ranking.others):
        doubt = "tied, " if standing.is_tied else "unsure, " if standing.is_unsure else ""
        texts[standing.row] = f"{doubt}{standing.to_best}"
    return texts


def _has_untimed_work(row: MeasuredRow) -> bool:
    return row.strategy.enqueues_ahead or row.sync == "spin" or bool(row.reset)


def _cost_title(row: MeasuredRow) -> str:
    return f"Cost of a {row.presentation.unit or row.protocol}"


def _further_columns(rows: list[MeasuredRow], shows_submission: bool) -> Columns:
    """Those after the median and the ranking, each where it tells something."""
    columns: Columns = {}
    is_one_launch = all(row.sample_median_us == row.median_us for row in rows)
    for title, name in rows[0].presentation.columns.items():
        if not (name == "sample_median_us" and is_one_launch):
            columns[title] = partial(_of, name)
    if any(map(_has_untimed_work, rows)):
        columns["untimed µs"] = lambda row: figure(row.untimed_us)
    if shows_submission:
        columns["submitted µs"] = lambda row: figure(row.submit_us)
    for mark in dict.fromkeys(mark for row in rows for mark in row.marks):
        columns[f"{mark.removeprefix(USERS_MARK).removesuffix('_us')} µs"] = partial(_of, mark)
    if not rows[0].suits(View.START_UP):
        columns["CPU"] = lambda row: "" if row.cpu_percent is None else f"{row.cpu_percent:.0f}%"
    return columns


def _costs(
    results: Results, rows: list[MeasuredRow], when: str = "", ranked: list[Ranking] | None = None
) -> Table:
    """`ranked` is for cells that have rivals in other tables."""
    first = rows[0]
    if first.suits(View.ROUND_TRIPS) or _compares_ways(rows):
        rows = sorted(rows, key=lambda row: row.median_us)
    amounts = by_work(rows)
    is_survey = _compares_ways(rows) and len(amounts) == 1 and len(rows) > 2 * LEADING_WAYS
    ranked = rankings(results, rows) if ranked is None else ranked
    columns: Columns = {
        time_unit(first): lambda row: figure(row.median_us),
        "95% interval": lambda row: interval(row.ci_low_us, row.ci_high_us),
    }
    if to_best := _to_best(ranked):
        rows = [row for amount in amounts for row in amount]
        columns["to best"] = lambda row: to_best.get(row, "")
    # Among ways to copy, the time until the last call returned shows one that blocks.
    shows_submission = _compares_copies(rows) and bool(first.submit_us) and not is_survey
    columns |= _further_columns(rows, shows_submission)
    table = _table(results, _cost_title(first) + when, rows, columns)
    notes = [*table.notes, *ranking_notes(rows, ranked)]
    return replace(table, notes=notes, rows_at_a_glance=LEADING_WAYS if is_survey else None)


def _grid_line(
    cells: dict[str, MeasuredRow], columns: Sequence[str], show: Callable[[MeasuredRow], str]
) -> list[str]:
    entries = [show(cells[column]) if column in cells else "" for column in columns]
    return [*entries, _joint_verification(cells)]


def _pivot(
    results: Results,
    title: str,
    rows: list[MeasuredRow],
    across: list[str],
    show: Callable[[MeasuredRow], str],
    implied: Sequence[str] = (),
) -> Table:
    """The settings `across` make the columns, and the others that vary make the lines."""
    names = [name for name in varying(results, rows) if name not in (*across, *implied)]
    headings = {row: " ".join(shown(row.value(name)) for name in across) for row in rows}
    lines: defaultdict[tuple[str, ...], dict[str, MeasuredRow]] = defaultdict(dict)
    for row in rows:
        lines[tuple(entry(row, name) for name in names)][headings[row]] = row
    columns = list(dict.fromkeys(headings.values()))
    body = [[*entries, *_grid_line(cells, columns, show)] for entries, cells in lines.items()]
    header = [*map(heading, names), *columns, "verified"]
    notes = [*driver_notes(rows), *verification_notes(rows)]
    return Table(_titled(title, rows), header, body, len(names), notes)


def _ping_pong(study: studies.PingPong, names: list[str]) -> Table:
    reference = f"reference: {study.reference_text}"
    lines: defaultdict[str, dict[str, MeasuredRow]] = defaultdict(dict)
    for row in study.rows:
        lines[present(row.memory)][row.access or reference] = row
    columns = [*dict.fromkeys(present(row.access) for row in study.trips), reference]
    body = [[memory, *_grid_line(cells, columns, cost)] for memory, cells in lines.items()]
    notes = [*verification_notes(study.rows), *overhead_notes(study)]
    title = _with_cell(_titled("Ping-pong", study.rows), label(study.trips[0], names))
    return Table(title, ["memory", *columns, "verified"], body, 1, notes)


def _ping_pongs(results: Results) -> list[Table]:
    ping_pongs = studies.ping_pongs(results)
    names = varying(results, [study.trips[0] for study in ping_pongs])
    names = [name for name in names if name not in ("where", "memory", "access")]
    return [_ping_pong(study, names) for study in ping_pongs]


def _timeline(results: Results, rows: list[MeasuredRow]) -> Table:
    def wake_up(row: MeasuredRow) -> str:
        return f"{figure(row.wake_min_us)} to {figure(row.wake_max_us)}" if row.wake_max_us else ""

    columns: Columns = {
        "enqueue call": lambda row: figure(row.enqueue_us),
        "queued to submitted": lambda row: figure(row.queued_to_submitted_us),
        "submitted to started": lambda row: figure(row.submitted_to_started_us),
        "running": lambda row: figure(row.execution_us),
        "wake-up": wake_up,
        "whole sample": lambda row: figure(row.sample_median_us),
        "invalid stamps": lambda row: f"{row.invalid_stamps} of {row.profiled_commands}",
    }
    if any(row.clock_mhz is not None for row in rows):
        columns["clock"] = lambda row: f"{figure(row.clock_mhz)} MHz {row.power_state or ''}"
    return _table(results, "Where a profiled launch's time goes, in µs,", rows, columns)


def _graph(results: Results, rows: list[MeasuredRow]) -> Table:
    columns: Columns = {
        "first pass µs": lambda row: figure(row.first_us),
        "with build µs": lambda row: figure(row.compile_us and row.compile_us + row.first_us),
        "steady pass": cost,
        "concurrency": lambda row: f"{row.concurrency:.2f}" if row.concurrency else "",
        "dependencies": lambda row: "kept" if row.concurrency else "unknown",
        "verdict": lambda row: studies.overlap_verdict(results, row).text,
    }
    return _table(results, "Do the kernels overlap", rows, columns)


def _transfers(results: Results, rows: list[MeasuredRow]) -> Iterator[Table]:
    def show(row: MeasuredRow) -> str:
        return f"{figure(row.median_us)} ({row.bandwidth_gb_s:.2f})"

    rows = sorted(rows, key=lambda row: present(row.transfer_bytes))
    for cells in grouped(rows, lambda row: row.transfer_direction).values():
        title = f"Transfers with {label(cells[0], ['transfer_direction'])}, in µs (GB/s) by bytes,"
        yield _pivot(results, title, cells, ["transfer_bytes"], show)


def _by_command(results: Results) -> Iterator[Table]:
    names = [n for n in varying(results, results.suiting(View.COMMANDS)) if n != "where"]
    for row, costs in commands.breakdowns(results):
        texts = {"command": [str(part.command) for part in costs]}
        figures = {
            "count": [f"{part.count:,}" for part in costs],
            "on the device µs": [figure(part.device_us) for part in costs],
            "gap before µs": [figure(part.gap_us) for part in costs],
            "share": [f"{part.share:.1%}" for part in costs],
        }
        if len({part.queue for part in costs}) > 1:  # the lines' order is then not that in time
            queues = ((part.command.step, part.queue) for part in costs)
            texts["queue"] = [commands.queue_name(results, row, *queue) for queue in queues]
            figures["from µs"] = [figure(part.start_us) for part in costs]
            figures["to µs"] = [figure(part.end_us) for part in costs]
        columns = texts | figures | {"verified": [verification(row)] * len(costs)}
        body = [list(line) for line in zip(*columns.values(), strict=True)]
        title = _titled("Time by command, in a profiled sample,", [row])
        title = _with_cell(title, label(row, names, brief=True))
        yield Table(title, list(columns), body, len(texts), commands.occupancy_notes(results, row))


def _side_by_side(results: Results, rows: list[MeasuredRow]) -> Table:
    across = [name for name in PLACE if distinct(rows, [name]) > 1]
    # With one API, the host is one more column.
    has_one_api = len({row.backend for row in rows if not row.is_baseline}) == 1
    title = f"{_cost_title(rows[0])}, side by side"
    return _pivot(results, title, rows, across, cost, ["backend"] if has_one_api else [])


def _compares_ways(rows: list[MeasuredRow]) -> bool:
    return rows[0].suits(View.ADVICE) and len({(row.dispatch, row.sync) for row in rows}) > 1


def _compares_copies(rows: list[MeasuredRow]) -> bool:
    return any(len({row.value(name) for row in rows} - {None}) > 1 for name in HOST_COPY_KEYS)


def _compares_places(rows: list[MeasuredRow]) -> bool:
    return 1 < distinct(rows, PLACE) <= min(len(rows) / 2, MOST_PLACES)


def _of_one_protocol(results: Results, rows: list[MeasuredRow]) -> Iterator[Table]:
    pauses = grouped(rows, lambda row: row.idle_us or 0)
    if _compares_ways(rows) and len(pauses) > 1:
        for _, paused in sorted(pauses.items()):
            yield _costs(results, paused, f", {pause_of(paused[0])},")
    elif _compares_ways(rows) and rows[0].suits(View.OVERLAP):
        yield _costs(results, rows)
        if stamped := [row for row in rows if row.can_overlap is not None]:
            yield _graph(results, stamped)
    elif rows[0].suits(View.OVERLAP):
        yield _graph(results, rows)
    elif rows[0].suits(View.BYTES) and 1 < len({row.transfer_bytes for row in rows}) <= MOST_SIZES:
        yield from _transfers(results, rows)
    elif _compares_places(rows):
        ranked = rankings(results, rows)  # a device's name is too wide for a column among many
        yield from (_costs(results, cells, ranked=ranked) for cells in by_device(rows))
        yield _side_by_side(results, rows)
    else:
        yield _costs(results, rows)


def result_tables(results: Results) -> list[Table]:
    groups = by_protocol(studies.outside_ping_pongs(results))
    tables = [table for rows in groups for table in _of_one_protocol(results, rows)]
    profiled = [row for row in results.ok if row.profiled_commands and not row.suits(View.OVERLAP)]
    if profiled:
        tables.append(_timeline(results, profiled))
    return [*tables, *_by_command(results), *_ping_pongs(results)]
