"""A request that travels through a mailbox, to a wrapper that stays or that is launched for it."""

import math
from dataclasses import replace

from runner.script.buffers import Buffer, Call, Polling
from runner.script.helpers import words
from runner.script.loops import Nest
from runner.script.parts import nanoseconds
from runner.script.round_trips import Gather, Post, PostTag, Word
from runner.script.script import Lane, Script
from runner.script.steps import SUBMITTED, Launch, Mark, Sleep, Step
from runner.script.wrapper import ALIVE_WORD, Mailbox, Wrapper
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.schema import Config
from runner.strategies.fusing import Fuser, Serving
from runner.strategies.shapes import (
    as_request,
    require_direct_access,
    require_in_order,
    require_one_queue,
    steps_of,
)

BOX = "mail box"  # no buffer of the user's has a space in its name
ALIVE = Word(BOX, ALIVE_WORD)


class Server:
    """A loop as a wrapper and the host's steps around it."""

    def __init__(self, loop: Script, config: Config, fuser: Fuser, stays: bool) -> None:
        self.config = config
        self.request = request = as_request(loop, fuser.setting)
        self._call = fuser.call(request.work, Nest(), Serving(request.writes, request.reads, stays))
        require_one_queue(steps_of(loop), fuser.setting)
        require_in_order(config, fuser.setting)
        require_direct_access(loop, config, fuser.setting)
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
            for name, buffer in loop.buffers.items()
        }
        self._loop = replace(loop, buffers={**buffers, BOX: self._box}, dependencies=None)
        self._fuser = fuser

    def script(self, lane: Lane) -> Script:
        return self._fuser.with_tables(replace(self._loop, lanes=[lane]))

    def launch(self, *limits: ScalarArgument) -> Launch:
        call = self._call
        kernel = replace(call.kernel, args=(*call.kernel.args, self._box.argument, *limits))
        bound = Call(kernel, {**call.buffers, "box": BOX}, self.mailbox.stays, call.windows)
        return Launch(bound, name=self.config.dispatch)

    def timed(self, start: list[Step]) -> list[Step]:
        request, box, sleep_us = self.request, self.mailbox, self.config.sync.sleep_us
        before, during, after = ([m for m in part if m.name != SUBMITTED] for part in request.marks)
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
