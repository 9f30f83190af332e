"""One round of one cell, and which of those can share a worker and take turns in it."""

import functools
import time
from collections import defaultdict
from dataclasses import dataclass

from runner.backends.spec import DeviceInfo
from runner.measuring.records.jobs import CellOnDevice, Result
from runner.measuring.records.requests import OpenDevice, Reply
from runner.planning.cells.identity import canonical
from runner.planning.cells.tasks import Task
from runner.settings.keys import trees
from runner.strategies import STRATEGIES

LONGEST_PAUSE_US = 100  # that a cell may spin for, and still take turns


@dataclass(frozen=True)
class Unit:
    """One round of one cell on one device."""

    number: int  # the task's position in the plan
    task: Task
    device: DeviceInfo
    round: int

    @property
    def key(self) -> CellOnDevice:
        return self.task.cell_id, self.device.device_slot

    @property
    def driver(self) -> str:
        """Equal for units that meet the same device through a driver that is set up alike."""
        return canonical([self.task.backend.name, self.device.device_slot, self.task.env])

    @functools.cached_property
    def may_take_turns(self) -> bool:
        """As far as its settings tell. Its worker knows more, once it has warmed it up."""
        config = self.task.config
        strategy = STRATEGIES[config.dispatch]
        needs_room = (
            not self.task.slice_ms or self.task.protocol.needs_own_process(self.task.settings),
            config.cache == "cold",
            strategy.enqueues_ahead or strategy.stays or config.sync.name == "callback",
            config.load != "none",
            config.threads > 1 or config.queue.count > 1 or config.affinity is not None,
            config.sync.sleep_us > 0,
            config.idle_us > (LONGEST_PAUSE_US if config.idle_mode == "spin" else 0),
        )
        return not any(needs_room)

    @functools.cached_property
    def process(self) -> str:
        """Equal for units that can share a worker."""
        return canonical([self.device.device_slot, process_key(self.task)])

    def opening(self, simulations: str) -> OpenDevice:
        return OpenDevice(self.task.backend.name, self.device.device_slot, simulations)

    def _explained(self, reply: Reply) -> str | None:
        if reply.status != "wrong_result" or reply.is_overrun or not self.task.approved_run:
            return reply.reason
        return (
            f"{reply.reason}. The reference for {' and '.join(self.task.approved_outputs)} is the "
            f"approved {self.task.approved_run}. If this is only rounding, raise rtol or atol; if "
            "the new results are right, approve them with --replace"
        )

    def result(self, reply: Reply, elapsed_ns: int | None = None) -> Result:
        return Result(
            task=self.number,
            round=self.round,
            device=self.device,
            finished=time.time(),
            status=reply.status,
            reason=self._explained(reply),
            measurement=reply.measurement,
            elapsed_ns=elapsed_ns,
        )


def process_key(task: Task) -> str:
    """Equal for cells that can share a worker, given the same device."""
    settings = task.settings
    alone = task.cell_id if task.protocol.needs_own_process(settings) else None
    keys = "backend", "env", "device", *task.backend.worker_keys
    return canonical([*(trees.get(settings, key) for key in keys), alone])


def in_shifts(units: list[Unit]) -> list[list[Unit]]:
    """Those that can share a worker. Paired ones that cannot get a worker each, side by side."""
    partners: defaultdict[object, list[Unit]] = defaultdict(list)
    for unit in units:
        partners[unit.task.pairing or unit.key, unit.device.device_id].append(unit)
    shifts: defaultdict[frozenset[str], list[Unit]] = defaultdict(list)
    for group in partners.values():
        clocks = {trees.get(unit.task.settings, "device.clock_mhz") for unit in group}
        can_meet = len(clocks) == 1 and all(unit.may_take_turns for unit in group)
        for together in [group] if can_meet else ([unit] for unit in group):
            shifts[frozenset(unit.process for unit in together)] += together
    return list(map(_turn_takers_together, shifts.values()))


def _turn_takers_together(units: list[Unit]) -> list[Unit]:
    """Whether they come first is left to the shuffle."""
    return sorted(units, key=lambda unit: unit.may_take_turns != units[0].may_take_turns)
