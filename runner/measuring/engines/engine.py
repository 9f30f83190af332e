"""What the two engines share."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

from runner.backends.workspace import Workspace
from runner.errors import WrongResult
from runner.script.buffers import Array
from runner.script.layout import Layout, durations
from runner.script.requests import VERSIONS


class NoReply(WrongResult):
    def __init__(self) -> None:
        super().__init__("the kernel's reply never became visible to the host")


class Abandoned(Exception):
    """A lane has stopped waiting for another, which has failed."""


def wrong_reply(reply: int, expected: int) -> WrongResult:
    return WrongResult(
        f"the host read {reply} where {expected} was due: a request or a reply was skipped"
    )


def check_reply(workspace: Workspace, name: str, requests: int) -> None:
    """Of the latest of so many requests."""
    expected = workspace.replies.get(name)
    if difference := expected and expected.difference(
        workspace.incoming(name), (requests - 1) % VERSIONS
    ):
        raise WrongResult(
            f"a reply was stale or wrong: the host's copy of {name} {difference}, which the loop "
            "as it is written gives for that request"
        )


class Engine(ABC):
    """Takes samples of one script. The calling thread runs its first lane."""

    def __init__(self, workspace: Workspace, layout: Layout) -> None:
        self.workspace = workspace
        self.layout = layout
        self.samples = 0  # taken so far
        self.kernel_starts = 0  # of a resident kernel, in the latest block of samples
        self.recordings = list(map(workspace.recording, layout.recordings))
        # These threads last from block to block, as a program's would.
        self._other_lanes = [
            ThreadPoolExecutor(1, initializer=workspace.backend.enter_thread)
            for _ in layout.lanes[1:]
        ]

    def run(self, samples: int) -> Array:
        """A row of readings for each sample."""
        return self.fill(self.layout.blank_rows(samples))

    def times(self, samples: int) -> Array:
        """Only each sample's length, in nanoseconds."""
        return durations(self.run(samples), self.layout)["total_ns"]

    def fill(self, rows: Array) -> Array:
        """Takes one sample for each row."""
        self._replay(rows)
        self.samples += len(rows)
        return rows

    def _run_lanes(self, rows: Array) -> None:
        """Returns when every lane has ended, and raises what the first one to fail raised."""
        others = [
            thread.submit(self._attempt, number, rows)
            for number, thread in enumerate(self._other_lanes, 1)
        ]
        for error in [self._attempt(0, rows), *(other.result() for other in others)]:
            if error and not isinstance(error, Abandoned):
                raise error

    def _attempt(self, lane: int, rows: Array) -> Exception | None:
        try:
            self._run_lane(lane, rows)
        except Exception as error:
            self._abandon()
            return error
        return None

    @abstractmethod
    def _replay(self, rows: Array) -> None:
        """The prologue, `_run_lanes`, and the epilogue."""

    @abstractmethod
    def _run_lane(self, lane: int, rows: Array) -> None:
        """One lane's part of every sample."""

    @abstractmethod
    def _abandon(self) -> None:
        """Makes each lane that waits at a meeting raise Abandoned."""
