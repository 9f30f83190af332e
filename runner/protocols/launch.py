"""`batch` launches and a wait, or a window of flushed batches and a drain."""

import math
from dataclasses import replace

from runner import strategies
from runner.errors import BadKey, Unsupported
from runner.protocols.base import HOST_COPY_KEYS, LAUNCH_S, Presentation, Protocol, View
from runner.script import loops
from runner.script.buffers import Buffer
from runner.script.parts import EVENT_WAITS, bind, drain, each_queue, launch_once, signal, wait
from runner.script.script import Lane, Script
from runner.script.steps import Command, DriverStep, Flush, Launch, Step, calls_of
from runner.settings.keys import trees
from runner.settings.keys.limits import MAX_BYTES, MAX_LAUNCHES, MAX_STEPS
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config, Sync
from runner.strategies import AS_WRITTEN, STRATEGIES
from runner.strategies.base import Submitting, Target


class Launches(Protocol):
    """What a launch costs, in batches of some size and with some way to wait."""

    position = 1
    presentation = Presentation(
        unit="launch",
        is_per_launch=True,
        columns={
            "launches per wait": "launches_per_wait",
            "sample µs": "sample_median_us",
            "p99 µs": "p99_us",
        },
        views=[View.BATCHES],
    )
    unused_keys = ("access", *strategies.SECTIONS, *HOST_COPY_KEYS)
    has_host_baseline = True

    def keys_without_effect(self, config: Config) -> list[str]:
        of_buffers = () if config.kernel.buffers else ("memory", "reset", "access_flags")
        return [*self.unused_keys, *of_buffers]

    def promised_launches(self, config: Config) -> int:
        return config.threads * config.batch * _batches(config)

    def sample_seconds(self, settings: Tree) -> float:
        factors = (trees.get(settings, key, 1) for key in ("threads", "batch", "sync.window"))
        return float(LAUNCH_S * math.prod(factors))

    def check(self, config: Config) -> int:
        launches = self.promised_launches(config)
        strategy = STRATEGIES[config.dispatch]
        is_unrolled = config.may_overlap or config.queue.profiling or strategy.records
        limit = MAX_STEPS if is_unrolled else MAX_LAUNCHES
        if launches > limit:
            problem = f"gives {launches:,} launches a sample, past the limit of {limit:,}"
            raise BadKey("batch", f"{problem}. Lower it, sync.window or threads.")
        sizes = (a.nbytes * (1 if a.access == "read" else launches) for a in config.kernel.buffers)
        if config.may_overlap and sum(sizes) > MAX_BYTES:
            problem = "needs over 16 GiB, as launches that may overlap each get their own output"
            raise BadKey("batch", f"{problem}. Lower it or kernel.items.")
        return launches

    def script(self, config: Config, target: Target) -> Script:
        strategy = STRATEGIES[config.dispatch]
        if not isinstance(strategy, Submitting):
            return self._rewritten(config, target)
        buffers: dict[str, Buffer] = {}
        threads = (_Thread(config, number, buffers) for number in range(config.threads))
        lanes = [thread.lane(strategy) for thread in threads]
        script = Script(buffers, lanes, config.queue.count)
        first = next(call for step in script.work() for call in calls_of(step))
        return replace(script, once=launch_once(first))

    def _rewritten(self, config: Config, target: Target) -> Script:
        strategy = STRATEGIES[config.dispatch]
        if strategy.stays:
            problem = f"a {strategy.name} kernel serves requests, not launches"
            raise Unsupported(f"{problem}: use protocol=pingpong")
        if config.threads > 1 or config.sync.name == "flush":
            problem = f"{strategy.setting} makes one launch of a sample"
            raise Unsupported(f"{problem}: use one thread and a wait")
        plain = self.script(replace(config, dispatch=AS_WRITTEN.name, sync=Sync()), target)
        return strategies.rewrite(plain, config, target)


def _batches(config: Config) -> int:
    return config.sync.window if config.sync.name == "flush" else 1


class _Thread:
    """Makes one thread's lane. Until then, its steps number only the thread's own queues."""

    def __init__(self, config: Config, number: int, buffers: dict[str, Buffer]) -> None:
        self.config = config
        self.number = number
        self.buffers = buffers
        # The queues are dealt out to the threads, who share them if there are too few.
        count = config.queue.count
        self.queues = list(range(number, count, config.threads)) or [number % count]
        self.may_overlap = len(self.queues) > 1 or config.queue.name == "out_of_order"

    def lane(self, strategy: Submitting) -> Lane:
        """The launches, with what `sync` and `dispatch` put around them."""
        if self.may_overlap and strategy.records:
            raise Unsupported(f"{strategy.setting} needs a single in-order queue")
        config, steps = self.config, self._submission()
        sync, queues = config.sync, len(self.queues)
        events: list[int] = []
        if sync.name in EVENT_WAITS or (sync.name == "spin" and self.may_overlap):
            for index, command in _last_commands(config, steps).items():
                steps[index] = replace(command, event=index)
                events.append(index)
        spin = None
        if sync.name == "spin":
            call, spin = signal(f"signal word {self.number or ''}".strip(), self.buffers)
            steps += [
                *each_queue(Flush, queues)[1:],
                Launch(call, after=tuple(events), name="signal"),
            ]
        sent = strategy.submit(steps, config, queues)
        timed = [*sent.timed, *wait(sync, queues, events, spin)]
        parts = timed, sent.before, [*sent.after, *drain(config, queues)]
        return Lane(*(loops.each_replaced(part, self._on_its_queue) for part in parts))

    def _on_its_queue(self, step: Step) -> list[Step]:
        if isinstance(step, DriverStep) and self.config.threads > 1:
            return [replace(step, queue=self.queues[step.queue])]
        return [step]

    def _submission(self) -> list[Step]:
        """The launches, and the flushes between their batches."""
        config = self.config
        flushes = each_queue(Flush, len(self.queues)) if config.sync.name == "flush" else []
        if not self.may_overlap:
            apart = (
                self._own_outputs(0) if config.may_overlap else {}
            )  # from other threads' launches
            call = bind(config.kernel, apart, config.memory, self.buffers)
            batch = Launch(call, config.batch, name=config.kernel.name)
            return loops.repeated([batch, *flushes], _batches(config), "batch number")
        steps: list[Step] = []
        for first in range(0, config.batch * _batches(config), config.batch):
            steps += [*map(self._apart, range(first, first + config.batch)), *flushes]
        return steps

    def _apart(self, count: int) -> Launch:
        """A launch with outputs of its own, so that it may overlap with any other."""
        kernel = self.config.kernel
        call = bind(kernel, self._own_outputs(count), self.config.memory, self.buffers)
        return Launch(call, queue=count % len(self.queues), name=kernel.name)

    def _own_outputs(self, count: int) -> dict[str, str]:
        number = count * self.config.threads + self.number
        outputs = (argument for argument in self.config.kernel.buffers if argument.access != "read")
        return {argument.name: f"{argument.name} #{number}" for argument in outputs}


def _last_commands(config: Config, steps: list[Step]) -> dict[int, DriverStep]:
    """By position, the commands whose completion implies that of all."""
    commands = [(index, step) for index, step in enumerate(steps) if isinstance(step, Command)]
    if config.queue.name == "out_of_order":
        return dict(commands)
    return dict({step.queue: (index, step) for index, step in commands}.values())


PROTOCOL = Launches
