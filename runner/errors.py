"""Failures that reach the user as a message, never as a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path


class UsageError(ValueError):
    """A bad command or config: exit status 2."""


class RunError(RuntimeError):
    """A sweep cannot go on: exit status 1."""


class BadKey(UsageError):
    """A bad setting. The planner adds the file that it came from."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key
        self.problem = problem

    def found_in(self, file: Path | None) -> UsageError:
        place = f"in {file}" if file else "on the command line"
        return UsageError(f"{self.key} ({place}): {self.problem}")


class Unsupported(Exception):
    """A cell asks for something that its device or backend cannot do."""


class WrongResult(Exception):
    """A check on a cell's work failed."""


class Overrun(WrongResult):
    """A kernel wrote outside its buffer, so the process cannot be trusted further."""


class KernelError(Exception):
    """A kernel does not build, or does not fit its description."""


class DriverError(Exception):
    """A driver call failed."""


class LoadError(Exception):
    """The load beside a cell has ended, so the cell was not measured as it was described."""


def causes(error: BaseException) -> Iterator[BaseException]:
    """What a library wrapped in an error of its own, the outermost first."""
    while cause := error.__cause__ or error.__context__:
        yield (error := cause)


def suggest(word: str, known: Iterable[str]) -> str:
    options = sorted(set(known))
    close = difflib.get_close_matches(word.lower(), options, n=1)
    if close:
        return f"Did you mean {close[0]}?"
    return f"Choose from {', '.join(options)}." if options else "There is none to choose from."
