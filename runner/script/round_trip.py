"""The round trip of one word: the host sends the token, and a kernel adds 1 to it."""

import functools
from dataclasses import replace

from runner.config.schema import Config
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


def round_trip(config: Config) -> Script:
    """The word is the first of the kernel's first buffer."""
    buffers: dict[str, Buffer] = {}
    call = bind(config.kernel, {}, config.memory, buffers)
    word = Word(config.kernel.buffers[0].name)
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
