"""launchlab compare OLD NEW"""

import argparse
from dataclasses import replace
from pathlib import Path

from runner.analysis.changes import provenance_changes, setting_changes
from runner.analysis.compare import Sides, compare, counterparts
from runner.analysis.contrasts import shown
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.tables import Table
from runner.analysis.verdict_table import conclusion_of, failures, verdict_table
from runner.analysis.warnings import doubts_about_the_work
from runner.cells.schema import FIELDS
from runner.cli import where
from runner.cli.arguments import Parser
from runner.cli.output import show_list, show_table
from runner.cli.rerun import measure_again
from runner.errors import UsageError, suggest
from runner.keys.numerals import to_share
from runner.keys.reading import read_value
from runner.report.exports import markdown_table

REGRESSIONS = ("slower", "newly fails")
DOUBTS = ("inconclusive", "missing", "still fails")
RERUN_S = 50


def _percentage(flag: str, text: str) -> float:
    if (share := to_share(text)) is None:
        raise UsageError(f"{flag}: {text!r} is not clearly a percentage. Write it as in 5%.")
    return share


def _read(folder: Path, host: str | None) -> Results:
    results = Results([folder])
    hosts = {row["host"] for row in results.rows}
    if host and host not in hosts:
        raise UsageError(f"{folder} has no host {host}. {suggest(host, hosts)}")
    results.rows = [row for row in results.rows if host in (None, row["host"])]
    return results


def _parser() -> Parser:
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
    where.add_flag(parser)
    parser.add_argument(
        "--rerun", action="store_true", help="measure both runs' cells again here, taking turns"
    )
    parser.add_argument("--max-time-s", metavar="SECONDS", help=f"for --rerun (default {RERUN_S})")
    parser.add_argument("--output", "-o", metavar="DIR", help="for the results of --rerun")
    parser.add_argument(
        "--markdown", type=Path, metavar="FILE", help="also append the verdicts to this file"
    )
    return parser


def _check_flags(given: argparse.Namespace) -> None:
    for flag, value in (("--max-time-s", given.max_time_s), ("--output", given.output)):
        if value and not given.rerun:
            raise UsageError(f"{flag} is for measuring again. Add --rerun.")
    if given.drift and given.rerun:
        raise UsageError("--drift is for separate runs, and --rerun makes one. Leave it out.")


def _picked(old: Results, new: Results, cells: list[Sides], conditions: list[str]) -> list[Sides]:
    """A condition that either side of a cell meets picks both."""
    if not conditions:
        return cells
    new.columns += [name for name in old.columns if name not in new.columns]
    rows = where.matching(new, [*old.rows, *new.rows], conditions)
    met = set(map(id, rows))

    def narrowed(side: list[Row]) -> list[Row]:
        return [row for row in side if id(row) in met] or side

    picked = (sides for sides in cells if met & set(map(id, [*sides[0], *sides[1]])))
    return [(narrowed(olds), narrowed(news)) for olds, news in picked]


def _append(file: Path, lines: list[str]) -> None:
    try:
        with file.open("a", encoding="utf-8") as stream:
            stream.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise UsageError(
            f"--markdown: cannot write {file}: {error.strerror}. Check the path."
        ) from None


def main(words: list[str]) -> int:
    given = _parser().parse_args(words)
    _check_flags(given)
    threshold = _percentage("--threshold", given.threshold)
    drift = _percentage("--drift", given.drift) if given.drift else None
    max_time_s = read_value(FIELDS["max_time_s"], given.max_time_s or RERUN_S, "--max-time-s")
    old, new = _read(given.old, given.old_host), _read(given.new, given.new_host)
    if given.markdown:
        _append(given.markdown, [])  # so that a bad path is refused before any measuring
    cells = _picked(old, new, list(counterparts(old, new, given.rerun)), given.where)
    if given.rerun:
        command = ["compare", *words]
        again = measure_again(old, new, cells, threshold, max_time_s, command, given.output)
        changes, doubts = again.changes, [*again.notes, *doubts_about_the_work(again.results)]
    else:
        changes = compare(old, new, cells, threshold, drift)
        doubts = [*doubts_about_the_work(old), *doubts_about_the_work(new)]
    differences = setting_changes(old, new, changes) + provenance_changes(old, new)
    body = [[shown(found.key), shown(found.old), shown(found.new)] for found in differences]
    edits = Table("What changed", ["", "old", "new"], body, 3)
    table = verdict_table(old, new, changes, given.rerun)
    doubts = list(dict.fromkeys([*failures(changes), *doubts]))
    conclusion = conclusion_of(changes, threshold, given.rerun)
    if differences:
        show_table(edits, most=None)
    else:
        print("Nothing changed in the provenance, the kernels or their settings.")
    show_table(table, most=None)
    show_list("Warnings", doubts)
    print("", *conclusion, *([f"Results: {again.folder}"] if given.rerun else []), sep="\n")
    if given.markdown:
        notes = [f"{table.title}.", *conclusion[1:], *table.notes, *doubts]
        verdicts = markdown_table(replace(table, title=conclusion[0], notes=notes))
        _append(given.markdown, [*verdicts, *(markdown_table(edits) if differences else [])])
    failing = REGRESSIONS + DOUBTS * given.strict
    was_compared = any(change.ratio for change in changes)
    return int(not was_compared or any(change.verdict in failing for change in changes))
