"""`sync`: another way to wait, wherever the loop has a `finish`, or a read or map that blocks."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from runner.config.schema import Config
from runner.errors import Unsupported
from runner.script.layout import SUBMITTED
from runner.script.parts import EVENT_WAITS, drain, nanoseconds, signal
from runner.script.script import Script
from runner.script.steps import (
    Barrier,
    Command,
    EventName,
    Finish,
    Flush,
    Label,
    Launch,
    Map,
    MapFlags,
    Mark,
    Poll,
    Read,
    Replay,
    Sleep,
    Step,
    Wait,
)
from runner.strategies.shapes import place_of, steps_of, with_steps

SIGNAL_WORD = "signal word"


def rewrite(script: Script, config: Config) -> Script:
    sync, steps = config.sync, steps_of(script)
    if sync.name == "flush":
        steps = list(_flushed(steps))
    if sync.name in ("finish", "flush") and not sync.sleep_us:
        return with_steps(script, steps)
    waiter = _Waiter(script, config)
    for is_wait, group in itertools.groupby(_unblocked(steps), lambda s: isinstance(s, Finish)):
        if is_wait:
            waiter.wait([step.queue for step in group if isinstance(step, Finish)])
        else:
            waiter.add(list(group))
    if not waiter.has_waited:
        own = [step for step in steps if isinstance(step, Wait | Poll)]
        cause = (
            f"{place_of(own[-1])} waits in its own way" if own else "this loop waits for nothing"
        )
        raise Unsupported(f"`sync` takes the place of a finish or a blocking read, and {cause}")
    # Timestamps are held to the dependencies by their number, which a signal would upset.
    dependencies = None if sync.name == "spin" else script.dependencies
    script = replace(script, buffers=waiter.buffers, dependencies=dependencies)
    return with_steps(script, waiter.steps, drain(config, script.queues))


def _flushed(steps: Sequence[Step]) -> Iterator[Step]:
    for step, following in itertools.pairwise([*steps, Step()]):
        yield step
        if isinstance(step, Command) and not (_blocks(step) or isinstance(following, Flush)):
            yield Flush(queue=step.queue)


def _blocks(step: Step) -> bool:
    """Whether it waits for results. A map that is only written to is no such wait."""
    takes = isinstance(step, Read) or (isinstance(step, Map) and MapFlags.READ in step.flags)
    return takes and isinstance(step, Read | Map) and step.blocking


def _unblocked(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Read | Map) and _blocks(step):
            yield from (replace(step, blocking=False), Finish(queue=step.queue))
        elif step != Mark(SUBMITTED):
            yield step


class _Waiter:
    """Follows which commands may be running, so that it can wait for just those."""

    def __init__(self, script: Script, config: Config) -> None:
        self.sync = config.sync
        self.in_order = config.queue.name == "in_order"
        self.queue_count = script.queues
        self.has_own_map = any(isinstance(s, Map) for s in steps_of(script.as_written or script))
        self.buffers = dict(script.buffers)
        self.steps: list[Step] = []
        self.has_waited = False
        self._pending: defaultdict[int, list[int]] = defaultdict(list)  # places in `steps`
        self._unflushed: set[int] = set()
        self._unsure: set[int] = set()  # the queues whose commands depend on how a loop ended
        self._signal = signal(SIGNAL_WORD, self.buffers) if self.sync.name == "spin" else None

    def add(self, steps: list[Step]) -> None:
        for step in steps:
            if isinstance(step, Command | Barrier):
                self._pending[step.queue].append(len(self.steps))
                self._unflushed.add(step.queue)
                if self.in_order:
                    self._unsure.discard(step.queue)
            elif isinstance(step, Flush):
                self._unflushed.discard(step.queue)
            elif isinstance(step, Label):
                self._pending.clear()
                self._unsure = set(range(self.queue_count))
            self.steps.append(step)

    def wait(self, queues: list[int]) -> None:
        """For a row of finishes. What cannot be told by an event is still finished."""
        unsure = [queue for queue in queues if queue in self._unsure]
        pending = {queue: self._pending.pop(queue, []) for queue in queues}
        pending = {queue: own for queue, own in pending.items() if own and queue not in unsure}
        if pending:
            self._wait_for(pending)
        self.steps += [Finish(queue=queue) for queue in unsure]
        self._unsure -= set(queues)

    def _wait_for(self, pending: dict[int, list[int]]) -> None:
        sync, self.has_waited = self.sync, True
        last = [place for own in pending.values() for place in (own[-1:] if self.in_order else own)]
        waits: list[Step] = [Finish(queue=queue) for queue in pending]
        if self._signal:
            self._refuse_reads([place for own in pending.values() for place in own])
            waits = [self._signalled(last)]
        elif sync.name in EVENT_WAITS:
            waits = [EVENT_WAITS[sync.name](after=self._events(last))]
        # A wait for an event flushes that event's queue, and only once it has begun.
        if sync.name != "event" or sync.sleep_us or self.queue_count > 1:
            self._flush()
        sleep = [Sleep(nanoseconds(sync.sleep_us))] if sync.sleep_us else []
        self.steps += [Mark(SUBMITTED), *sleep, *waits]

    def _flush(self) -> None:
        self.steps += [Flush(queue=queue) for queue in sorted(self._unflushed)]
        self._unflushed.clear()

    def _events(self, places: list[int]) -> tuple[EventName, ...]:
        events = []
        for place in places:
            command = self.steps[place]
            assert isinstance(command, Command | Barrier)
            events.append(("awaited", place) if command.event is None else command.event)
            self.steps[place] = replace(command, event=events[-1])
        return tuple(events)

    def _refuse_reads(self, places: list[int]) -> None:
        """A driver may still be copying to the host when a later kernel has run."""
        for step in (self.steps[place] for place in places):
            if isinstance(step, Read | Map):
                # `access` replaces a read, and leaves a map that the loop has of its own.
                remedy = "sync=poll" if self.has_own_map else "access=direct"
                raise Unsupported(
                    f"sync=spin sees only what a kernel writes, and {place_of(step)} would go "
                    f"through the driver: use {remedy}"
                )

    def _signalled(self, last: list[int]) -> Step:
        """Has a kernel write the word once these commands have ended, and returns the spin."""
        assert self._signal
        (call, spin), latest = self._signal, self.steps[last[-1]]
        assert isinstance(latest, Command | Barrier)
        is_alone = self.in_order and len(last) == 1
        if is_alone and isinstance(latest, Replay):
            self.steps[last[0]] = replace(latest, calls=(*latest.calls, call))
            return spin
        if len(last) > 1:
            self._flush()
        after = () if is_alone else self._events(last)
        self.steps.append(Launch(call, queue=latest.queue, after=after, name="signal"))
        self._unflushed.add(latest.queue)
        return spin
