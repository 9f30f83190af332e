"""Pieces that several protocols build their scripts from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runner.script.buffers import Buffer, Call, Polling
from runner.script.helpers import Role, helper_kernel, words
from runner.script.loops import each_replaced
from runner.script.round_trips import Await, Word
from runner.script.script import Lane, Script
from runner.script.steps import (
    SUBMITTED,
    BeginRecording,
    Callback,
    Command,
    DriverStep,
    EndRecording,
    EventName,
    Finish,
    Flush,
    Launch,
    Map,
    Mark,
    Poll,
    Read,
    Replay,
    Sleep,
    Step,
    Wait,
)
from runner.settings.bindings import Bind, buffers_of
from runner.settings.schema import Config, Kernel, Sync

EVENT_WAITS: dict[str, type[DriverStep]] = {"event": Wait, "poll": Poll, "callback": Callback}


def nanoseconds(microseconds: float) -> int:
    return round(microseconds * 1000)


def bind(kernel: Kernel, names: Bind, memory: str, buffers: dict[str, Buffer]) -> Call:
    """A call of the kernel. Buffers that it is the first to use are added to `buffers`."""
    call = Call(kernel, buffers_of(kernel, names))
    for argument in kernel.buffers:
        if call.buffers[argument.name] not in buffers:
            buffers[call.buffers[argument.name]] = Buffer(argument, memory, numbers=kernel.numbers)
    return call


def launch_once(call: Call) -> Script:
    return Script({}, [Lane([Launch(call), Finish()])])


def each_queue(kind: type[Flush | Finish], count: int) -> list[Step]:
    return [kind(queue=queue) for queue in range(count)]


def recording_steps(replay: Replay) -> list[Step]:
    """Those that make its recording."""

    def in_its_queue(step: Step) -> list[Step]:
        return [replace(step, queue=replay.queue) if isinstance(step, DriverStep) else step]

    begin, end = (
        kind(replace(replay, body=()), replay.renewal) for kind in (BeginRecording, EndRecording)
    )
    return each_replaced([begin, *replay.body, end], in_its_queue)


def wait(
    sync: Sync, queues: int, events: Sequence[EventName], spin: Step | None = None
) -> list[Step]:
    """From the last enqueue until the host knows. `events` together cover all the work."""
    blocks = sync.name in ("finish", "event") and queues == 1 and not sync.sleep_us
    steps = [] if blocks or sync.name == "flush" else each_queue(Flush, queues)
    steps.append(Mark(SUBMITTED))
    if sync.sleep_us:
        steps.append(Sleep(nanoseconds(sync.sleep_us)))
    if sync.name in EVENT_WAITS:
        return [*steps, EVENT_WAITS[sync.name](after=tuple(events))]
    return [*steps, spin] if spin else [*steps, *each_queue(Finish, queues)]


def signal(name: str, buffers: dict[str, Buffer]) -> tuple[Call, Await]:
    """Any kernel can be spun for: one more, ordered after the rest, writes a word of this name."""
    word = words("value", 1)
    buffers[name] = Buffer(
        word, "coherent", direct=True, carries_token=True, polling=Polling.BY_HOST
    )
    kernel = helper_kernel(Role.INCREMENT, word, group=1)
    return Call(kernel, {"value": name}, helper=True), Await(Word(name))


def drain(config: Config, queues: int) -> list[Step]:
    """Untimed. After a spin the kernel may still run."""
    return each_queue(Finish, queues) if config.sync.name == "spin" else []


def chained(config: Config, steps: Sequence[Step], buffers: Mapping[str, Buffer]) -> list[Step]:
    """On an out-of-order queue, makes each command wait for the last, unless accessors do."""
    if config.queue.name == "in_order" or any(b.has_accessors for b in buffers.values()):
        return list(steps)
    linked: list[Step] = []
    previous: tuple[EventName, ...] = ()
    for number, step in enumerate(steps):
        if isinstance(step, Command):
            event = ("link", number) if step.event is None else step.event
            step = replace(step, event=event, after=step.after + previous)
            # A blocking write may return before the device has the data, so it is not among these.
            has_ended = isinstance(step, Read | Map) and step.blocking
            previous = () if has_ended else (event,)
        linked.append(step)
    return linked
