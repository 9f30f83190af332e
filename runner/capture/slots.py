"""Gives each of the program's buffers a role. Those that each pass makes anew share one."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from runner.capture.stretches import Stretch
from runner.capture.trace import UNSAVED, ZEROS, Contents, Family, Memory


class Lifespan(Enum):
    """When a buffer of the sequence has memory."""

    LASTING = auto()
    BRIEF = auto()  # steps allocate and free it within each pass
    RENEWED = auto()  # steps allocate it in one pass, and free it in a later one


@dataclass(eq=False)
class Slot:
    """One buffer of the sequence, and the program's buffers that it stands for in turn."""

    memories: list[Memory]
    life: Lifespan
    initial: Contents = ZEROS
    final: Contents = UNSAVED

    @property
    def memory(self) -> Memory:
        return self.memories[0]

    @property
    def is_allocated(self) -> bool:
        return self.life != Lifespan.LASTING


@dataclass
class Slots:
    """Follows a stretch's commands, and hands out slots as a compiler does registers."""

    stretch: Stretch
    may_allocate: bool
    every: list[Slot] = field(default_factory=list)
    _held: dict[int, Slot] = field(default_factory=dict)
    _free: defaultdict[Hashable, list[Slot]] = field(default_factory=lambda: defaultdict(list))
    _pools: dict[Slot, Hashable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._notes = self.stretch.trace.notes
        self._roles = Counter(memory.role for memory in self._notes.memories.values())
        places = (place for command in self.stretch.commands for place in command.arguments)
        windows = (given.place for given in places if given.place)
        self._windowed = {place.memory for place in windows if place.offset or place.part_bytes}

    def held(self, memory: int) -> Slot | None:
        return self._held.get(memory)

    def take(self, number: int, use: Hashable) -> Slot:
        """For memory that holds no slot yet. `use` tells its first use from others in a pass."""
        stretch, memory = self.stretch, self._notes.memories[number]
        life = self._life_of(memory)
        is_brief = life == Lifespan.BRIEF
        pool = memory.family, memory.nbytes, memory.format, memory.sides, life, is_brief and use
        is_new = memory.born >= stretch.first_state
        if (free := self._free[pool]) and is_new:
            # Either choice is the same in every pass: the first by name, or the last by its role.
            slot = min(free, key=self.every.index) if is_brief else free[-1]
            free.remove(slot)
            slot.memories.append(memory)
        else:
            initial = stretch.trace.contents_at(number, stretch.first_state)
            self.every.append(slot := Slot([memory], life, ZEROS if is_brief else initial))
        slot.final = stretch.trace.contents_at(number, stretch.last_state)
        self._held[number], self._pools[slot] = slot, pool
        return slot

    def give_back(self, number: int) -> Slot | None:
        if slot := self._held.pop(number, None):
            self._free[self._pools[slot]].append(slot)
        return slot

    def left_allocated(self) -> list[Slot]:
        return [slot for slot in self._held.values() if slot.is_allocated]

    def _life_of(self, memory: Memory) -> Lifespan:
        is_plain = memory.family != Family.IMAGE and memory.id not in self._windowed
        if not (self.may_allocate and is_plain and self.stretch.stint.passes > 1):
            return Lifespan.LASTING
        if self._is_renewed(memory):
            return Lifespan.RENEWED
        return Lifespan.BRIEF if self._is_brief(memory) else Lifespan.LASTING

    def _is_renewed(self, memory: Memory) -> bool:
        """The first and the last of a role may be made before the loop, or released after it."""
        stretch, release = self.stretch, self._notes.releases.get(memory.id)
        is_new = memory.born >= stretch.first_state
        comes_or_goes = is_new or bool(release and release.before <= stretch.last_state)
        return comes_or_goes and memory.role in self._renewed_roles

    @functools.cached_property
    def _renewed_roles(self) -> set[int]:
        """Of the memories that the loop releases, in a later pass than the one that made them."""
        stint = self.stretch.stint
        return {
            memory.role
            for memory in self._notes.memories.values()
            if (span := self._span(memory))
            and stint.start < span.stop < stint.stop
            and not self._is_in_one_pass(span)
        }

    def _is_brief(self, memory: Memory) -> bool:
        stretch, span = self.stretch, self._span(memory)
        if not span or memory.born < stretch.first_state:
            return False
        if self._notes.releases[memory.id].before > stretch.last_state:
            return False
        if span == range(stretch.start, stretch.stop):  # as for one that set-up has made
            return stretch.passes == 1 and self._roles[memory.role] > 1
        return self._is_in_one_pass(span)

    def _span(self, memory: Memory) -> range | None:
        """The places of the commands between its creation and its release, if that is known."""
        if not (release := self._notes.releases.get(memory.id)):
            return None
        return range(*self.stretch.stream.indices.searchsorted([memory.born, release.before]))

    def _is_in_one_pass(self, span: range) -> bool:
        stretch, edges = self.stretch, self.stretch.stint.edges
        shift = stretch.start - edges[stretch.first_pass - 1]  # if it starts amid a pass
        first, last = edges.searchsorted([span.start - shift, span.stop - 1 - shift], "right")
        return bool(first == last)
