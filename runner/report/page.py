"""One HTML file that needs no network and runs no script."""

from collections import defaultdict
from dataclasses import dataclass
from html import escape
from importlib import resources

import matplotlib as mpl

from runner.analysis.contrasts import shown
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.analysis.tables import Table, result_tables, unmeasured
from runner.analysis.warnings import warnings
from runner.report.command_charts import gantt_charts, timeline_charts
from runner.report.cost_charts import latency_charts, tail_charts
from runner.report.drawing import STYLE, Chart

MOST_ROWS, OPEN_ROWS, MOST_PROBLEMS = 2000, 40, 200


@dataclass(frozen=True)
class Contents:
    results: Results
    title: str
    findings: list[str]
    warnings: list[str]
    tables: list[Table]
    problems: list[tuple[str, str, list[str]]]
    provenance: Table
    commands: list[str]


def gather(results: Results) -> Contents:
    runs = dict.fromkeys(row["run"] for row in results.provenance)
    commands = [row["value"] for row in results.provenance if row["key"] == "command"]
    return Contents(
        *(results, shown(", ".join(runs)), findings(results), warnings(results)),
        *(result_tables(results), unmeasured(results), _provenance(results), commands),
    )


def _provenance(results: Results) -> Table:
    """A column for each run and host."""
    own: defaultdict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
    for row in (row for row in results.provenance if row["key"] != "command"):
        own[row["run"], row["host"]][row["key"]] = row["value"]
    places = [place for place in own if place[1]] or list(own)
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)  # like hosts share a column
    values = {}
    for run, host in places:
        alike[key := (run, str(own[run, host]))].append(host or "")
        values[key] = own[run, None] | own[run, host]
    keys = dict.fromkeys(key for found in values.values() for key in found)
    header = ["", *(shown(f"{run}: {', '.join(hosts)}") for (run, _), hosts in alike.items())]
    body = [[shown(key), *(shown(found.get(key)) for found in values.values())] for key in keys]
    return Table("Provenance", header, body, len(header))


def _table(table: Table) -> str:
    def line(cells: list[str], tag: str) -> str:
        kinds = (
            "" if index < table.text_columns else ' class="figure"' for index in range(len(cells))
        )
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{escape(c)}</{tag}>" for k, c in zip(kinds, cells, strict=True))
            + "</tr>"
        )

    body = "\n".join(line(row, "td") for row in table.rows[:MOST_ROWS])
    markup = (
        f'<div class="scroll"><table><thead>{line(table.header, "th")}</thead><tbody>{body}'
        "</tbody></table></div>"
    )
    notes = table.notes + [f"The first {MOST_ROWS:,} rows; the CSV file has all."] * (
        len(table.rows) > MOST_ROWS
    )
    markup += "".join(f'<p class="note">{escape(note)}</p>' for note in notes)
    if len(table.rows) > OPEN_ROWS:
        return f"<details><summary>{len(table.rows):,} rows</summary>{markup}</details>"
    return markup


def _list(title: str, items: list[str]) -> str:
    bullets = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f'<h2>{title}</h2><ul class="{title.lower()}">{bullets}</ul>' if items else ""


def _problems(contents: Contents) -> str:
    parts = []
    for status, reason, cells in contents.problems[:MOST_PROBLEMS]:
        listed = "; ".join(cells[:10]) + (f"; and {len(cells) - 10:,} more" if cells[10:] else "")
        parts.append(
            f'<p><b class="{escape(status)}">{escape(status)}</b> {escape(listed)}'
            f"</p><pre>{escape(reason[:4000])}</pre>"
        )
    if len(contents.problems) > MOST_PROBLEMS:
        parts.append("<p>The CSV file has the remaining reasons.</p>")
    return "<h2>Not measured</h2>" + "".join(parts) if parts else ""


def _charts(results: Results) -> list[Chart]:
    with mpl.rc_context(STYLE):
        kinds = timeline_charts, gantt_charts, latency_charts, tail_charts
        return [chart for kind in kinds for chart in kind(results)]


def as_html(contents: Contents) -> str:
    results = contents.results
    devices = dict.fromkeys(shown(row["where"]) for row in results.ok)
    lead = f"{len(results.ok):,} of {len(results.rows):,} cells measured"
    lead += (
        f" on {', '.join(devices)}. Brackets and error bars are 95% intervals." if devices else "."
    )
    charts = (
        f"<figure><h3>{escape(chart.title)}</h3>{chart.svg}<figcaption>{escape(chart.caption)}</figcaption></figure>"
        for chart in _charts(results)
    )
    style = resources.files("runner.report").joinpath("page.css").read_text(encoding="utf-8")
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
            "style-src 'unsafe-inline'\">",
            f"<title>launchlab: {escape(contents.title)}</title><style>{style}</style>",
            f'<h1>{escape(contents.title)}</h1><p class="note">{escape(lead)}</p>',
            _list("Findings", contents.findings or ["The data supports no finding."]),
            _list("Warnings", contents.warnings),
            *(f"<h2>{escape(table.title)}</h2>{_table(table)}" for table in contents.tables),
            *(["<h2>Charts</h2>", *charts] if results.ok else []),
            _problems(contents),
            f"<h2>Provenance</h2>{_table(contents.provenance)}",
            "<h2>To repeat it</h2>",
            *(f"<pre>{escape(command)}</pre>" for command in contents.commands),
            "</html>\n",
        ]
    )
