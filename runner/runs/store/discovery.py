"""Finds the runs under the folders that a user names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# A summary alone, as beside the examples, is read only where it is named.
SIGNS_OF_A_RUN = ("plan.json", "provenance.parquet", "rounds")


def is_run(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in SIGNS_OF_A_RUN)


def runs_under(paths: Iterable[Path]) -> list[Path]:
    """Each path's runs, in the order of their names, or else the path, for its reader to refuse.

    A pattern such as `results/*` also matches files, and those are passed over.
    """
    paths = list(paths)
    folders = [path for path in paths if not path.is_file()] or paths
    return [run for folder in folders for run in list(_within(folder)) or [folder]]


def _within(top: Path) -> Iterator[Path]:
    seen: set[str] = set()  # a link may lead back up
    for name, inner, _ in os.walk(top, followlinks=True):
        real, folder = os.path.realpath(name), Path(name)
        inner[:] = sorted(other for other in inner if not other.startswith("."))
        if real in seen:
            inner.clear()
        elif is_run(folder):
            inner.clear()
            yield folder
        seen.add(real)
