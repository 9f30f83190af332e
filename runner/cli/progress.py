"""A bar for each host on a terminal, and plain lines in a log. Both go to standard error."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console
from rich.text import Text


class Lines:
    def __init__(self) -> None:
        self.total: Counter[str] = Counter()
        self.done: Counter[str] = Counter()
        self._began = time.monotonic()

    def expect(self, host: str, count: int) -> None:
        self.total[host] += count

    def advance(self, host: str, count: int) -> None:
        self.done[host] += count

    def kept(self, host: str) -> None:
        elapsed = time.monotonic() - self._began
        self.say(f"{host}: {self.done[host]} of {self.total[host]} measured, {elapsed:.0f} s")

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal or a full log must not end a sweep
            print(text, file=sys.stderr, flush=True)


class Bars(Lines):
    """Drawn only between cells: a thread that redraws would compete with the timed loop."""

    def __init__(self, display: bars.Progress) -> None:
        super().__init__()
        self._display = display
        self._tasks: dict[str, bars.TaskID] = {}
        self._drawn = 0.0

    def expect(self, host: str, count: int) -> None:
        super().expect(host, count)
        self.kept(host)

    def advance(self, host: str, count: int) -> None:
        super().advance(host, count)
        if time.monotonic() - self._drawn > 0.2:
            self.kept(host)

    def kept(self, host: str) -> None:
        with contextlib.suppress(OSError):
            if host not in self._tasks:
                self._tasks[host] = self._display.add_task(host)
            self._display.update(
                self._tasks[host], total=self.total[host], completed=self.done[host], refresh=True
            )
        self._drawn = time.monotonic()

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._display.console.print(Text(text), soft_wrap=True)


@contextlib.contextmanager
def progress_display() -> Iterator[Lines]:
    if not sys.stderr.isatty():
        yield Lines()
        return
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn()
    with bars.Progress(
        *(*columns, bars.MofNCompleteColumn(), bars.TimeRemainingColumn()),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as display:
        yield Bars(display)
