"""`--where KEY=VALUE...`, which picks cells of a run."""

import argparse
from collections.abc import Collection, Sequence

from runner.analysis.contrasts import shown
from runner.analysis.rows import Row
from runner.errors import UsageError, suggest
from runner.planning.cells.schema import FIELDS
from runner.runs.store.settings import column_name
from runner.settings.keys.numerals import to_number
from runner.settings.keys.reading import BOOLEANS


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="take only such cells; KEY is a key or a column, and A,B takes either value",
    )


def _equals(value: object, text: str) -> bool:
    if value in (None, ""):  # a size that is unset is an empty text
        return text in ("null", "")
    if isinstance(value, bool):
        return BOOLEANS.get(text.lower()) == value
    return to_number(text) == value if isinstance(value, int | float) else value == text


def _meets(column: str, value: object, wanted: str) -> bool:
    if column == "tags" and isinstance(value, str):
        return not {*value.split(",")}.isdisjoint(wanted.strip("[]").split(",")) or value == wanted
    if column == "git_commit" and isinstance(value, str) and wanted:  # as git shortens it
        return value.startswith(tuple(filter(None, wanted.split(","))))
    as_size = wanted.strip("[]").replace(" ", "").replace(",", "x")
    choices = [as_size] if wanted.startswith("[") else wanted.split(",")
    return any(_equals(value, text) for text in (wanted, *choices))


def key_of(condition: str) -> str:
    return condition.lstrip("+").partition("=")[0]


def matching(columns: Collection[str], rows: Sequence[Row], conditions: Sequence[str]) -> list[Row]:
    """Raises UsageError for the first condition that leaves no cell."""
    left = list(rows)
    for condition in conditions:
        key, (_, has_value, wanted) = key_of(condition), condition.partition("=")
        if not has_value:
            raise UsageError(f"--where: {condition!r} has no value. Write KEY=VALUE.")
        name = key if key in columns else column_name(key)
        if name not in columns:
            known = [*(field.removesuffix(".name") for field in FIELDS), *columns]
            raise UsageError(f"--where: there is no key or column {key}. {suggest(key, known)}")
        seen = sorted({shown(row.value(name)) or "null" for row in left})
        if not (left := [row for row in left if _meets(name, row.value(name), wanted)]):
            listed = ", ".join(seen[:20]) + (", ..." if len(seen) > 20 else "")
            raise UsageError(
                f"--where: no such cell has {key}={shown(wanted)}. Choose from {listed}."
            )
    return left
