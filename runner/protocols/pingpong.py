"""One request: the host writes a fresh value, the kernel adds one, the host reads the reply."""

import functools
from dataclasses import replace

from runner.config.schema import Config
from runner.errors import Unsupported
from runner.protocols import resident
from runner.protocols.parts import WAITS, bind, drain, in_turn, launch_once, wait
from runner.script.steps import MAP_READ, MAP_WRITE, Buffer, Op, Script, Step, mark

REPLY_LIMIT_NS = 5 * 10**9


def script(config: Config, is_gpu: bool) -> Script:
    spins, gated = config.sync.name == "spin", config.dispatch == "gated"
    if config.access != "direct" and (spins or gated or config.dispatch == "resident"):
        raise Unsupported("spin, gated and resident work on the word in place: use access=direct")
    if config.dispatch == "resident":
        if config.kernel.source:  # the planner leaves out the one kernel that it stands for
            raise Unsupported(
                f"dispatch=resident serves only `increment` on one work-item, and cannot run "
                f"{config.kernel.entry} of {config.kernel.file} as it is described"
            )
        if config.queue.profiling:
            raise Unsupported("a resident kernel's requests are not commands, and have no stamps")
        return resident.script(config, is_gpu)
    if config.sync.name == "flush":
        raise Unsupported("each request needs the last reply, so there is no pipeline to flush")

    buffers: dict[str, Buffer] = {}
    call = bind(config.kernel, {}, config.memory, buffers)
    word = next(iter(buffers), "")
    first = buffers[word].argument if word else None
    if not first or first.type not in ("int", "uint") or first.access != "read_write":
        raise Unsupported(
            "pingpong needs a kernel that adds 1 to its first buffer, a read_write one of int or "
            "uint: time any other with protocol=launch or protocol=sequence"
        )
    is_direct = config.access == "direct"
    buffers[word] = replace(
        buffers[word], direct=is_direct, mirrored=config.access == "copy", carries_turns=True
    )

    op = Op.REPLAY if config.dispatch == "recorded" else Op.LAUNCH
    launch = Step(op, calls=(call,), name=config.kernel.name)
    build = _direct if is_direct else _through_driver
    check = functools.partial(resident.check_turns, buffer=word, word=0)
    built = replace(build(config, launch, word), buffers=buffers, check=check)
    return replace(built, after=drain(config, 1), once=launch_once(call))


def _direct(config: Config, launch: Step, word: str) -> Script:
    sync, send = config.sync, Step(Op.SEND, buffer=word)
    launch = replace(launch, event="done" if sync.name in WAITS else None)
    before, start = [], launch
    if config.dispatch == "gated":
        before = [Step(Op.GATE, event="gate"), replace(launch, after=("gate",)), Step(Op.FLUSH)]
        start = Step(Op.OPEN, after=("gate",))
    if sync.name != "spin":
        timed = [send, start, *wait(sync, 1, ["done"]), Step(Op.RECEIVE, buffer=word)]
        return Script({}, timed, before=before)
    spin = Step(Op.AWAIT, buffer=word, limit_ns=REPLY_LIMIT_NS)
    timed = [send, start, *wait(sync, 1, [], spin)]
    return Script({}, timed, before=before, needs_coherence=True)


def _through_driver(config: Config, launch: Step, word: str) -> Script:
    """With sync=finish the blocking read or map is the wait."""
    blocks = config.sync.name == "finish" and not config.sync.sleep_us
    prologue, epilogue = [], []
    if config.access == "copy":
        places = "source", "landing"
        give = Step(Op.WRITE, buffer=word, blocking=config.sync.name == "finish")
        take = Step(Op.READ, buffer=word, blocking=True)
    else:
        places = "view", "view"
        give = Step(Op.UNMAP, buffer=word)
        take = Step(Op.MAP, buffer=word, value=MAP_READ | MAP_WRITE, blocking=True)
        prologue, epilogue = [take], [give, Step(Op.FINISH)]
    fetch = [mark("submitted"), take]
    if not blocks:
        event = "done" if config.sync.name in WAITS else None
        fetch = [replace(take, blocking=False, event=event), *wait(config.sync, 1, ["done"])]
    send = Step(Op.SEND, buffer=word, place=places[0])
    receive = Step(Op.RECEIVE, buffer=word, place=places[1])
    timed = in_turn(config, [send, give, launch, *fetch, receive])
    return Script({}, timed, prologue=prologue, epilogue=epilogue)
