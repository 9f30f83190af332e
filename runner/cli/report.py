"""launchlab report DIR..."""

import contextlib
import sys
from pathlib import Path

from runner.analysis.results import Results
from runner.cli.arguments import Parser
from runner.errors import UsageError
from runner.report import exports, page, trace

# What each file of a report holds, and another file of that name would not.
SIGNS = {".html": b"<title>launchlab: "}
SIGNS |= {".md": b"\n## To repeat it\n", ".csv": b"run,run_id,cell_id,", ".json": b'"traceEvents"'}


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
    target: Path = given.output or given.folders[0] / "report.html"
    if target.suffix != ".html":
        raise UsageError(f"--output: {target} is not an HTML file's name. End it in .html.")
    results = Results(given.folders)
    contents = page.gather(results)
    files = {
        ".html": page.as_html(contents),
        ".md": exports.as_markdown(contents),
        ".csv": exports.as_csv(results),
    }
    if events := trace.as_trace(results):
        files[".trace.json"] = events
    for path in {target.with_suffix(suffix) for suffix in files} - {given.output}:
        _check_replaceable(path)
    for suffix, text in files.items():
        path = target.with_suffix(suffix)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Spreadsheets read UTF-8 only after a byte order mark.
            path.write_text(text, encoding="utf-8-sig" if suffix == ".csv" else "utf-8")
        except OSError as error:
            raise UsageError(
                f"cannot write {path}: {error.strerror}. Choose another --output."
            ) from None
        print(path)
    for notice in results.notices:
        print(f"warning: {notice}", file=sys.stderr)
    return int(not all(results.has(row, t) for row in results.rows for t in ("samples", "events")))


def _check_replaceable(path: Path) -> None:
    """For a file that the user has not named, and may not know to be in the way."""
    with contextlib.suppress(OSError):  # it is absent, or writing it will say what is wrong
        if SIGNS[path.suffix] not in path.read_bytes():
            raise UsageError(
                f"{path} is not a report's, and would be lost. Choose another --output."
            )
