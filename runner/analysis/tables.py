"""The tables that a run ends with, as text that the terminal, Markdown and HTML all can show."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from runner.analysis import studies
from runner.analysis.contrasts import (
    MANY_SETTINGS,
    PLACE,
    cost,
    figure,
    heading,
    interval,
    label,
    short_labels,
    shown,
    varying,
    verification,
)
from runner.analysis.ranking import rankings
from runner.analysis.results import Results, Row
from runner.analysis.statistics import TOO_FEW
from runner.analysis.work import by_work
from runner.config.schema import PROTOCOLS
from runner.store.columns import PHASES

Columns = dict[str, Callable[[Row], str]]
UNITS = {"launch": "launch", "pingpong": "round trip", "coldstart": "start"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the first ones; the rest hold figures
    notes: list[str] = field(default_factory=list)


def _of(column: str) -> Callable[[Row], str]:
    return lambda row: figure(row[column])


def _cpu(row: Row) -> str:
    return "" if row["cpu_percent"] is None else f"{row['cpu_percent']:.0f}%"


def _table(results: Results, title: str, rows: Sequence[Row], columns: Columns) -> Table:
    names, columns = varying(results, rows), columns | {"verified": verification}
    notes = verification_notes(rows)
    if len(names) > MANY_SETTINGS:
        labels, note = short_labels(rows, names)
        header, leads = ["cell"], [[text] for text in labels]
        notes[:0] = [note] if note else []
    else:
        header = [heading(name) for name in names]
        leads = [[shown(row[name]) for name in names] for row in rows]
    body = [
        [*lead, *(show(row) for show in columns.values())]
        for lead, row in zip(leads, rows, strict=True)
    ]
    return Table(_titled(title, rows, names), [*header, *columns], body, len(header), notes)


def verification_notes(rows: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(
        name for row in rows if row["unchecked"] for name in row["unchecked"].split(", ")
    )
    cause = "for want of an `expect` that a kernel which does nothing would fail"
    return [f"Not verified, {cause}: {shown(', '.join(names))}."] if names else []


def _joint_verification(cells: dict[str, Row]) -> str:
    """For a line of several cells, by their columns."""
    found = {column: verification(row) for column, row in cells.items()}
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    return ", ".join(f"{word} for {column}" for column, word in found.items())


def _titled(title: str, rows: Sequence[Row], names: list[str]) -> str:
    return title if "where" in names else f"{title} on {shown(rows[0]['where'])}"


def _against_best(results: Results, rows: Sequence[Row]) -> dict[int, str]:
    """By each row's id. A cell whose work no other does has no entry."""
    texts = {}
    for ranking in rankings(results, rows):
        texts[id(ranking.best)] = "best"
        for other in ranking.others:
            verdict = "" if other.is_slower else "tied, " if other.is_tied else "unsure, "
            texts[id(other.row)] = f"{verdict}{other.to_best}"
    return texts


def _ranking_notes(texts: Collection[str], amounts: int) -> Iterator[str]:
    if amounts > 1:
        yield "Each amount of work has its own best."
    if any(text.startswith("tied") for text in texts):
        yield f"Tied: not told apart from the best, allowing for all pairs of {len(texts)} cells."
    if any(text.startswith("unsure") for text in texts):
        yield f"Unsure: {TOO_FEW}."


def _has_untimed_work(row: Row) -> bool:
    return bool(row["dispatch"] == "gated" or row["sync"] == "spin" or row["reset"])


def _costs(results: Results, protocol: str, rows: list[Row]) -> Table:
    columns: Columns = {
        f"µs per {UNITS.get(protocol, 'sample')}": _of("median_us"),
        "95% interval": lambda row: interval(row["ci_low_us"], row["ci_high_us"]),
    }
    if protocol == "launch":
        columns["launches per wait"] = lambda row: str(row["launches_per_wait"])
        columns["sample µs"] = _of("sample_median_us")
    columns["p99 µs"] = _of("p99_us")
    if protocol == "pingpong":
        rows = sorted(rows, key=lambda row: row["median_us"])
        columns["p99.9 µs"] = _of("p999_us")
    elif protocol == "coldstart":
        columns |= {f"{phase.replace('_', ' ')} µs": _of(f"{phase}_us") for phase in PHASES}
        del columns["p99 µs"]
    elif protocol == "transfer":
        columns["GB/s"] = _of("bandwidth_gb_s")
    if protocol == "pingpong" or any(_has_untimed_work(row) for row in rows):
        columns["untimed µs"] = _of("untimed_us")
    marks = dict.fromkeys(name for row in rows for name in row if name.startswith("mark_"))
    columns |= {f"{name[5:-3]} µs": _of(name) for name in marks}
    groups, to_best = by_work(rows), _against_best(results, rows)
    if to_best:
        rows = [row for group in groups for row in group]
        columns["to best"] = lambda row: to_best.get(id(row), "")
    if protocol != "coldstart":
        columns["CPU"] = _cpu
    table = _table(results, f"Cost of a {UNITS.get(protocol, protocol)}", rows, columns)
    table.notes.extend(_ranking_notes(to_best.values(), len(groups)) if to_best else ())
    return table


def _pivot(
    results: Results, title: str, rows: list[Row], across: list[str], show: Callable[[Row], str]
) -> Table:
    names = [name for name in varying(results, rows) if name not in across]
    columns = list(dict.fromkeys(" ".join(shown(row[name]) for name in across) for row in rows))
    lines: defaultdict[tuple[str, ...], dict[str, Row]] = defaultdict(dict)
    for row in rows:
        column = " ".join(shown(row[name]) for name in across)
        lines[tuple(shown(row[name]) for name in names)][column] = row
    body = [
        [*key, *(show(cells[c]) if c in cells else "" for c in columns), _joint_verification(cells)]
        for key, cells in lines.items()
    ]
    header = [*map(heading, names), *columns, "verified"]
    title = _titled(title, rows, [*names, *across])
    return Table(title, header, body, len(names), verification_notes(rows))


def _ping_pong(results: Results, study: studies.PingPong, names: list[str]) -> Table:
    rows, reference = [*study.trips, *study.references], f"reference: {study.reference_text}"
    lines: defaultdict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        lines[row["memory"]][row["access"] or reference] = row
    columns = [*dict.fromkeys(row["access"] for row in study.trips), reference]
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
    title = f"Ping-pong on {shown(study.trips[0]['where'])} {label(study.trips[0], names)}".strip()
    return Table(title, ["memory", *columns, "verified"], body, 1, notes)


def _timeline(results: Results, rows: list[Row]) -> Table:
    columns: Columns = {
        "enqueue call": _of("enqueue_us"),
        "queued to submitted": _of("queued_to_submitted_us"),
        "submitted to started": _of("submitted_to_started_us"),
        "running": _of("execution_us"),
        "wake-up": lambda r: (
            f"{figure(r['wake_min_us'])} to {figure(r['wake_max_us'])}" if r["wake_max_us"] else ""
        ),
        "whole sample": _of("sample_median_us"),
        "invalid stamps": lambda row: f"{row['invalid_stamps']} of {row['profiled_commands']}",
    }
    if any(row["clock_mhz"] is not None for row in rows):
        columns["clock"] = lambda row: f"{figure(row['clock_mhz'])} MHz {row['power_state'] or ''}"
    return _table(results, "Where a profiled launch's time goes, in µs,", rows, columns)


def _graph(results: Results, rows: list[Row]) -> Table:
    def order(row: Row) -> str:
        return "kept" if row["concurrency"] else "unknown"

    columns: Columns = {
        "first pass µs": _of("first_us"),
        "steady pass": cost,
        "concurrency": lambda row: f"{row['concurrency']:.2f}" if row["concurrency"] else "",
        "dependencies": order,
        "verdict": lambda row: studies.overlap_verdict(results, row),
    }
    return _table(results, "Do the kernels overlap", rows, columns)


def _transfers(results: Results, rows: list[Row]) -> Table:
    def show(row: Row) -> str:
        return f"{figure(row['median_us'])} ({row['bandwidth_gb_s']:.2f})"

    rows = sorted(rows, key=lambda row: row["transfer_bytes"])
    return _pivot(results, "Transfers by bytes, in µs (GB/s),", rows, ["transfer_bytes"], show)


def _side_by_side(results: Results, protocol: str, rows: list[Row]) -> Iterator[Table]:
    across = [name for name in PLACE if len({row[name] for row in rows}) > 1]
    if not 1 < len({tuple(row[name] for name in PLACE) for row in rows}) <= min(len(rows) / 2, 6):
        return
    if len({row["backend"] for row in rows} - {"numpy"}) == 1:  # the host is one more column
        rows = [type(row)(row | {"backend": None}) for row in rows]
    yield _pivot(
        results, f"Cost of a {UNITS.get(protocol, protocol)}, side by side", rows, across, cost
    )


def _by_protocol(results: Results, protocol: str, rows: list[Row]) -> list[Table]:
    if protocol == "graph":
        return [_graph(results, rows)]
    if protocol == "transfer" and 1 < len({row["transfer_bytes"] for row in rows}) <= 8:
        return [_transfers(results, rows)]
    return [_costs(results, protocol, rows), *_side_by_side(results, protocol, rows)]


def result_tables(results: Results) -> list[Table]:
    pairs = studies.ping_pongs(results)
    tables: list[Table] = []
    for protocol in PROTOCOLS:
        if rows := studies.outside_ping_pongs(results, protocol):
            tables += _by_protocol(results, protocol, rows)
    if profiled := [
        row for row in results.ok if row["profiled_commands"] and row["protocol"] != "graph"
    ]:
        tables.append(_timeline(results, profiled))
    apart = ("where", "memory", "access")
    names = [
        name for name in varying(results, [study.trips[0] for study in pairs]) if name not in apart
    ]
    return tables + [_ping_pong(results, study, names) for study in pairs]


def unmeasured(results: Results) -> list[tuple[str, str, list[str]]]:
    """Status, reason and the cells that it applies to, failures first."""
    names = varying(results, results.rows)
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for row in results.rows:
        if row["reason"]:
            status = "incomplete" if row["status"] == "ok" else row["status"]
            groups[status, row["reason"]].append(label(row, names) or "the cell")
    ordered = sorted(groups.items(), key=lambda group: group[0][0] == "unsupported")
    return [(status, reason, cells) for (status, reason), cells in ordered]
