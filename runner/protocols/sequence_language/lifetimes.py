"""Refuses the use of a buffer that steps allocate, while it has no memory or no contents."""

from collections.abc import Sequence, Set

from runner.protocols.sequence_language.instructions import refuse
from runner.script.paths import Touch
from runner.script.steps import Alloc, Allocation, Launch, Step


class Lifetimes:
    """Follows one way through a sequence. `allocated` are the buffers that have an `alloc`."""

    def __init__(self, allocated: Set[str]) -> None:
        self.allocated = allocated
        self._alive: dict[str, str] = {}  # each with the position of its `alloc`
        self._freed: dict[str, str] = {}  # and of its latest `free`
        self._blank: set[str] = set()

    def change(self, step: Allocation) -> None:
        name, position = step.buffer, step.position or ""
        if not isinstance(step, Alloc):
            self._require_alive(name, position)
            del self._alive[name]
            self._freed[name] = position
        elif name in self._alive:
            problem = f"{name} is still allocated, from step {self._alive[name]}"
            raise refuse(position, f"{problem}. Add `free: {name}` before it.")
        else:
            self._alive[name] = position
            self._blank.add(name)

    def use(self, step: Step, touched: Sequence[Touch]) -> None:
        position = step.position or ""
        if isinstance(step, Launch):
            windows = {step.call.buffers[argument] for argument in step.call.windows}
            if names := windows.intersection(self.allocated):
                problem = f"{min(names)} is allocated by a step, and so can have no window"
                raise refuse(position, f"{problem}. Pass the offset as an argument.")
        for touch in (touch for touch in touched if touch.buffer in self.allocated):
            name = touch.buffer
            self._require_alive(name, position)
            if touch.access == "read" and name in self._blank:
                problem = f"reads {name}, which holds nothing since step {self._alive[name]}"
                raise refuse(position, f"{problem} allocated it. Write or fill it first.")
            self._blank.discard(name)

    def _require_alive(self, name: str, position: str) -> None:
        if name in self._alive:
            return
        problem = f"{name} is not allocated"
        if name in self._freed:
            problem = f"{name} was freed at step {self._freed[name]}"
        raise refuse(position, f"{problem}. Add `alloc: {name}` before it.")

    def end(self) -> None:
        if self._alive:
            name, position = next(iter(self._alive.items()))
            raise refuse(
                position, f"{name} stays allocated. Add `free: {name}` after its last use."
            )
