"""The ways through steps that jump, and what each step touches."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from numpy.lib.stride_tricks import sliding_window_view

from runner.script.arithmetic import Used
from runner.script.buffers import Array, Buffer, Call
from runner.script.loops import leaves
from runner.script.steps import (
    Copy,
    CopyToView,
    Fill,
    HostCopy,
    HostTransfer,
    Jump,
    JumpIfWithin,
    Label,
    Launch,
    Replay,
    Step,
    Write,
)
from runner.script.thin import ThinWrapper
from runner.settings.arguments.buffer import BufferArgument

# What a sample of a script that jumps records: its launches, which of `endings` it came to, and how
# many loops ran out of passes.
LAUNCH_COUNT, ENDING, UNENDED = "launch count", "ending", "unended loops"


def follow(
    steps: Iterable[Step], jumps: Callable[[JumpIfWithin], bool] = lambda _: False
) -> Iterator[tuple[int, Step]]:
    """The steps that run, with their places. By default no loop ends early.

    `jumps` is asked once the caller has handled all the steps up to the one in question.
    """
    target: Hashable = None
    for index, step in enumerate(steps):
        if target is not None and not (isinstance(step, Label) and step.name == target):
            continue
        yield index, step
        target = None
        if isinstance(step, Jump) or (isinstance(step, JumpIfWithin) and jumps(step)):
            target = step.to


def without_jumps(steps: Iterable[Step]) -> list[Step]:
    """The way on which no loop ends early."""
    return [step for _, step in follow(steps) if not isinstance(step, Jump | JumpIfWithin | Label)]


class Touch(NamedTuple):
    """The bytes of a buffer that a command reads, writes or does both to."""

    buffer: str
    start: int
    stop: int
    access: str
    pitch: int = 0  # of a rectangle that has gaps, which runs from `start` to `stop`
    width: int = 0  # the bytes in each of its rows

    def rows(self) -> list[tuple[int, int]]:
        """The start and the stop of each."""
        if not self.pitch:
            return [(self.start, self.stop)]
        return [(start, start + self.width) for start in range(self.start, self.stop, self.pitch)]

    def of(self, data: Array) -> Array:
        """A view of these bytes among a buffer's, with a row for each of a rectangle's."""
        if not self.pitch:
            return data[self.start : self.stop]
        rows = sliding_window_view(
            data[self.start : self.stop], self.width, writeable=data.flags.writeable
        )
        return rows[:: self.pitch]

    def overlaps(self, other: "Touch") -> bool:
        """Two rectangles are told apart by their columns only if they have one pitch."""
        if self.stop <= other.start or other.stop <= self.start:
            return False
        if self.pitch and self.pitch == other.pitch:
            distance = (other.start - self.start) % self.pitch
            return distance < self.width or self.pitch - distance < other.width
        rows, plain = (self, other) if self.pitch else (other, self)
        if not rows.pitch or plain.pitch:
            return True
        column = (plain.start - rows.start) % rows.pitch
        return column < rows.width or column + plain.stop - plain.start > rows.pitch


def rows_touched(name: str, start: int, width: int, rows: int, pitch: int, access: str) -> Touch:
    """To write a rectangle is to keep its gaps, so that counts as reading too."""
    if rows == 1 or pitch == width:
        return Touch(name, start, start + rows * width, access)
    stop = start + (rows - 1) * pitch + width
    return Touch(name, start, stop, "read_write" if access == "write" else access, pitch, width)


def touches(step: Step, buffers: Mapping[str, Buffer]) -> list[Touch]:
    """What is read comes first. Maps, allocations and most helpers are left out."""
    match step:
        case Replay(body):
            commands = dict.fromkeys(leaves(body))
            return [touch for command in commands for touch in touches(command, buffers)]
        case HostTransfer(buffer=name, offset=start, nbytes=nbytes):
            shape = nbytes or buffers[name].nbytes, step.rows, step.pitch
            return [
                rows_touched(name, start, *shape, "write" if isinstance(step, Write) else "read")
            ]
        case Fill(name, start, nbytes):
            return [Touch(name, start, start + nbytes, "write")]
        case Copy(name, start, nbytes, target, target_start):
            return [
                rows_touched(name, start, nbytes, step.rows, step.pitch, "read"),
                rows_touched(target, target_start, nbytes, step.rows, step.other_pitch, "write"),
            ]
        case Launch(call) if not call.helper or isinstance(call.kernel, ThinWrapper):
            arguments = sorted(call.kernel.buffers, key=lambda a: a.access == "write")
            return [_touch_of(call, argument) for argument in arguments]
    return []


def _touch_of(call: Call, argument: BufferArgument) -> Touch:
    start = call.windows.get(argument.name, 0)
    return Touch(call.buffers[argument.name], start, start + argument.nbytes, argument.access)


def bytes_used(used: Used, buffers: Mapping[str, Buffer]) -> Touch:
    whole = buffers[used.buffer]
    if used.first is None:
        return Touch(used.buffer, 0, whole.nbytes, "read")
    size, first = whole.dtype.itemsize, int(used.first)
    return Touch(used.buffer, first * size, (first + used.length) * size, "read")


def covered_until(wanted: Touch, parts: Iterable[Touch]) -> int:
    """The first of its bytes that none of the parts has; at least its stop, if they have all."""
    end = wanted.start
    for start, stop in sorted(row for part in parts for row in part.rows()):
        end = max(end, stop) if start <= end else end
    return end


def host_side(step: HostTransfer | HostCopy, buffers: Mapping[str, Buffer]) -> Touch:
    """The bytes of the host's copy that it sends, or fetches into."""
    start = step.offset if step.host_start is None else step.host_start
    rows, pitch = (step.rows, step.other_pitch) if isinstance(step, HostTransfer) else (1, 0)
    width = step.nbytes or buffers[step.buffer].nbytes
    access = "read" if isinstance(step, Write | CopyToView) else "write"
    return rows_touched(step.host or step.buffer, start, width, rows, pitch, access)
