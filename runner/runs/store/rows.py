"""One result from a worker, to its rows in `rounds/`, `samples/` and `events/`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from runner.measuring.records.jobs import Result
from runner.measuring.records.measurements import NOT_RUN, STAMP_PROBLEMS, Measurement, Profile
from runner.measuring.wire import unpack
from runner.runs.store import columns
from runner.script.buffers import Array
from runner.script.layout import NOT_TAKEN
from runner.script.steps import STAMPS

SLICE = 50_000  # rows that are made at a time
NS_PER_US = 1000
INTERVALS = {
    "queued_to_submitted_ns": ("queued", "submitted"),
    "submitted_to_started_ns": ("submitted", "started"),
    "queued_to_started_ns": ("queued", "started"),
    "execution_ns": ("started", "ended"),
}
Values = dict[str, object]  # by column


@dataclass(frozen=True)
class Keys:
    """The columns by which the tables are joined."""

    run_id: str
    cell_id: str
    host: str
    device_id: str
    placement: str
    round: int


def round_row(result: Result, keys: Keys) -> Values:
    row: Values = {field.name: getattr(result.device, field.name) for field in columns.DEVICE}
    row |= asdict(keys) | {
        "task": result.task,
        "finished_unix_s": result.finished,
        "elapsed_ns": result.elapsed_ns,
        "status": result.status,
        "reason": result.reason,
    }
    if result.measurement:
        return row | _figures(result.measurement)
    return row | {"verified": False if result.status == "wrong_result" else None}


def _figures(measured: Measurement) -> Values:
    durations = _durations(measured)
    total = durations.pop("total_ns")
    row: Values = {
        "launches": measured.launches,
        "samples": len(total) - measured.warmup,
        "first_us": total[0] / NS_PER_US,
        "sample_median_us": _median_us(total[measured.warmup :]),
    }
    row |= {_in_us(name): _median_us(ns[measured.warmup :]) for name, ns in durations.items()}
    row |= asdict(measured.costs) | asdict(measured.checks) | asdict(measured.device_state)
    del row["gaps"]
    return row | (_event_figures(measured.profile, measured.warmup) if measured.profile else {})


def _in_us(name: str) -> str:
    return name.removesuffix("ns") + "us"


def _median_us(nanoseconds: Array) -> float | None:
    taken = np.ma.compressed(nanoseconds)
    return float(np.median(taken)) / NS_PER_US if len(taken) else None


def _durations(measured: Measurement) -> dict[str, Array]:
    return {
        name: np.ma.masked_equal(unpack(text), NOT_TAKEN) for name, text in measured.samples.items()
    }


def _event_figures(profile: Profile, warmup: int) -> Values:
    events = _events(profile, warmup)
    steady = ~events["warmup"]
    is_launch = np.array([command.verb in ("launch", "replay") for command in profile.commands])
    launches = steady & is_launch[events["command"]]
    row: Values = {
        "profiled_commands": steady.sum(),
        "invalid_stamps": (steady & ~events["valid"]).sum(),
        "can_overlap": profile.can_overlap,
        "concurrency": profile.concurrency,
        **asdict(profile.occupancy),
    }
    for name in events.keys() & {"enqueue_ns", *INTERVALS}:
        row[_in_us(name)] = _median_us(events[name][launches])
    for name in ("wake_min_ns", "wake_max_ns"):
        row[_in_us(name)] = _median_us(events[name][steady])
    return row


def _events(profile: Profile, warmup: int) -> dict[str, Any]:
    """The worker's arrays, and those that follow from them."""
    events: dict[str, Any] = {name: unpack(text) for name, text in profile.events.items()}
    numbers = np.arange(len(events["problem"]))
    events["sample"], events["command"] = np.divmod(numbers, len(profile.commands))
    if not (ran := events["problem"] != NOT_RUN).all():
        events = {name: values[ran] for name, values in events.items()}
    invalid = events["problem"] != 0
    events |= {"warmup": events["sample"] < warmup, "valid": ~invalid}
    events["enqueue_ns"] = events["return_ns"] - events["call_ns"]
    for name, (first, second) in INTERVALS.items():
        if f"{first}_ns" in events:
            events[name] = np.ma.array(events[f"{second}_ns"] - events[f"{first}_ns"], mask=invalid)
    # The first stamp is taken at some moment of the enqueue call. That bounds the wake-up by two
    # durations, each from one clock. A start has no such tie to the call.
    first = next(stamp for stamp in STAMPS if f"{stamp}_ns" in events)
    most = events["known_ns"] - events["call_ns"] - (events["ended_ns"] - events[f"{first}_ns"])
    is_last = np.diff(events["sample"], append=-1) != 0
    unknown = invalid | ~is_last | (most < 0) | (first == "started")
    events["wake_max_ns"] = np.ma.array(most, mask=unknown)
    events["wake_min_ns"] = np.ma.array(np.maximum(most - events["enqueue_ns"], 0), mask=unknown)
    return events


def sample_tables(
    measured: Measurement, keys: Keys, settings: Values, schema: pa.Schema
) -> Iterator[pa.Table]:
    arrays = _durations(measured)
    number = np.arange(len(arrays["total_ns"]))
    arrays |= {"sample": number, "warmup": number < measured.warmup}
    if measured.launch_counts:
        arrays["launches"] = unpack(measured.launch_counts)
    return _tables(schema, arrays, settings | asdict(keys) | {"launches": measured.launches})


def event_tables(measured: Measurement, keys: Keys, schema: pa.Schema) -> Iterator[pa.Table]:
    if not measured.profile:
        return
    events, commands = _events(measured.profile, measured.warmup), measured.profile.commands
    for name in events.keys() & {f"{stamp}_ns" for stamp in STAMPS}:
        events[name] = events[name].view(np.uint64)
    events["problem"] = np.array(STAMP_PROBLEMS, object)[events["problem"]]
    by_command: dict[str, list[object]] = {
        "kind": [command.verb for command in commands],
        "name": [command.name for command in commands],
        "queue_index": [command.queue for command in commands],
        "iteration": [command.iteration for command in commands],
        "step": [command.position for command in commands],
    }
    events |= {name: np.array(of, object)[events["command"]] for name, of in by_command.items()}
    yield from _tables(schema, events, asdict(keys))


def _tables(schema: pa.Schema, arrays: Mapping[str, Any], constants: Values) -> Iterator[pa.Table]:
    columns.check_names([*arrays, *constants], schema)
    count = len(arrays["sample"])
    for start in range(0, count, SLICE):
        size = min(SLICE, count - start)
        filled = [
            pa.array(arrays[field.name][start : start + size], field.type)
            if field.name in arrays
            else pa.repeat(pa.scalar(constants.get(field.name), field.type), size)
            for field in schema
        ]
        yield pa.Table.from_arrays(filled, schema=schema)
