"""The round trip of one word: the host sends the token, and a kernel adds 1 to it."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from runner.script import mailbox
from runner.script.buffers import Buffer, Polling
from runner.script.helpers import Role
from runner.script.parts import EVENT_WAITS, bind, chained, drain, launch_once, wait
from runner.script.round_trips import TOKEN_STEP, Await, Receive, Send, Word
from runner.script.script import Lane, Script
from runner.script.steps import (
    SUBMITTED,
    Finish,
    Launch,
    Map,
    Mark,
    Place,
    Read,
    Transfer,
    Unmap,
    Write,
)
from runner.settings import formulas
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.formulas.functions import CONSTANTS, CONVERSIONS, FUNCTIONS
from runner.settings.inputs.files import STORED_NAME, stored_name
from runner.settings.schema import Config, Kernel
from runner.strategies.base import Submitting

REPLY_LIMIT_NS = 5 * 10**9
PROBES, PROBE_SPACING = 4096, 7  # tokens from all over the 32 bits, to try an `expect` on


@functools.cache
def increment_source() -> str:
    return stored_name(Role.INCREMENT.opencl_source(), ".cl")


def carries_token(kernel: Kernel) -> bool:
    """Whether it adds 1 to the words of its first buffer, as `increment` does."""
    first = next(iter(kernel.buffers), None)
    if not first or first.description not in ("int buffer", "uint buffer"):
        return False
    is_increment = kernel.source == increment_source()
    return first.access == "read_write" and (is_increment or _expects_one_more(first, kernel))


def _expects_one_more(first: BufferArgument, kernel: Kernel) -> bool:
    """By what the formula gives, however it is spelt."""
    if first.init or not first.expect or STORED_NAME.fullmatch(first.expect):
        return False
    # What depends on anything else could add 1 in only some cells of a sweep.
    others = formulas.names_in(first.expect) - {first.name}
    taken = {*kernel.numbers, *(argument.name for argument in kernel.args)}
    if others & taken or others - {*FUNCTIONS, *CONVERSIONS, *CONSTANTS}:
        return False
    tokens = np.arange(PROBES, dtype=np.uint32) * np.uint32(TOKEN_STEP * PROBE_SPACING)
    before = tokens.view(first.dtype)
    try:
        with np.errstate(all="ignore"):
            after = np.asarray(formulas.bind(first.expect, {first.name: before})())
    except formulas.FAILURES:
        return False
    return np.array_equal(after.astype(first.dtype), before + 1)


def round_trip(config: Config, strategy: Submitting) -> Script:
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
    launch = Launch(call, name=config.kernel.name)
    if config.access == "direct":
        built = _direct(config, strategy, launch, word)
    else:
        built = _through_driver(config, strategy.submit([launch], config, 1), word, buffers)
    check = functools.partial(mailbox.check_token, word=word)
    return replace(built, buffers=buffers, check=check, once=launch_once(call))


def _direct(config: Config, strategy: Submitting, launch: Launch, word: Word) -> Script:
    sync, spins = config.sync, config.sync.name == "spin"
    launch = replace(launch, event="done" if sync.name in EVENT_WAITS else None)
    sent = strategy.submit([launch], config, 1)
    if spins:
        reply = wait(sync, 1, [], Await(word, REPLY_LIMIT_NS))
    else:
        reply = [*wait(sync, 1, ["done"]), Receive(word)]
    lane = Lane([Send(word), *sent.timed, *reply], sent.before, [*sent.after, *drain(config, 1)])
    return Script({}, [lane])


def _through_driver(
    config: Config, launch: Lane, word: Word, buffers: Mapping[str, Buffer]
) -> Script:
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
    timed = chained(config, [Send(sent), give, *launch.timed, *fetch, Receive(received)], buffers)
    lane = Lane(timed, launch.before, [*launch.after, *drain(config, 1)])
    return Script({}, [lane], prologue=prologue, epilogue=epilogue)
