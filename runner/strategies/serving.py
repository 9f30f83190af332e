"""A request that travels through a mailbox, to a wrapper that stays or that is launched for it."""

import math
from dataclasses import replace

from runner.config.schema import Config
from runner.errors import Unsupported
from runner.script import mailbox
from runner.script.buffers import Buffer, Call, Polling
from runner.script.helpers import words
from runner.script.layout import SUBMITTED
from runner.script.parts import nanoseconds
from runner.script.script import Lane, Script
from runner.script.steps import (
    Finish,
    Flush,
    Gather,
    Launch,
    Mark,
    Post,
    PostTag,
    SkipIfEqual,
    Sleep,
    Step,
    Store,
    WhileEqual,
    Word,
)
from runner.script.wrapper import ALIVE_WORD, SLOTS_AT_ONCE, Mailbox, Wrapper
from runner.strategies.fusing import Fuser, Serving
from runner.strategies.shapes import (
    as_request,
    require_direct_access,
    require_one_queue,
    steps_of,
)

BOX = "mail box"  # no buffer of the user's has a space in its name
ALIVE = Word(BOX, ALIVE_WORD)
MOST_SLOTS_IN_A_LAUNCH = 1024  # past these, one more launch costs less than the tags do
SLOTS_IN_A_GPUS_POLL, CPUS_POLL_COST = 64, 2


class _Server:
    """A loop as a wrapper and the host's steps around it."""

    def __init__(self, script: Script, config: Config, stays: bool) -> None:
        setting = f"dispatch={config.dispatch}"
        self.config = config
        self.request = request = as_request(script, setting)
        require_direct_access(script, config, setting)
        require_one_queue(steps_of(script), config, setting)
        serving = Serving(request.writes, request.reads, stays)
        self._call = Fuser(script.buffers, setting).call(request.work, serving)
        assert isinstance(self._call.kernel, Wrapper)
        assert self._call.kernel.mailbox
        self.mailbox: Mailbox = self._call.kernel.mailbox
        self.items = math.prod(self._call.kernel.global_size)
        is_direct = bool(request.writes or request.reads)
        self._box = Buffer(
            words("box", self.mailbox.reply.next_line),
            config.memory if is_direct else "coherent",
            direct=True,
            carries_token=True,
            polling=Polling.BY_BOTH if stays else Polling.BY_HOST,
        )
        # The host reaches only the box, so the wrapper keeps its data on the device.
        buffers = {
            name: replace(buffer, memory="device") if is_direct else buffer
            for name, buffer in script.buffers.items()
        }
        self.script = replace(script, buffers={**buffers, BOX: self._box}, dependencies=None)

    def launch(self, patience: int = 0) -> Launch:
        call, stays = self._call, self.mailbox.stays
        limits = mailbox.limits(patience, self.config.resident.holdoff) if stays else ()
        kernel = replace(call.kernel, args=(*call.kernel.args, self._box.argument, *limits))
        bound = Call(kernel, {**call.buffers, "box": BOX}, stays, call.windows)
        return Launch(bound, name=self.config.dispatch)

    def timed(self, start: list[Step]) -> list[Step]:
        request, box, sleep_us = self.request, self.mailbox, self.config.sync.sleep_us
        before, during, after = ([m for m in own if m.name != SUBMITTED] for own in request.marks)
        posts = [
            Post(Word(BOX, box.request.word(slot)), write)
            for slot, write in zip(box.request.starts, [*request.writes] or (None,), strict=False)
        ]
        gathers = [
            Gather(Word(BOX, box.reply.word(slot)), read, ALIVE.index if box.stays else None)
            for slot, read in zip(box.reply.starts, [*request.reads] or (None,), strict=False)
        ]
        sleep = [Sleep(nanoseconds(sleep_us))] if sleep_us else []
        return [*posts, *before, *start, *during, Mark(SUBMITTED), *sleep, *gathers, *after]

    def tell(self, tag: int) -> PostTag:
        slots = self.mailbox.request
        return PostTag(Word(BOX, slots.first_word), slots.count, tag)


def _patience(slots: int, items: int, is_gpu: bool) -> int:
    """Fewer polls than of one word, since each takes longer.

    On a CPU they must still outlast a time slice, or the kernel is gone when the host next runs.
    """
    on_a_cpu = CPUS_POLL_COST * min(math.ceil(slots / items), SLOTS_AT_ONCE)
    cost = math.ceil(slots / SLOTS_IN_A_GPUS_POLL) if is_gpu else on_a_cpu
    return mailbox.usual_patience(is_gpu) // cost


def one_request(script: Script, config: Config) -> Script:
    """For `dispatch=fused sync=spin`. The reply is its own signal."""
    server = _Server(script, config, stays=False)
    if server.mailbox.slot_count > MOST_SLOTS_IN_A_LAUNCH:
        raise Unsupported("the request or its reply is too large to travel with tags")
    lane = Lane(server.timed([server.launch(), Flush()]), after=[Finish()])
    return replace(server.script, lanes=[lane])


def resident(script: Script, config: Config, is_gpu: bool) -> Script:
    """The kernel is started, untimed, whenever it has left or has run for long."""
    server = _Server(script, config, stays=True)
    if config.queue.profiling:
        raise Unsupported(mailbox.HAS_NO_STAMPS)
    launch = server.launch(_patience(server.mailbox.request.count, server.items, is_gpu))
    halt = [server.tell(mailbox.QUIT), Finish()]
    start = [
        *halt,
        server.tell(mailbox.NO_REQUEST),
        Store(ALIVE, mailbox.STARTING),
        launch,
        Flush(),
        WhileEqual(ALIVE, mailbox.STARTING, mailbox.SPIN_LIMIT_NS),
    ]
    skip = SkipIfEqual(ALIVE, mailbox.RUNNING, len(start), mailbox.LIFE_NS)
    return replace(
        server.script,
        lanes=[Lane(server.timed([]), [skip, *start])],
        # Some drivers compile at the first launch, which must not count against the spin's limit.
        prologue=[server.tell(mailbox.QUIT), launch, Finish()],
        epilogue=halt,
        halt=halt,
    )
