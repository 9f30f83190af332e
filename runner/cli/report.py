"""launchlab report DIR..."""

import sys
from pathlib import Path

from runner.analysis.results import Results
from runner.analysis.rows import grouped
from runner.cli import files
from runner.cli.arguments import Parser
from runner.report import exports, page, trace
from runner.runs.store.discovery import runs_under


def main(words: list[str]) -> int:
    parser = Parser(
        "launchlab report",
        description="Write an HTML report, and beside it .md, .csv and .trace.json.",
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FILE.html",
        help="by default report.html in the first DIR",
    )
    given = parser.parse_intermixed_args(words)
    target = files.page_path(given.output, files.first_folder(given.folders) / "report.html")
    results = Results(runs_under(given.folders))
    contents = page.gather(results)
    texts = {
        ".html": page.as_html(contents),
        ".md": exports.as_markdown(contents),
        ".csv": exports.as_csv(results),
    }
    if events := trace.as_trace(results):
        texts[".trace.json"] = events
    for path in {target.with_suffix(suffix) for suffix in texts} - {given.output}:
        files.check_replaceable(path)
    for suffix, text in texts.items():
        files.write(path := target.with_suffix(suffix), text)
        print(path)
    if _repeats_itself(results):
        print(
            "note: several runs have the same cells. `launchlab history` follows them through time."
        )
    for notice in results.notices:
        print(f"warning: {notice}", file=sys.stderr)
    return int(not all(results.has(row, t) for row in results.rows for t in ("samples", "events")))


def _repeats_itself(results: Results) -> bool:
    series = grouped(results.rows, lambda row: (row.series_id, row.placement))
    return any(len({row.run_id for row in rows}) > 2 for rows in series.values())
