"""Cells take turns in short slices, so that a drift of the host's speed cancels in their ratios."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from runner.measuring.records.measurements import DeviceState
from runner.measuring.records.requests import Hold
from runner.measuring.worker import sampling, telemetry
from runner.measuring.worker.clocks import Spent, Stopwatch
from runner.measuring.worker.open_round import OpenRound
from runner.measuring.worker.sampling import Block

T = TypeVar("T")
LEAD_IN_SHARE = 0.25  # of a slice: the samples that still feel the last cell's turn
MOST_BUFFER_BYTES = MOST_ROW_BYTES = 4 * 2**20
MOST_SAMPLING_S, MOST_BUDGETS = 1, 8
# Of a core. NVIDIA's OpenCL serves a polled read from a thread, which is slower after a break.
DRIVER_THREADS_SHARE = 0.1


def hold_for(opened: OpenRound, is_gpu: bool) -> Hold | None:
    """None for a cell that turns out to need the device, the caches or the cores to itself."""
    task, script, warm, spent = opened.task, opened.script, opened.warm, opened.warm.spent
    count = sampling.sample_count(opened.engine, task, warm.period_ns)
    buffer_bytes = sum(buffer.nbytes for buffer in script.buffers.values())
    row_bytes, seconds = warm.rows[0].nbytes * count, count * warm.period_ns / 1e9
    needs_room = (
        script.queues > 1,
        len(script.lanes) > 1,
        warm.least_period_ns > task.slice_ms * 1e6,
        seconds > MOST_SAMPLING_S,
        buffer_bytes > MOST_BUFFER_BYTES,
        row_bytes + warm.rows.nbytes > MOST_ROW_BYTES,
        is_gpu and spent.cpu_ns - spent.thread_cpu_ns > DRIVER_THREADS_SHARE * spent.wall_ns,
    )
    if any(needs_room):
        return None
    return Hold(seconds, buffer_bytes + row_bytes + warm.rows.nbytes, spent.wall_ns)


def balanced(items: Sequence[T], seed: int) -> Iterator[list[T]]:
    """Orders without end. Each is followed by its reverse, which cancels a steady drift."""
    shuffler = random.Random(seed)
    while True:
        order = shuffler.sample(items, len(items))
        yield order
        yield order[::-1]


class _Player:
    """One cell's samples, as its turns gather them."""

    def __init__(self, opened: OpenRound) -> None:
        self.opened = opened
        period_ns, slice_ns = opened.warm.period_ns, opened.task.slice_ms * 1e6
        count = sampling.sample_count(opened.engine, opened.task, period_ns)
        self.per_slice = max(round(slice_ns / period_ns), 1)
        self.lead_in = math.ceil(LEAD_IN_SHARE * self.per_slice)
        self.rows = opened.engine.layout.blank_rows(count)
        self.spent, self.slices, self.filled = Spent(), 0, 0
        self.rehearsed_ns = 0

    @property
    def is_overspent(self) -> bool:
        """Its samples have become far slower than they were in its warm-up."""
        task = self.opened.task
        has_enough = not task.samples and self.filled >= sampling.FEWEST_SAMPLES
        return has_enough and self.spent.wall_ns > MOST_BUDGETS * task.budget_ms * 1e6

    def rehearse(self) -> None:
        if not self.is_overspent:
            began = time.perf_counter_ns()
            self.opened.engine.run(self.per_slice)
            self.rehearsed_ns += time.perf_counter_ns() - began

    def play(self, number: int, passes: int, watch: Stopwatch) -> None:
        """Its samples are spread evenly over the passes, so all cells span the same time."""
        first, last = (len(self.rows) * end // passes for end in (number, number + 1))
        if first == last or self.is_overspent:
            return
        taken = self.opened.engine.layout.blank_rows(self.lead_in + last - first)
        watch.start()
        self.opened.engine.fill(taken)
        self.spent += watch.stop()
        self.rows[first:last] = taken[self.lead_in :]
        self.slices, self.filled = self.slices + 1, last


class Turns:
    """The sampling of the cells that a worker holds, in `parts` equal parts."""

    def __init__(
        self, held: Sequence[OpenRound], seed: int, parts: int, sensor: telemetry.Sensor
    ) -> None:
        self._players = {opened: _Player(opened) for opened in held}
        players = list(self._players.values())
        self._orders = balanced(players, seed)
        slices = max(len(player.rows) / player.per_slice for player in players)
        self._pairs_in_part = math.ceil(slices / 2 / parts)
        self._parts, self._sensor, self._watch = parts, sensor, Stopwatch()
        self.device_state = DeviceState()
        # The device may have cooled while the later cells were built.
        warmup_ms = max(opened.task.warmup_ms for opened in held)
        rehearsals = math.ceil(warmup_ms / sum(opened.task.slice_ms for opened in held))
        for _ in range(rehearsals - 1):  # the first part begins with the last of them
            self._rehearse()
        for opened in held:
            opened.checker.poison_outputs()
        self._before = sensor.read()

    def _rehearse(self) -> None:
        for player in self._players.values():
            player.rehearse()

    def take(self, part: int) -> None:
        self._rehearse()  # poisoning, or another worker's part, has just disturbed the caches
        in_part = 2 * self._pairs_in_part
        for number in range(part * in_part, (part + 1) * in_part):
            for player in next(self._orders):
                player.play(number, in_part * self._parts, self._watch)
        if part == self._parts - 1:
            self.device_state = telemetry.compare(self._before, self._sensor.read())

    def block_of(self, opened: OpenRound) -> Block:
        player = self._players.pop(opened)
        rows, slices = player.rows[: player.filled], player.slices
        return Block(rows, 0, player.spent, slices, slices * player.lead_in, player.rehearsed_ns)
