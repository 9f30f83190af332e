"""The report's text as Markdown, and the summary as CSV. In both, users' text stays text."""

import csv
import io
import re
from typing import Any

from runner.analysis.contrasts import shown
from runner.analysis.results import Results
from runner.analysis.tables import Table
from runner.report.page import Contents

MARKUP = re.compile(r"[\\`*|<>&$~#@]|\](?=[(:\[])|(?<![^\W_])_|_(?![^\W_])")


def _plain(text: str) -> str:
    return MARKUP.sub(lambda found: "\\" + found[0], shown(text))


def markdown_table(table: Table) -> list[str]:
    rule = ["---" if index < table.text_columns else "--:" for index in range(len(table.header))]
    rows = [list(map(_plain, table.header)), rule, *(list(map(_plain, row)) for row in table.rows)]
    notes = [line for note in table.notes for line in ("", _plain(note))]
    return [
        "",
        f"## {_plain(table.title)}",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        *notes,
    ]


def as_markdown(contents: Contents) -> str:
    problems = [
        f"{status}: {reason} ({'; '.join(cells[:10])})"
        for status, reason, cells in contents.problems
    ]
    lines = [f"# {_plain(contents.title)}"]
    for title, items in (
        ("Findings", contents.findings),
        ("Warnings", contents.warnings),
        ("Not measured", problems),
    ):
        lines += ["", f"## {title}", "", *(f"- {_plain(item)}" for item in items)] if items else []
    for table in (*contents.tables, contents.provenance):
        lines += markdown_table(table)
    commands = (f"    {line}" for command in contents.commands for line in command.splitlines())
    return "\n".join([*lines, "", "## To repeat it", "", *commands, ""])


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def as_csv(results: Results) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(_inert, results.columns))
    writer.writerows([_inert(row[name]) for name in results.columns] for row in results.rows)
    return stream.getvalue()
