"""A sequence's buffers: their names and types, and what they start and end with."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from runner.capture.elements import BYTE, WORD, Element, element_of, pixel_of
from runner.capture.folding import Folded, Node, Repeat, Swap
from runner.capture.operations import Operation, Work
from runner.capture.programs import Library
from runner.capture.repeats import Numbers
from runner.capture.slots import Slot
from runner.capture.trace import UNSAVED, ZEROS, Command, Contents, Family, Verb
from runner.settings.arguments.base import Parameter
from runner.settings.arguments.data_types import Part

CL_MEM_WRITE_ONLY, CL_MEM_READ_ONLY = 2, 4


@dataclass(eq=False)
class Buffer:
    """All that the sequence says under one name."""

    slot: Slot  # which has the name at the start
    name: str
    element: Element
    initial: Contents
    expected: Numbers | None = None  # the bytes of whichever slot has the name in the end
    tolerances: dict[Part, tuple[float, float]] = field(default_factory=dict)  # rtol and atol
    is_swapped: bool = False
    is_random: bool = False

    @property
    def length(self) -> int:
        return self.slot.memory.nbytes // self.element.size

    @property
    def is_image(self) -> bool:
        return self.slot.memory.family == Family.IMAGE


class Use(NamedTuple):
    """One buffer as one launch gets it."""

    launch: Command
    number: int  # of the argument
    parameter: Parameter
    slot: Slot


def unique(name: str, taken: set[str]) -> str:
    """Fit for a file's name too, even where capitals make no difference."""
    stem = re.sub(r"\W", "_", name, flags=re.ASCII)[:48]
    names = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
    taken.add((free := next(name for name in names if name.lower() not in taken)).lower())
    return free


def _swaps(nodes: list[Node]) -> Iterator[Swap]:
    for node in nodes:
        if isinstance(node, Swap):
            yield node
        elif isinstance(node, Repeat):
            yield from _swaps(node.body)


def fill_value(element: Element, pattern: bytes) -> Numbers | None:
    """None if no value of that type gives the pattern."""
    whole = np.resize(np.frombuffer(pattern, np.uint8), max(len(pattern), element.size))
    if element.members or not whole.any():
        return None if whole.any() else np.zeros((), np.uint8)
    is_periodic = (
        len(whole) % element.size == 0 and element.size % min(len(pattern), element.size) == 0
    )
    if not is_periodic or (whole.reshape(-1, element.size) != whole[: element.size]).any():
        return None
    value: Numbers = np.asarray(element.parts[0].of(element.numbers(whole))[0])
    return None if value.dtype.kind == "f" and np.isnan(value).any() else value


class Buffers:
    """Describes the slots of some work."""

    def __init__(self, work: Work, folded: Folded, library: Library) -> None:
        self.work, self.library, self.trace = work, library, library.trace
        self.uses = [
            use for op in work.operations if op.verb == "launch" for use in self.uses_in(op)
        ]
        self._uses: defaultdict[Slot, list[Use]] = defaultdict(list)
        self._moves: defaultdict[Slot, list[Operation]] = defaultdict(list)
        for use in self.uses:
            self._uses[use.slot].append(use)
        for operation in (op for op in work.operations if op.command.verb <= Verb.UNMAP):
            for slot in operation.slots if operation.verb != "launch" else ():
                self._moves[slot].append(operation)
        swaps, taken = list(_swaps(folded.nodes)), set[str]()
        self._swapped = {slot for swap in swaps for slot in swap}
        copies = [op.slots for op in work.operations if op.verb == "copy"]
        self.by_slot: dict[Slot, Buffer] = {}
        self._initial = {slot: self._first_contents(slot) for slot in work.slots}
        elements = {
            s: self._element(group) for group in self._groups([*swaps, *copies]) for s in group
        }
        for slot in work.slots:
            name = unique(self._name(slot), taken)
            self.by_slot[slot] = Buffer(slot, name, elements[slot], self._initial[slot])
            self.by_slot[slot].is_swapped = slot in self._swapped
        for slot in filter(self._is_a_result, work.slots):
            final = self.trace.store.bytes_of(slot.final, slot.memory.nbytes)
            self.by_slot[folded.last_names.get(slot, slot)].expected = final

    def __iter__(self) -> Iterator[Buffer]:
        return iter(self.by_slot.values())

    def uses_in(self, launch: Operation) -> list[Use]:
        arguments = zip(
            launch.command.arguments, self.library.parameters(launch.command), strict=True
        )
        bound = [(number, p) for number, (given, p) in enumerate(arguments) if given.place]
        return [
            Use(launch.command, *pair, slot) for pair, slot in zip(bound, launch.slots, strict=True)
        ]

    def _name(self, slot: Slot) -> str:
        """What most kernels call it."""
        by_kernel = {(use.launch.entry, use.number): use.parameter.name for use in self._uses[slot]}
        names = Counter(by_kernel.values())
        return max(names, key=names.__getitem__, default="buffer")

    def _groups(self, links: list[tuple[Slot, ...]]) -> list[list[Slot]]:
        """Those that must have one type."""
        groups = {slot: [slot] for slot in self.work.slots}
        for first, second in set(links):
            if groups[first] is not groups[second]:
                joined = sorted(groups[first] + groups[second], key=self.work.slots.index)
                groups |= dict.fromkeys(joined, joined)
        return [group for slot, group in groups.items() if group[0] is slot]

    def _first_contents(self, slot: Slot) -> Contents:
        """If an upload comes first and covers it, then a plain `write` can send that."""
        first = next(op for op in self.work.operations if slot in op.slots and op.verb != "alloc")
        covers = first.command.nbytes == slot.memory.nbytes
        return first.command.data if first.verb == "write" and covers else slot.initial

    def sends_initial_data(self, write: Operation) -> bool:
        (slot,), command, store = write.slots, write.command, self.trace.store
        assert command.place
        if command.rows or slot in self._swapped:
            return False
        if command.nbytes == slot.memory.nbytes:
            return command.data == self._initial[slot]
        initial = store.bytes_of(self._initial[slot], slot.memory.nbytes)[command.place.offset :]
        return np.array_equal(
            initial[: command.nbytes], store.bytes_of(command.data, command.nbytes)
        )

    def taken_as(self, use: Use) -> Element | None:
        assert use.launch.entry
        return element_of(use.parameter, self.library.program(use.launch.entry).source)

    def _element(self, group: list[Slot]) -> Element:
        """A kernel that takes them as another type then gets a window."""
        if group[0].memory.family == Family.IMAGE:
            return pixel_of(group[0].memory) or BYTE
        uses = [use for slot in group for use in self._uses[slot]]
        distinct = {(use.launch.entry, use.number): use for use in uses}.values()
        writers_first = sorted(
            distinct, key=lambda use: (use.parameter.is_raw_bytes, self.only_reads(use))
        )
        counts = Counter(filter(None, map(self.taken_as, writers_first)))
        taken = [element for element, _ in counts.most_common()]
        scalars = [element.scalar for element in taken]
        choices = [*scalars[:1], *taken] if scalars[1:] and scalars[0] in scalars[1:] else taken
        suiting = (e for e in (*choices, *scalars, WORD) if all(self._suits(e, s) for s in group))
        return next(suiting, BYTE)

    def _suits(self, element: Element, slot: Slot) -> bool:
        edges = [slot.memory.nbytes]
        edges += [
            place.offset
            for use in self._uses[slot]
            if (place := use.launch.arguments[use.number].place)
        ]
        for operation in self._moves[slot]:
            command = operation.command
            edges += [command.nbytes, *(n for p in command.places for n in (p.offset, p.pitch))]
            if operation.verb == "fill" and fill_value(element, command.pattern) is None:
                return False
            if (
                operation.verb == "write"
                and element.members
                and not self.sends_initial_data(operation)
            ):
                return False
        return not any(edge % element.size for edge in edges)

    @functools.cached_property
    def _seen_to_change(self) -> set[int]:
        """The memories that differ between the states before and after one launch."""
        trace, changed = self.trace, set()
        states = trace.notes.states
        for index in (i for i in states if i + 1 in states and i in trace.notes.commands):
            command = trace.command(index)
            for memory in (place.memory for place in command.places if command.verb == Verb.LAUNCH):
                if trace.contents_at(memory, index) != trace.contents_at(memory, index + 1):
                    changed.add(memory)
        return changed

    def was_written_by_a_kernel(self, slot: Slot) -> bool:
        """As far as the states show, at any time."""
        has_changed = slot.final not in (UNSAVED, slot.initial) and not self.is_filled(slot)
        return has_changed or any(memory.id in self._seen_to_change for memory in slot.memories)

    def is_filled(self, slot: Slot) -> bool:
        """By a write, a fill or a copy."""
        return any(op.verb != "read" and op.slots[-1] is slot for op in self._moves[slot])

    def only_reads(self, use: Use) -> bool:
        """By its declaration, or else because no kernel was ever seen to change that buffer."""
        slot = use.slot
        if use.parameter.access:
            return use.parameter.access == "read"
        if use.parameter.kind == "image":  # of a binary, which tells nothing
            return not self.was_written_by_a_kernel(slot)
        if slot.memory.flags & CL_MEM_READ_ONLY:
            return True
        is_unchanged = slot.final == self._initial[slot] != ZEROS and slot not in self._swapped
        is_for_results = slot.memory.flags & CL_MEM_WRITE_ONLY
        # A launch that was seen to change nothing has left the same results before.
        has_output = any(place.memory in self._changed for place in use.launch.places)
        return (
            is_unchanged
            and has_output
            and not (is_for_results or self.was_written_by_a_kernel(slot))
        )

    @functools.cached_property
    def _changed(self) -> set[int]:
        slots = filter(self.was_written_by_a_kernel, self.work.slots)
        return {memory.id for slot in slots for memory in slot.memories}

    def is_an_input(self, slot: Slot) -> bool:
        return all(map(self.only_reads, self._uses[slot]))

    def _is_a_result(self, slot: Slot) -> bool:
        is_copied_to = any(op.verb == "copy" and op.slots[1] is slot for op in self._moves[slot])
        return self.trace.store.has(slot.final) and (is_copied_to or not self.is_an_input(slot))
