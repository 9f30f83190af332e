"""The summary's columns that place a cell among other runs. They follow from the provenance."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime

import pyarrow as pa

from runner.planning.cells.series import series_ids
from runner.runs.store import columns


def facts_in(provenance: pa.Table) -> Iterator[tuple[str | None, str, str]]:
    """The host, key and value of each."""
    return zip(*provenance.select(["host", "key", "value"]).to_pydict().values(), strict=True)


def facts_of_the_run(provenance: pa.Table) -> dict[str, str]:
    """Those that are no host's."""
    return {key: value for host, key, value in facts_in(provenance) if host is None}


def series_of(summary: pa.Table) -> list[str]:
    """For each row."""
    ids, texts = (summary[name].to_pylist() for name in ("cell_id", "settings"))
    series = series_ids({cell: json.loads(text) for cell, text in zip(ids, texts, strict=True)})
    return [series[cell] for cell in ids]


def with_run_columns(summary: pa.Table, facts: Mapping[str, str]) -> pa.Table:
    """Adds those of OF_THE_RUN that it lacks. A user's variable of such a name keeps its column."""
    started = datetime.fromisoformat(facts["started"]) if "started" in facts else None
    shared = {"started": started, "git_commit": facts.get("git.commit"), "tags": facts.get("tags")}
    for field in columns.OF_THE_RUN:
        if field.name not in summary.column_names:
            is_shared = field.name in shared
            values = [shared[field.name]] * len(summary) if is_shared else series_of(summary)
            summary = summary.append_column(field, pa.array(values, field.type))
    return summary
