"""Two runs, cell by cell."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis.results import Results, Row
from runner.analysis.statistics import Ratio, usual_drift, verdicts, welch

# Tried in turn, so that a cell is compared with itself on the same device wherever it can be.
LIKENESS = (
    ("host", "device_id"),
    ("host", "device_slot"),
    ("device_name", "device_slot"),
    ("device_type",),
    (),
)
ALWAYS_DIFFERENT = ("run_id", "started", "format_version", "command", "notes")


@dataclass(frozen=True)
class Change:
    old: Row | None
    new: Row | None
    verdict: str
    ratio: Ratio | None = None


def _match(old: list[Row], new: list[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    """For the rows of one cell."""
    for names in LIKENESS:
        groups: defaultdict[tuple[object, ...], tuple[list[Row], list[Row]]] = defaultdict(
            lambda: ([], [])
        )
        for side, rows in enumerate((old, new)):
            for row in rows:
                groups[tuple(row[name] for name in names)][side].append(row)
        old, new = [], []
        for before, after in groups.values():
            if min(len(before), len(after)) == 1:
                yield from ((first, second) for first in before for second in after)
            else:
                old, new = old + before, new + after
    yield from ((row, None) for row in old)
    yield from ((None, row) for row in new)


def compare(old: Results, new: Results, threshold: float, drift: float | None) -> list[Change]:
    cells: defaultdict[str, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, results in enumerate((old, new)):
        for row in results.rows:
            cells[row["cell_id"]][side].append(row)
    measured, others = [], []
    for before, after in (pair for rows in cells.values() for pair in _match(*rows)):
        was_ok, is_ok = (row is not None and row["status"] == "ok" for row in (before, after))
        if before and after and was_ok and is_ok:
            usual = usual_drift(before["device_type"], after["device_type"])
            ratio = welch(new.rounds(after), old.rounds(before), usual if drift is None else drift)
            measured.append((before, after, ratio))
        elif was_ok:
            is_absent = after is None or bool(after["rounds_missing"])
            others.append(Change(before, after, "missing" if is_absent else "newly fails"))
        elif is_ok:
            others.append(Change(before, after, "newly works" if before else "new"))
        elif after and after["status"] != "unsupported":
            was_failing = before is not None and before["status"] != "unsupported"
            others.append(Change(before, after, "still fails" if was_failing else "newly fails"))
    found = verdicts([ratio for _, _, ratio in measured], threshold)
    return [
        Change(a, b, verdict, ratio) for (a, b, ratio), verdict in zip(measured, found, strict=True)
    ] + others


def provenance_changes(old: Results, new: Results) -> list[tuple[str, str, str]]:
    sides: list[defaultdict[str, set[str]]] = [defaultdict(set), defaultdict(set)]
    for values, results in zip(sides, (old, new), strict=True):
        hosts = {host for row in results.rows for host in row["host"].split("+")}
        values["host"] = hosts
        for row in results.provenance:
            if row["key"] not in ALWAYS_DIFFERENT and row["host"] in (None, *hosts):
                values[row["key"]].add(row["value"])
    before, after = sides
    keys = [key for key in sorted(before.keys() | after.keys()) if before[key] != after[key]]
    return [(key, ", ".join(sorted(before[key])), ", ".join(sorted(after[key]))) for key in keys]
