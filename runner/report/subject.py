"""What was measured: the report's title, the kernels' sources and the resolved config."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from runner.analysis.contrasts import PLACE, heading, shown, varying
from runner.analysis.masking import Mask
from runner.analysis.pairs import side_of
from runner.analysis.results import Results, by_protocol
from runner.analysis.rows import Row, grouped
from runner.analysis.table import Table
from runner.analysis.wording import first_few
from runner.planning.cells.schema import EFFORT_KEYS, by_name
from runner.report.runs import Run

MOST_IN_A_TITLE, MOST_VALUES, MOST_SOURCES, MOST_CONFIGS = 3, 12, 12, 6
MOST_LETTERS = 200_000  # of all sources together
MOST_CONFIG_LETTERS = 20_000


@dataclass(frozen=True)
class Listing:
    """A text to be shown letter for letter."""

    title: str
    text: str | None  # None where the title says why it is left out
    language: str = ""


def title_of(results: Results, runs: list[Run]) -> str:
    questions = dict.fromkeys(run.facts.get("question") for run in runs)
    if None not in questions:
        return shown(" ".join(" ".join(filter(None, questions)).split()))
    rows = results.rows
    units = [first.presentation.unit or first.protocol for first, *_ in by_protocol(rows)]
    title = f"What does a {_in_words(units, 'or')}" if units else "What does it"
    sequences, kernels = ({row.value(name) for row in rows} for name in ("sequence", "kernel"))
    for names in (sequences, kernels):
        if len(names) == 1 and None not in names:
            title += f" of {shown(names.pop())}"
            break
    swept = [heading(name) for name in varying(results, rows)]
    return f"{title} cost, by {_in_words(swept, 'and')}?" if swept else f"{title} cost?"


def _in_words(names: Sequence[str], joint: str) -> str:
    names = first_few(names, MOST_IN_A_TITLE)
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if names[1:] else names[0]


def source_listings(runs: list[Run], mask: Mask) -> Iterator[Listing]:
    sources = list({source.stored: source for run in runs for source in run.sources}.values())
    room = MOST_LETTERS
    for source in sources[:MOST_SOURCES]:
        name = f"The {source.side} {source.file}" if source.side else source.file
        title = shown(mask.text(f"{name} (inputs/{source.stored})"))
        if source.text is None or len(source.text) > room:
            yield Listing(f"{title} is not shown: it is binary, large or missing.", None)
        else:
            room -= len(source.text)
            yield Listing(title, mask.text(source.text), "c")
    if more := len(sources[MOST_SOURCES:]):
        yield Listing(f"The run's folder has {more:,} more in inputs/.", None)


def config_listings(results: Results, runs: list[Run]) -> list[Listing]:
    """The first cell of each run, protocol and side. The table of swept keys has the rest."""
    firsts = {}
    for run in runs:
        for rows in by_protocol(run.rows):
            for row, *_ in grouped(rows, side_of).values():
                firsts[row.cell_id] = run, row
    return [_config(results, *first) for first in list(firsts.values())[:MOST_CONFIGS]]


def _config(results: Results, run: Run, row: Row) -> Listing:
    tree = _masked(by_name(results.settings_of(row)), results.mask)
    text = yaml.safe_dump(
        tree, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )
    if len(text) > MOST_CONFIG_LETTERS:
        text = text[:MOST_CONFIG_LETTERS] + "\n# Cut here. plan.json has the rest.\n"
    efforts = ((key, run.facts.get(f"effort.{key}", "unset")) for key in EFFORT_KEYS)
    text += "".join(f"{key}: {shown(value)}\n" for key, value in efforts if value != "unset")
    kind = " ".join(filter(None, [side_of(row), shown(row.protocol)]))
    return Listing(f"The first {kind} cell, {row.cell_id}", text, "yaml")


def _masked(value: Any, mask: Mask) -> Any:
    """Before it becomes YAML, whose quoting may split a secret."""
    if isinstance(value, dict):
        return {name: _masked(item, mask) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    hidden = mask.text(str(value))
    return value if hidden == str(value) else hidden


def swept_table(results: Results) -> Table | None:
    body = []
    for name in (name for name in varying(results, results.rows) if name not in PLACE):
        distinct = dict.fromkeys(row.value(name) for row in results.rows)
        values = ["unset" if value is None else shown(value) for value in distinct]
        if len(values) > MOST_VALUES:
            values[MOST_VALUES - 1 :] = ["…", f"{values[-1]} ({len(values):,} values)"]
        body.append([heading(name), ", ".join(values)])
    return Table("What the cells differ in", ["key", "values"], body, 2) if body else None
