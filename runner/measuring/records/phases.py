"""What a worker is busy with, for a host that has waited too long.

The worker says it in its process's name. That wakes nobody, as a message beside the samples would.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

PR_SET_NAME, MOST_LETTERS = 15, 15


class Phase(Enum):
    """Each value ends a sentence."""

    SET_UP = "while it built the kernels and filled the buffers"
    REFERENCE = "while it ran the loop as it is written"
    WARM_UP = "during the warm-up"
    SAMPLES = "during the samples"
    SIMULATE = "while NumPy worked out what the kernels should give"
    CHECK = "during the checks that follow the samples"

    @property
    def process_name(self) -> str:
        return f"lab {self.name.lower()}"[:MOST_LETTERS]


_entered: list[Phase] = []  # the innermost last


@contextlib.contextmanager
def announced(phase: Phase) -> Iterator[None]:
    _entered.append(phase)
    _rename(phase)
    try:
        yield
    finally:
        _entered.pop()
        if _entered:
            _rename(_entered[-1])


def within_a_worker(phase: Phase) -> contextlib.AbstractContextManager[None]:
    """For work that other processes do too, which keep their names."""
    return announced(phase) if _entered else contextlib.nullcontext()


def _rename(phase: Phase) -> None:
    _LIBC.prctl(PR_SET_NAME, phase.process_name.encode())


_LIBC = ctypes.CDLL(None)


def phase_of(process: int) -> Phase | None:
    with contextlib.suppress(OSError):
        name = Path(f"/proc/{process}/comm").read_text().strip()
        return next((phase for phase in Phase if phase.process_name == name), None)
    return None
