"""--info and --cfg: what a command would run, and which files say so."""

from pathlib import Path

from runner.planning.cells.tasks import Plan
from runner.planning.folders import Folders, built_in_folder
from runner.runs.store.description import as_yaml


def show_info(plan: Plan, topic: str, folders: Folders) -> None:
    if topic in ("all", "searchpath"):
        print("# Config folders, the one that counts most first:")
        print(*(f"#   {folder}" for folder in folders.search_path), sep="\n")
    for files in plan.compositions if topic in ("all", "defaults", "defaults-tree") else ():
        print("# Files of a cell, each of which overrides those above it:")
        print(*(f"#   {_named(Path(file))}" for file in files), sep="\n")
    if topic in ("all", "config"):
        print("---\n".join(map(as_yaml, plan.tasks)), end="")


def _named(file: Path) -> str:
    is_built_in = file.is_relative_to(built_in_folder())
    return f"{file.relative_to(built_in_folder())} (built in)" if is_built_in else str(file)
