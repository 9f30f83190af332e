"""A bar for each host on a terminal, and plain lines in a log. Both go to standard error."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from runner.runs.schedule.ledger import Count

REDRAW_S = 0.2


class Lines:
    """Progress for a log: a line each time that results are stored."""

    def __init__(self, logs_counts: bool = True) -> None:
        self._began, self._logs_counts = time.monotonic(), logs_counts

    def show_phase(self, text: str) -> None:
        """What the run is doing now. A log has no use for it."""

    def show(self, place: str, count: Count, is_kept: bool) -> None:
        if is_kept and self._logs_counts:
            skipped = f", {count.skipped} skipped" if count.skipped else ""
            elapsed = time.monotonic() - self._began
            self.say(
                f"{place}: {count.measured} of {count.total} measured{skipped}, {elapsed:.0f} s"
            )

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

    def show_phase(self, text: str) -> None:
        for place, task in self._tasks.items():
            self._display.update(task, description=f"{place}: {text}")

    def show(self, place: str, count: Count, is_kept: bool) -> None:
        if not is_kept and time.monotonic() - self._drawn < REDRAW_S:
            return
        with contextlib.suppress(OSError):
            if place not in self._tasks:
                self._tasks[place] = self._display.add_task(place)
            done = count.measured + count.skipped
            self._display.update(
                self._tasks[place], total=count.total, completed=done, refresh=True
            )
        self._drawn = time.monotonic()

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._display.console.print(Text(text), soft_wrap=True)


@contextlib.contextmanager
def progress_display(logs_counts: bool = True) -> Iterator[Lines]:
    if not sys.stderr.isatty():
        yield Lines(logs_counts)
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
