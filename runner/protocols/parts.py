"""Pieces that several protocols build their scripts from."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from runner.config.kernels import numbers_of
from runner.config.schema import Config, Kernel, Sync
from runner.config.steps import buffers_of
from runner.script.steps import COMMANDS, Buffer, Call, Op, Script, Step, mark

WAITS = {"event": Op.WAIT, "poll": Op.POLL, "callback": Op.CALLBACK}


def bind(kernel: Kernel, names: dict[str, str], memory: str, buffers: dict[str, Buffer]) -> Call:
    """A call of the kernel. Buffers that it is the first to use are added to `buffers`."""
    call = Call(kernel, buffers_of(kernel, names))
    for argument in kernel.args:
        if argument.kind == "buffer" and call.buffers[argument.name] not in buffers:
            buffer = Buffer(argument, memory, numbers=numbers_of(kernel))
            buffers[call.buffers[argument.name]] = buffer
    return call


def launch_once(call: Call) -> Script:
    return Script({}, [Step(Op.LAUNCH, calls=(call,)), Step(Op.FINISH)])


def each_queue(op: Op, count: int) -> list[Step]:
    return [Step(op, queue) for queue in range(count)]


def wait(
    sync: Sync, queues: int, events: Sequence[Hashable], spin: Step | None = None
) -> list[Step]:
    """From the last enqueue until the host knows. `events` together cover all the work."""
    blocks = sync.name in ("finish", "event") and queues == 1 and not sync.sleep_us
    steps = [] if blocks or sync.name == "flush" else each_queue(Op.FLUSH, queues)
    steps.append(mark("submitted"))
    if sync.sleep_us:
        steps.append(Step(Op.SLEEP, value=round(sync.sleep_us * 1000)))
    if sync.name in WAITS:
        return [*steps, Step(WAITS[sync.name], after=tuple(events))]
    return [*steps, spin] if spin else [*steps, *each_queue(Op.FINISH, queues)]


def drain(config: Config, queues: int) -> list[Step]:
    """Untimed. After a spin the kernel may still run, and after a poll a recording may be busy."""
    is_replay_pending = config.dispatch == "recorded" and config.sync.name in ("poll", "callback")
    return each_queue(Op.FINISH, queues) if config.sync.name == "spin" or is_replay_pending else []


def in_turn(config: Config, steps: list[Step]) -> list[Step]:
    """On an out-of-order queue, makes each command wait for the one before it."""
    if config.queue.name == "in_order":
        return steps
    chained: list[Step] = []
    previous: tuple[Hashable, ...] = ()
    for number, step in enumerate(steps):
        if step.op in COMMANDS:
            event = ("turn", number) if step.event is None else step.event
            step = replace(step, event=event, after=step.after + previous)
            # A blocking write may return before the device has the data.
            previous = () if step.blocking and step.op is not Op.WRITE else (event,)
        chained.append(step)
    return chained
