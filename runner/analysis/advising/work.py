"""The work as it is written: what it has in it, and the cell that a probe makes of it."""

import functools
import itertools

from runner import backends, protocols
from runner.analysis.advising.ways import (
    APIS,
    CHANGES,
    CONTROL,
    FEWER_WAITS,
    POOL,
    UPDATES,
    Aspect,
    Change,
    Probe,
    Way,
)
from runner.analysis.steps import steps_of
from runner.planning.cells.identity import settings_with
from runner.planning.cells.schema import FIELDS, CellConfig
from runner.settings.keys import trees
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.strategies import works_in_place

HOSTS_VERBS = {"read", "map", "finish", "wait", "poll", "idle", "alloc", "free", "host_task"}


def _value(settings: Tree, key: str) -> object:
    return trees.get(settings, key, FIELDS[key].default)


def _has(settings: Tree, change: Change) -> bool:
    return all(_value(settings, key) == value for key, value in change.settings)


class Work:
    """One cell's settings, with no profiling."""

    def __init__(self, settings: Tree) -> None:
        self.settings = settings
        self.config = read(CellConfig, settings)
        self.protocol = protocols.named(self.config.protocol.name)
        self.settings_for = functools.cache(self._settings_for)
        self._steps = steps_of(settings)

    def _settings_for(self, probe: Probe) -> Tree:
        return settings_with(self.settings, probe.settings)

    def probe_in(self, settings: Tree) -> Probe:
        """Of a cell that was made from these."""
        made = [c for c in CHANGES if _has(settings, c) and not _has(self.settings, c)]
        way = Way().plus(*sorted(made, key=lambda change: len(change.settings)))
        is_profiled = bool(_value(settings, "queue.profiling"))
        return Probe(way, str(_value(settings, "part")), is_profiled)

    def plain(self, probe: Probe) -> Probe:
        """Without the changes that would make no difference to its cell."""
        return self.probe_in(self.settings_for(probe))

    def config_for(self, way: Way) -> CellConfig:
        return read(CellConfig, self.settings_for(Probe(way)))

    def is_in_place(self, way: Way) -> bool:
        config = self.config_for(way)
        return works_in_place(config.sync.name, config.dispatch)

    def allows(self, way: Way) -> bool:
        """Under `protocol=launch`, another `sync` can make a sample of other work."""
        config, promised = self.config_for(way), self.protocol.promised_launches
        has_memory = config.memory in backends.SPECS[config.backend].memories
        return has_memory and promised(config) == promised(self.config)

    def has_use_for(self, change: Change) -> bool:
        if change == FEWER_WAITS:
            return self._may_wait_in_vain
        if change.aspect == Aspect.LOOKS:
            return self.has_until
        steers, allocates = self.may_be_steered, self.has_step("alloc")
        uses = {CONTROL: steers, POOL: allocates} | dict.fromkeys(UPDATES, steers or allocates)
        return uses.get(change, True)

    @property
    def other_apis(self) -> list[Change]:
        """Those that can build its kernels."""
        sources = [kernel.source for kernel in (self.config.kernel, *self.config.kernels)]
        return [
            change
            for name, change in APIS.items()
            if name != self.config.backend
            and all(source.endswith(backends.SPECS[name].languages) for source in sources)
        ]

    def has_step(self, verb: str) -> bool:
        return any(step["do"] == verb for step in self._steps.values())

    @property
    def has_until(self) -> bool:
        return any("until" in step for step in self._steps.values())

    @property
    def may_be_steered(self) -> bool:
        """Whether what the host reads may decide what comes next."""
        has_arguments = any("args" in step for step in self._steps.values())
        reads = any(self._steps[place]["do"] == "read" for place in self._before_the_end)
        return self.has_until or self.has_step("compute") or (has_arguments and reads)

    @property
    def has_hosts_part(self) -> bool:
        """Whether the host may wait or work anywhere but at the end."""
        steps = (self._steps[place] for place in self._before_the_end)
        waits = any(step["do"] in HOSTS_VERBS or step.get("blocking") for step in steps)
        return waits or self.may_be_steered or self.has_step("idle")

    @property
    def _may_wait_in_vain(self) -> bool:
        steps = [self._steps[place] for place in self._before_the_end]
        verbs = [step["do"] for step in self._steps.values()]
        waits = any(step["do"] == "finish" or step.get("blocking") for step in steps)
        return waits or ("read", "read") in itertools.pairwise(verbs)

    @property
    def _before_the_end(self) -> list[str]:
        """The positions of all steps but the last, unless that is in a loop."""
        places = list(self._steps)
        return places if places and "." in places[-1] else places[:-1]

    @property
    def may_overlap(self) -> bool:
        queues = {step.get("queue", "main") for step in self._steps.values()}
        return self.config.may_overlap or len(queues) > 1
