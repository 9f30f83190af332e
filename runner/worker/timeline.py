"""Profiled commands: their stamps, whether those can be true, and what they say of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.backends.base import Backend
from runner.errors import WrongResult
from runner.records.measurements import STAMP_PROBLEMS, Profile, ProfiledCommand
from runner.script.buffers import Array
from runner.script.layout import Layout
from runner.script.script import Script
from runner.script.steps import STAMPS, Command, Transfer, calls_of
from runner.wire import pack

RATE_TOLERANCE = 0.01  # two clocks never tick at quite the same rate


@dataclass(frozen=True)
class Timeline:
    """Each array has a row per sample and a column per command."""

    called: Array  # host clock
    returned: Array
    stamps: Array  # device clock, with a last axis for the stamps that the API has
    problem: Array  # an index into STAMP_PROBLEMS


def profile(
    rows: Array, warmup: int, script: Script, layout: Layout, backend: Backend
) -> Profile | None:
    """Raises WrongResult where the stamps show that a dependency was not kept."""
    if not layout.profiled:
        return None
    names, resolution = backend.spec.stamps, backend.info.timer_resolution_ns or 1
    found = read_timeline(rows, layout, names, resolution)
    start, stop = (rows[:, [layout.columns[name]]] for name in ("start", "stop"))
    arrays = {f"{name}_ns": found.stamps[..., index] for index, name in enumerate(names)}
    arrays |= {
        "call_ns": found.called - start,
        "return_ns": found.returned - start,
        "known_ns": np.broadcast_to(stop - start, found.called.shape),
        "problem": found.problem,
    }
    events = {name: pack(values) for name, values in arrays.items()}
    commands = list(map(_described, layout.profiled))
    if script.dependencies is None:
        return Profile(commands, events)
    chain = {(number - 1, number) for number in range(1, len(commands))}
    degree = assess_graph(found, layout, script.dependencies, warmup, resolution)
    return Profile(commands, events, not chain <= set(script.dependencies), degree)


def _described(command: Command) -> ProfiledCommand:
    is_signal = any(call.helper for call in calls_of(command))
    verb = "signal" if is_signal else type(command).__name__.lower()
    name = command.buffer if isinstance(command, Transfer) else command.name
    return ProfiledCommand(verb, name, command.queue, command.iteration)


def read_timeline(
    rows: Array, layout: Layout, names: Sequence[str], resolution_ns: int
) -> Timeline:
    def columns(prefix: str) -> Array:
        return np.array([layout.columns[f"{prefix} {n}"] for n in range(len(layout.profiled))])

    called, returned = rows[:, columns("call")], rows[:, columns("return")]
    stamps = rows[:, columns("stamps")[:, None] + np.array([STAMPS.index(name) for name in names])]
    window = rows[:, [layout.columns["drained"]]] - called
    return Timeline(called, returned, stamps, classify(stamps, window, resolution_ns))


def classify(stamps: Array, window_ns: Array, resolution_ns: int) -> Array:
    """`window_ns` is the host's time from the enqueue call until it knew the command complete."""
    raw = stamps.view(np.uint64)
    unfilled = ((stamps == 0) | (stamps == -1)).any(axis=-1)
    backwards = (raw[..., 1:] < raw[..., :-1]).any(axis=-1)
    longest = window_ns * (1 + RATE_TOLERANCE) + 2 * resolution_ns
    too_long = raw[..., -1] - raw[..., 0] > longest
    problems = {"zero": unfilled, "reversed": backwards, "impossible": too_long}
    return np.select(list(problems.values()), list(map(STAMP_PROBLEMS.index, problems)), 0)


def concurrency(started: Array, ended: Array) -> Array:
    """For each sample, the summed kernel time over the time in which any kernel ran."""
    order = np.argsort(started, axis=1)
    started, ended = (np.take_along_axis(stamps, order, 1) for stamps in (started, ended))
    covered = np.maximum.accumulate(ended, axis=1)
    begins = np.concatenate([started[:, :1], np.maximum(started[:, 1:], covered[:, :-1])], axis=1)
    busy = (covered - begins).sum(axis=1)
    ratios: Array = (ended - started).sum(axis=1)[busy > 0] / busy[busy > 0]
    return ratios


def assess_graph(
    timeline: Timeline,
    layout: Layout,
    dependencies: Sequence[tuple[int, int]],
    warmup: int,
    resolution_ns: int,
) -> float | None:
    """Checks the order in each pass with valid stamps, and gives the steady ones' concurrency."""
    valid = (timeline.problem == 0).all(axis=1)
    started, ended = timeline.stamps[..., -2], timeline.stamps[..., -1]
    for earlier, later in dependencies:
        early = (ended[valid, earlier] - started[valid, later]).max(initial=0)
        if early > resolution_ns:
            first, second = (
                f"{s.name}[{s.iteration}]"
                for s in (layout.profiled[earlier], layout.profiled[later])
            )
            raise WrongResult(
                f"{second} started {early} ns before {first}, which it depends on, ended"
            )
    valid[:warmup] = False
    ratios = concurrency(started[valid], ended[valid])
    return float(np.median(ratios)) if len(ratios) else None
