"""Which settings tell cells apart, and which cells differ in one setting alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runner.analysis.results import Results
from runner.analysis.rows import Row

PLACE = ("run", "host", "where")
DERIVED = ("kernel_file", "kernel_entry", "kernel_global_size", "work_items")
SIZES = ("kernel_global_size", "kernel_local_size", "work_items")
MANY_SETTINGS = 5
# Settings that need no mention at these values.
SWITCHES: dict[str, Any] = {"idle_us": 0, "queue_profiling": False, "sync_sleep_us": 0}
SWITCHES |= {"threads": 1, "load": "none", "host_offset": 0, "access_flags": False}
# Settings that come, go or change with another.
FOLLOWERS = {
    "sync": ("sync_window",),
    "idle_us": ("idle_mode",),
    "kernel_items": ("kernel_global_size", "work_items"),
    "kernel_global_size": ("work_items",),
    "kernel": (*DERIVED, "kernel_options", "kernel_defines_CORDIC"),
}


def varying(results: Results, rows: Sequence[Row]) -> list[str]:
    """The columns worth showing: those that vary, less those that only follow others."""
    values = {name: {row[name] for row in rows} for name in (*PLACE, *results.settings)}
    names = [name for name, seen in values.items() if len(seen) > 1]

    def distinct(columns: list[str]) -> int:
        return len({tuple(row[name] for name in columns) for row in rows})

    everything = distinct(names)
    for name in names[::-1]:
        is_minor = name in DERIVED or len(values[name] - {None}) == 1
        if (
            is_minor
            and distinct(fewer := [other for other in names if other != name]) == everything
        ):
            names = fewer
    return names


def alike(results: Results, rows: Iterable[Row], *free: str) -> list[list[Row]]:
    """Groups of two or more cells that agree in everything but the `free` settings."""
    loose = {*free, *(follower for name in free for follower in FOLLOWERS.get(name, ()))}
    if any(name.startswith("kernel_defines_") for name in free):  # sizes may be formulas of them
        loose.update(SIZES)
    rows = list(rows)
    fixed = [
        n
        for n in (*PLACE, *results.settings)
        if n not in loose and any(row[n] != rows[0][n] for row in rows)
    ]
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in fixed)].append(row)
    return [group for group in groups.values() if len(group) > 1]


def fastest(rows: Iterable[Row]) -> Row:
    return min(rows, key=lambda row: row["median_us"])


def heading(name: str) -> str:
    return "device" if name == "where" else name


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _is_switched_off(name: str, value: Any) -> bool:
    return name in SWITCHES and value == SWITCHES[name]


def label(row: Mapping[str, Any], names: Iterable[str], brief: bool = False) -> str:
    """Settings that are switched off are named only if nothing else is, and never in `brief`."""
    present = [name for name in names if row[name] is not None]
    notable = [name for name in present if not _is_switched_off(name, row[name])]
    named = notable if notable or brief else present
    return " ".join(shown(row[n]) if n in PLACE else f"{n}={shown(row[n])}" for n in named)


def short_labels(rows: Sequence[Row], names: Sequence[str]) -> tuple[list[str], str]:
    """Where many settings vary, each cell's departures from what most have, and a note of that."""
    usual: dict[str, Any] = {}
    for name in names if len(names) > MANY_SETTINGS else ():
        value, count = Counter(row[name] for row in rows).most_common(1)[0]
        if value is not None and count > len(rows) / 2:
            usual[name] = value
    labels = [label(row, (n for n in names if row[n] != usual.get(n))) for row in rows]
    repeats = Counter(labels)
    for index, row in enumerate(rows):
        unset = (f"{name}=null" for name in usual if row[name] is None)
        if repeats[labels[index]] > 1:
            labels[index] = " ".join([labels[index], *unset]).strip()
    common = label(usual, usual, brief=True)
    return labels, f"Unless stated, and where they apply: {common}." if common else ""


def figure(value: float | None) -> str:
    """Three significant digits, and no exponent."""
    if value is None:
        return ""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0}f}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"[{figure(low)}, {figure(high)}]"


def verification(row: Row) -> str:
    """Whether the cell's output was verified: yes, partly or no."""
    return "no" if not row["verified"] else "partly" if row["unchecked"] else "yes"


def cost(row: Row) -> str:
    return f"{figure(row['median_us'])} µs {interval(row['ci_low_us'], row['ci_high_us'])}".strip()
