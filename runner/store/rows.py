"""One result from a worker, to its rows in `rounds/`, `samples/` and `events/`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from runner.script.steps import Array
from runner.store import columns
from runner.worker.records import Record, unpack
from runner.worker.timeline import PROBLEMS

SLICE = 50_000
STAMPS = ("queued", "submitted", "started", "ended")
INTERVALS = {
    "queued_to_submitted_ns": ("queued", "submitted"),
    "submitted_to_started_ns": ("submitted", "started"),
    "queued_to_started_ns": ("queued", "started"),
    "execution_ns": ("started", "ended"),
}


class Result:
    def __init__(self, record: Record, keys: dict[str, Any]) -> None:
        self.record = record
        self.keys = keys | {"round": record["round"], "launches": record.get("launches")}
        self.warmup: int = record.get("warmup", 0)

    def _durations(self) -> dict[str, Array]:
        return {name: unpack(text) for name, text in self.record["samples"].items()}

    def round_row(self) -> Record:
        record = self.record
        row: Record = (
            record | record["device"] | self.keys | {"finished_unix_s": record["finished"]}
        )
        if record["status"] != "ok":
            return row | {"verified": False if record["status"] == "wrong_result" else None}
        durations = self._durations()
        for name, values in durations.items():
            row[name.removesuffix("ns") + "us"] = np.median(values[self.warmup :]) / 1000
        row |= {"sample_median_us": row["total_us"], "first_us": durations["total_ns"][0] / 1000}
        row["samples"] = len(durations["total_ns"]) - self.warmup
        row["cpu_us"] = record["cpu_ns"] / 1000 if "cpu_ns" in record else None
        return row | (self._event_figures() if "events" in record else {})

    def _event_figures(self) -> Record:
        events = self._events()
        steady = ~events["warmup"]
        figures: Record = {"profiled_commands": steady.sum()}
        figures["invalid_stamps"] = (steady & ~events["valid"]).sum()
        launches = (
            steady
            & np.isin([kind for kind, *_ in self.record["commands"]], ["launch", "replay"])[
                events["command"]
            ]
        )
        for name in ("enqueue_ns", *INTERVALS, "wake_min_ns", "wake_max_ns"):
            if name in events:
                values = np.ma.compressed(events[name][steady if "wake" in name else launches])
                figures[name[:-2] + "us"] = np.median(values) / 1000 if len(values) else None
        return figures

    def _events(self) -> dict[str, Any]:
        events: dict[str, Any] = {
            name: unpack(text) for name, text in self.record["events"].items()
        }
        commands, invalid = len(self.record["commands"]), events["problem"] != 0
        events["sample"], events["command"] = np.divmod(np.arange(len(invalid)), commands)
        events |= {"warmup": events["sample"] < self.warmup, "valid": ~invalid}
        events["enqueue_ns"] = events["return_ns"] - events["call_ns"]
        for name, (first, second) in INTERVALS.items():
            if f"{first}_ns" in events:
                events[name] = np.ma.array(
                    events[f"{second}_ns"] - events[f"{first}_ns"], mask=invalid
                )
        # The first stamp is taken at some moment of the enqueue call. That bounds the wake-up by
        # two durations, each from one clock.
        lifetime = events["ended_ns"] - events.get("queued_ns", events["submitted_ns"])
        most = events["known_ns"] - events["call_ns"] - lifetime
        unknown = invalid | (events["command"] != commands - 1) | (most < 0)
        events["wake_max_ns"] = np.ma.array(most, mask=unknown)
        events["wake_min_ns"] = np.ma.array(
            np.maximum(most - events["enqueue_ns"], 0), mask=unknown
        )
        return events

    def sample_tables(self, schema: pa.Schema, settings: Record) -> Iterator[pa.Table]:
        if self.record["status"] == "ok":
            arrays = self._durations()
            number = np.arange(len(arrays["total_ns"]))
            arrays |= {"sample": number, "warmup": number < self.warmup}
            yield from _tables(schema, arrays, settings | self.keys)

    def event_tables(self) -> Iterator[pa.Table]:
        if "events" not in self.record:
            return
        events = self._events()
        for name in (f"{stamp}_ns" for stamp in STAMPS if f"{stamp}_ns" in events):
            events[name] = events[name].view(np.uint64)
        events["problem"] = np.array(PROBLEMS, object)[events["problem"]]
        described = np.array(self.record["commands"], object).T
        for name, values in zip(
            ("kind", "name", "queue_index", "iteration"), described, strict=True
        ):
            events[name] = values[events["command"]]
        yield from _tables(columns.schema_of(*columns.EVENTS), events, self.keys)


def _tables(schema: pa.Schema, arrays: dict[str, Any], constants: Record) -> Iterator[pa.Table]:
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
