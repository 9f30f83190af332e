"""Profiled commands: their stamps, whether those can be true, and what they say of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.backends.base import Backend
from runner.errors import WrongResult
from runner.measuring.records.measurements import (
    NOT_RUN,
    STAMP_PROBLEMS,
    Occupancy,
    Profile,
    ProfiledCommand,
)
from runner.measuring.wire import pack
from runner.measuring.worker.occupancy import busy_time, concurrency, enqueue_trend, occupancy
from runner.script.buffers import Array
from runner.script.layout import Layout
from runner.script.script import Script
from runner.script.steps import (
    STAMPS,
    Command,
    Copy,
    Fill,
    HostTransfer,
    Transfer,
    calls_of,
    launches_in,
)

RATE_TOLERANCE = 0.01  # two clocks never tick at quite the same rate


@dataclass(frozen=True)
class Timeline:
    """Each array has a row per sample and a column per command."""

    called: Array  # host clock
    returned: Array
    stamps: Array  # device clock, with a last axis for the stamps that the API has
    problem: Array  # an index into STAMP_PROBLEMS


def profile(
    rows: Array,
    warmup: int,
    script: Script,
    layout: Layout,
    backend: Backend,
    misleading: Sequence[bool],
) -> Profile | None:
    """Raises WrongResult where the stamps show that a dependency was not kept.

    `misleading` tells of each command whether its stamps are known not to span its work.
    """
    if not layout.profiled:
        return None
    names, resolution = backend.spec.stamps, backend.info.timer_resolution_ns or 1
    timeline = read_timeline(rows, layout, names, resolution)
    is_impossible = (timeline.problem == 0) & np.array(misleading)
    timeline.problem[is_impossible] = STAMP_PROBLEMS.index("impossible")
    start, stop = (rows[:, [layout.columns[name]]] for name in ("start", "stop"))
    arrays = {f"{name}_ns": timeline.stamps[..., index] for index, name in enumerate(names)}
    arrays |= {
        "call_ns": timeline.called - start,
        "return_ns": timeline.returned - start,
        "known_ns": np.broadcast_to(stop - start, timeline.called.shape),
        "problem": timeline.problem,
    }
    events = {name: pack(values) for name, values in arrays.items()}
    commands = list(map(_described, layout.profiled))
    made = Profile(
        commands, events, occupancy=_occupancy(timeline, script, layout, stop - start, warmup)
    )
    if script.dependencies is None:
        return made
    chain = {(number - 1, number) for number in range(1, len(commands))}
    degree = assess_graph(timeline, layout, script.dependencies, warmup, resolution)
    return replace(made, can_overlap=not chain <= set(script.dependencies), concurrency=degree)


def _occupancy(
    timeline: Timeline, script: Script, layout: Layout, sample_ns: Array, warmup: int
) -> Occupancy:
    ran = timeline.problem != NOT_RUN
    valid = np.asarray(np.isin(timeline.problem, (0, NOT_RUN)).all(axis=1))
    valid[:warmup] = False
    started, ended = (np.where(ran, timeline.stamps[..., stamp], 0)[valid] for stamp in (-2, -1))
    is_kernel = np.array([bool(calls_of(command)) for command in layout.profiled])
    made = occupancy(started, ended, is_kernel, sample_ns[valid, 0])
    made = replace(made, two_copies_percent=two_copies_percent(started, ended, layout.profiled))
    if len(script.lanes) > 1:
        return made
    is_own = np.array([bool(launches_in(command)) for command in layout.profiled])
    calls = (timeline.returned - timeline.called)[warmup:, is_own]
    return replace(made, enqueue_trend=enqueue_trend(calls, ran[warmup:, is_own]))


def two_copies_percent(started: Array, ended: Array, commands: Sequence[Command]) -> float | None:
    """Of the time that copies on several queues could save by overlapping, what they did save."""
    queues = np.array([c.queue if isinstance(c, HostTransfer | Copy) else -1 for c in commands])
    groups = [queues == queue for queue in np.unique(queues[queues >= 0])]
    if len(groups) < 2 or not len(started):
        return None
    together, *each = (busy_time(started[:, of], ended[:, of]) for of in (queues >= 0, *groups))
    in_turn, longest = np.sum(each, axis=0), np.max(each, axis=0)
    return float(np.median(100 * (in_turn - together) / np.maximum(in_turn - longest, 1)))


def _described(command: Command) -> ProfiledCommand:
    is_signal = any(call.helper for call in calls_of(command))
    verb = "signal" if is_signal else type(command).__name__.lower()
    name = command.name or (command.buffer if isinstance(command, Transfer | Fill | Copy) else "")
    return ProfiledCommand(verb, name, command.queue, command.iteration, command.position)


def read_timeline(
    rows: Array, layout: Layout, names: Sequence[str], resolution_ns: int
) -> Timeline:
    def columns(prefix: str) -> Array:
        return np.array([layout.columns[f"{prefix} {n}"] for n in range(len(layout.profiled))])

    called, returned = rows[:, columns("call")], rows[:, columns("return")]
    stamps = rows[:, columns("stamps")[:, None] + np.array([STAMPS.index(name) for name in names])]
    window = rows[:, [layout.columns["drained"]]] - called
    problem = np.where(called == 0, NOT_RUN, classify(stamps, window, resolution_ns))
    return Timeline(called, returned, stamps, problem)


def classify(stamps: Array, window_ns: Array, resolution_ns: int) -> Array:
    """`window_ns` is the host's time from the enqueue call until it knew the command complete."""
    raw = stamps.view(np.uint64)
    unfilled = ((stamps == 0) | (stamps == -1)).any(axis=-1)
    backwards = (raw[..., 1:] < raw[..., :-1]).any(axis=-1)
    longest = window_ns * (1 + RATE_TOLERANCE) + 2 * resolution_ns
    too_long = raw[..., -1] - raw[..., 0] > longest
    problems = {"zero": unfilled, "reversed": backwards, "impossible": too_long}
    return np.select(list(problems.values()), list(map(STAMP_PROBLEMS.index, problems)), 0)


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
