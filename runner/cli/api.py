"""What `runner.run` and `runner.load` do."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from runner.cli import arguments
from runner.cli.progress import progress_display
from runner.errors import UsageError, suggest
from runner.planning.plan import make_plan
from runner.planning.primary import Primary
from runner.runs.schedule import sweep
from runner.runs.store.discovery import runs_under
from runner.runs.store.settings import settings_table
from runner.runs.store.stored import TABLES, StoredRun

Folder = str | PathLike[str]


def run(overrides: Sequence[str], config_dir: str | PathLike[str] | None) -> pd.DataFrame:
    if isinstance(overrides, str):
        raise UsageError(f"overrides is a list of words. Write {overrides.split()}.")
    given = arguments.parse(list(overrides))
    folder = Path(config_dir) if config_dir else given.config_dir
    primary = Primary(given.config_path, given.config_name)
    plan = make_plan(given.overrides, folder, given.multirun, primary, may_sweep=True)
    with progress_display() as progress:
        for note in plan.notes:
            progress.say(f"note: {note}")
        if plan.dry_run:
            return (
                settings_table(plan)
                .to_pandas()
                .assign(cell_id=[task.cell_id for task in plan.tasks])
            )
        ending = sweep.start(plan, progress)
        if ending.precision:
            progress.say(ending.precision)
    summary = load([ending.path], "summary")
    summary.attrs["folder"] = str(ending.path.resolve())
    return summary


def load(given: Sequence[Folder | Iterable[Folder]], table: str) -> pd.DataFrame:
    if table not in TABLES:
        raise UsageError(f"there is no table {table!r}. {suggest(table, TABLES)}")
    lists = ([item] if isinstance(item, str | PathLike) else item for item in given)
    folders = [folder for listed in lists for folder in listed]
    if not folders or (folders[-1] in TABLES and not Path(folders[-1]).exists()):
        raise UsageError(
            'Name one or more folders, and the table by keyword: load(DIR, table="samples").'
        )
    named = [Path(folder).expanduser() for folder in folders]
    frames: dict[object, pd.DataFrame] = {}
    refusals = []
    for folder in runs_under(named):
        try:
            frame = StoredRun(folder).table(table).to_pandas()
        except UsageError as refusal:
            if folder in named:
                raise
            refusals.append(refusal)
            warnings.warn(f"{folder} is left out: {refusal}", stacklevel=3)
            continue
        # A run that is named twice, or beside its copy, counts once.
        frames.setdefault(frame.run_id[0] if len(frame) else None, frame)
    if not frames:
        raise refusals[0]
    return pd.concat(frames.values(), ignore_index=True)
