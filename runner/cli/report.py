"""python -m runner report DIR..."""

from pathlib import Path

from runner.analysis.results import Results
from runner.cli.arguments import Parser
from runner.errors import UsageError
from runner.report import exports, page, trace


def main(words: list[str]) -> int:
    parser = Parser(
        "python -m runner report",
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
    return 0
