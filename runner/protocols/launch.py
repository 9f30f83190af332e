"""`batch` launches and a wait, or a window of flushed batches and a drain."""

from dataclasses import replace

from runner.config.checks import may_overlap
from runner.config.schema import Config
from runner.errors import Unsupported
from runner.protocols.parts import WAITS, bind, drain, each_queue, launch_once, wait
from runner.script.helpers import helper_kernel, words
from runner.script.steps import Buffer, Call, Op, Script, Step


def script(config: Config, is_gpu: bool) -> Script:
    if config.dispatch == "resident":
        raise Unsupported("a resident kernel serves requests, not launches: use protocol=pingpong")
    sync, queues = config.sync, config.queue.count
    buffers: dict[str, Buffer] = {}
    steps: list[Step] = []
    batch = _batch(config, 0, buffers)
    for number in range(sync.window if sync.name == "flush" else 1):
        is_new = number and may_overlap(config)
        steps += _batch(config, number * config.batch, buffers) if is_new else batch
        steps += each_queue(Op.FLUSH, queues) if sync.name == "flush" else []
    once = launch_once(steps[0].calls[0])

    events: list[int] = []
    if sync.name in WAITS or (sync.name == "spin" and may_overlap(config)):
        events = _last_commands(config, steps)
        for index in events:
            steps[index] = replace(steps[index], event=index)
    spin = None
    if sync.name == "spin":
        # Any kernel can be timed this way: one more, ordered after the rest, writes the word.
        buffers["signal word"] = Buffer(
            words("value", 1), "coherent", direct=True, carries_turns=True
        )
        kernel = helper_kernel("increment.cl", "increment", words("value", 1), group=1)
        signal = Call(kernel, {"value": "signal word"}, helper=True)
        steps += each_queue(Op.FLUSH, queues)[1:]
        steps.append(Step(Op.LAUNCH, calls=(signal,), after=tuple(events), name="signal"))
        spin = Step(Op.AWAIT, buffer="signal word")

    before: list[Step] = []
    if config.dispatch == "gated":
        before = [Step(Op.GATE, event="gate"), *_behind_gate(config, steps)]
        before += each_queue(Op.FLUSH, queues)
        steps = [Step(Op.OPEN, after=("gate",))]
    return Script(
        buffers,
        [*steps, *wait(sync, queues, events, spin)],
        queues,
        before=before,
        after=drain(config, queues),
        needs_coherence=spin is not None,
        once=once,
    )


def _batch(config: Config, first: int, buffers: dict[str, Buffer]) -> list[Step]:
    kernel, name = config.kernel, config.kernel.name
    if not may_overlap(config):
        call = bind(kernel, {}, config.memory, buffers)
        if config.dispatch == "recorded":
            return [Step(Op.REPLAY, calls=(call,) * config.batch, name=name)]
        return [Step(Op.LAUNCH, calls=(call,), value=config.batch, name=name)]
    if config.dispatch == "recorded":
        raise Unsupported("dispatch=recorded needs a single in-order queue")
    steps = []
    for number in range(first, first + config.batch):
        own = {a.name: f"{a.name} #{number}" for a in kernel.args if a.access != "read"}
        call = bind(kernel, own, config.memory, buffers)
        steps.append(Step(Op.LAUNCH, number % config.queue.count, (call,), name=name))
    return steps


def _last_commands(config: Config, steps: list[Step]) -> list[int]:
    """The positions of the commands whose completion implies that of all."""
    commands = [index for index, step in enumerate(steps) if step.calls]
    if config.queue.name == "out_of_order":
        return commands
    return list({steps[index].queue: index for index in commands}.values())


def _behind_gate(config: Config, steps: list[Step]) -> list[Step]:
    gated: list[Step] = []
    held: set[int] = set()
    for step in steps:
        if not step.calls or (step.queue in held and config.queue.name == "in_order"):
            gated.append(step)
        elif step.value == 1:
            gated.append(replace(step, after=(*step.after, "gate")))
        else:
            first = replace(step, value=1, event=None, after=("gate",))
            gated += [first, replace(step, value=step.value - 1)]
        held |= {step.queue} if step.calls else set()
    return gated
