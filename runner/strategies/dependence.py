"""Which of a loop's arithmetic `control=device` moves to the device, and which reads go with it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from runner.errors import Unsupported
from runner.script import loops
from runner.script.arithmetic import (
    Constant,
    Element,
    Scalar,
    Term,
    buffers_in,
    numbers_used,
    scalars_in,
    value_beforehand,
)
from runner.script.paths import Touch, bytes_used, covered_until, host_side, touches
from runner.script.script import Script
from runner.script.steps import Compute, JumpIfWithin, Label, Launch, NoteIndex, Read, Step
from runner.strategies.shapes import place_of, steps_of

SETTING = "control=device"


@dataclass(frozen=True)
class Division:
    """Of a loop's work between the host and the device. The host keeps what is not named here."""

    scalars: tuple[str, ...]  # those on which a launch or a loop's end depends, and what they give
    has_results: bool  # whether some of those are only for the host to see
    reads: frozenset[str | None]  # the positions of those that serve only these scalars
    unread: frozenset[str]  # the host's copies that then end with other contents

    def moves(self, step: Step) -> bool:
        is_arithmetic = isinstance(step, Compute) and step.name in self.scalars
        return is_arithmetic or isinstance(step, JumpIfWithin)


def term_of(step: Compute | JumpIfWithin) -> Term:
    if isinstance(step, Compute):
        return step.term
    return Scalar(step.buffer) if step.tests_scalar else Element(step.buffer, Constant(0))


def divided(script: Script) -> Division:
    """Raises Unsupported if the device would see other numbers than the host does."""
    steps = list(loops.leaves(steps_of(script)))
    computes = [step for step in steps if isinstance(step, Compute)]
    tests = [step for step in steps if isinstance(step, JumpIfWithin)]
    indices = {step.name for step in steps if isinstance(step, NoteIndex)}
    sources: defaultdict[str, set[str]] = defaultdict(set)
    for step in computes:
        sources[step.name] |= scalars_in(step.term) - indices
    wanted = {name for s in steps if isinstance(s, Launch) for name in s.call.computed.values()}
    needed = _reached(wanted | {test.buffer for test in tests if test.tests_scalar}, sources)
    if not (needed or tests):
        problem = "is for a loop with `until`, or with arguments that the host works out"
        raise Unsupported(f"{SETTING} {problem}, and this one has neither")
    related = {name: set(others) for name, others in sources.items()}
    for name, others in sources.items():
        for other in others:
            related.setdefault(other, set()).add(name)
    moved = _reached(needed, related)
    for_the_host = set().union(*(buffers_in(s.term) for s in computes if s.name not in moved))
    used = _Sight(script, moved).reads_used()
    reads = [step for step in steps if isinstance(step, Read)]
    dropped = {s.position for s in reads if s.position in used and _copy_of(s) not in for_the_host}
    unread: set[str] = set()
    for read in reads:
        if read.position in dropped:
            unread.add(_copy_of(read))
        elif read.nbytes in (None, script.buffers[read.buffer].nbytes) and not read.formulas:
            unread.discard(_copy_of(read))
    return Division(tuple(sorted(moved)), moved != needed, frozenset(dropped), frozenset(unread))


def _copy_of(read: Read) -> str:
    return read.host or read.buffer


def _reached(first: Iterable[str], links: Mapping[str, set[str]]) -> set[str]:
    names = list(first)
    for name in names:  # which grows meanwhile
        names += links.get(name, set()).difference(names)
    return set(names)


class _Sight:
    """Follows a sample, and knows where the device still holds what the host has read."""

    def __init__(self, script: Script, moved: set[str]) -> None:
        self.script = script
        self.moved = moved
        self._scalars: dict[str, float | None] = {}
        # By the host's copy: the buffer that it was last read from, and the reads that still agree.
        self._sources: dict[str, str] = {}
        self._agreeing: defaultdict[str, dict[Touch, str | None]] = defaultdict(dict)
        self._changed_by: dict[str, Step] = {}
        self._used: set[str | None] = set()

    def reads_used(self) -> set[str | None]:
        for step in self.script.lanes[0].flat.timed:
            match step:
                case Read():
                    self._read(step)
                case NoteIndex(name, value):
                    self._scalars[name] = value
                case Compute(name, term) if name in self.moved:
                    self._use(step)
                    self._scalars[name] = value_beforehand(term, self._scalars)
                case JumpIfWithin():
                    self._use(step)
                case Launch(call):
                    self._require_scalars(call.computed.values(), step)
                    self._change(step)
                case Label():  # several ways lead here
                    self._agreeing.clear()
                    self._changed_by.clear()
                    self._scalars = dict.fromkeys(self._scalars)
                case _:
                    self._change(step)
        return self._used

    def _read(self, step: Read) -> None:
        name = _copy_of(step)
        is_moved = step.pitch != step.other_pitch or step.host_start not in (None, step.offset)
        if is_moved or self._sources.get(name) != step.buffer:
            self._agreeing[name].clear()
        self._sources[name] = step.buffer
        self._changed_by.pop(name, None)
        if not is_moved:
            self._agreeing[name][host_side(step, self.script.buffers)] = step.position

    def _change(self, step: Step) -> None:
        for touch in (t for t in touches(step, self.script.buffers) if t.access != "read"):
            for name in (name for name, source in self._sources.items() if source == touch.buffer):
                for part in [part for part in self._agreeing[name] if part.overlaps(touch)]:
                    del self._agreeing[name][part]
                    self._changed_by[name] = step

    def _require_scalars(self, names: Iterable[str], step: Step) -> None:
        if name := next((name for name in sorted(names) if name not in self._scalars), None):
            problem = f"{SETTING} starts each sample with no scalars, and {place_of(step)} uses"
            raise Unsupported(f"{problem} {name} from `before`: work it out in `steps`")

    def _use(self, step: Compute | JumpIfWithin) -> None:
        term = term_of(step)
        self._require_scalars(scalars_in(term), step)
        for used in numbers_used(term, self._scalars):
            wanted = bytes_used(used, self.script.buffers)
            reads = {p: at for p, at in self._agreeing[used.buffer].items() if p.overlaps(wanted)}
            if covered_until(wanted, reads) < wanted.stop:
                raise self._out_of_sight(used.buffer, step)
            self._used.update(reads.values())

    def _out_of_sight(self, name: str, step: Step) -> Unsupported:
        cause = "the device may no longer hold what was read: read it just before that step"
        if change := self._changed_by.get(name):
            cause = f"{place_of(change)} has changed it since its read: work the result out first"
        return Unsupported(
            f"with {SETTING}, {place_of(step)} would see {name} as it is on the device, and {cause}"
        )
