"""Refuses arithmetic on what the host has not read, or has not worked out, by then."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from runner.protocols.sequence_language.instructions import refuse
from runner.script.arithmetic import Scalar, Used, numbers_used, terms_in, value_beforehand
from runner.script.buffers import Buffer
from runner.script.paths import Touch, bytes_used, covered_until, host_side
from runner.script.steps import Compute, NoteIndex, Read


class Knowledge:
    """Follows one way through a sequence. `pending_at` gives an unfinished command's position."""

    def __init__(
        self, buffers: Mapping[str, Buffer], pending_at: Callable[[int], str | None]
    ) -> None:
        self.buffers = buffers
        self.pending_at = pending_at
        self._scalars: dict[str, float | None] = {}  # None, where only the device can tell
        # By the name on the host: each part that has been read, and the place of its latest read.
        self._reads: defaultdict[str, dict[Touch, int]] = defaultdict(dict)
        self._covered: set[Touch] = set()

    def read(self, index: int, step: Read) -> None:
        side = host_side(step, self.buffers)
        self._reads[side.buffer][side] = index

    def note(self, step: NoteIndex) -> None:
        self._scalars[step.name] = step.value

    def compute(self, step: Compute) -> None:
        position = step.position or ""
        for term in terms_in(step.term):
            if isinstance(term, Scalar):
                self.require(term.name, position)
        for used in numbers_used(step.term, self._scalars):
            self._require_inside(used, position)
            self._require_read(bytes_used(used, self.buffers), position)
        self._scalars[step.name] = value_beforehand(step.term, self._scalars)

    def require(self, scalar: str, position: str) -> None:
        if scalar not in self._scalars:
            problem = f"{scalar} has no value yet. Add `compute: {{{scalar}: ...}}` before it."
            raise refuse(position, problem)

    def _require_inside(self, used: Used, position: str) -> None:
        length = self.buffers[used.buffer].argument.length
        if used.first is not None and not 0 <= used.first < length:
            problem = f"{used.buffer} has {length:,} elements, and so none at {used.first:g}"
            raise refuse(position, f"{problem}. Change the position, or repeat less.")

    def _require_read(self, used: Touch, position: str) -> None:
        name, reads = used.buffer, self._reads[used.buffer]
        overlapping = [part for part in reads if part.overlaps(used)]
        for part in overlapping:
            if earlier := self.pending_at(reads[part]):
                problem = f"uses {name}, but nothing waits for its read at step {earlier}"
                raise refuse(position, f"{problem}. Make that blocking, or add a `wait` after it.")
        if used in self._covered:
            return
        if (end := covered_until(used, overlapping)) < used.stop:
            element = end // self.buffers[name].dtype.itemsize
            problem = f"uses element {element:,} of {name}, which the host has not read"
            raise refuse(position, f"{problem}. Add `read: {name}` before it.")
        self._covered.add(used)
