"""Picks the passes that make a sample: some that lie between two saved states."""

import bisect
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.capture.loops import MOST_COMMANDS, Loop, Pace, Stream
from runner.capture.repeats import Stint
from runner.capture.trace import MAP_READ, Command, Trace, Verb

# A whole loop is worth a longer sample than some of its passes are.
WHOLE_NS, USUAL_NS, LONGEST_NS = 40e6, 10e6, 200e6
WHOLE_COMMANDS, USUAL_COMMANDS, FEWEST_PASSES = 2048, 512, 4
NEAR_FACTOR = 3  # samples within this of each other are as good in their length
MOST_UPLOADED = 2**30
MOST_STINTS, MOST_STARTS, MOST_COMPARED = 16, 512, 64


@dataclass(frozen=True)
class Stretch:
    """The commands between two places of a stream, at each of which the buffers were saved."""

    stream: Stream
    stint: Stint
    pace: Pace
    start: int
    stop: int
    passes: int

    @property
    def trace(self) -> Trace:
        return self.stream.trace

    @property
    def first_state(self) -> int:
        return self.stream.states[self.start]

    @property
    def last_state(self) -> int:
        return self.stream.states[self.stop]

    @property
    def first_pass(self) -> int:
        """Counted from 1."""
        return max(int(np.searchsorted(self.stint.edges, self.start, "right")), 1)

    @property
    def indices(self) -> list[int]:
        return list(self.stream.indices[self.start : self.stop].tolist())

    @functools.cached_property
    def commands(self) -> list[Command]:
        return list(map(self.trace.command, self.indices))

    @property
    def memories(self) -> set[int]:
        return {place.memory for command in self.commands for place in command.places}

    @property
    def others_indices(self) -> list[int]:
        """The commands of other threads, in the same time."""
        records, own = self.trace.records, set(self.indices)
        between = range(self.first_state, min(self.last_state, len(records)))
        return [index for index in between if index not in own and not records["has_failed"][index]]

    @functools.cached_property
    def erratic(self) -> set[int]:
        """Its commands whose values go neither steadily up nor down, over all the saved passes."""
        stream, alike = self.stream, defaultdict[tuple[int, int], list[Command]](list)
        for first, stop in itertools.pairwise(self.stint.edges[: MOST_COMPARED + 1].tolist()):
            seen = Counter[int]()
            for token, index in zip(
                stream.tokens[first:stop].tolist(), stream.indices[first:stop].tolist(), strict=True
            ):
                seen[token] += 1
                if index in self.trace.notes.commands:
                    alike[token, seen[token]].append(self.trace.command(index))
        erratic = (commands for commands in alike.values() if not _is_steady(commands))
        return {command.index for commands in erratic for command in commands}

    def is_saved(self) -> bool:
        trace, noted = self.trace, self.trace.notes.commands
        if not all(index in noted for index in self.indices):
            return False
        sent = [command for command in self.commands if sends(command)]
        memories = self.memories
        needed = {trace.contents_at(memory, self.first_state) for memory in memories}
        others = (trace.command(index) for index in self.others_indices if index in noted)
        return (
            all(map(trace.store.has, needed | {command.data for command in sent}))
            and sum(command.nbytes * (command.rows or 1) for command in sent) <= MOST_UPLOADED
            and not any(sends(c) and c.places and c.places[0].memory in memories for c in others)
        )


def _is_steady(commands: list[Command]) -> bool:
    def numbers(command: Command) -> list[int]:
        values = [given.value for given in command.arguments if given.value] + [command.pattern]
        offsets = [place.offset for place in command.places]
        sizes = *command.global_size, *command.global_offset, command.nbytes
        data = command.data if sends(command) else 0
        return [*(int.from_bytes(v, "little", signed=True) for v in values), *offsets, *sizes, data]

    for series in zip(*map(numbers, commands), strict=False):
        steps = {later - earlier for earlier, later in itertools.pairwise(series)}
        if len(steps) > 1 or (len(series) == 2 and steps != {0}):
            return False
    return True


def sends(command: Command) -> bool:
    is_written_map = command.verb == Verb.UNMAP and command.map_flags != MAP_READ
    return bool(command.place) and (command.verb == Verb.WRITE or is_written_map)


def _between_states(stream: Stream, stint: Stint, places: list[int]) -> Iterator[Stretch]:
    pace, edges = Pace(stream, stint), {int(at): n for n, at in enumerate(stint.edges)}
    period = int(np.median(np.diff(stint.edges)))
    is_regular = bool((np.diff(stint.edges)[1:] == period).all())
    for number, start in enumerate(places[:MOST_STARTS]):
        for stop in places[number + 1 : bisect.bisect_right(places, start + MOST_COMMANDS)]:
            if start in edges and stop in edges:
                yield Stretch(stream, stint, pace, start, stop, edges[stop] - edges[start])
            elif is_regular and (stop - start) % period == 0:
                yield Stretch(stream, stint, pace, start, stop, (stop - start) // period)


def _usual_passes(stint: Stint, pace: Pace) -> int:
    lengths = np.diff(stint.edges)
    commands, pass_ns = int(lengths.sum()), max(pace.command_ns * float(lengths.mean()), 1)
    # Like commands before and after the loop count for its first and its last pass.
    if len(set(lengths[1:-1].tolist())) > 1:  # each has to be written out
        return 2
    if commands <= WHOLE_COMMANDS and stint.passes * pass_ns <= WHOLE_NS:
        return stint.passes
    most = min(USUAL_NS / pass_ns, USUAL_COMMANDS / float(lengths.mean()))
    return max(int(most), min(FEWEST_PASSES, int(LONGEST_NS / pass_ns)), 1)


def _ranked(stretches: list[Stretch], wanted: int | None) -> list[Stretch]:
    stream, stint, pace = stretches[0].stream, stretches[0].stint, stretches[0].pace
    most = wanted or _usual_passes(stint, pace)
    has_waits = stream.records["waits"][stint.start : stint.stop].any()

    lengths = np.diff(stint.edges)
    is_run_up = lengths[0] > lengths[1:].max()  # as when launches to warm up precede the loop
    first = stint.edges[int(is_run_up)]

    def rank(stretch: Stretch) -> tuple[object, ...]:
        passes, start = stretch.passes, stretch.start
        is_first = start == first
        begins_well = is_first or not has_waits or stream.records["waits"][start - 1]
        distance = most - passes if passes <= most else passes
        if wanted:
            return distance, start
        # A sample starts cold, and a short one would put that cost on few passes.
        remoteness = int(abs(math.log(most / passes, NEAR_FACTOR))) + (passes > most)
        return remoteness, not begins_well, not is_first, distance, start

    return sorted(stretches, key=rank)


def stretches_of(loop: Loop, passes: int | None) -> Iterator[Stretch]:
    """Those whose data was saved, the best first."""
    stream, every = loop.stream, list(loop.stream.states)
    with_states = 0
    for stint in loop.stints:
        places = every[bisect.bisect_left(every, stint.start) : bisect.bisect(every, stint.stop)]
        if places[1:] and not loop.repeats:
            pace, stops = Pace(stream, stint), places[: bisect.bisect(places, MOST_COMMANDS)]
            found = [Stretch(stream, stint, pace, places[0], stop, 1) for stop in stops[:0:-1]]
        elif places[1:] and (found := list(_between_states(stream, stint, places))):
            found = _ranked(found, passes)
        else:
            continue
        yield from filter(Stretch.is_saved, found[:MOST_STARTS])
        if (with_states := with_states + 1) == MOST_STINTS:
            return
