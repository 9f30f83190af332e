"""Derives summary.parquet from the rounds and samples that were kept."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from runner.config.cells import Plan, Task, canonical
from runner.script.steps import Array
from runner.store import columns
from runner.store.files import stretches
from runner.store.median import median_interval
from runner.worker.records import Record

Key = tuple[str, str]  # cell and placement


def measured_times(files: Iterable[Path]) -> Iterator[tuple[Key, Array]]:
    """`total_ns` without warm-up, in runs of one cell and placement, a batch of rows at a time."""
    for path in files:
        yield from stretches(path, ["cell_id", "placement"], "total_ns")


def _tails(files: Iterable[Path]) -> dict[Key, Record]:
    runs: defaultdict[Key, list[Array]] = defaultdict(list)
    for key, run in measured_times(files):
        runs[key].append(run)
    tails = {}
    while runs:
        key, parts = runs.popitem()
        times = np.concatenate(parts)
        parts.clear()
        ranks = np.ceil(np.array([0.99, 0.999, 1]) * (len(times) - 1)).astype(int)
        times.partition(ranks)
        tails[key] = dict(zip(("p99_us", "p999_us", "max_us"), times[ranks] / 1000, strict=True))
    return tails


def summary_rows(plan: Plan, rounds: pa.Table, sample_files: Iterable[Path]) -> Iterator[Record]:
    figures = [
        f.name for f in rounds.schema if f.type == columns.REAL and f.name != "finished_unix_s"
    ]
    counts = [field.name for field in columns.COUNTS]
    numbers = np.column_stack([rounds[n].cast(columns.REAL).to_numpy() for n in figures + counts])
    names = ("cell_id", "placement", "host", "device_id", "device_slot", "status", "power_state")
    text = {name: _shared_strings(rounds[name]) for name in names}
    groups: defaultdict[Key, list[int]] = defaultdict(list)
    for index, key in enumerate(zip(text["cell_id"], text["placement"], strict=True)):
        groups[key].append(index)
    places = text["host"] if plan.launcher.mode == "replicate" else [None] * len(rounds)
    progress = list(zip(text["cell_id"], places, text["device_slot"], strict=True))
    done, tails = Counter(progress), _tails(sample_files)
    # A failure in any round speaks for the cell.
    leads = [
        next((i for i in rows if text["status"][i] != "ok"), rows[0]) for rows in groups.values()
    ]
    described = [f.name for f in (*columns.KEYS, *columns.DEVICE, *columns.STATUS)] + [
        "task",
        "launches",
    ]
    leading = rounds.select(described).take(pa.array(leads, columns.INT)).to_pylist()
    for (key, rows), lead, row in zip(groups.items(), leads, leading, strict=True):
        task = plan.tasks[row["task"]]
        for name, joint in (("host", "+"), ("device_id", "+"), ("power_state", ",")):
            row[name] = joint.join(sorted({text[name][i] for i in rows} - {None})) or None
        row["rounds"] = sum(text["status"][index] == "ok" for index in rows)
        row["rounds_missing"] = 0
        if row["status"] == "ok":
            if missing := max(task.rounds - done[progress[lead]], 0):
                row |= {
                    "rounds_missing": missing,
                    "reason": f"{missing} of {task.rounds} rounds missing",
                }
            row |= _figures(task, row["launches"], numbers[rows], figures, counts) | tails.get(
                key, {}
            )
        yield row | settings_of(task, row["launches"])


def _shared_strings(column: pa.ChunkedArray) -> list[Any]:
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    return [values[index] for index in encoded.indices.to_numpy()]


def _figures(
    task: Task, launches: int, numbers: Array, figures: list[str], counts: list[str]
) -> Record:
    measured, counted = numbers[:, : len(figures)], numbers[:, len(figures) :]
    medians = np.median(measured, axis=0)
    for index in np.flatnonzero(np.isnan(medians) & ~np.isnan(measured).all(axis=0)):
        medians[index] = np.nanmedian(measured[:, index])
    row: Record = {
        name: value for name, value in zip(figures, medians, strict=True) if value == value
    }
    for name, values in zip(counts, counted.T, strict=True):
        row[name] = None if np.isnan(values).all() else int(np.nansum(values))
    per = launches if task.settings["protocol"]["name"] == "launch" else 1
    row["median_us"] = row["sample_median_us"] / per
    row["ci_low_us"], row["ci_high_us"] = median_interval(
        measured[:, figures.index("sample_median_us")] / per
    )
    if "transfer" in task.settings:
        row["bandwidth_gb_s"] = task.settings["transfer"]["bytes"] / row["median_us"] / 1000
    return row


def settings_of(task: Task, launches: int | None = None) -> Record:
    settings = task.settings
    if launches is None and "batch" in settings:
        launches = settings["batch"] * settings["sync"].get("window", 1)
    return {"cell_id": task.cell_id, "settings": canonical(settings), "launches_per_wait": launches}


def unmeasured_rows(plan: Plan, hosts: dict[str, Record], rows: list[Record]) -> Iterator[Record]:
    """Cells that found no device, and cells whose host was lost before it measured them."""
    is_shared = plan.launcher.mode == "share"
    present = {(row["cell_id"], None if is_shared else row["host"]) for row in rows}
    for name, host in hosts.items():
        for number, task in enumerate(plan.tasks if _has_gaps(host) else []):
            selection = host["selections"].get(task.selection)
            row = {"host": name, "placement": name, "task": number, "rounds": 0} | settings_of(task)
            if selection and not selection["devices"]:
                yield row | {
                    "status": selection["status"],
                    "reason": selection["reason"],
                    "rounds_missing": 0,
                }
            elif (
                host["problem"]
                and (key := (task.cell_id, None if is_shared else name)) not in present
            ):
                present.add(key)
                reason = f"not measured: {host['problem']}"
                yield row | {"status": "error", "reason": reason, "rounds_missing": task.rounds}


def _has_gaps(host: Record) -> bool:
    return bool(host["problem"]) or not all(s["devices"] for s in host["selections"].values())
