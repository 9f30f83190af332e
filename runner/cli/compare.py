"""launchlab compare OLD NEW"""

from collections import Counter
from pathlib import Path

from runner.analysis.changes import provenance_changes, setting_changes
from runner.analysis.compare import Change, compare
from runner.analysis.contrasts import PLACE, cost, heading, shown, varying, verification
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.statistics import FEWEST_ROUNDS, TOO_FEW
from runner.analysis.tables import Table, verification_notes
from runner.analysis.warnings import doubts_about_the_work
from runner.cli.arguments import Parser
from runner.cli.output import show_list, show_table
from runner.errors import UsageError, suggest
from runner.keys.numerals import to_number

REGRESSIONS = ("slower", "newly fails")
DOUBTS = ("inconclusive", "missing", "still fails")


def _percentage(flag: str, text: str) -> float:
    percent = to_number(text.removesuffix("%"))
    if percent is None or percent < 0 or (0 < percent < 1 and not text.endswith("%")):
        raise UsageError(f"{flag}: {text!r} is not clearly a percentage. Write it as in 5%.")
    return percent / 100


def _read(folder: Path, host: str | None) -> Results:
    results = Results([folder])
    hosts = {row["host"] for row in results.rows}
    if host and host not in hosts:
        raise UsageError(f"{folder} has no host {host}. {suggest(host, hosts)}")
    results.rows = [row for row in results.rows if host in (None, row["host"])]
    return results


def _side(row: Row | None) -> str:
    return "" if row is None else cost(row) if row["status"] == "ok" else str(row["status"])


def _verification(change: Change) -> str:
    rows = (row for row in (change.old, change.new) if row and row["status"] == "ok")
    return ", then ".join(dict.fromkeys(map(verification, rows)))


def _table(old: Results, new: Results, changes: list[Change]) -> Table:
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
    body = [
        [shown(row[name]) for name in names]
        + [shown(change.old and change.old[name]) for name in earlier]
        + [_side(change.old), _side(change.new), _verification(change)]
        + [str(change.ratio or ""), change.verdict]
        for change, row in zip(changes, rows, strict=True)
    ]
    header = [*map(heading, names), *(f"old {heading(name)}" for name in earlier)]
    figures = ["old", "new", "verified", "new over old", "verdict"]
    return Table("Cells", header + figures, body, len(header), verification_notes(rows))


def main(words: list[str]) -> int:
    parser = Parser(
        "launchlab compare", description="Exits with 1 if a cell is slower or newly fails."
    )
    parser.add_argument("old", type=Path, metavar="OLD")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument(
        "--threshold", default="5%", help="the smallest change that matters (default 5%%)"
    )
    parser.add_argument(
        "--strict", action="store_true", help="also fail on inconclusive or missing cells"
    )
    parser.add_argument("--drift", help="how far whole runs vary (default 1%%, or 4%% on a CPU)")
    parser.add_argument("--old-host", metavar="HOST", help="take only this host from OLD")
    parser.add_argument("--new-host", metavar="HOST", help="take only this host from NEW")
    given = parser.parse_args(words)
    threshold = _percentage("--threshold", given.threshold)
    drift = _percentage("--drift", given.drift) if given.drift else None
    old, new = _read(given.old, given.old_host), _read(given.new, given.new_host)
    changes = compare(old, new, threshold, drift)
    if differences := setting_changes(old, new, changes) + provenance_changes(old, new):
        body = [[shown(found.key), shown(found.old), shown(found.new)] for found in differences]
        show_table(Table("What changed", ["", "old", "new"], body, 3), most=None)
    else:
        print("Nothing changed in the provenance, the kernels or their settings.")
    doubts = [*doubts_about_the_work(old), *doubts_about_the_work(new)]
    show_table(_table(old, new, changes), most=None)
    show_list("Warnings", list(dict.fromkeys(doubts)))
    counts = Counter(change.verdict for change in changes)
    print(
        f"\nAt a threshold of {threshold * 100:g}%:",
        ", ".join(f"{n} {verdict}" for verdict, n in counts.items()),
    )
    if any(change.ratio and change.ratio.low is None for change in changes):
        print(f"Inconclusive: {TOO_FEW}. A verdict needs {FEWEST_ROUNDS} on each side.")
    elif counts["inconclusive"]:
        print(
            "Inconclusive: noise, or drift between the runs, could explain it. Use more rounds, "
            "a quieter host or a wider threshold."
        )
    if not any(change.ratio for change in changes):
        print("No cell was measured in both runs, so nothing was compared.")
        return 1
    return int(any(counts[verdict] for verdict in REGRESSIONS + DOUBTS * given.strict))
