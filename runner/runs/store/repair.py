"""Brings a folder's tables into agreement before it is written to. No row of the user's is lost."""

import itertools
import shutil
from collections.abc import Set
from pathlib import Path

import pyarrow as pa

from runner.measuring.records.jobs import Result
from runner.runs.store.files import Damaged, filter_file, opened, part_files, read_file, stretches
from runner.runs.store.journal import Journal, journal_files
from runner.runs.store.stored import IN_PARTS, ROUND_KEY, RoundKey, StoredRun

ASIDE = "set-aside"


def check(folder: Path, run_id: str, cell_ids: list[str]) -> list[str]:
    """Refuses a damaged folder. What follows from the tables is set aside, to be made anew."""
    stored = StoredRun(folder, run_id)
    for name in IN_PARTS:
        stored.files(name)
    for name in ("samples", "events"):
        strays = stored.audit(name).rounds - stored.rounds.keys()
        if strays and not strays <= _interrupted(stored, name, cell_ids):
            problem = f"lacks rounds that {name}/ holds: a part is missing or not the latest copy"
            raise stored.refusal(Damaged(folder / "rounds", problem))
    notes = []
    for name in ("summary", "provenance"):
        try:
            if (path := folder / f"{name}.parquet").exists():
                stored.check_whole(name)
        except Damaged as damage:
            notes.append(f"{damage}. It is kept as {_set_aside(folder, path)}, and made anew")
    return notes


def _interrupted(stored: StoredRun, name: str, cell_ids: list[str]) -> set[RoundKey]:
    """What a kill between two tables leaves: rounds in the last part, that a journal still has."""
    cells = dict(enumerate(cell_ids))
    journalled: set[RoundKey] = set()
    for path in journal_files(stored.folder):
        for entry in Journal(path).new_entries():
            if isinstance(entry, Result):
                place = entry.host, entry.device.device_id, entry.round
                journalled.add((stored.run_id, cells.get(entry.task), *place))
    return journalled & _keys_in(stored.files(name)[-1], name)


def repair(folder: Path, run_id: str) -> list[str]:
    """Leaves the rounds that every table has whole. Each file that it changes is kept as it was."""
    moved = [
        path for name in IN_PARTS for path in part_files(folder / name) if _is_unreadable(path)
    ]
    kept_as = [_set_aside(folder, path) for path in moved]
    stored = StoredRun(folder, run_id)
    damage = [damage for name in IN_PARTS for damage in stored.audit(name).damage]
    lacking = stored.lacking("samples") | stored.lacking("events")
    whole = stored.audit("rounds").rounds - lacking
    kept_as += [_set_aside(folder, harmed.path) for harmed in damage if harmed.path.exists()]
    for name in IN_PARTS:
        for path in stored.audit(name).sound:
            if not _keys_in(path, name) <= whole:
                kept_as.append(_set_aside(folder, path, keep=True))
                _keep_rounds(path, whole)
    if (moved or damage) and (summary := folder / "summary.parquet").exists():
        kept_as.append(_set_aside(folder, summary))
    return [f"set aside: {path}" for path in kept_as]


def drop_unfinished(folder: Path) -> None:
    """Removes rows that an interrupted write stored before it reached `rounds/`."""
    finished = {key for path in part_files(folder / "rounds") for key in _keys_in(path, "rounds")}
    for name in ("samples", "events"):
        for last in part_files(folder / name)[-1:]:
            if not _keys_in(last, name) <= finished:
                _keep_rounds(last, finished)


def _is_unreadable(path: Path) -> bool:
    try:
        with opened(path) as file:
            file.scan_contents()
    except Damaged:
        return True
    return False


def _row_keys(table: pa.Table) -> list[RoundKey]:
    return list(zip(*(table[name].to_pylist() for name in ROUND_KEY), strict=True))


def _keys_in(path: Path, name: str) -> set[RoundKey]:
    if name == "rounds":
        return set(_row_keys(read_file(path, ROUND_KEY)))
    return {key for key, _ in stretches(path, ROUND_KEY, "sample")}


def _keep_rounds(path: Path, wanted: Set[RoundKey]) -> None:
    filter_file(path, lambda table: [key in wanted for key in _row_keys(table)])


def _set_aside(folder: Path, path: Path, keep: bool = False) -> Path:
    name = "-".join(path.relative_to(folder).parts)
    places = (folder / ASIDE / f"{number}-{name}" for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(exist_ok=True)
    (shutil.copyfile if keep else shutil.move)(path, place)
    return place
