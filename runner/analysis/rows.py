"""A cell on a device, as the analysis holds it."""

from collections.abc import Mapping
from typing import Any

from runner import backends, protocols
from runner.protocols.base import Presentation, View
from runner.store import columns
from runner.store.settings import built_in_keys

# `run` and `where` tell rows apart. `work` is equal for cells that may be ranked together.
ADDED_BY_ANALYSIS = ("run", "where", "work")


def declared_columns() -> set[str]:
    fields = *columns.SUMMARY, *built_in_keys().values()
    return {*(field.name for field in fields), *ADDED_BY_ANALYSIS}


class Row(dict[str, Any]):
    """A row of a summary. It holds only what is not null, which keeps many cells small.

    A known column that it lacks reads as None, so runs may differ in their columns. Any other name
    raises KeyError.
    """

    __slots__ = ("known",)

    def __init__(self, values: Mapping[str, Any], known: set[str]) -> None:
        super().__init__(values)
        self.known = known

    def __missing__(self, name: str) -> None:
        if name not in self.known:
            raise KeyError(name)

    @property
    def presentation(self) -> Presentation:
        return protocols.named(self["protocol"]).presentation

    def suits(self, view: View) -> bool:
        return view in self.presentation.views

    @property
    def is_baseline(self) -> bool:
        """Whether the host computed the results in the place of the kernel."""
        return not backends.runs_kernels(self["backend"])
