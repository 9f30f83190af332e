"""One request: the host writes a fresh value, the kernel adds one, the host reads the reply."""

import functools
from dataclasses import dataclass, replace
from importlib import resources

from runner import backends
from runner.config.schema import Config, Kernel
from runner.errors import Unsupported
from runner.inputs.files import stored_name
from runner.keys import trees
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
from runner.script.buffers import Buffer, Polling
from runner.script.layout import SUBMITTED
from runner.script.parts import EVENT_WAITS, bind, chained, drain, launch_once, wait
from runner.script.script import Lane, Script
from runner.script.steps import (
    Await,
    Command,
    Finish,
    Flush,
    Gate,
    Launch,
    Map,
    Mark,
    Open,
    Place,
    Read,
    Receive,
    Replay,
    Send,
    Step,
    Transfer,
    Unmap,
    Word,
    Write,
)

REPLY_LIMIT_NS = 5 * 10**9


@dataclass(frozen=True)
class ResidentKeys:
    """The keys under `resident`."""

    holdoff: int = key(
        mailbox.HOLDOFF, "Most idle steps between a reply and the next poll", low=0, high=4096
    )


RESIDENT = Section("resident", ResidentKeys, "For `dispatch=resident`")


class PingPong(Protocol):
    """What a round trip to the device and back costs."""

    position = 2
    section = RESIDENT
    presentation = Presentation(
        unit="round trip",
        columns={"p99 µs": "p99_us", "p99.9 µs": "p999_us", "untimed µs": "untimed_us"},
        views=[View.ROUND_TRIPS],
    )
    unused_keys = ("batch", "threads", "queue.count")

    def with_defaults(self, tree: Tree) -> Tree:
        if _works_in_place(trees.get(tree, "sync.name"), tree.get("dispatch")):
            tree = tree | {"access": tree.get("access") or "direct"}
        return with_coherent_default(tree)

    def keys_without_effect(self, config: Config) -> list[str]:
        unused = [*self.unused_keys, *(() if config.access == "copy" else HOST_COPY_KEYS)]
        if config.dispatch != "resident":
            return [*unused, "resident"]
        unused += ["sync.name", "sync.window", "sync.wait"]
        if backends.SPECS[config.backend].runs_kernels and _is_what_resident_serves(config.kernel):
            unused += ["kernel", "reset", "access_flags"]
        return unused

    def script(self, config: Config, is_gpu: bool) -> Script:
        if config.access != "direct" and _works_in_place(config.sync.name, config.dispatch):
            raise Unsupported(
                "spin, gated and resident work on the word in place: use access=direct"
            )
        if config.dispatch == "resident":
            return _resident(config, is_gpu)
        if config.sync.name == "flush":
            raise Unsupported("each request needs the last reply, so there is no pipeline to flush")
        buffers: dict[str, Buffer] = {}
        call = bind(config.kernel, {}, config.memory, buffers)
        word = Word(_word_buffer(config.kernel))
        buffers[word.buffer] = replace(
            buffers[word.buffer],
            direct=config.access == "direct",
            has_host_copies=config.access == "copy",
            carries_token=True,
            polling=Polling.BY_HOST if config.sync.name == "spin" else Polling.NONE,
        )
        name = config.kernel.name
        is_recorded = config.dispatch == "recorded"
        launch = Replay((call,), name=name) if is_recorded else Launch(call, name=name)
        build = _direct if config.access == "direct" else _through_driver
        check = functools.partial(mailbox.check_token, word=word)
        built = build(config, launch, word)
        return replace(built, buffers=buffers, check=check, once=launch_once(call))


def _works_in_place(sync: str | None, dispatch: str | None) -> bool:
    return sync == "spin" or dispatch in ("gated", "resident")


@functools.cache
def _increment_source() -> str:
    text = resources.files("runner.kernels").joinpath("increment.cl").read_text("utf-8")
    return stored_name(text.encode(), ".cl")


def _is_what_resident_serves(kernel: Kernel) -> bool:
    """The resident kernel adds 1 to one word, so it stands for that kernel and no other."""
    return not kernel.source or (kernel.source, kernel.global_size) == (_increment_source(), (1,))


def _resident(config: Config, is_gpu: bool) -> Script:
    if not _is_what_resident_serves(config.kernel):
        raise Unsupported(
            f"dispatch=resident serves only `increment` on one work-item, and cannot run "
            f"{config.kernel.entry} of {config.kernel.file} as it is described"
        )
    if config.queue.profiling:
        raise Unsupported("a resident kernel's requests are not commands, and have no stamps")
    patience, holdoff = mailbox.usual_patience(is_gpu), RESIDENT.of(config).holdoff
    return mailbox.resident_script(config.memory, patience, holdoff, config.sync.sleep_us)


def _word_buffer(kernel: Kernel) -> str:
    for first in kernel.buffers[:1]:
        if first.description in ("int buffer", "uint buffer") and first.access == "read_write":
            return first.name
    raise Unsupported(
        "pingpong needs a kernel that adds 1 to its first buffer, a read_write one of int or "
        "uint: time any other with protocol=launch or protocol=sequence"
    )


def _direct(config: Config, launch: Command, word: Word) -> Script:
    sync, spins = config.sync, config.sync.name == "spin"
    launch = replace(launch, event="done" if sync.name in EVENT_WAITS else None)
    start: Step = launch
    before: list[Step] = []
    if config.dispatch == "gated":
        before = [Gate(event="gate"), replace(launch, after=("gate",)), Flush()]
        start = Open(after=("gate",))
    if spins:
        reply = wait(sync, 1, [], Await(word, REPLY_LIMIT_NS))
    else:
        reply = [*wait(sync, 1, ["done"]), Receive(word)]
    lane = Lane([Send(word), start, *reply], before, drain(config, 1))
    return Script({}, [lane])


def _through_driver(config: Config, launch: Command, word: Word) -> Script:
    """With sync=finish the blocking read or map is the wait."""
    sync = config.sync
    give: Transfer = Unmap(word.buffer)
    take: Transfer = Map(word.buffer, blocking=True)
    sent = received = word
    prologue, epilogue = [take], [give, Finish()]
    if config.access == "copy":
        give = Write(word.buffer, blocking=sync.name == "finish")
        take = Read(word.buffer, blocking=True)
        sent, received = replace(word, place=Place.OUTGOING), replace(word, place=Place.INCOMING)
        prologue, epilogue = [], []
    fetch = [Mark(SUBMITTED), take]
    if sync.name != "finish" or sync.sleep_us:
        event = "done" if sync.name in EVENT_WAITS else None
        fetch = [replace(take, blocking=False, event=event), *wait(sync, 1, ["done"])]
    timed = chained(config, [Send(sent), give, launch, *fetch, Receive(received)])
    return Script({}, [Lane(timed, after=drain(config, 1))], prologue=prologue, epilogue=epilogue)


PROTOCOL = PingPong
