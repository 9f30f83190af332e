"""Gives each of the program's buffers a role. Those that each pass makes anew share one."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from runner.capture.stretches import Stretch
from runner.capture.trace import UNSAVED, ZEROS, Contents, Family, Memory


@dataclass(eq=False)
class Slot:
    """One buffer of the sequence, and the program's buffers that it stands for in turn."""

    memories: list[Memory]
    is_allocated: bool  # by steps, in each pass
    initial: Contents = ZEROS
    final: Contents = UNSAVED

    @property
    def memory(self) -> Memory:
        return self.memories[0]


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
        is_allocated = self.may_allocate and self._lives_in_one_pass(memory)
        pool = memory.family, memory.nbytes, memory.format, memory.sides, is_allocated and use
        is_new = memory.born >= stretch.first_state
        if (free := self._free[pool]) and is_new:
            # Either choice is the same in every pass: the first by name, or the last by its role.
            slot = min(free, key=self.every.index) if is_allocated else free[-1]
            free.remove(slot)
            slot.memories.append(memory)
        else:
            initial = stretch.trace.contents_at(number, stretch.first_state)
            self.every.append(
                slot := Slot([memory], is_allocated, ZEROS if is_allocated else initial)
            )
        slot.final = stretch.trace.contents_at(number, stretch.last_state)
        self._held[number], self._pools[slot] = slot, pool
        return slot

    def give_back(self, number: int) -> Slot | None:
        if slot := self._held.pop(number, None):
            self._free[self._pools[slot]].append(slot)
        return slot

    def _lives_in_one_pass(self, memory: Memory) -> bool:
        stretch, release = self.stretch, self._notes.releases.get(memory.id)
        is_plain = memory.family != Family.IMAGE and memory.id not in self._windowed
        if not (release and is_plain and stretch.stint.passes > 1):
            return False
        if memory.born < stretch.first_state or release.before > stretch.last_state:
            return False
        born, ended = stretch.stream.indices.searchsorted([memory.born, release.before]).tolist()
        if (born, ended) == (stretch.start, stretch.stop):  # as for one that set-up has made
            return stretch.passes == 1 and self._roles[memory.role] > 1
        edges = stretch.stint.edges
        shift = stretch.start - edges[stretch.first_pass - 1]  # if it starts amid a pass
        first, last = edges.searchsorted([born - shift, ended - 1 - shift], "right")
        return bool(first == last)
