"""Turns a stretch's commands into the steps of a sequence, still one after another."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from runner.capture.programs import Library
from runner.capture.slots import Lifespan, Slot, Slots
from runner.capture.stretches import Stretch, sends
from runner.capture.trace import MAP_READ, Command, Family, Place, Verb

LEFT_OUT = "left out"  # in the place of a verb
COPIED_BYTES_IN_A_NS = 10  # by the host, which a step that stands for a map also has to do
REMARKS = {
    "clBuildProgram": "a sequence builds its programs beforehand",
    "clSetEventCallback": "a sequence does not wait for callbacks",
    "clSetUserEventStatus": "a sequence has no user events, and holds no command back",
}


@dataclass(frozen=True)
class Operation:
    """One step in one pass."""

    verb: str
    command: Command
    slots: tuple[Slot, ...] = ()  # one for each of the command's places
    queue: int | None = None
    waits: bool = False
    after: tuple[int, ...] = ()  # how many operations back each one lies that it waits for
    gap_ns: float = 0  # the host's own time before it
    why: str = ""  # it is left out

    @property
    def shape(self) -> Hashable:
        """What two must share to be one step in two passes, apart from their buffers."""
        command = self.command
        arguments = tuple(
            (
                given.sampler,
                given.value and len(given.value),
                given.place and given.place.part_bytes,
            )
            for given in command.arguments
        )
        sizes = len(command.global_size), bool(command.local_size)
        sent = (command.nbytes, command.rows) if self.verb == "write" else bool(command.rows)
        kinds = tuple(
            (slot.memory.nbytes, slot.memory.sides, slot.memory.format) for slot in self.slots
        )
        order = self.queue, self.waits, self.after
        return self.verb, self.why, order, kinds, command.entry, arguments, sizes, sent


@dataclass
class Work:
    """What a stretch does."""

    stretch: Stretch
    operations: list[Operation]
    slots: list[Slot]
    maps: int = 0  # how many of its writes and reads the program made through a map
    in_place: int = 0  # and how many with no call at all
    remarks: list[str] = field(default_factory=list)
    # The renewed slots that have memory at its start, and those that have at its end.
    inherited: list[Slot] = field(default_factory=list)
    bequeathed: list[Slot] = field(default_factory=list)

    @property
    def allocates(self) -> bool:
        return any(slot.is_allocated for slot in self.slots)


@dataclass(frozen=True)
class Manner:
    """How closely to follow the program. Each is given up if no sequence can."""

    allocates: bool = True
    reaches_memory_alike: bool = True
    keeps_queues: bool = True


class Translator:
    """Drops each wait for a command that is known to have ended, or that its queue implies."""

    def __init__(self, stretch: Stretch, library: Library, manner: Manner) -> None:
        self.stretch, self.library, self.manner = stretch, library, manner
        self.notes = stretch.trace.notes
        self.slots = Slots(stretch, manner.allocates)
        self.work = Work(stretch, [], self.slots.every)
        queues = [c.queue for c in stretch.commands if c.queue in self.notes.queues]
        self._queue_count = len(set(queues)) if manner.keeps_queues else 1
        self._first_queue = queues[0] if queues else 0
        self.is_in_order = not manner.keeps_queues or all(map(self._keeps_order, queues))
        self._events: dict[int, int] = {}  # by handle, the operation
        self._pending: defaultdict[int, list[int]] = defaultdict(list)  # by queue
        self._seen: dict[Place, int] = {}  # what each open map showed the host
        self._gap_ns = self._allocating_ns = 0.0
        self._releases: defaultdict[int, list[int]] = defaultdict(list)
        for memory, release in self.notes.releases.items():
            self._releases[release.before].append(memory)

    def translated(self) -> Work:
        stretch, done = self.stretch, self.stretch.first_state
        for place, command in enumerate(stretch.commands, stretch.start):
            last = place - 1 if place > stretch.start else stretch.stop - 1
            gap_ns, self._allocating_ns = stretch.pace.gap_ns(last, place)
            self._gap_ns += gap_ns
            self._between(done, command.index)
            self._take(command)
            done = command.index
        self._between(done, stretch.last_state)
        for slot in (slot for slot in self.work.slots if slot.life == Lifespan.BRIEF):
            self._release(slot.memories[-1].id)
        self.work.bequeathed = self.slots.left_allocated()
        if any(self._pending.values()):
            self._add(Operation("finish", Command(done, Verb.FINISH, True), waits=True))
        self.work.remarks = [f"{call}, since {REMARKS[call]}" for call in self._remarked()]
        return self.work

    def _remarked(self) -> dict[str, None]:
        """Many programs build each kernel when they first need it, which is set-up."""
        stretch = self.stretch
        first, last = stretch.first_state, stretch.last_state
        first_pass_ends = stretch.stream.indices[stretch.stint.edges[1] - 1]
        return {
            call: None
            for index, call in self.notes.remarks
            if first < index < last and (call != "clBuildProgram" or index > first_pass_ends)
        }

    def _keeps_order(self, queue: int) -> bool:
        return queue not in self.notes.queues or self.notes.queues[queue].is_in_order

    def _between(self, done: int, index: int) -> None:
        """What the program has done since one command, and up to another."""
        for later in range(done + 1, index + 1):
            for memory in self._releases.get(later, ()):
                self._release(memory)
            for memory, data in self.notes.host_writes.get(later, ()):
                if memory in self.stretch.memories and self.stretch.trace.store.has(data):
                    place, nbytes = Place(memory, 0, 0, 0), self.notes.memories[memory].nbytes
                    self.work.in_place += 1
                    self._spare_the_copy(nbytes)
                    self._take(
                        Command(later, Verb.WRITE, False, place=place, nbytes=nbytes, data=data)
                    )

    def _release(self, memory: int) -> None:
        if (slot := self.slots.give_back(memory)) and slot.is_allocated:
            self._allocation("free", slot)

    def _allocation(self, verb: str, slot: Slot) -> None:
        self._gap_ns, self._allocating_ns = max(self._gap_ns - self._allocating_ns, 0), 0
        self._add(Operation(verb, Command(0, Verb.OTHER, False), (slot,)))

    def _spare_the_copy(self, nbytes: int) -> None:
        self._gap_ns = max(self._gap_ns - nbytes / COPIED_BYTES_IN_A_NS, 0)

    def _add(self, operation: Operation) -> int:
        self.work.operations.append(replace(operation, gap_ns=self._gap_ns))
        self._gap_ns = 0
        return len(self.work.operations) - 1

    def _take(self, command: Command) -> None:
        has_own = self.manner.keeps_queues and command.queue in self.notes.queues
        queue = command.queue if has_own else self._first_queue
        if why := self._obstacle(command):
            self._add(Operation(LEFT_OUT, command, why=why))
            self._pass_over(command, queue)
        elif command.verb in (Verb.WAIT, Verb.POLL):
            for event in reversed(command.after):
                self._await(self._events.get(event), command.verb.name.lower())
        elif command.verb in (Verb.FLUSH, Verb.FINISH):
            if self._pending[queue]:
                self._add(Operation(command.verb.name.lower(), command, (), queue, command.waits))
            if command.waits:
                self._pending[queue] = []
        elif verb := self._verb_for(command, queue):
            self._enqueue(verb, command, queue)
        else:
            self._pass_over(command, queue)

    def _obstacle(self, command: Command) -> str | None:
        memories = [self.notes.memories[place.memory] for place in command.places]
        if command.verb == Verb.OTHER:
            return "no step does that"
        if command.verb == Verb.LAUNCH:
            return self.library.obstacle(command, memories)
        is_known = command.place and (command.target or command.verb != Verb.COPY)
        if command.verb <= Verb.UNMAP and (not is_known or any(m.is_odd for m in memories)):
            return "its memory is of a kind that no sequence has"
        return self.library.image_obstacle(memories)

    def _verb_for(self, command: Command, queue: int) -> str | None:
        """A map to read is a read, and the end of one in which the host wrote is a write."""
        if command.verb == Verb.MAP:
            assert command.place
            self._seen[command.place] = command.data
            self.work.maps += command.map_flags & MAP_READ
            return "read" if command.map_flags & MAP_READ else None
        if command.verb == Verb.UNMAP:
            assert command.place
            was_read = command.map_flags & MAP_READ
            seen = self._seen.pop(command.place, None)
            self._spare_the_copy(command.nbytes)
            if not sends(command) or (was_read and seen == command.data):
                return None
            self.work.maps += 1
            return "write"
        if command.verb == Verb.BARRIER and self.is_in_order and not self._needed(command, queue):
            return None
        return command.verb.name.lower()

    def _pass_over(self, command: Command, queue: int) -> None:
        """Its event, and its wait, go to the last command of its queue."""
        last = self._pending[queue][-1] if self._pending[queue] else None
        self._events.pop(command.event, None)
        if last is not None:
            self._events[command.event] = last
        if command.waits:
            self._await(last, "wait")

    def _queue_with(self, operation: int | None) -> int | None:
        """None if the host knows that it has ended."""
        queue = None if operation is None else self.work.operations[operation].queue
        return queue if queue is not None and operation in self._pending[queue] else None

    def _needed(self, command: Command, queue: int) -> list[int]:
        earlier = [self._events.get(event) for event in command.after]
        if not self.is_in_order and self._keeps_order(queue):
            earlier += self._pending[queue][-1:]
        implied = (None, queue) if self.is_in_order else (None,)
        return sorted(
            {at for at in earlier if at is not None and self._queue_with(at) not in implied}
        )

    def _await(self, operation: int | None, verb: str) -> None:
        if operation is not None and self._queue_with(operation) is not None:
            back = len(self.work.operations) - operation
            self._add(Operation(verb, Command(0, Verb.WAIT, True), waits=True, after=(back,)))
            self._has_ended(operation)

    def _has_ended(self, operation: int) -> None:
        """So has all that it waited for."""
        ended = [operation]
        while ended:
            if (queue := self._queue_with(last := ended.pop())) is None:
                continue
            pending = self._pending[queue]
            is_ordered = self.is_in_order or self.work.operations[last].verb == "barrier"
            done = pending[: pending.index(last) + 1] if is_ordered else [last]
            self._pending[queue] = [
                at for at in pending if at > last or not (is_ordered or at == last)
            ]
            ended += [at - back for at in done for back in self.work.operations[at].after]

    def _enqueue(self, verb: str, command: Command, queue: int) -> None:
        slots = []
        for number, place in enumerate(command.places):
            if not (slot := self.slots.held(place.memory)):
                slot = self.slots.take(place.memory, (verb, command.entry, number))
                if slot.is_allocated and slot.memories[-1].born < self.stretch.first_state:
                    self.work.inherited.append(slot)
                elif slot.is_allocated:
                    self._allocation("alloc", slot)
            slots.append(slot)
        if slots and slots[0].memory.family == Family.IMAGE and verb != "launch":
            command = replace(command, nbytes=slots[0].memory.nbytes, rows=0)
        position = len(self.work.operations)
        after = tuple(position - earlier for earlier in self._needed(command, queue))
        blocks = command.waits and verb in ("write", "read")
        self._add(Operation(verb, command, tuple(slots), queue, blocks, after))
        self._pending[queue].append(position)
        self._events[command.event] = position
        # What the host has put there without a queue is there for all of them.
        is_for_all = not command.queue and not (self.is_in_order and self._queue_count == 1)
        if blocks and verb == "read":  # a write that blocks need only have taken its data
            self._has_ended(position)
        elif is_for_all or (command.waits and not blocks):
            self._await(position, "wait")
