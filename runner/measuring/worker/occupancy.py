"""How a sample's commands lie in time: what overlaps, and how long the device sits idle.

Each array has a row for each sample and a column for each command.
"""

import numpy as np

from runner.measuring.records.measurements import Occupancy
from runner.script.buffers import Array

FEWEST_FOR_A_TREND = 9  # launches


def busy_time(started: Array, ended: Array) -> Array:
    """For each sample, the time in which any of the commands ran."""
    order = np.argsort(started, axis=1)
    started, ended = (np.take_along_axis(stamps, order, 1) for stamps in (started, ended))
    covered = np.maximum.accumulate(ended, axis=1)
    begins = np.concatenate([started[:, :1], np.maximum(started[:, 1:], covered[:, :-1])], axis=1)
    busy: Array = (covered - begins).sum(axis=1)
    return busy


def concurrency(started: Array, ended: Array) -> Array:
    """For each sample, the summed kernel time over the time in which any kernel ran."""
    busy = busy_time(started, ended)
    ratios: Array = (ended - started).sum(axis=1)[busy > 0] / busy[busy > 0]
    return ratios


def occupancy(started: Array, ended: Array, is_launch: Array, sample_ns: Array) -> Occupancy:
    """For samples whose stamps are all valid. A command that did not run starts as it ends."""
    if not len(started):
        return Occupancy()
    busy = busy_time(started, ended)
    idle = float(np.median(100 * np.clip(1 - busy / sample_ns, 0, 1)))
    if is_launch.all() or not is_launch.any():
        return Occupancy(idle)
    kernels, copies = (busy_time(started[:, of], ended[:, of]) for of in (is_launch, ~is_launch))
    shared = (kernels + copies - busy) / np.maximum(np.minimum(kernels, copies), 1)
    return Occupancy(idle, float(np.median(100 * shared)))


def enqueue_trend(call_ns: Array, ran: Array) -> float | None:
    """For one thread's launches. The first is left out, since it wakes the driver."""
    ratios = []
    for calls, were_made in zip(call_ns, ran, strict=True):
        if len(made := calls[were_made]) >= FEWEST_FOR_A_TREND:
            quarter = (len(made) - 1) // 4
            ratios.append(made[-quarter:].sum() / max(made[1 : 1 + quarter].sum(), 1))
    return float(np.median(ratios)) if ratios else None
