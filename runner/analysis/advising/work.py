"""The work as it is written: what it has in it, and the cell that a probe makes of it."""

import functools
import itertools
import json

from runner import backends, protocols
from runner.analysis.advising import ways
from runner.analysis.advising.ways import Aspect, Change, Probe, Way
from runner.errors import Unsupported
from runner.planning.cells.identity import canonical, settings_with
from runner.planning.cells.schema import FIELDS, CellConfig
from runner.script import loops
from runner.script.script import Script
from runner.script.state import with_lasting_buffers
from runner.script.steps import (
    Allocation,
    Compute,
    Finish,
    HostTask,
    Pause,
    Poll,
    Sleep,
    Step,
    Transfer,
    Wait,
)
from runner.settings.keys import trees
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.strategies import allocating, needed_waits, works_in_place

HOSTS_OWN_STEPS = {"idle": Sleep, "busy": Pause, "alloc": Allocation, "host_task": HostTask}


def _value(settings: Tree, key: str) -> object:
    return trees.get(settings, key, FIELDS[key].default)


def _has(settings: Tree, change: Change) -> bool:
    return all(_value(settings, key) == value for key, value in change.settings)


def _waits(step: Step) -> bool:
    return isinstance(step, Finish | Wait | Poll) or (isinstance(step, Transfer) and step.blocking)


class Work:
    """One cell's settings, with no profiling."""

    def __init__(self, settings: Tree) -> None:
        self.settings = settings
        self.config = read(CellConfig, settings)
        self.protocol = protocols.named(self.config.protocol.name)
        self.settings_for = functools.cache(self._settings_for)
        self.config_for = functools.cache(self._config_for)
        loop = self.protocol.host_loop(self.config) or Script({}, [])
        self._loop = with_lasting_buffers(loop) if self.config.allocate == "once" else loop
        self._steps = [step for lane in self._loop.lanes for step in loops.leaves(lane.timed)]

    def _settings_for(self, probe: Probe) -> Tree:
        return settings_with(self.settings, probe.settings)

    def _config_for(self, way: Way) -> CellConfig:
        return read(CellConfig, self.settings_for(Probe(way)))

    def is_written_with(self, change: Change) -> bool:
        return _has(self.settings, change)

    def probe_in(self, settings: Tree) -> Probe:
        """Of a cell that was made from these."""
        made = [c for c in ways.CHANGES if _has(settings, c) and not self.is_written_with(c)]
        way = Way().plus(*sorted(made, key=lambda change: len(change.settings)))
        is_profiled = bool(_value(settings, "queue.profiling"))
        return Probe(way, str(_value(settings, "part")), is_profiled)

    def plain(self, probe: Probe) -> Probe:
        """Without the changes that would make no difference to its cell."""
        return self.probe_in(self.settings_for(probe))

    def is_in_place(self, way: Way) -> bool:
        config = self.config_for(way)
        return works_in_place(config.sync.name, config.dispatch)

    def allows(self, way: Way) -> bool:
        """Under `protocol=launch`, another `sync` can make a sample of other work."""
        config, promised = self.config_for(way), self.protocol.promised_launches
        has_memory = config.memory in backends.SPECS[config.backend].memories
        return has_memory and promised(config) == promised(self.config)

    def has_use_for(self, change: Change) -> bool:
        if change == ways.FEWER_WAITS:
            return self._waits_in_vain
        if change == ways.ONCE:
            return not allocating.obstacle(self._loop, self.config)
        if change.aspect == Aspect.LOOKS:
            return self._loop.has_jumps
        if change.strategy and change.strategy.works_in_place and self._loop.has_jumps:
            return False  # it leaves the host no part, and so cannot end the loop
        steers, allocates = self.is_steered, self._loop.allocates
        uses = {ways.CONTROL: steers, ways.POOL: allocates}
        has_late_values = steers or allocates or bool(self._loop.unforeseen)
        return (uses | dict.fromkeys(ways.UPDATES, has_late_values)).get(change, True)

    @property
    def other_apis(self) -> list[Change]:
        """Those that can build its kernels."""
        sources = [kernel.source for kernel in (self.config.kernel, *self.config.kernels)]
        return [
            change
            for name, change in ways.APIS.items()
            if name != self.config.backend
            and all(source.endswith(backends.SPECS[name].languages) for source in sources)
        ]

    @functools.cached_property
    def is_steered(self) -> bool:
        return self._loop.is_steered

    @property
    def hosts_own_steps(self) -> list[str]:
        """The verbs of those that take the host's time, whatever the device does."""
        steps, kinds = self._steps, HOSTS_OWN_STEPS.items()
        return [verb for verb, kind in kinds if any(isinstance(step, kind) for step in steps)]

    @functools.cached_property
    def has_hosts_part(self) -> bool:
        """Whether the host works, or waits anywhere but at the end."""
        backwards = reversed(list(self._loop.work_in_lanes()))
        waits = any(map(_waits, itertools.dropwhile(_waits, backwards)))
        computes = any(isinstance(step, Compute) for step in self._steps)
        return waits or computes or self.is_steered or bool(self.hosts_own_steps)

    @functools.cached_property
    def _waits_in_vain(self) -> bool:
        lasting = with_lasting_buffers(self._loop)  # a `free` may need a wait, and ONCE ends that
        try:
            return bool(
                self._steps and needed_waits.rewrite(lasting, self.config, needed_waits.SETTING)
            )
        except Unsupported:
            return False

    @property
    def may_overlap(self) -> bool:
        return self.config.may_overlap or self._loop.queues > 1


def work_with(settings: Tree) -> Work:
    return _work(canonical(settings))


@functools.lru_cache(maxsize=1)  # each look at a run asks, and a long loop takes time to translate
def _work(text: str) -> Work:
    return Work(json.loads(text))
