"""One HTML file that needs no network and runs no script."""

from collections import defaultdict
from dataclasses import dataclass

import jinja2

from runner.analysis import verdicts
from runner.analysis.advice import advice_tables
from runner.analysis.advising.advice import advice_in, search_table
from runner.analysis.contrasts import shown
from runner.analysis.finding import Finding
from runner.analysis.findings import findings
from runner.analysis.limits import limit_tables
from runner.analysis.pairs import threshold_of
from runner.analysis.problems import Problem, unmeasured
from runner.analysis.results import Results
from runner.analysis.table import Table
from runner.analysis.tables import result_tables
from runner.analysis.warnings import warnings
from runner.analysis.wording import device_and_driver
from runner.report import subject
from runner.report.charts import chosen_charts
from runner.report.repeating import recipe_of
from runner.report.runs import Run, runs_of
from runner.report.subject import Listing
from runner.settings.inputs.files import Recipe

MOST_DEVICES = 6
SHOWN_ELSEWHERE = ("command", "question")  # of the provenance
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
    overview: str
    findings: list[Finding]
    warnings: list[Finding]
    tables: list[Table]
    problems: list[Problem]
    sources: list[Listing]
    configs: list[Listing]
    swept: Table | None
    recipes: dict[str, Recipe]  # by run
    provenance: Table


def gather(results: Results) -> Contents:
    advice = advice_in(results)
    compared = advice.finalists if advice else results
    runs = runs_of(compared)
    if advice:
        said = advice.answer
        tables = [*filter(None, [advice.parts]), *result_tables(compared)]
        tables.append(search_table(results))
    elif (threshold := threshold_of(results)) is None:
        said = findings(results)
        tables = [*limit_tables(results), *advice_tables(results), *result_tables(results)]
    else:
        comparison = verdicts.of_a_rerun(results, threshold)
        said, tables = comparison.conclusion, [comparison.table]
    return Contents(
        results=compared,
        title=subject.title_of(compared, runs),
        overview=_overview(results, runs),
        findings=said,
        warnings=warnings(compared),
        tables=tables,
        problems=[] if advice else unmeasured(results),
        sources=list(subject.source_listings(runs, results.mask)),
        configs=subject.config_listings(compared, runs),
        swept=subject.swept_table(compared),
        recipes={shown(run.name): recipe_of(run, results.mask) for run in runs},
        provenance=_provenance(results),
    )


def _overview(results: Results, runs: list[Run]) -> str:
    names = ", ".join(f"{run.name} ({run.facts.get('started', '')[:10]})" for run in runs)
    text = f"{names}: {len(results.ok):,} of {len(results.rows):,} cells measured"
    if devices := list(dict.fromkeys(device_and_driver([row]) for row in results.ok)):
        more = f"; and {len(devices) - MOST_DEVICES} more" if devices[MOST_DEVICES:] else ""
        text += f" on {'; '.join(devices[:MOST_DEVICES])}{more}"
        text += ". Brackets and error bars are 95% intervals"
    return shown(f"{text}.")


def _provenance(results: Results) -> Table:
    """A column for each run and host."""
    facts: defaultdict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
    for fact in (fact for fact in results.provenance if fact.key not in SHOWN_ELSEWHERE):
        facts[results.names[fact.run_id], fact.host][fact.key] = fact.value
    places = [place for place in facts if place[1]] or list(facts)
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)  # like hosts share a column
    values = {}
    for run, host in places:
        alike[key := (run, str(facts[run, host]))].append(host or "")
        values[key] = facts[run, None] | facts[run, host]
    keys = dict.fromkeys(key for column in values.values() for key in column)
    header = ["", *(shown(f"{run}: {', '.join(hosts)}") for (run, _), hosts in alike.items())]
    body = [[shown(key), *(shown(column.get(key)) for column in values.values())] for key in keys]
    return Table("Provenance", header, body, len(header))


def as_html(contents: Contents) -> str:
    page = TEMPLATES.get_template("page.html")
    return page.render(vars(contents), charts=chosen_charts(contents.results))
