"""The keys of a sequence's file."""

from dataclasses import dataclass

from runner.protocols.sequence_language.instructions import Instruction
from runner.settings.arguments.base import Argument
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.keys.fields import key


@dataclass(frozen=True)
class SequenceKeys:
    """A user's loop: its steps, the buffers that they need, and what it should leave in them."""

    name: str = key("custom", "A file in `sequence/`")
    buffers: tuple[Argument, ...] = key(
        (), "Buffers by name, in place of those that the kernels describe", by_name=True
    )
    steps: tuple[Instruction, ...] = key((), "One sample's steps")
    expect: dict[str, str] = key(dict, "By buffer, a formula for what it holds at the end")

    @property
    def declared(self) -> list[BufferArgument]:
        return [buffer for buffer in self.buffers if isinstance(buffer, BufferArgument)]
