"""events/ in the Trace Event format, which Perfetto opens: a process for each cell."""

import json
from collections.abc import Iterator
from typing import Any

from runner.analysis import studies
from runner.analysis.contrasts import label, varying
from runner.analysis.events import Sample, typical_samples
from runner.analysis.results import Results
from runner.analysis.rows import present

MOST_CELLS, SAMPLES, MOST_COMMANDS = 100, 10, 1000
GAP_US = 10
DETAILS = ("kind", "round", "sample", "iteration", "problem")  # of each command


def as_trace(results: Results) -> str | None:
    rows = [row for row in results.ok if row.profiled_commands and results.has(row, "events")]
    rows = rows[:MOST_CELLS]
    names = varying(results, rows)
    events = []
    for process, row in enumerate(rows, 1):
        events.append(_name("process", label(row, names) or row.protocol, process, 0))
        per_sample = present(row.profiled_commands) // row.samples
        samples = typical_samples(results, row, max(min(SAMPLES, MOST_COMMANDS // per_sample), 1))
        events += _slices(samples, process)
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}) if rows else None


def _name(kind: str, name: str, process: int, thread: int) -> dict[str, Any]:
    return {
        "ph": "M",
        "name": f"{kind}_name",
        "pid": process,
        "tid": thread,
        "args": {"name": name},
    }


def _slices(samples: list[Sample], process: int) -> Iterator[dict[str, Any]]:
    threads: dict[str, int] = {}
    zero_us = 0.0
    for sample in samples:
        spans = [("host", f"enqueue {c.name}", c.call_ns, c.enqueue_ns, c) for c in sample]
        last = sample[-1]
        spans.append(("host", "wait", last.return_ns, max(last.known_ns - last.return_ns, 0), last))
        if valid := [command for command in sample if command.valid]:
            # The clocks are not correlated. The first stamp is drawn at the start of its call,
            # which is early by at most that call's length, or for a start by its wait.
            lead = valid[0]
            shift = lead.call_ns - (lead.queued_ns or lead.submitted_ns or lead.started_ns)
            for command, (queue, lane) in zip(valid, studies.lanes(valid), strict=True):
                track = f"queue {queue} ({lane + 1})" if lane else f"queue {queue}"
                start = command.started_ns + shift
                spans.append((track, command.name, start, command.execution_ns, command))
        first = min(start for _, _, start, _, _ in spans)
        for track, name, start, length, command in spans:
            if track not in threads:
                threads[track] = process * 10_000 + len(threads)
                yield _name("thread", track, process, threads[track])
            details = {key: getattr(command, key) for key in DETAILS}
            place = {"pid": process, "tid": threads[track], "ts": zero_us + (start - first) / 1000}
            yield {"ph": "X", "name": name, "dur": length / 1000, "args": details} | place
        zero_us += (max(start + length for _, _, start, length, _ in spans) - first) / 1000 + GAP_US
