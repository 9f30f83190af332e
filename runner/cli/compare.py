"""launchlab compare OLD NEW"""

import argparse
from dataclasses import replace
from pathlib import Path

from runner.analysis import verdicts
from runner.analysis.advising.advice import advice_in
from runner.analysis.changes import what_changed
from runner.analysis.compare import Sides, compare, counterparts, has_failed
from runner.analysis.finding import Finding, Tag
from runner.analysis.rerun import Side, rerun_plan
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.analysis.table import Table
from runner.analysis.verdicts import Verdicts
from runner.cli import files, where
from runner.cli.arguments import Parser, percentage
from runner.cli.output import show_table, show_verdicts
from runner.cli.progress import progress_display
from runner.cli.rerun import shells_of, steered
from runner.errors import UsageError, suggest
from runner.planning.cells.schema import FIELDS
from runner.planning.cells.tasks import Comparison
from runner.report.exports import markdown_table
from runner.report.repeating import comparison_recipe
from runner.runs.schedule import sweep
from runner.settings.keys.reading import read_value

RERUN_S = 50


def _read(folder: Path, host: str | None) -> Results:
    results = Results([folder])
    if advice := advice_in(results):  # no two searches take the same course
        results = advice.finalists
    hosts = {row.host for row in results.rows}
    if host and host not in hosts:
        raise UsageError(f"{folder} has no host {host}. {suggest(host, hosts)}")
    results.rows = [row for row in results.rows if host in (None, row.host)]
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
    rows = where.matching(new.columns, [*old.rows, *new.rows], conditions)
    met = {row.key for row in rows}

    def narrowed(side: list[Row]) -> list[Row]:
        return [row for row in side if row.key in met] or side

    picked = (sides for sides in cells if any(row.key in met for row in (*sides[0], *sides[1])))
    return [(narrowed(olds), narrowed(news)) for olds, news in picked]


def _as_markdown(outcome: Verdicts, edits: Table | None) -> list[str]:
    table, (tally, *advice) = outcome.table, outcome.conclusion
    notes = [Finding(Tag.CAPTION, f"{table.title}."), *advice, *table.notes, *outcome.warnings]
    lines = markdown_table(replace(table, title=tally.text, notes=notes))
    # Its commands name folders that a reader of the page does not have.
    return lines + (markdown_table(replace(edits, notes=[])) if edits else [])


def _portable_flags(given: argparse.Namespace) -> list[str]:
    """Those that decide the verdicts, less any that names a host."""
    conditions = [text for text in given.where if not text.startswith("host=")]
    flags = ["--threshold", f"{given.threshold * 100:g}%", "--max-time-s", f"{given.max_time_s:g}"]
    if given.strict:
        flags.append("--strict")
    return flags + (["--where", *conditions] if conditions else [])


def _measured_again(
    old: Results, new: Results, cells: list[Sides], given: argparse.Namespace
) -> tuple[Verdicts, Path]:
    shells = shells_of(old, new)
    comparison = Comparison(given.threshold, given.max_time_s, shells.restored)
    plan = rerun_plan(Side(old, shells.old), Side(new, shells.new), cells, comparison)
    if not plan.tasks:
        raise UsageError(
            "--rerun: no cell of OLD has a counterpart in NEW. Run the same command for both."
        )
    recipe = comparison_recipe(old, new, _portable_flags(given))
    plan = replace(plan, command=["compare", *given.words], output=given.output, recipe=recipe)
    with progress_display() as progress, steered(comparison) as steering:
        folder = sweep.start(plan, progress, steering).path
    lone = compare(old, new, (cell for cell in cells if not all(cell)), given.threshold, None)
    outcome = verdicts.of_a_rerun(Results([folder]), given.threshold, lone)
    warnings = [*outcome.warnings, *verdicts.left_out(old, new, lone), *shells.notes()]
    return replace(outcome, warnings=warnings), folder


def _read_flags(words: list[str]) -> argparse.Namespace:
    given = _parser().parse_args(words)
    _check_flags(given)
    given.words = words
    given.threshold = percentage("--threshold", given.threshold)
    given.drift = percentage("--drift", given.drift) if given.drift else None
    given.max_time_s = read_value(FIELDS["max_time_s"], given.max_time_s or RERUN_S, "--max-time-s")
    return given


def main(words: list[str]) -> int:
    given = _read_flags(words)
    old, new = _read(given.old, given.old_host), _read(given.new, given.new_host)
    if given.markdown:
        files.append_markdown(
            given.markdown, []
        )  # so that a bad path is refused before any measuring
    cells = _picked(old, new, list(counterparts(old, new, given.rerun)), given.where)
    if given.rerun:
        outcome, folder = _measured_again(old, new, cells, given)
    else:
        changes = compare(old, new, cells, given.threshold, given.drift)
        outcome, folder = verdicts.of_two_runs(old, new, changes, given.threshold), None
    if edits := what_changed(old, new, cells):
        show_table(edits, most=None)
    else:
        print("Nothing changed in the provenance, the kernels or their settings.")
    show_verdicts(outcome, folder)
    if given.markdown:
        files.append_markdown(given.markdown, _as_markdown(outcome, edits))
    return int(has_failed(outcome.changes, given.strict))
