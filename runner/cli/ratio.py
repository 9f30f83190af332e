"""launchlab ratio RUN KEY=VALUE... --over KEY=VALUE..."""

from collections.abc import Sequence
from pathlib import Path

from runner.analysis.contrasts import PLACE, heading, label, shown, varying
from runner.analysis.quotients import Pair, quotients
from runner.analysis.results import Results
from runner.analysis.rows import MeasuredRow, Row, distinct
from runner.analysis.wording import listed
from runner.cli import where
from runner.cli.arguments import Parser
from runner.cli.output import show_list
from runner.errors import UsageError
from runner.runs.store.settings import column_name

EXAMPLE = "launchlab ratio RUN sync=poll --over sync=finish"


def _picked(
    results: Results, rows: Sequence[Row], conditions: list[str], side: str
) -> list[MeasuredRow]:
    try:
        picked = where.matching(results.columns, rows, conditions)
    except UsageError as error:
        raise UsageError(str(error).replace("--where", side, 1)) from None
    if not (measured := [row for row in picked if isinstance(row, MeasuredRow)]):
        problem = f"{picked[0].status}: {shown(picked[0].reason)}"
        raise UsageError(f"{side}: no such cell was measured ({problem}). Pick another.")
    return measured


def _counterparts(
    top: MeasuredRow, bottoms: list[MeasuredRow], names: list[str]
) -> list[MeasuredRow]:
    """`names` are the settings in which `bottoms` differ, and that `--over` has left open."""
    shared = [name for name in names if top.has(name) or any(not row.has(name) for row in bottoms)]
    matches = [r for r in bottoms if r is not top and r.values(shared) == top.values(shared)]
    if unsettled := [name for name in names if distinct(matches, [name]) > 1]:
        keys = listed(list(map(heading, unsettled)))
        raise UsageError(f"--over: {len(matches)} cells fit, which differ in {keys}. Name one.")
    return matches


def _paired(
    results: Results, tops: list[MeasuredRow], bottoms: list[MeasuredRow], over: list[str]
) -> tuple[list[Pair], list[str]]:
    """Each cell above the line with those below that have its settings, and notes on the rest."""
    named = {name for key in map(where.key_of, over) for name in (key, column_name(key))}
    names = [name for name in varying(results, bottoms) if name not in named]
    if "cell_id" in named:
        names = [name for name in names if name in PLACE]
    matches = {top: _counterparts(top, bottoms, names) for top in tops}
    pairs = [(top, bottom) for top in tops for bottom in matches[top]]
    if not pairs:
        raise UsageError(f"the two sides pick no two cells that match. Write as in `{EXAMPLE}`.")
    lone = (top for top in tops if not matches[top] and top not in bottoms)
    shown_names = varying(results, tops)
    return pairs, [f"{label(top, shown_names)} has no measured counterpart." for top in lone]


def main(words: list[str]) -> int:
    parser = Parser(
        "launchlab ratio",
        description=f"Give one cell's time over another's, with its 95% interval: {EXAMPLE}",
    )
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("cells", nargs="+", metavar="KEY=VALUE", help="the cells above the line")
    parser.add_argument(
        "--over", nargs="+", required=True, metavar="KEY=VALUE", help="the cells below it"
    )
    where.add_flag(parser)
    given = parser.parse_args(words)
    results = Results([given.run])
    rows = where.matching(results.columns, results.rows, given.where)
    tops = _picked(results, rows, given.cells, "ratio")
    bottoms = _picked(results, rows, given.over, "--over")
    pairs, notes = _paired(results, tops, bottoms, given.over)
    show_list("Warnings", [*results.notices, *notes])
    show_list("Answer", quotients(results, pairs))
    return 0
