"""Cells that have a budget, and whether they keep to it."""

from collections.abc import Iterator

from runner.analysis.contrasts import figure, label, shown, varying
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row
from runner.analysis.table import Table
from runner.analysis.wording import on_their_device
from runner.planning.cells.schema import Limit
from runner.settings.keys.fields import fields_of


def _checks(row: Row) -> Iterator[list[str]]:
    for name in fields_of(Limit):
        if (most := row.value(f"limit_{name}")) is None:
            continue
        if not isinstance(row, MeasuredRow):
            yield [f"limit.{name}={shown(most)}", "", row.status]
        else:
            # A figure that was rounded to its limit would seem to keep it.
            taken = row.value(name)
            text = shown(taken) if figure(taken) == figure(most) else figure(taken)
            yield [f"limit.{name}={shown(most)}", text, "over" if taken > most else "kept"]


def is_over_limit(results: Results) -> bool:
    return any(row.over_limit for row in results.rows)


def limit_tables(results: Results) -> list[Table]:
    """Those that are over come first."""
    names = varying(results, results.rows)
    body = [
        [label(row, names) or "the cell", *check] for row in results.rows for check in _checks(row)
    ]
    body.sort(key=lambda line: (line[-1] != "over", line[-1] == "kept"))
    over = sum(line[-1] == "over" for line in body)
    title = f"Limits: {over} of {len(body)} exceeded{on_their_device(results.rows)}"
    return [Table(title, ["cell", "limit", "µs", "verdict"], body, 2)] if body else []
