"""`sync`: another way to wait, wherever the loop has a `finish`, or a read or map that blocks."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from runner.errors import Unsupported
from runner.script import loops
from runner.script.parts import EVENT_WAITS, drain, nanoseconds, signal
from runner.script.rewriting import Rewriter, with_only_awaited_events
from runner.script.script import Script
from runner.script.steps import (
    SUBMITTED,
    Barrier,
    Command,
    DriverStep,
    EventName,
    Finish,
    Flush,
    Label,
    Launch,
    Loop,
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
from runner.settings.schema import Config
from runner.strategies.shapes import place_of, steps_of, with_steps

SIGNAL_WORD = "signal word"


def rewrite(script: Script, config: Config) -> Script:
    sync, steps = config.sync, steps_of(script)
    if sync.name == "flush":
        steps = tuple(_flushed(steps))
    if sync.name in ("finish", "flush") and not sync.sleep_us:
        return with_steps(script, steps)
    users_events = {step.event for step in loops.leaves(steps) if isinstance(step, DriverStep)}
    waiter = _Waiter(script, config)
    waiter.take_all(_with_rows_of_finishes(loops.each_replaced(steps, _unblocked)))
    if not waiter.has_waited:
        others = [step for step in loops.leaves(steps) if isinstance(step, Wait | Poll)]
        cause = "this loop waits for nothing"
        if others:
            cause = f"{place_of(others[-1])} waits in its own way"
        raise Unsupported(f"`sync` takes the place of a finish or a blocking read, and {cause}")
    # Timestamps are held to the dependencies by their number, which a signal would upset.
    dependencies = None if sync.name == "spin" else script.dependencies
    script = replace(script, buffers=waiter.buffers, dependencies=dependencies)
    steps = with_only_awaited_events(waiter.steps, kept=users_events)
    return with_steps(script, steps, drain(config, script.queues))


def _flushed(steps: Sequence[Step]) -> Iterator[Step]:
    for step, following in itertools.pairwise([*steps, Step()]):
        yield replace(step, body=tuple(_flushed(step.body))) if isinstance(step, Loop) else step
        if isinstance(step, Command) and not (_blocks(step) or isinstance(following, Flush)):
            yield Flush(queue=step.queue)


def _blocks(step: Step) -> bool:
    """Whether it waits for results. A map that is only written to is no such wait."""
    takes = isinstance(step, Read) or (isinstance(step, Map) and MapFlags.READ in step.flags)
    return takes and isinstance(step, Read | Map) and step.blocking


def _unblocked(step: Step) -> list[Step]:
    if isinstance(step, Read | Map) and _blocks(step):
        return [replace(step, blocking=False), Finish(queue=step.queue)]
    return [] if step == Mark(SUBMITTED) else [step]


@dataclass(frozen=True)
class _Finishes(Step):
    """A row of finishes, which become one wait."""

    queues: tuple[int, ...]


def _with_rows_of_finishes(steps: Iterable[Step]) -> Iterator[Step]:
    for is_row, group in itertools.groupby(steps, lambda step: isinstance(step, Finish)):
        if is_row:
            yield _Finishes(tuple(step.queue for step in group if isinstance(step, Finish)))
            continue
        for step in group:
            if isinstance(step, Loop):
                step = replace(step, body=tuple(_with_rows_of_finishes(step.body)))
            yield step


@dataclass
class _Progress:
    """The commands that may be running: in each in-order queue, only the last is kept."""

    pending: list[tuple[int, EventName]] = field(default_factory=list)  # each with its queue
    counts: Counter[int] = field(default_factory=Counter)  # of those, in each out-of-order queue
    copying: dict[int, Step] = field(default_factory=dict)  # the first read among them
    replaying: set[int] = field(default_factory=set)  # the queues whose last is a replay
    unflushed: set[int] = field(default_factory=set)
    unsure: set[int] = field(default_factory=set)  # whose commands depend on how a loop ended


class _Waiter(Rewriter[_Progress]):
    """Follows which commands may be running, so that it can wait for just those.

    It gives each command an event. Those that nothing waits for are dropped afterwards.
    """

    def __init__(self, script: Script, config: Config) -> None:
        super().__init__(_Progress())
        self.sync = config.sync
        self.in_order = config.queue.name == "in_order"
        self.queue_count = script.queues
        written = loops.leaves(steps_of(script.as_written or script))
        self.has_users_map = any(isinstance(step, Map) for step in written)
        self.buffers = dict(script.buffers)
        self.has_waited = False
        self._signal = signal(SIGNAL_WORD, self.buffers) if self.sync.name == "spin" else None

    def take(self, step: Step) -> None:
        progress = self.state
        if isinstance(step, _Finishes):
            self._wait(step.queues)
            return
        if isinstance(step, Command | Barrier):
            step = self._begun(step)
        elif isinstance(step, Flush):
            progress.unflushed.discard(step.queue)
        elif isinstance(step, Label):
            progress.pending, progress.counts, progress.copying = [], Counter(), {}
            progress.unsure = set(range(self.queue_count))
        self.steps.append(step)

    def _begun(self, step: Command | Barrier) -> Step:
        progress, queue = self.state, step.queue
        if step.event is None:
            step = replace(step, event=("awaited", queue, progress.counts[queue]))
        if self.in_order:
            progress.pending = [other for other in progress.pending if other[0] != queue]
            progress.unsure.discard(queue)
        else:
            progress.counts[queue] += 1
        progress.pending.append((queue, step.event))
        progress.unflushed.add(queue)
        progress.replaying.discard(queue)
        if self._signal and isinstance(step, Replay) and not step.until:
            progress.replaying.add(queue)
        if self._signal and isinstance(step, Read | Map):
            progress.copying.setdefault(queue, step)
        return step

    def _wait(self, queues: Sequence[int]) -> None:
        """What cannot be told by an event is still finished."""
        progress = self.state
        unsure = [queue for queue in queues if queue in progress.unsure]
        begun = {q: [event for its, event in progress.pending if its == q] for q in queues}
        pending = {q: events for q, events in begun.items() if events and q not in unsure}
        if read := next(filter(None, map(progress.copying.get, pending)), None):
            raise self._spin_misses(read)
        progress.pending = [other for other in progress.pending if other[0] not in queues]
        for queue in queues:
            progress.copying.pop(queue, None)
            progress.counts.pop(queue, None)
        if pending:
            self._wait_for(pending)
        progress.replaying -= set(queues)
        self.steps += [Finish(queue=queue) for queue in unsure]
        progress.unsure -= set(queues)

    def _wait_for(self, pending: dict[int, list[EventName]]) -> None:
        sync, self.has_waited = self.sync, True
        events = tuple(itertools.chain(*pending.values()))
        waits: list[Step] = [Finish(queue=queue) for queue in pending]
        if self._signal:
            waits = [self._signalled(events, queue=list(pending)[-1])]
        elif sync.name in EVENT_WAITS:
            waits = [EVENT_WAITS[sync.name](after=events)]
        # A wait for an event flushes that event's queue, and only once it has begun.
        if sync.name != "event" or sync.sleep_us or self.queue_count > 1:
            self._flush()
        sleep = [Sleep(nanoseconds(sync.sleep_us))] if sync.sleep_us else []
        self.steps += [Mark(SUBMITTED), *sleep, *waits]

    def _flush(self) -> None:
        self.steps += [Flush(queue=queue) for queue in sorted(self.state.unflushed)]
        self.state.unflushed.clear()

    def _spin_misses(self, read: Step) -> Unsupported:
        """A driver may still be copying to the host when a later kernel has run."""
        # `access` replaces a read, and leaves a map that the loop has of its own.
        remedy = "sync=poll" if self.has_users_map else "access=direct"
        return Unsupported(
            f"sync=spin sees only what a kernel writes, and {place_of(read)} would go "
            f"through the driver: use {remedy}"
        )

    def _signalled(self, events: tuple[EventName, ...], queue: int) -> Step:
        """Has a kernel write the word once these commands have ended, and returns the spin."""
        assert self._signal
        call, spin = self._signal
        is_alone = self.in_order and len(events) == 1
        if is_alone and queue in self.state.replaying:
            self._add_to_recording(Launch(call), queue)
            return spin
        if len(events) > 1:
            self._flush()
        self.steps.append(
            Launch(call, queue=queue, after=() if is_alone else events, name="signal")
        )
        self.state.unflushed.add(queue)
        return spin

    def _add_to_recording(self, launch: Launch, queue: int) -> None:
        """To that of the queue's last command. Raises Irregular if that is of an earlier pass."""
        for place in reversed(range(len(self.steps))):
            step = self.steps[place]
            if not any(isinstance(s, Replay) and s.queue == queue for s in loops.leaves([step])):
                continue
            if isinstance(step, Replay):
                renews = step.renews and (step.renews, SIGNAL_WORD)
                self.steps[place] = replace(step, body=(*step.body, launch), renews=renews)
                return
            if isinstance(step, Loop) and not step.formulas:
                self.steps[place : place + 1] = loops.with_last_pass_apart(step)
                self._add_to_recording(launch, queue)
                return
            break
        raise loops.Irregular
