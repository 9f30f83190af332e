"""Which settings tell cells apart, and which cells differ in one setting alone."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runner.analysis.overrides import override, setting_of, value_text
from runner.analysis.overrides import shown as shown
from runner.analysis.results import Results
from runner.analysis.rows import AnyRow, MeasuredRow, Row, distinct, grouped
from runner.planning.cells.schema import FIELDS, SECTIONS
from runner.protocols.base import View
from runner.settings.schema import HOLDOFF
from runner.strategies import LOOP_KEYS

PLACE = ("run", "host", "where")
DERIVED = ("kernel_file", "kernel_entry", "kernel_global_size", "work_items")
LOOPS = tuple(section.key for section in SECTIONS if section.is_group)  # which users name
SIZES = ("kernel_global_size", "kernel_local_size", "work_items")
SHARED_ITEMS = tuple(f"{loop}_items" for loop in LOOPS)  # which become the kernel's
MANY_SETTINGS = 5
# Settings that need no mention at these values.
SWITCHES: dict[str, Any] = {"idle_us": 0, "queue_profiling": False, "sync_sleep_us": 0}
SWITCHES |= {"threads": 1, "load": "none", "host_offset": 0, "access_flags": False}
SWITCHES |= {"host_memory": "pageable", "resident_holdoff": HOLDOFF, "cache": "warm"}
SWITCHES |= {"part": "whole"}
SWITCHES |= {key: FIELDS[key].default for key in LOOP_KEYS}
# Settings that come, go or change with another.
FOLLOWERS = {
    "sync": ("sync_window",),
    "idle_us": ("idle_mode",),
    "control": ("look_every", "waits"),
    "dispatch": ("recording",),
    "kernel_items": ("kernel_global_size", "work_items", *SHARED_ITEMS),
    "kernel_global_size": ("work_items",),
    "kernel": (*DERIVED, "kernel_options", "kernel_defines_CORDIC"),
}


def varying(results: Results, rows: Sequence[Row]) -> list[str]:
    """The columns worth showing: those that vary, less those that only follow others."""
    values = {name: {row.value(name) for row in rows} for name in (*PLACE, *results.settings)}
    names = [name for name, seen in values.items() if len(seen) > 1]
    everything = distinct(rows, names)
    # A global size that is rounded up follows the local size, so that is the last to go.
    for name in sorted(names, key=lambda name: name != "kernel_local_size")[::-1]:
        is_minor = name in (*DERIVED, *SHARED_ITEMS) or (
            len(values[name] - {None}) == 1 and name not in LOOPS
        )
        fewer = [other for other in names if other != name]
        if is_minor and distinct(rows, fewer) == everything:
            names = fewer
    return names


def alike(results: Results, rows: Iterable[AnyRow], *free: str) -> list[list[AnyRow]]:
    """Groups of two or more cells that agree in everything but the `free` settings."""
    loose = {*free, *(follower for name in free for follower in FOLLOWERS.get(name, ()))}
    if any(name.startswith("kernel_defines_") for name in free):  # sizes may be formulas of them
        loose.update(SIZES)
    rows = list(rows)
    fixed = [
        n
        for n in (*PLACE, *results.settings)
        if n not in loose and any(row.value(n) != rows[0].value(n) for row in rows)
    ]
    groups = grouped(rows, lambda row: row.values(fixed))
    return [group for group in groups.values() if len(group) > 1]


def by_device(rows: Iterable[MeasuredRow]) -> list[list[MeasuredRow]]:
    return list(grouped(rows, lambda row: row.where).values())


def fastest(rows: Iterable[MeasuredRow]) -> MeasuredRow:
    return min(rows, key=lambda row: row.median_us)


def heading(name: str) -> str:
    """The key of a column, as a command takes it."""
    return "device" if name == "where" else setting_of(name).written


def _is_null(row: Row, name: str) -> bool:
    """Whether a command must unset the key to get this cell. Mostly, it just does not apply."""
    setting = setting_of(name)
    is_kernels_own = setting.key.startswith(("kernel.defines.", "kernel.options"))
    return setting.may_be_null or (is_kernels_own and bool(row.kernel))


def entry(row: Row, name: str) -> str:
    """What a table has under `heading(name)`."""
    if name in PLACE or (row.value(name) is None and not _is_null(row, name)):
        return shown(row.value(name))
    return value_text(name, row.value(name))


def _is_off(name: str, value: object) -> bool:
    return name in SWITCHES and value == SWITCHES[name]


def _is_switched_off(row: Row, name: str) -> bool:
    if name == "queue_profiling" and row.suits(View.OVERLAP):
        return False  # there it is on by default
    return _is_off(name, row.value(name))


def _is_optional(name: str) -> bool:
    field = FIELDS.get(setting_of(name).key)
    return field is not None and field.default is None and name != "label"


def _words(values: Mapping[str, object]) -> str:
    """The overrides come first and together, so that they can be copied in one piece."""
    settings = " ".join(override(*setting) for setting in values.items() if setting[0] not in PLACE)
    place = ", ".join(shown(value) for name, value in values.items() if name in PLACE)
    return " on ".join(filter(None, (settings, place)))


def _worth_naming(row: Row, names: Sequence[str], brief: bool) -> list[str]:
    stated = [name for name in names if row.value(name) is not None or _is_null(row, name)]
    notable = [name for name in stated if not _is_switched_off(row, name)]
    return notable if notable or brief else stated or list(filter(_is_optional, names))


def label(row: Row, names: Iterable[str], brief: bool = False) -> str:
    """Overrides that can be pasted into a shell, and then the place if that is among the names.

    Settings that are switched off are named only if nothing else is, and never in `brief`.
    """
    return _words({name: row.value(name) for name in _worth_naming(row, list(names), brief)})


def short_labels(rows: Sequence[Row], names: Sequence[str]) -> tuple[list[str], str]:
    """Where many settings vary, each cell's departures from what most have, and a note of that."""
    usual: dict[str, Any] = {}
    for name in names if len(names) > MANY_SETTINGS else ():
        value, count = Counter(row.value(name) for row in rows).most_common(1)[0]
        if value is not None and count > len(rows) / 2:
            usual[name] = value

    def departures(row: Row, with_unset: bool) -> str:
        others = _worth_naming(row, [n for n in names if n not in usual], brief=bool(usual))
        changed = [
            n
            for n in usual
            if row.value(n) != usual[n] and (with_unset or row.value(n) is not None)
        ]
        return _words({name: row.value(name) for name in names if name in (*others, *changed)})

    repeats = Counter(labels := [departures(row, False) for row in rows])
    labels = [
        departures(row, True) if repeats[text] > 1 else text
        for row, text in zip(rows, labels, strict=True)
    ]
    common = _words({name: value for name, value in usual.items() if not _is_off(name, value)})
    return labels, f"Unless stated, and where they apply: {common}." if common else ""


def figure(value: float | None) -> str:
    """Three significant digits, and no exponent."""
    if value is None:
        return ""
    if not value:
        return "0"
    rounded = float(f"{value:.3g}")  # 9.996 has the decimals of 10.0
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"[{figure(low)}, {figure(high)}]"


def verification(row: Row) -> str:
    """Whether the cell's output was verified: yes, partly or no."""
    return "no" if not row.verified else "partly" if row.unchecked else "yes"


def cost(row: MeasuredRow) -> str:
    return f"{figure(row.median_us)} µs {interval(row.ci_low_us, row.ci_high_us)}".strip()
