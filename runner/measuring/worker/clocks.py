"""Wall and CPU time, around blocks of samples."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

THREAD_CLOCK = 0b110  # Linux numbers a thread's CPU clock by its id, above these three bits


@dataclass(frozen=True)
class Spent:
    """The time that something took."""

    wall_ns: int = 0
    cpu_ns: int = 0
    thread_cpu_ns: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.wall_ns + other.wall_ns,
            self.cpu_ns + other.cpu_ns,
            self.thread_cpu_ns + other.thread_cpu_ns,
        )


class Stopwatch:
    """Times one stretch after another, in a process whose threads stay much the same."""

    def __init__(self) -> None:
        threads = Path("/proc/self/task").iterdir()
        self._thread_clocks = [~int(thread.name) << 3 | THREAD_CLOCK for thread in threads]
        self._began = 0, 0, 0

    def _catch_up(self) -> None:
        """The process's clock lags by a scheduler tick for each running thread that is not read."""
        for clock in self._thread_clocks:
            with contextlib.suppress(OSError):  # it has ended
                time.clock_gettime_ns(clock)

    def start(self) -> None:
        self._catch_up()
        self._began = time.process_time_ns(), time.thread_time_ns(), time.perf_counter_ns()

    def stop(self) -> Spent:
        cpu, thread_cpu, wall = self._began
        self._catch_up()
        return Spent(
            time.perf_counter_ns() - wall,
            time.process_time_ns() - cpu,
            time.thread_time_ns() - thread_cpu,
        )
