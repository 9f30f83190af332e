"""What differs between two runs, beside their figures."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from runner.analysis.compare import Change
from runner.analysis.results import Results
from runner.analysis.rows import Row
from runner.inputs.files import STORED_NAME
from runner.keys import trees
from runner.store.settings import by_name

ALWAYS_DIFFERENT = ("run_id", "started", "format_version", "command", "question", "notes")
Values = defaultdict[str, set[str]]


@dataclass(frozen=True)
class Difference:
    """A setting or a fact of the provenance, with its values in both runs."""

    key: str
    old: str
    new: str


def _differences(before: Values, after: Values) -> list[Difference]:
    keys = [key for key in sorted(before.keys() | after.keys()) if before[key] != after[key]]
    return [Difference(key, *(", ".join(sorted(s[key])) for s in (before, after))) for key in keys]


def _provenance(results: Results) -> Values:
    hosts = results.hosts()
    values: Values = defaultdict(set, host=hosts)
    for row in results.provenance:
        if row["key"] not in ALWAYS_DIFFERENT and row["host"] in (None, *hosts):
            values[row["key"]].add(row["value"])
    return values


def provenance_changes(old: Results, new: Results) -> list[Difference]:
    found = _differences(_provenance(old), _provenance(new))
    # Not every release has recorded the effort.
    return [d for d in found if (d.old and d.new) or not d.key.startswith("effort.")]


def _settings(results: Results, rows: Iterable[Row]) -> Values:
    values: Values = defaultdict(set)
    for row in rows:
        for key, value in trees.leaves(by_name(results.settings_of(row))):
            # A file is shown as its stored copy, which diff can be pointed at.
            values[key].add(STORED_NAME.sub(r"inputs/\g<0>", str(value)))
    return values


def setting_changes(old: Results, new: Results, changes: list[Change]) -> list[Difference]:
    """Between the cells that were compared across an edit, and those that found no counterpart."""
    edited = [
        ([c.old], [c.new])
        for c in changes
        if c.old and c.new and c.old["cell_id"] != c.new["cell_id"]
    ]
    only_old = [c.old for c in changes if c.old and not c.new]
    only_new = [c.new for c in changes if c.new and not c.old]
    before: Values = defaultdict(set)
    after: Values = defaultdict(set)
    for olds, news in [*edited, (only_old, only_new)]:
        for found in (
            _differences(_settings(old, olds), _settings(new, news)) if olds and news else ()
        ):
            before[found.key].add(found.old)
            after[found.key].add(found.new)
    return [
        Difference(found.key, old.mask.text(found.old), new.mask.text(found.new))
        for found in _differences(before, after)
    ]
