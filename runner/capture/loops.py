"""The loops of a program, and their times."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.capture.repeats import Numbers, Stint, stints_by_body
from runner.capture.trace import Trace, Verb

MOST_COMMANDS = 4096  # in a pass, and in a sample; the layer saves no more after a novel one
MOST_THREADS = 64  # that are each searched for loops of their own
WORTH_LISTING, MOST_LISTED = 0.01, 8  # the share is of the longest loop's time
MOSTLY, LONGEST_PASS_NS = 0.8, 1e9
ENOUGH_PASSES, ENOUGH_SAVED_PASSES = 5, 30  # for a median
CHANGING_NOTHING = (Verb.READ, Verb.MAP, Verb.FLUSH, Verb.FINISH, Verb.WAIT, Verb.POLL)


def _without_pauses(records: Numbers) -> Numbers:
    """While one thread saved or built, the others may have gone on."""
    since_the_last = np.diff(records["began_ns"], prepend=records["began_ns"][:1])
    paused = np.cumsum(np.clip(records["paused_ns"], 0, np.maximum(since_the_last, 0)))
    records["began_ns"] -= paused
    records["ended_ns"] -= paused
    return records


class Stream:
    """The commands of a process that succeeded, or those of one of its threads."""

    def __init__(self, trace: Trace, thread: int | None = None) -> None:
        self.trace, records = trace, trace.records
        is_taken = (records["ended_ns"] != 0) & ~records["has_failed"]
        if thread is not None:
            is_taken &= records["thread"] == thread
        self.indices = np.flatnonzero(is_taken)  # from a place in the stream to one in the trace
        self.records = _without_pauses(records[self.indices])
        self.tokens = np.unique(self.records["outline"], return_inverse=True)[1].astype(np.uint32)

    def __len__(self) -> int:
        return len(self.indices)

    @functools.cached_property
    def states(self) -> dict[int, int]:
        """By a place, in order: the latest state that lies before it and after the last command."""
        states = sorted(self.trace.notes.states)
        by_place = dict(zip(np.searchsorted(self.indices, states).tolist(), states, strict=True))
        # Nothing follows a program's last read, before which a state could be saved.
        last = max(by_place, default=len(self))
        if last < len(self) and np.isin(self.records["verb"][last:], CHANGING_NOTHING).all():
            by_place[len(self)] = int(self.indices[-1]) + 1
        return by_place

    def ns_until_done(self, start: int, stop: int) -> int:
        """The layer's own wait for the device, before the next command, counts too."""
        began, ended = self.records["began_ns"], self.records["ended_ns"]
        if stop == len(self) or self.records["waits"][stop - 1]:
            return max(int(ended[stop - 1] - began[start]), 0)
        done = ended[stop] if self.records["waits"][stop] else began[stop]
        return int(max(done - self.records["gap_ns"][stop], ended[stop - 1]) - began[start])

    @functools.cached_property
    def names(self) -> dict[int, str]:
        """By token: the kernel's, or else what the command does."""
        tokens, firsts = np.unique(self.tokens, return_index=True)  # which are novel, and so noted
        names, trace = {}, self.trace
        for token, index in zip(tokens.tolist(), self.indices[firsts].tolist(), strict=True):
            entry = trace.command(index).entry if index in trace.notes.commands else None
            names[token] = entry.name if entry else Verb(trace.records["verb"][index]).name.lower()
        return names


@dataclass(frozen=True, eq=False)
class Loop:
    """Commands that repeat. All the calls as they came count as a loop of one pass."""

    stream: Stream
    stints: list[Stint]

    @property
    def passes(self) -> int:
        return sum(stint.passes for stint in self.stints)

    @property
    def repeats(self) -> bool:
        return self.passes > 1

    @functools.cached_property
    def ns(self) -> float:
        """A first pass holds the driver's own set-up, so its commands count as the others do."""
        if not self.repeats:
            return self.stream.ns_until_done(0, len(self.stream))
        total = 0.0
        for first, second, stop in (stint.edges[[0, 1, -1]].tolist() for stint in self.stints):
            total += self.stream.ns_until_done(second, stop) * (stop - first) / (stop - second)
        return total

    @property
    def has_a_usual_pass(self) -> bool:
        """Two that differ are more likely a warm-up and the work."""
        return self.passes > 2 or len(set(np.diff(self.stints[0].edges).tolist())) == 1

    @property
    def launches(self) -> int:
        is_launch = self.stream.records["verb"] == Verb.LAUNCH
        return sum(int(is_launch[stint.whole_passes].sum()) for stint in self.stints)

    def contents(self) -> Counter[str]:
        """How often a pass launches each kernel, or does anything else."""
        first, second = self.stints[0].edges[1:3]
        return Counter(
            map(self.stream.names.__getitem__, self.stream.tokens[first:second].tolist())
        )

    def holds(self, other: "Loop") -> bool:
        """Whether most of the other's commands are in its whole passes."""
        if other.stream is not self.stream or other is self:
            return False
        is_own = np.zeros(len(self.stream), bool)
        for stint in self.stints:
            is_own[stint.whole_passes] = True
        inside = [is_own[stint.start : stint.stop] for stint in other.stints]
        return bool(other.passes > self.passes and np.concatenate(inside).mean() > MOSTLY)


def _streams(trace: Trace) -> Iterator[Stream]:
    yield Stream(trace)
    counts = Counter(trace.records["thread"].tolist())
    for thread, _ in counts.most_common(MOST_THREADS) if len(counts) > 1 else ():
        yield Stream(trace, thread)


def _loops_in(stream: Stream) -> Iterator[Loop]:
    """Waits alone, as of a program that asks again and again, are no loop."""
    works = set(stream.tokens[stream.records["verb"] <= Verb.UNMAP].tolist())
    by_body = stints_by_body(stream.tokens, stream.records["waits"], MOST_COMMANDS)
    return (Loop(stream, stints) for body, stints in by_body.items() if works.intersection(body))


def _is_telling(loop: Loop) -> bool:
    """Any two like commands in a row repeat, which does not make them the program's loop."""
    launches = int(np.count_nonzero(loop.stream.records["verb"] == Verb.LAUNCH))
    has_many = max(stint.passes for stint in loop.stints) > 2
    return (has_many and loop.launches > 0) or 2 * loop.launches > launches or not launches


def loops_of(traces: list[Trace]) -> list[Loop]:
    """Those with the most time first."""
    streams = (stream for trace in traces for stream in _streams(trace) if len(stream))
    ranked = sorted((loop for s in streams for loop in _loops_in(s)), key=lambda loop: -loop.ns)
    distinct: dict[object, Loop] = {}  # a thread's loop may also be the process's
    for loop in ranked:
        if len(distinct) == MOST_LISTED:
            break
        longest = next(iter(distinct.values()), loop)
        is_long = loop.ns >= WORTH_LISTING * longest.ns
        if is_long and (_is_telling(loop) or loop.passes >= 4 * ENOUGH_PASSES):
            start = loop.stream.indices[loop.stints[0].start]
            distinct.setdefault((id(loop.stream.trace), start, loop.passes), loop)
    return _likeliest_first(list(distinct.values()))


def _likeliest_first(loops: list[Loop]) -> list[Loop]:
    """A loop has the time of those inside it, whatever their estimates. But it makes no sample if
    one pass takes seconds."""
    if not loops:
        return []
    longest = loops[0]
    outer = [loop for loop in loops if loop.holds(longest)]
    inner = [loop for loop in loops if longest.holds(loop) and loop.ns > longest.ns / 2]
    nest = sorted([*outer, longest, *inner], key=lambda loop: loop.passes)
    usual = (loop for loop in nest if loop.has_a_usual_pass)
    first = next((loop for loop in usual if loop.ns < LONGEST_PASS_NS * loop.passes), longest)
    return [first, *(loop for loop in loops if loop is not first)]


def all_calls(traces: list[Trace]) -> Loop:
    """Of the process that made the most."""
    stream = max(map(Stream, traces), key=len)
    return Loop(stream, [Stint(0, len(stream), np.array([0, len(stream)]))])


class Pace:
    """What the program's own commands take in one stint, with the host's time between them."""

    def __init__(self, stream: Stream, stint: Stint) -> None:
        self.stream, self.stint, self.records = stream, stint, stream.records
        edges = stint.edges[1:] if stint.passes > 1 else stint.edges
        unsaved = edges[~self.records["is_saved"][np.minimum(edges, len(stream) - 1)]]
        # Saving slows the program, in ways that its clock cannot all leave out.
        self._edges: Numbers = unsaved if len(unsaved) > ENOUGH_PASSES else edges
        self.passes = len(self._edges) - 1
        self._has_waits = self.passes > 1 and self.records["waits"][edges[0] : edges[1]].any()
        self._is_all_saved = self._edges is edges
        self.is_rough = self._is_all_saved and (
            self.passes < ENOUGH_SAVED_PASSES or not self._has_waits
        )

    @functools.cached_property
    def command_ns(self) -> float:
        edges, began = self._edges, self.records["began_ns"]
        if self._has_waits:
            return float(np.median(np.diff(began[edges[:-1]]) / np.diff(edges[:-1])))
        # The host runs ahead of the device, so only the time between two waits tells.
        first, stop = int(edges[0]), self.stint.stop
        if not self._is_all_saved:
            drained = (place for place in self.stream.states if self.stint.start <= place <= first)
            first = max(drained, default=first)
        return self.stream.ns_until_done(first, stop) / (stop - first)

    @property
    def mean_command_ns(self) -> float:
        """With the passes that take far longer than most."""
        if not self._has_waits:
            return self.command_ns
        first, stop = int(self._edges[0]), int(self.stint.stop)
        return self.stream.ns_until_done(first, stop) / (stop - first)

    @functools.cached_property
    def _gaps(self) -> dict[tuple[int, int], tuple[float, float]]:
        places = np.arange(max(self._edges[0], 1), self._edges[-1])[: 64 * MOST_COMMANDS]
        tokens, records = self.stream.tokens.astype(np.int64), self.records[places]
        pairs = tokens[places - 1] << 32 | tokens[places]
        order = np.argsort(pairs, kind="stable")
        kinds, firsts = np.unique(pairs[order], return_index=True)
        return {
            divmod(int(pair), 2**32): (
                float(np.median(records["gap_ns"][alike])),
                float(np.median(records["allocating_ns"][alike])),
            )
            for pair, alike in zip(kinds, np.split(order, firsts[1:]), strict=False)
        }

    def gap_ns(self, last: int, place: int) -> tuple[float, float]:
        """The host's usual time between two such commands, and the part in which it allocates."""
        tokens = self.stream.tokens
        return self._gaps.get((int(tokens[last]), int(tokens[place])), (0, 0))
