"""Which buffers a sample starts from, which it only passes through, and which it ends in.

This goes by the bytes that steps touch, so a step that touches none makes no difference.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from runner.script import data
from runner.script.arithmetic import buffers_in
from runner.script.buffers import Call
from runner.script.paths import Touch, follow, host_side, touches
from runner.script.script import Script
from runner.script.steps import Command, Compute, HostTransfer, JumpIfWithin, Launch, Write
from runner.settings.arguments.buffer import BufferArgument

Span = tuple[int, int]  # of bytes


@dataclass
class Contents:
    """What has been written to a buffer, or to the host's copy of one."""

    makers: dict[Span, int] = field(default_factory=dict)  # the latest of each span, as a hash
    version: int = 0  # equal wherever the makers are
    times: int = 0  # how often the last command has run on the same data
    is_used: bool = False  # since it was last written
    is_updated: bool = False  # by a kernel that may also read it
    argument: BufferArgument | None = None  # through which a kernel wrote last

    def put(self, span: Span, maker: int, times: int) -> None:
        if span in self.makers:
            self.version ^= hash((span, self.makers[span]))
        self.version ^= hash((span, maker))
        self.makers[span], self.times, self.is_used = maker, times, False


def bytes_in(spans: Iterable[Span]) -> int:
    """Each counts once."""
    total = reached = 0
    for start, stop in sorted(spans):
        total += max(stop - max(start, reached), 0)
        reached = max(reached, stop)
    return total


def _row_by_row(touched: Iterable[Touch]) -> Iterator[Touch]:
    """A rectangle leaves its gaps alone."""
    for touch in touched:
        access = "write" if touch.pitch and touch.access != "read" else touch.access
        yield from (Touch(touch.buffer, start, stop, access) for start, stop in touch.rows())


def overwritten_unread(script: Script) -> Iterator[Touch]:
    """The bytes that every sample writes before it can have read them."""
    read: set[str] = set()
    for step in script.work():
        if isinstance(step, JumpIfWithin):
            return
        for touch in _row_by_row(touches(step, script.buffers)):
            is_whole = touch.stop - touch.start == script.buffers[touch.buffer].nbytes
            if touch.access != "write":
                read.add(touch.buffer)
            elif touch.buffer not in read and (is_whole or not isinstance(step, Launch)):
                yield touch


class DataFlow:
    """Of the timed steps, on the way on which no loop ends early."""

    def __init__(self, script: Script, unchanged: Collection[str] = ()) -> None:
        """`unchanged` are the buffers that kernels only read, although they might write them."""
        self.script = script
        self.on_device: defaultdict[str, Contents] = defaultdict(Contents)
        self.on_host: defaultdict[str, Contents] = defaultdict(Contents)
        self.sent: defaultdict[str, set[Span]] = defaultdict(set)
        self.found: set[str] = set()  # the buffers that are read before they are written
        self._unchanged = unchanged
        self._runs: Counter[int] = Counter()
        self._describe = functools.cache(_description)
        for _, step in follow(step for lane in script.lanes for step in lane.flat.timed):
            if isinstance(step, JumpIfWithin):
                self.on_host[step.buffer].is_used = True
            elif isinstance(step, Compute):
                for name in buffers_in(step.term):
                    self.on_host[name].is_used = True
            elif isinstance(step, Command):
                self._take(step)

    def _take(self, step: Command) -> None:
        uses = list(self._uses(step))
        read = [touch.buffer for touch, _ in uses if touch.access != "write"]
        self.found.update(name for name in read if not self.on_device[name].makers)
        maker = hash((self._action(step), *(self.on_device[name].version for name in read)))
        self._runs[maker] += step.count if isinstance(step, Launch) else 1
        for name in read:
            self.on_device[name].is_used = True
        for (name, start, stop, access, *_), argument in uses:
            if access != "read":
                contents = self.on_device[name]
                contents.put((start, stop), maker, self._runs[maker])
                contents.argument = argument
                contents.is_updated |= bool(argument and argument.access != "write")
        if isinstance(step, HostTransfer):
            self._take_hosts_side(step, maker)

    def _take_hosts_side(self, step: HostTransfer, maker: int) -> None:
        side, contents = host_side(step, self.script.buffers), self.on_device[step.buffer]
        if isinstance(step, Write):
            self.sent[side.buffer].update(side.rows())
            return
        copy = self.on_host[side.buffer]
        for span in side.rows():
            copy.put(span, maker, max(self._runs[maker], contents.times))
        copy.argument = contents.argument

    def _uses(self, step: Command) -> Iterator[tuple[Touch, BufferArgument | None]]:
        if not isinstance(step, Launch):
            yield from ((touch, None) for touch in _row_by_row(touches(step, self.script.buffers)))
            return
        for argument in step.call.kernel.buffers:
            name, start = step.call.buffers[argument.name], step.call.windows.get(argument.name, 0)
            access = "read" if name in self._unchanged else _access_of(argument)
            yield Touch(name, start, start + argument.nbytes, access), argument

    def _action(self, step: Command) -> Hashable:
        """What it does, wherever it stands and whatever it waits for."""
        if isinstance(step, Launch):
            return self._describe(step.call)
        return repr(replace(step, position=None, queue=0, event=None, after=()))


def _description(call: Call) -> str:
    return repr((call.kernel, call.buffers, call.windows))


def _access_of(argument: BufferArgument) -> str:
    """A result whose `expect` does not name it is only written, whatever its `access` allows."""
    formulas = [argument.expect_of(part) for part in argument.parts]
    named = {name.partition(".")[0] for text in formulas if text for name in data.names_in(text)}
    return "write" if all(formulas) and argument.name not in named else argument.access
