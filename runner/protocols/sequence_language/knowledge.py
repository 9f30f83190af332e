"""Refuses arithmetic on what the host has not read, or has not worked out, by then."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from runner.protocols.sequence_language.instructions import refuse
from runner.script.arithmetic import (
    Element,
    Elements,
    Fold,
    Scalar,
    Term,
    in_numpy,
    parts_of,
    terms_in,
)
from runner.script.buffers import Buffer
from runner.script.paths import Touch, host_side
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
        for part in self._parts_used(step.term, 1, position):
            self._require_read(part, position)
        self._scalars[step.name] = self._value(step.term)

    def require(self, scalar: str, position: str) -> None:
        if scalar not in self._scalars:
            problem = f"{scalar} has no value yet. Add `compute: {{{scalar}: ...}}` before it."
            raise refuse(position, problem)

    def _value(self, term: Term) -> float | None:
        for inner in terms_in(term):
            is_open = isinstance(inner, Scalar) and self._scalars[inner.name] is None
            if is_open or isinstance(inner, Element | Elements):
                return None
        with np.errstate(all="ignore"):
            return float(in_numpy(term, lambda n: np.array([self._scalars[n]], float), np.array)())

    def _parts_used(self, term: Term, length: int, position: str) -> Iterator[Touch]:
        for part in parts_of(term):
            yield from self._parts_used(
                part, term.length if isinstance(term, Fold) else length, position
            )
        if not isinstance(term, Element | Elements):
            return
        whole = self.buffers[term.buffer].argument
        first, count = 0, whole.length
        if isinstance(term, Elements):
            first, count = term.first, length
        elif (place := self._value(term.position)) is not None:
            if not 0 <= place < whole.length:
                problem = f"{term.buffer} has {whole.length:,} elements, and so none at {place:g}"
                raise refuse(position, f"{problem}. Change the position, or repeat less.")
            first, count = int(place), 1
        size = whole.dtype.itemsize
        yield Touch(term.buffer, first * size, (first + count) * size, "read")

    def _require_read(self, used: Touch, position: str) -> None:
        name, reads = used.buffer, self._reads[used.buffer]
        overlapping = [part for part in reads if part.overlaps(used)]
        for part in overlapping:
            if earlier := self.pending_at(reads[part]):
                problem = f"uses {name}, but nothing waits for its read at step {earlier}"
                raise refuse(position, f"{problem}. Make that blocking, or add a `wait` after it.")
        if used in self._covered:
            return
        end = used.start
        for start, stop in sorted(row for part in overlapping for row in part.rows()):
            end = max(end, stop) if start <= end else end
        if end < used.stop:
            element = end // self.buffers[name].dtype.itemsize
            problem = f"uses element {element:,} of {name}, which the host has not read"
            raise refuse(position, f"{problem}. Add `read: {name}` before it.")
        self._covered.add(used)
