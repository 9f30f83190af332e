"""One request: the host writes fresh inputs, a kernel runs, and the host reads the outputs."""

from dataclasses import dataclass, replace

from runner import backends, strategies
from runner.errors import BadKey, Unsupported, suggest
from runner.protocols.base import (
    HOST_COPY_KEYS,
    Presentation,
    Protocol,
    Section,
    View,
    with_coherent_default,
)
from runner.protocols.one_word import carries_token, increment_source, round_trip
from runner.script.buffers import Buffer
from runner.script.parts import bind, chained
from runner.script.script import Lane, Script
from runner.script.steps import SUBMITTED, Finish, Launch, Mark, Read, Step, Write
from runner.settings.keys.fields import key
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config, Kernel
from runner.strategies import STRATEGIES
from runner.strategies.base import Submitting, Target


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
        if not STRATEGIES[config.dispatch].stays:
            return unused
        if backends.SPECS[config.backend].runs_kernels and _is_one_increment(config.kernel):
            unused += ["kernel", "reset", "access_flags", "request"]
        return [*unused, *strategies.keys_without_effect(config)]

    def amount_of_work(self, settings: Tree) -> object:
        return settings.get("request")

    def check(self, config: Config) -> int:
        known = [buffer.name for buffer in config.kernel.buffers]
        for side, names in vars(REQUEST.of(config)).items():
            if name := next((name for name in names if name not in known), None):
                problem = f"{config.kernel.name} has no buffer {name}. {suggest(name, known)}"
                raise BadKey(f"request.{side}", problem)
        return max(super().check(config), 2 * len(known) + 1)

    def script(self, config: Config, target: Target) -> Script:
        kernel, strategy = config.kernel, STRATEGIES[config.dispatch]
        in_place = strategies.works_in_place(config.sync.name, config.dispatch)
        if _is_one_increment(kernel) and (script := strategy.increments(config, target)):
            _require_direct_access(config, in_place)
            return script
        if config.sync.name == "flush":
            raise Unsupported("each request needs the last reply, so there is no pipeline to flush")
        is_one_word = REQUEST.of(config) == RequestKeys() and carries_token(kernel)
        if is_one_word and isinstance(strategy, Submitting):
            _require_direct_access(config, in_place)
            return round_trip(config, strategy)
        if is_one_word and len(kernel.buffers) > 1:  # or one sweep would rank unlike work
            raise Unsupported(
                f"this kernel's request is one word of {kernel.buffers[0].name}, and "
                f"{strategy.setting} moves whole buffers: name them in request.inputs"
            )
        return _request(config, target)


def _require_direct_access(config: Config, in_place: bool) -> None:
    if in_place and config.access != "direct":
        raise Unsupported("spin, gated and resident work on the data in place: use access=direct")


def _is_one_increment(kernel: Kernel) -> bool:
    """kernels/resident.cl stands for that, so such a cell's settings have no kernel."""
    return not kernel.source or (kernel.source, kernel.global_size) == (increment_source(), (1,))


def _request(config: Config, target: Target) -> Script:
    kernel, keys = config.kernel, REQUEST.of(config)
    buffers: dict[str, Buffer] = {}
    launch = Launch(bind(kernel, {}, config.memory, buffers), name=kernel.name)
    inputs = keys.inputs or [a.name for a in kernel.buffers if a.access != "write"]
    outputs = keys.outputs or [a.name for a in kernel.buffers if a.access != "read"]
    buffers |= {name: replace(buffers[name], has_host_copies=True) for name in (*inputs, *outputs)}
    reads = [*map(Read, dict.fromkeys(outputs))]
    steps: list[Step] = [*map(Write, dict.fromkeys(inputs)), launch, *reads[:-1], Mark(SUBMITTED)]
    steps.append(replace(reads[-1], blocking=True) if reads else Finish())
    # Each command follows the last, so the queue's order matters only once they are all there.
    in_order = replace(config, queue=replace(config.queue, name="in_order"))
    script = strategies.rewrite(
        Script(buffers, [Lane(steps)]), in_order, target, may_change_integers=True
    )
    assert script.as_written
    (lane,) = script.lanes
    timed, before = chained(config, lane.timed, buffers), chained(config, lane.before, buffers)
    as_written = replace(script.as_written, lanes=[Lane(chained(config, steps, buffers))])
    return replace(script, lanes=[Lane(timed, before, lane.after)], as_written=as_written)


PROTOCOL = PingPong
