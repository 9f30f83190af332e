"""launchlab. `run` and `load` are its whole public surface; every submodule is private."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas

__all__ = ["load", "run"]

# Imports wait until a call, since every worker imports this package and needs none of them.


def run(
    overrides: Sequence[str] = (), config_dir: str | PathLike[str] | None = None
) -> "pandas.DataFrame":
    """Runs a cell or a sweep, and returns its summary, with the folder in `attrs["folder"]`.

    `overrides` are the command line's words; a sweep needs no `-m`. A bad config raises
    ValueError, and a cell that fails is a row with its status.
    """
    from runner.cli import api

    return api.run(overrides, config_dir)


def load(
    *folders: str | PathLike[str] | Iterable[str | PathLike[str]], table: str = "summary"
) -> "pandas.DataFrame":
    """One table of one or more runs: summary, samples, events, rounds or provenance.

    Each of `folders` is a run, a folder of runs, or a list of those. A damaged run inside such a
    folder is left out with a warning.
    """
    from runner.cli import api

    return api.load(folders, table)
