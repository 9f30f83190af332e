"""What a command prints when it ends."""

import sys
import textwrap
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from runner.analysis.advice import advice_tables
from runner.analysis.contrasts import shown
from runner.analysis.findings import findings
from runner.analysis.limits import is_over_limit, limit_tables
from runner.analysis.masking import Mask
from runner.analysis.results import Results
from runner.analysis.tables import Problem, Table, result_tables, unmeasured
from runner.analysis.warnings import warnings
from runner.cells.secrets import secret_values
from runner.cells.tasks import Plan
from runner.schedule.estimate import sweep_seconds
from runner.schedule.sweep import Ending
from runner.store.settings import column_name, settings_table
from runner.store.stored import resume_command

MOST_ROWS, MOST_REASONS, MOST_CELLS_NAMED = 60, 12, 3
LOG_WIDTH = 1000  # in a file or a pipe, nothing should wrap


def console() -> Console:
    return Console(
        width=None if sys.stdout.isatty() else LOG_WIDTH, highlight=False, markup=False, emoji=False
    )


def _widths(header: list[str], rows: list[list[str]]) -> list[int]:
    """A long heading wraps, so that no figure has to."""
    return [
        max(len(text) for text in (" ", *name.split(), *(row[index] for row in rows)))
        for index, name in enumerate(header)
    ]


def show_table(table: Table, most: int | None = MOST_ROWS) -> None:
    out, header, rows = console(), table.header, table.rows[:most]
    if "to best" in header and sum(_widths(header, rows)) + 2 * len(header) > out.width:
        at = header.index("to best")  # on a narrow terminal, that ratio goes without its interval
        rows = [[*row[:at], row[at].partition(" ")[0].rstrip(","), *row[at + 1 :]] for row in rows]
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, (name, width) in enumerate(zip(header, _widths(header, rows), strict=True)):
        heading = textwrap.fill(name, width) if out.is_terminal else name
        is_text = index < table.text_columns
        grid.add_column(Text(heading), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    out.print(Text(f"\n{table.title}", "bold"))
    out.print(grid)
    if len(rows) < len(table.rows):
        out.print(f"... and {len(table.rows) - len(rows):,} more rows, which the report has.")
    for note in table.notes:
        out.print(note)


def show_list(title: str, items: list[str]) -> None:
    if items:
        out = console()
        out.print(Text(f"\n{title}", "bold"))
        for item in items:
            lines = (textwrap.fill(line, out.width - 2) for line in item.splitlines())
            out.print("- " + "\n".join(lines).replace("\n", "\n  "), soft_wrap=True)


def show_ending(ending: Ending) -> int:
    resume = resume_command(ending.path)
    if ending.is_detached:
        print(f"Submitted. Collect the results with: {resume}")
        return 0
    results = Results([ending.path])
    for table in result_tables(results):
        show_table(table)
    problems = unmeasured(results)
    lines = [_problem(problem) for problem in problems[:MOST_REASONS]]
    show_list(
        "Not measured", lines + ["... and more, in summary.parquet"] * (len(problems) > len(lines))
    )
    show_list("Findings", findings(results))
    show_list("Warnings", warnings(results))
    for table in advice_tables(results):
        show_table(table)
    for table in limit_tables(results):
        show_table(table)
    if ending.precision:
        print(f"\n{ending.precision}")
    if ending.missing:
        print(f"\n{ending.missing:,} rounds of cells are missing. Complete them with: {resume}")
    print(f"\nResults: {ending.path}")
    has_failed = any(row["status"] not in ("ok", "unsupported") for row in results.rows)
    return 1 if has_failed or ending.missing or is_over_limit(results) or not results.ok else 0


def _problem(problem: Problem) -> str:
    reason = "\n".join(map(shown, problem.reason.expandtabs().splitlines()))
    return f"{problem.status}: {reason}\n[{problem.listed(MOST_CELLS_NAMED)}]"


def show_plan(plan: Plan) -> None:
    table = settings_table(plan)
    axes = {*map(column_name, plan.axes), "experiment"}
    names = [
        name for name in table.column_names if name in axes and table[name].null_count < len(table)
    ]
    secrets = (
        secret_values(task.settings | task.variables, plan.secret_keys) for task in plan.tasks
    )
    mask = Mask(value for found in secrets for value in found.values())
    for task, row in zip(plan.tasks, table.select(names).to_pylist() or [{}], strict=False):
        mask.row(row, names)
        print(
            task.cell_id,
            *(f"{name}={shown(value)}" for name, value in row.items() if value is not None),
            *["(where present)"] * task.is_optional,
        )
    time = timedelta(seconds=round(sweep_seconds(plan)))
    rounds = max(task.rounds for task in plan.tasks)
    print(
        f"{len(plan.tasks):,} cells, all valid, {rounds} rounds: estimated time {time} on one "
        "device, plus the kernels' own."
    )
