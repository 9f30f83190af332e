"""One request: the host writes fresh inputs, a kernel runs, and the host reads the outputs."""

import functools
from dataclasses import dataclass, replace
from importlib import resources

from runner import backends, strategies
from runner.config.schema import Config, Kernel
from runner.errors import BadKey, Unsupported, suggest
from runner.inputs.files import stored_name
from runner.keys.fields import key
from runner.keys.trees import Tree
from runner.protocols.base import (
    HOST_COPY_KEYS,
    Presentation,
    Protocol,
    Section,
    View,
    with_coherent_default,
)
from runner.script import mailbox
from runner.script.buffers import Buffer
from runner.script.layout import SUBMITTED
from runner.script.parts import bind, chained
from runner.script.round_trip import round_trip
from runner.script.script import Lane, Script
from runner.script.steps import Finish, Launch, Mark, Read, Step, Write


@dataclass(frozen=True)
class RequestKeys:
    """The keys under `request`."""

    inputs: tuple[str, ...] = key(
        (), "The buffers that the host writes; by default all that the kernel reads"
    )
    outputs: tuple[str, ...] = key(
        (), "The buffers that it reads; by default all that the kernel writes"
    )


REQUEST = Section("request", RequestKeys, "For `protocol=pingpong`")


class PingPong(Protocol):
    """What a round trip to the device and back costs."""

    position = 2
    section = REQUEST
    presentation = Presentation(
        unit="round trip",
        columns={"p99 µs": "p99_us", "p99.9 µs": "p999_us", "untimed µs": "untimed_us"},
        views=[View.ROUND_TRIPS, View.ADVICE],
    )
    unused_keys = ("batch", "threads", "queue.count")

    def with_defaults(self, tree: Tree) -> Tree:
        return with_coherent_default(strategies.with_direct_default(tree))

    def keys_without_effect(self, config: Config) -> list[str]:
        unused = [*self.unused_keys, *(() if config.access == "copy" else HOST_COPY_KEYS)]
        if config.dispatch != "resident":
            return unused
        if backends.SPECS[config.backend].runs_kernels and _is_one_increment(config.kernel):
            unused += ["kernel", "reset", "access_flags", "request"]
        return [*unused, *strategies.keys_without_effect(config)]

    def amount_of_work(self, settings: Tree) -> object:
        return settings.get("request")

    def check(self, config: Config) -> int:
        known = [buffer.name for buffer in config.kernel.buffers]
        for side, names in vars(REQUEST.of(config)).items():
            for name in (name for name in names if name not in known):
                problem = f"{config.kernel.name} has no buffer {name}. {suggest(name, known)}"
                raise BadKey(f"request.{side}", problem)
        return max(super().check(config), 2 * len(known) + 1)

    def script(self, config: Config, is_gpu: bool) -> Script:
        if config.access != "direct" and strategies.works_in_place(
            config.sync.name, config.dispatch
        ):
            raise Unsupported(
                "spin, gated and resident work on the data in place: use access=direct"
            )
        if config.dispatch == "resident" and _is_one_increment(config.kernel):
            if config.queue.profiling:
                raise Unsupported(mailbox.HAS_NO_STAMPS)
            patience, holdoff = mailbox.usual_patience(is_gpu), config.resident.holdoff
            return mailbox.resident_script(config.memory, patience, holdoff, config.sync.sleep_us)
        if config.sync.name == "flush":
            raise Unsupported("each request needs the last reply, so there is no pipeline to flush")
        if REQUEST.of(config) == RequestKeys() and _adds_one(config.kernel):
            if config.dispatch not in ("fused", "resident"):
                return round_trip(config)
            if len(config.kernel.buffers) > 1:  # or one sweep would rank unlike work
                raise Unsupported(
                    f"this kernel's request is one word of {config.kernel.buffers[0].name}, and "
                    f"dispatch={config.dispatch} moves whole buffers: name them in request.inputs"
                )
        return _request(config, is_gpu)


@functools.cache
def _increment_source() -> str:
    text = resources.files("runner.kernels").joinpath("increment.cl").read_text("utf-8")
    return stored_name(text.encode(), ".cl")


def _is_one_increment(kernel: Kernel) -> bool:
    """kernels/resident.cl stands for that, so such a cell's settings have no kernel."""
    return not kernel.source or (kernel.source, kernel.global_size) == (_increment_source(), (1,))


def _adds_one(kernel: Kernel) -> bool:
    """To its first buffer, which can then carry the token."""
    for first in kernel.buffers[:1]:
        if first.description in ("int buffer", "uint buffer") and first.access == "read_write":
            expected = (first.expect or "").replace(" ", "")
            is_told = expected in (f"{first.name}+1", f"1+{first.name}") and not first.init
            return is_told or kernel.source == _increment_source()
    return False


def _request(config: Config, is_gpu: bool) -> Script:
    kernel, keys = config.kernel, REQUEST.of(config)
    buffers: dict[str, Buffer] = {}
    launch = Launch(bind(kernel, {}, config.memory, buffers), name=kernel.name)
    inputs = keys.inputs or [own.name for own in kernel.buffers if own.access != "write"]
    outputs = keys.outputs or [own.name for own in kernel.buffers if own.access != "read"]
    buffers |= {name: replace(buffers[name], has_host_copies=True) for name in (*inputs, *outputs)}
    reads = [*map(Read, dict.fromkeys(outputs))]
    steps: list[Step] = [*map(Write, dict.fromkeys(inputs)), launch, *reads[:-1], Mark(SUBMITTED)]
    steps.append(replace(reads[-1], blocking=True) if reads else Finish())
    # Each command follows the last, so the queue's order matters only once they are all there.
    in_order = replace(config, queue=replace(config.queue, name="in_order"))
    script = strategies.rewrite(Script(buffers, [Lane(steps)]), in_order, is_gpu, True)
    assert script.as_written
    (lane,) = script.lanes
    return replace(
        script,
        lanes=[
            replace(lane, timed=chained(config, lane.timed), before=chained(config, lane.before))
        ],
        as_written=replace(script.as_written, lanes=[Lane(chained(config, steps))]),
    )


PROTOCOL = PingPong
