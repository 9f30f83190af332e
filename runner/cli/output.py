"""What a command prints when it ends."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.text import Text

from runner.analysis.advice import advice_tables
from runner.analysis.advising.advice import Advice, advice_in
from runner.analysis.finding import Finding, Tag
from runner.analysis.findings import answer_and_further
from runner.analysis.limits import is_over_limit, limit_tables
from runner.analysis.masking import Mask
from runner.analysis.overrides import override, settings_in
from runner.analysis.problems import Problem, as_lines, unmeasured
from runner.analysis.results import Results
from runner.analysis.table import Table
from runner.analysis.tables import result_tables
from runner.analysis.verdicts import Verdicts
from runner.analysis.warnings import warnings
from runner.cli.layout import table_lines, width, wrapped
from runner.planning.cells.secrets import secret_values
from runner.planning.cells.tasks import Plan
from runner.runs.schedule.estimate import sweep_seconds
from runner.runs.schedule.sweep import Ending
from runner.runs.store.settings import column_name, settings_table
from runner.runs.store.stored import resume_command

MOST_ROWS, MOST_REASONS, MOST_CELLS_NAMED = 60, 12, 3
ADVICE_LINES, LINES_AROUND_ADVICE = 40, 9  # those are titles, blank lines and the folder


def _show_title(title: str) -> None:
    lines = ["", *wrapped(title, width())]
    Console().print(Text("\n".join(lines), "bold"), soft_wrap=True)


def _sentence(text: str, indent: int = 0) -> list[str]:
    """In a file or a pipe it stays on one line, where grep finds it."""
    return wrapped(text, width() - indent) if sys.stdout.isatty() else [text]


def _table_body(table: Table, most: int | None, whole: str) -> list[str]:
    rows = table.rows[: most and (table.rows_at_a_glance or most)]
    lines = table_lines(table.header, rows, table.text_columns, width())
    if len(rows) < len(table.rows):
        lines.append(f"... and {len(table.rows) - len(rows):,} more rows, which {whole} has.")
    return [*lines, *(line for note in table.notes for line in _lines_of(note))]


def show_table(
    table: Table, most: int | None = MOST_ROWS, whole: str = "`launchlab report`"
) -> None:
    _show_title(table.title)
    print(*_table_body(table, most, whole), sep="\n")


def _lines_of(said: Finding | str, indent: int = 0) -> list[str]:
    if isinstance(said, Finding) and said.tag is Tag.COMMAND:
        return [said.text]
    return [part for line in str(said).splitlines() for part in _sentence(line, indent)]


def show_notes(notes: Sequence[Finding]) -> None:
    for note in notes:
        print(*_lines_of(note), sep="\n")


def _list_body(items: Sequence[Finding | str]) -> list[str]:
    lines = []
    for item in items:
        goes_with_the_last = isinstance(item, Finding) and item.tag in (Tag.SAVING, Tag.COMMAND)
        first, *rest = _lines_of(item, indent=2)
        lines += [f"{' ' if goes_with_the_last else '-'} {first}", *(f"  {line}" for line in rest)]
    return lines


def show_list(title: str, items: Sequence[Finding | str]) -> None:
    if items:
        _show_title(title)
        print(*_list_body(items), sep="\n")


def show_results(results: Results) -> None:
    for table in result_tables(results):
        show_table(table)
    problems = unmeasured(results)
    lines = [_problem(problem) for problem in problems[:MOST_REASONS]]
    if len(problems) > MOST_REASONS:
        lines.append("... and more, in summary.parquet")
    show_list("Not measured", lines)
    answer, further = answer_and_further(results)
    show_list("Further findings" if answer else "Findings", further)
    show_list("Warnings", warnings(results))
    for table in advice_tables(results):
        show_table(table)
    show_list("Answer", answer)  # at the end, where it stays on the screen
    for table in limit_tables(results):
        show_table(table)


def show_advice(advice: Advice) -> None:
    """It keeps to a screen, so the report has the warnings that do not fit."""
    room = ADVICE_LINES - LINES_AROUND_ADVICE - len(_list_body(advice.answer))
    if advice.parts:
        show_table(advice.parts)
        room -= len(_table_body(advice.parts, None, ""))
    doubts: list[Finding | str] = [*advice.warnings]
    for count in reversed(range(len(doubts))):
        if len(_list_body(doubts)) > room:
            doubts[count:] = [f"`launchlab report` has {len(advice.warnings) - count} to read."]
    show_list("Warnings", doubts)
    show_list("Answer", advice.answer)


def show_ending(ending: Ending) -> int:
    resume = resume_command(ending.path)
    if ending.is_detached:
        print(f"Submitted. Collect the results with: {resume}")
        return 0
    results = Results([ending.path])
    if advice := advice_in(results):
        show_advice(advice)
    else:
        show_results(results)
    if ending.precision:
        print(f"\n{ending.precision}")
    if ending.missing:
        print(f"\n{ending.missing:,} rounds of cells are missing. Complete them with: {resume}")
    print(f"\nResults: {ending.path}")
    # A way that fails is dropped, and takes nothing from the advice.
    has_failed = not advice and any(row.status not in ("ok", "unsupported") for row in results.rows)
    return 1 if has_failed or ending.missing or is_over_limit(results) or not results.ok else 0


def show_verdicts(verdicts: Verdicts, folder: Path | None) -> None:
    """`folder` has what was measured for them."""
    show_table(verdicts.table, most=None)
    show_list("Warnings", verdicts.warnings)
    print("", *(line for said in verdicts.conclusion for line in _sentence(said.text)), sep="\n")
    if folder:
        print(f"Results: {folder}")


def _problem(problem: Problem) -> str:
    return f"{problem.status}: {as_lines(problem.reason)}\n[{problem.listed(MOST_CELLS_NAMED)}]"


def show_plan(plan: Plan) -> None:
    table = settings_table(plan)
    axes = {*map(column_name, plan.axes), "experiment"}
    settings = settings_in(table.schema, plan.command)
    names = [name for name in settings if name in axes and table[name].null_count < len(table)]
    secrets = (
        secret_values(task.settings | task.variables, plan.secret_keys) for task in plan.tasks
    )
    mask = Mask(value for of_task in secrets for value in of_task.values())
    for task, row in zip(plan.tasks, table.select(names).to_pylist() or [{}], strict=False):
        row |= {name: plan.data_files[row[name]] for name in names if row[name] in plan.data_files}
        mask.row(row, names)
        words = [override(n, row[n]) for n in names if row[n] is not None or n.may_be_null]
        if task.is_optional:
            words.append("(where present)")
        indent = " " * (len(task.cell_id) + 1)
        # The backslash lets a shell take the lines as one.
        lines = wrapped(" ".join(words), width() - len(indent) - len(" \\"))
        print(f"{task.cell_id} " + f" \\\n{indent}".join(lines))
    time = timedelta(seconds=round(sweep_seconds(plan)))
    rounds = max(task.rounds for task in plan.tasks)
    plural = "s" if rounds > 1 else ""
    cells = f"{len(plan.tasks):,} cells, all valid" if plan.tasks[1:] else "1 cell, which is valid"
    print(
        f"{cells}, {rounds} round{plural}: estimated time {time} on one device, plus "
        "the kernels' own."
    )
