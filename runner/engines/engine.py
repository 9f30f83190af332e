"""What the two engines share."""

from abc import ABC, abstractmethod

import numpy as np

from runner.backends.rig import Rig
from runner.errors import WrongResult
from runner.script.layout import Layout
from runner.script.steps import Array


class NoReply(WrongResult):
    def __init__(self) -> None:
        super().__init__("the kernel's reply never became visible to the host")


def wrong_reply(reply: int, expected: int) -> WrongResult:
    return WrongResult(f"the host read {reply} where {expected} was due: a turn was skipped")


class Engine(ABC):
    def __init__(self, rig: Rig, layout: Layout) -> None:
        self.rig = rig
        self.layout = layout
        self.samples = 0

    def blank_rows(self, samples: int) -> Array:
        # Written here, so that no page fault lands inside a sample.
        return np.full((samples, self.layout.width), 0, np.int64)

    def run(self, samples: int) -> Array:
        return self.fill(self.blank_rows(samples))

    def fill(self, rows: Array) -> Array:
        """Takes one sample for each row."""
        self._replay(rows)
        self.samples += len(rows)
        return rows

    @abstractmethod
    def _replay(self, rows: Array) -> None: ...
