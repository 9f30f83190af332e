"""The keys of a sequence's file."""

from dataclasses import MISSING, dataclass

from runner.protocols.sequence_language.instructions import BEFORE, Instruction, walk
from runner.settings.arguments.base import Argument
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.keys.fields import key
from runner.settings.schema import HINTS
from runner.settings.sharing import SharedKeys


@dataclass(frozen=True)
class NamedQueue:
    """One of the queues that a sequence's commands name."""

    name: str = key(MISSING, "As the commands have it", internal=True)
    priority: str = key(MISSING, "In the place of `queue.priority`", choices=HINTS)


@dataclass(frozen=True)
class SequenceKeys(SharedKeys):
    """A user's loop: its steps, the buffers that they need, and what it should leave in them."""

    name: str = key("custom", "A file in `sequence/`")
    buffers: tuple[Argument, ...] = key(
        (), "Buffers by name, in place of those that the kernels describe", by_name=True
    )
    steps: tuple[Instruction, ...] = key((), "One sample's steps")
    before: tuple[Instruction, ...] = key((), "Steps that run before each sample, untimed")
    queues: tuple[NamedQueue, ...] = key(
        (), "Queues that have a priority of their own", by_name=True
    )
    expect: dict[str, str] = key(dict, "By buffer, a formula or data file for what it ends with")

    def instructions(self) -> list[tuple[str, Instruction]]:
        """Each once, with its position. The timed ones come first."""
        return [*walk(self.steps), *walk(self.before, BEFORE)]

    @property
    def declared(self) -> list[BufferArgument]:
        return [buffer for buffer in self.buffers if isinstance(buffer, BufferArgument)]
