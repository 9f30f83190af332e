"""launchlab compare OLD NEW --rerun"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runner.analysis.compare import Change, Sides
from runner.analysis.rerun import MOST_LOOKS, Rerun, Side
from runner.analysis.results import Results
from runner.cli.progress import progress_display
from runner.errors import UsageError
from runner.keys.limits import MAX_ROUNDS
from runner.schedule import sweep
from runner.schedule.collector import ALLOTTED
from runner.schedule.extending import Allowance, next_look
from runner.store.description import read_description
from runner.store.folder import RunFolder


@dataclass(frozen=True)
class Outcome:
    """What was measured again."""

    changes: list[Change]
    results: Results
    folder: Path
    notes: list[str]


class _TowardsVerdicts:
    """Adds rounds to the pairs that have no verdict yet."""

    def __init__(self, rerun: Rerun, max_time_s: float) -> None:
        self.rerun = rerun
        self._allowance = Allowance(max_time_s)
        self._looks = 0

    def more_rounds(self, folder: RunFolder) -> Mapping[int, int]:
        self._looks += 1
        numbers = self.rerun.undecided(Results([folder.path]))
        if not numbers or self._looks == MOST_LOOKS:
            return {}
        rounds = max(task.rounds for task in folder.plan.tasks)
        wanted = MAX_ROUNDS if self._looks == MOST_LOOKS - 1 else next_look(rounds)
        total = self._allowance.affordable(rounds, wanted)
        return dict.fromkeys(numbers, total) if total > rounds else {}


def _shell_variables(results: Results) -> dict[str, str]:
    hosts = results.hosts()
    facts = (row for row in results.provenance if row["host"] in hosts)
    return {row["key"][4:]: row["value"] for row in facts if row["key"].startswith("env.")}


@contextlib.contextmanager
def _unset(names: Iterable[str]) -> Iterator[None]:
    kept = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(kept)


def _side(results: Results, env: Mapping[str, str]) -> Side:
    (stored,) = results.runs.values()
    plan, run = read_description(stored.folder)
    return Side(replace(plan, secret_keys=(run.secret_keys or "").split()), env)


def measure_again(
    old: Results,
    new: Results,
    cells: Sequence[Sides],
    threshold: float,
    max_time_s: float,
    command: list[str],
    output: str | None,
) -> Outcome:
    shells = _shell_variables(old), _shell_variables(new)
    differing = {name for name, _ in shells[0].items() ^ shells[1].items()}
    # A path, or a scheduler's choice of cards, belongs to the host on which it was recorded.
    foreign = {
        name
        for name in differing
        if ALLOTTED.search(name) or any("/" in shell.get(name, "") for shell in shells)
    }
    applied = sorted(differing - foreign)
    sides = (
        _side(results, {name: shell[name] for name in applied if name in shell})
        for results, shell in zip((old, new), shells, strict=True)
    )
    rerun = Rerun(next(sides), next(sides), cells, threshold)
    if not rerun.tasks:
        raise UsageError(
            "--rerun: no cell of OLD has a counterpart in NEW. Run the same command for both."
        )
    with progress_display() as progress, _unset(applied):
        steering = _TowardsVerdicts(rerun, max_time_s)
        ending = sweep.start(rerun.plan(command, output), progress, steering)
    notes = [f"Each side ran with the {name} that its shell had." for name in applied]
    notes += [
        f"Both sides ran with this shell's {name}. To compare its values, set them as +env.{name}."
        for name in sorted(foreign)
    ]
    now = Results([ending.path])
    return Outcome(rerun.changes(now), now, ending.path, notes)
