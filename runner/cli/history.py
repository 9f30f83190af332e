"""launchlab history DIR..."""

import argparse
from pathlib import Path

from runner.analysis.contrasts import shown
from runner.analysis.history import telling
from runner.analysis.history.history import History
from runner.analysis.history.runs import Archive
from runner.analysis.history.telling import Account
from runner.cli import files, where
from runner.cli.arguments import Parser, percentage
from runner.cli.output import show_list, show_notes, show_table
from runner.errors import UsageError
from runner.report import history as page
from runner.runs.store.discovery import is_run, runs_under

MOST_CHANGES, MOST_DIFF_LINES, MOST_LEFT_OUT = 6, 20, 10


def _read_flags(words: list[str]) -> argparse.Namespace:
    parser = Parser(
        "launchlab history",
        description="Follow each cell through the runs under some folders, and find its changes.",
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    where.add_flag(parser)
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FILE.html",
        help="by default history.html in the first DIR",
    )
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also append it to this file")
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit with 1 if the latest run is clearly slower or newly fails",
    )
    parser.add_argument(
        "--threshold", default="5%", help="the smallest change that matters (default 5%%)"
    )
    return parser.parse_intermixed_args(words)


def _archive(paths: list[Path], conditions: list[str]) -> Archive:
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Name a folder of runs, such as results.")
    folders = [folder for folder in runs_under(paths) if is_run(folder)]
    archive = Archive(folders, list(map(where.key_of, conditions)))
    if not archive.runs:
        problem = f"there is no finished run under {', '.join(map(str, paths[:3]))}"
        remedy = "Name a folder of runs, such as results."
        raise UsageError("\n".join([f"{problem}. {remedy}", *archive.left_out[:MOST_LEFT_OUT]]))
    return archive


def _show(account: Account) -> None:
    show_table(account.cells, whole="the page")
    if account.differences:
        show_table(account.differences, whole="the page")
    for diff in account.diffs:
        lines = diff.text.split("\n")
        rest = ["... and more, on the page."] if lines[MOST_DIFF_LINES:] else []
        print("", diff.file, *lines[:MOST_DIFF_LINES], *rest, "", sep="\n")
    show_notes(account.notes)


def main(words: list[str]) -> int:
    given = _read_flags(words)
    threshold = percentage("--threshold", given.threshold)
    target = files.page_path(given.output, files.first_folder(given.folders) / "history.html")
    if not given.output:
        files.check_replaceable(target)
    archive = _archive(given.folders, given.where)
    history = History(
        archive, where.matching(archive.columns, archive.rows, given.where), threshold
    )
    told = page.told(history)
    files.write(target, page.as_html(told))
    if given.markdown:
        files.append_markdown(given.markdown, page.as_markdown(told))
    print(telling.overview(history))
    if history.series:
        show_table(told.series, whole="the page")
    for account in page.worth_showing(told.accounts, MOST_CHANGES):
        _show(account)
    show_list("Left out", list(map(shown, archive.left_out)))
    print(f"\nPage: {target}")
    show_list("Answer", told.answer)
    return int(given.check and bool(history.regressions))
