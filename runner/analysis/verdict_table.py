"""A comparison's verdicts, as a table and in words."""

from collections import Counter

from runner.analysis.compare import Change
from runner.analysis.contrasts import (
    MANY_SETTINGS,
    PLACE,
    cost,
    entry,
    heading,
    short_labels,
    shown,
    varying,
    verification,
)
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.statistics import FEWEST_ROUNDS, TOO_FEW
from runner.analysis.tables import Table, verification_notes
from runner.analysis.wording import on_their_device, ratio_notes


def _side(row: Row | None) -> str:
    return "" if row is None else cost(row) if row["status"] == "ok" else str(row["status"])


def _verification(change: Change) -> str:
    rows = (row for row in (change.old, change.new) if row and row["status"] == "ok")
    return ", then ".join(dict.fromkeys(map(verification, rows)))


def verdict_table(old: Results, new: Results, changes: list[Change], is_rerun: bool) -> Table:
    rows = [row for change in changes if (row := change.new or change.old)]
    old.settings += [name for name in new.settings if name not in old.settings]
    names = [name for name in varying(old, rows) if name not in PLACE]
    sides = old.rows, new.rows
    names[:0] = [n for n in PLACE if any(len({row[n] for row in side}) > 1 for side in sides)]
    earlier = [
        n
        for n in ("host", "where")
        if any(c.old and c.new and c.old[n] != c.new[n] for c in changes) and n in names
    ]
    header, notes = list(map(heading, names)), verification_notes(rows)
    named = [[entry(row, name) for name in names] for row in rows]
    if len(names) > MANY_SETTINGS:
        labels, usual = short_labels(rows, names)
        header, named = ["cell"], [[text] for text in labels]
        notes += filter(None, [usual])
    body = [
        own
        + [shown(change.old and change.old[name]) for name in earlier]
        + [_side(change.old), _side(change.new), _verification(change)]
        + [str(change.ratio or ""), change.verdict]
        for change, own in zip(changes, named, strict=True)
    ]
    header += [f"old {heading(name)}" for name in earlier]
    ratios = ((c.ratio, c.new, c.old) for c in changes if c.ratio and c.new and c.old)
    notes += ratio_notes(ratios, "trimmed means" if is_rerun else "geometric means")
    title = "Cells" + on_their_device([row for c in changes for row in (c.old, c.new) if row])
    figures = ["old", "new", "verified", "new over old", "verdict"]
    return Table(title, header + figures, body, len(header), notes)


def failures(changes: list[Change]) -> list[str]:
    failed = (change.new for change in changes if change.verdict == "newly fails")
    return [f"{row['status']}: {shown(row['reason'])}" for row in failed if row]


def conclusion_of(changes: list[Change], threshold: float, is_rerun: bool) -> list[str]:
    counts = Counter(change.verdict for change in changes)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    lines = [f"At a threshold of {threshold * 100:g}%: {tally}"]
    if is_rerun and counts["inconclusive"]:
        lines.append(
            "Inconclusive: the time ran out, or the change is close to the threshold. Raise "
            "--max-time-s, or pick fewer cells with --where."
        )
    elif any(change.ratio and change.ratio.low is None for change in changes):
        lines.append(f"Inconclusive: {TOO_FEW}. A verdict needs {FEWEST_ROUNDS} on each side.")
    elif counts["inconclusive"]:
        lines.append(
            "Inconclusive: noise, or drift between the runs, could explain it. Add --rerun to "
            "measure both again, taking turns."
        )
    if not any(change.ratio for change in changes):
        lines.append("No cell was measured in both runs, so nothing was compared.")
    return lines
