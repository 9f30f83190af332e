"""`batch` launches and a wait, or a window of flushed batches and a drain."""

from dataclasses import replace

from runner.config.schema import Config
from runner.errors import BadKey, Unsupported
from runner.keys import trees
from runner.keys.limits import MAX_BYTES, MAX_LAUNCHES, MAX_STEPS
from runner.keys.trees import Tree
from runner.protocols.base import LAUNCH_S, Presentation, Protocol, View
from runner.script.buffers import Buffer, Call
from runner.script.helpers import Role, helper_kernel, words
from runner.script.parts import EVENT_WAITS, bind, drain, each_queue, launch_once, wait
from runner.script.script import Lane, Script
from runner.script.steps import (
    Await,
    Command,
    DriverStep,
    Flush,
    Gate,
    Launch,
    Open,
    Replay,
    Step,
    Word,
    calls_of,
)

SIGNAL = Word("signal word")


class Launches(Protocol):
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
    unused_keys = ("access",)
    has_host_baseline = True

    def keys_without_effect(self, config: Config) -> list[str]:
        return [*self.unused_keys, *([] if config.kernel.buffers else ["memory", "reset"])]

    def promised_launches(self, config: Config) -> int:
        return config.batch * _batches(config)

    def sample_seconds(self, settings: Tree) -> float:
        return float(LAUNCH_S * settings.get("batch", 1) * trees.get(settings, "sync.window", 1))

    def check(self, config: Config) -> int:
        launches = self.promised_launches(config)
        is_unrolled = config.may_overlap or config.queue.profiling or config.dispatch == "recorded"
        limit = MAX_STEPS if is_unrolled else MAX_LAUNCHES
        if launches > limit:
            problem = f"gives {launches:,} launches a sample, past the limit of {limit:,}"
            raise BadKey("batch", f"{problem}. Lower it or sync.window.")
        sizes = (a.nbytes * (1 if a.access == "read" else launches) for a in config.kernel.buffers)
        if config.may_overlap and sum(sizes) > MAX_BYTES:
            problem = "needs over 16 GiB, as launches that may overlap each get their own output"
            raise BadKey("batch", f"{problem}. Lower it or kernel.items.")
        return launches

    def script(self, config: Config, is_gpu: bool) -> Script:
        if config.dispatch == "resident":
            raise Unsupported(
                "a resident kernel serves requests, not launches: use protocol=pingpong"
            )
        buffers: dict[str, Buffer] = {}
        steps = _submission(config, buffers)
        return Script(
            buffers,
            [_lane(config, steps, buffers)],
            config.queue.count,
            needs_coherence=config.sync.name == "spin",
            once=launch_once(calls_of(steps[0])[0]),
        )


def _batches(config: Config) -> int:
    return config.sync.window if config.sync.name == "flush" else 1


def _submission(config: Config, buffers: dict[str, Buffer]) -> list[Step]:
    """The launches, and the flushes between their batches."""
    flushes = each_queue(Flush, config.queue.count) if config.sync.name == "flush" else []
    if not config.may_overlap:
        call, name = bind(config.kernel, {}, config.memory, buffers), config.kernel.name
        batch: Step = Launch(call, config.batch, name=name)
        if config.dispatch == "recorded":
            batch = Replay((call,) * config.batch, name=name)
        return [batch, *flushes] * _batches(config)
    if config.dispatch == "recorded":
        raise Unsupported("dispatch=recorded needs a single in-order queue")
    steps: list[Step] = []
    for first in range(0, config.batch * _batches(config), config.batch):
        steps += (_apart(config, first + offset, buffers) for offset in range(config.batch))
        steps += flushes
    return steps


def _apart(config: Config, number: int, buffers: dict[str, Buffer]) -> Launch:
    """A launch with outputs of its own, so that it may overlap with any other."""
    kernel = config.kernel
    own = {a.name: f"{a.name} #{number}" for a in kernel.buffers if a.access != "read"}
    call = bind(kernel, own, config.memory, buffers)
    return Launch(call, queue=number % config.queue.count, name=kernel.name)


def _lane(config: Config, submission: list[Step], buffers: dict[str, Buffer]) -> Lane:
    """The submission, with what `sync` and `dispatch` put around it."""
    sync, queues, steps = config.sync, config.queue.count, list(submission)
    events: list[int] = []
    if sync.name in EVENT_WAITS or (sync.name == "spin" and config.may_overlap):
        for index, command in _last_commands(config, steps).items():
            steps[index] = replace(command, event=index)
            events.append(index)
    spin = None
    if sync.name == "spin":
        # Any kernel can be timed this way: one more, ordered after the rest, writes the word.
        word = words("value", 1)
        buffers[SIGNAL.buffer] = Buffer(word, "coherent", direct=True, carries_token=True)
        kernel = helper_kernel(Role.INCREMENT, word, group=1)
        signal = Call(kernel, {"value": SIGNAL.buffer}, helper=True)
        steps += each_queue(Flush, queues)[1:]
        steps.append(Launch(signal, after=tuple(events), name="signal"))
        spin = Await(SIGNAL)
    before: list[Step] = []
    if config.dispatch == "gated":
        before = [Gate(event="gate"), *_behind_gate(config, steps), *each_queue(Flush, queues)]
        steps = [Open(after=("gate",))]
    return Lane([*steps, *wait(sync, queues, events, spin)], before, drain(config, queues))


def _last_commands(config: Config, steps: list[Step]) -> dict[int, DriverStep]:
    """By position, the commands whose completion implies that of all."""
    commands = [(index, step) for index, step in enumerate(steps) if isinstance(step, Command)]
    if config.queue.name == "out_of_order":
        return dict(commands)
    return dict({step.queue: (index, step) for index, step in commands}.values())


def _behind_gate(config: Config, steps: list[Step]) -> list[Step]:
    gated: list[Step] = []
    held: set[int] = set()  # in-order queues whose first command holds back the rest
    for step in steps:
        if not isinstance(step, Command) or step.queue in held:
            gated.append(step)
            continue
        if isinstance(step, Launch) and step.count > 1:
            gated.append(replace(step, count=1, event=None, after=("gate",)))
            gated.append(replace(step, count=step.count - 1))
        else:
            gated.append(replace(step, after=(*step.after, "gate")))
        if config.queue.name == "in_order":
            held.add(step.queue)
    return gated


PROTOCOL = Launches
