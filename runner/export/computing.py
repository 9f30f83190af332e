"""The host's arithmetic, as the statements of an exported program."""

from runner.backends.writing import Writer
from runner.programs.c_terms import TermWriter
from runner.script.steps import Compute, NoteIndex


class Arithmetic(TermWriter):
    """Writes the Compute steps of one function."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer.cell.script.buffers)
        self.writer = writer
        self._indices: dict[str, str] = {}  # each such scalar's value, as the latest step noted it

    def note(self, step: NoteIndex) -> None:
        self._indices[step.name] = f"(double)({self.writer.field(step, 'value')})"

    def statement(self, step: Compute) -> str:
        return self.assignment(self.writer.scalar_name(step.name), step.term)

    def scalar(self, name: str) -> str:
        return self._indices.get(name) or self.writer.scalar_name(name)

    def numbers(self, buffer: str) -> str:
        return self.writer.incoming_numbers(buffer)
