"""Starts workers two at a time, because a round spends much of its time on a worker's imports."""

import contextlib
from collections.abc import Iterator

from runner.measuring.host.process import Worker, WorkerLost
from runner.measuring.records.requests import Start

MOST_SPARES = 4  # each holds about 50 MB


class Spares:
    """Workers that have done their imports, and sleep until a later round needs them.

    A spare has loaded no driver, and is asleep before anything is timed.
    """

    def __init__(self) -> None:
        self.are_wanted = False  # whether another round follows
        self._by_variables: dict[frozenset[tuple[str, str]], Worker] = {}

    @contextlib.contextmanager
    def worker(self, env: dict[str, str]) -> Iterator[Worker]:
        """A spare, or else a new worker, beside which a spare starts."""
        spare = self._by_variables.pop(frozenset(env.items()), None)
        with spare or Worker(env) as worker:
            if not spare and self.are_wanted and len(self._by_variables) < MOST_SPARES:
                self._add(env)
            yield worker

    def _add(self, env: dict[str, str]) -> None:
        # If it cannot start, the worker beside it will say why.
        with contextlib.suppress(WorkerLost), contextlib.ExitStack() as unless_ready:
            spare = unless_ready.enter_context(Worker(env))
            spare.ask(Start())
            self._by_variables[frozenset(env.items())] = spare
            unless_ready.pop_all()

    def close(self) -> None:
        for spare in self._by_variables.values():
            spare.end()
