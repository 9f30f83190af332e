"""The report's text as Markdown, and the summary as CSV. In both, users' text stays text."""

import csv
import io
import re
from dataclasses import replace
from typing import Any

from runner.analysis.contrasts import shown
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.table import Table
from runner.report.page import Contents
from runner.report.subject import Listing

MOST_ROWS, MOST_PROBLEMS, MOST_CELLS, MOST_LETTERS = 300, 50, 10, 1000
MARKUP = re.compile(r"[\\`*|<>&$~#@]|\](?=[(:\[])|(?<![^\W_])_|_(?![^\W_])")


def plain(text: str) -> str:
    return MARKUP.sub(lambda match: "\\" + match[0], shown(text))


def markdown_table(table: Table, heading: str = "##") -> list[str]:
    rule = ["---" if index < table.text_columns else "--:" for index in range(len(table.header))]
    rows = [list(map(plain, table.header)), rule, *(list(map(plain, row)) for row in table.rows)]
    notes = [line for note in table.notes for line in ("", plain(note.text))]
    return [
        "",
        f"{heading} {plain(table.title)}",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        *notes,
    ]


def shortened(table: Table, whole: str = "the CSV file") -> Table:
    if len(table.rows) <= MOST_ROWS:
        return table
    note = f"The first {MOST_ROWS} of {len(table.rows):,} rows; {whole} has all."
    return replace(
        table, rows=table.rows[:MOST_ROWS], notes=[*table.notes, Finding(Tag.CAPTION, note)]
    )


def fenced(text: str, language: str) -> list[str]:
    """The fence is longer than any in the text, which therefore cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return ["", fence + language, text.removesuffix("\n"), fence]


def _listings(title: str, listings: list[Listing]) -> list[str]:
    lines = ["", f"## {title}"] if listings else []
    for listing in listings:
        lines += ["", plain(listing.title)]
        lines += [] if listing.text is None else fenced(listing.text, listing.language)
    return lines


def as_markdown(contents: Contents) -> str:
    problems = [
        f"{problem.status}: {problem.reason[:MOST_LETTERS]} ({problem.listed(MOST_CELLS)})"
        for problem in contents.problems[:MOST_PROBLEMS]
    ]
    if contents.problems[MOST_PROBLEMS:]:
        problems.append("The CSV file has the remaining reasons.")
    lines = [f"# {plain(contents.title)}", "", plain(contents.overview)]
    for title, items in (
        ("Findings", contents.findings),
        ("Warnings", contents.warnings),
        ("Not measured", problems),
    ):
        lines += (
            ["", f"## {title}", "", *(f"- {plain(str(item))}" for item in items)] if items else []
        )
    for table in contents.tables:
        lines += markdown_table(shortened(table))
    lines += _listings("Kernel source", contents.sources)
    lines += _listings("Resolved config", contents.configs)
    lines += markdown_table(contents.swept) if contents.swept else []
    lines += ["", "## To repeat it"]
    for run, recipe in contents.recipes.items():
        lines += ["", f"### {plain(run)}"] if len(contents.recipes) > 1 else []
        lines += ["", plain(recipe.instructions), *fenced(recipe.script or recipe.command, "sh")]
    return "\n".join([*lines, *markdown_table(contents.provenance), ""])


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def as_csv(results: Results) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(_inert, results.columns))
    writer.writerows([_inert(row.value(name)) for name in results.columns] for row in results.rows)
    return stream.getvalue()
