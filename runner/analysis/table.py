"""A table as text that the terminal, Markdown and HTML all can show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.analysis.contrasts import MANY_SETTINGS, entry, heading, short_labels
from runner.analysis.finding import Finding, Tag
from runner.analysis.rows import Row


@dataclass(frozen=True)
class Table:
    """A table whose cells are finished text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the first ones; the rest hold figures
    notes: list[Finding] = field(default_factory=list)
    rows_at_a_glance: int | None = None  # if the first few are enough for a terminal


class Naming(NamedTuple):
    """The first columns of a table, which say which cell each line is about."""

    header: list[str]
    lines: list[list[str]]
    notes: list[Finding]


def naming_of(rows: Sequence[Row], names: Sequence[str]) -> Naming:
    """A column for each of the settings, or one for all if they are many."""
    if len(names) <= MANY_SETTINGS:
        lines = [[entry(row, name) for name in names] for row in rows]
        return Naming(list(map(heading, names)), lines, [])
    labels, usual = short_labels(rows, names)
    notes = [Finding(Tag.CAPTION, usual, rows)] if usual else []
    return Naming(["cell"], [[text] for text in labels], notes)
