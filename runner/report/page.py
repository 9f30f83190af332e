"""One HTML file that needs no network and runs no script."""

from collections import defaultdict
from dataclasses import dataclass

import jinja2
import matplotlib as mpl

from runner.analysis.advice import advice_tables
from runner.analysis.contrasts import shown
from runner.analysis.findings import findings
from runner.analysis.results import Results
from runner.analysis.tables import Problem, Table, result_tables, unmeasured
from runner.analysis.warnings import warnings
from runner.report.command_charts import breakdown_charts, gantt_charts, timeline_charts
from runner.report.cost_charts import latency_charts, tail_charts
from runner.report.drawing import STYLE, Chart

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("runner.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Contents:
    """What a report says, in whichever format."""

    results: Results
    title: str
    findings: list[str]
    warnings: list[str]
    tables: list[Table]
    problems: list[Problem]
    provenance: Table
    commands: list[str]


def gather(results: Results) -> Contents:
    runs = dict.fromkeys(row["run"] for row in results.provenance)
    commands = [row["value"] for row in results.provenance if row["key"] == "command"]
    return Contents(
        results=results,
        title=shown(", ".join(runs)),
        findings=findings(results),
        warnings=warnings(results),
        tables=[*advice_tables(results), *result_tables(results)],
        problems=unmeasured(results),
        provenance=_provenance(results),
        commands=commands,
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


def _charts(results: Results) -> list[Chart]:
    with mpl.rc_context(STYLE):
        kinds = timeline_charts, breakdown_charts, gantt_charts, latency_charts, tail_charts
        return [chart for kind in kinds for chart in kind(results)]


def as_html(contents: Contents) -> str:
    results = contents.results
    devices = dict.fromkeys(shown(row["where"]) for row in results.ok)
    page = TEMPLATES.get_template("page.html")
    return page.render(vars(contents), devices=devices, charts=_charts(results))
