"""launchlab compare OLD NEW --rerun"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from runner.analysis.finding import Finding, Tag
from runner.analysis.pairs import MOST_LOOKS, undecided
from runner.analysis.results import Results
from runner.measuring.host.variables import belongs_to_its_host, driver_variables
from runner.planning.cells.tasks import Comparison, Task
from runner.runs.schedule.extending import Allowance, next_look
from runner.runs.store.folder import RunFolder
from runner.settings.keys.limits import MAX_ROUNDS


class TowardsVerdicts:
    """Adds rounds to the pairs that have no verdict yet."""

    def __init__(self, comparison: Comparison) -> None:
        self.threshold, self.max_time_s = comparison.threshold, comparison.max_time_s

    def more_rounds(self, folder: RunFolder, allowance: Allowance) -> list[Task]:
        tasks, looks_left = folder.plan.tasks, MOST_LOOKS - 1 - folder.plan.extensions
        if not looks_left or not (pairings := undecided(Results([folder.path]), self.threshold)):
            return []
        rounds = max(task.rounds for task in tasks)
        total = allowance.affordable(rounds, next_look(rounds) if looks_left > 1 else MAX_ROUNDS)
        open_tasks = (task for task in tasks if task.pairing in pairings)
        return [replace(task, rounds=total) for task in open_tasks] if total > rounds else []


@contextlib.contextmanager
def steered(comparison: Comparison | None) -> Iterator[TowardsVerdicts | None]:
    """Meanwhile, this shell's variables cannot reach a side that did not have them."""
    unset = comparison.unset if comparison else []
    kept = {name: os.environ.pop(name) for name in unset if name in os.environ}
    try:
        yield TowardsVerdicts(comparison) if comparison else None
    finally:
        os.environ.update(kept)


@dataclass(frozen=True)
class Shells:
    """The drivers' variables that are not alike in the two runs' shells and in this one."""

    old: dict[str, str]
    new: dict[str, str]
    restored: list[str]  # each side gets the value that it had, or none
    local: list[str]  # these say where things are on a host, so this shell's values apply

    def notes(self) -> list[Finding]:
        restored = [
            f"Each side ran with the {name} of its own shell, or without it if that had none."
            for name in self.restored
        ]
        local = [
            f"Both sides ran with this shell's {name}, which is not what both had. To compare its "
            f"values, set them as +env.{name}."
            for name in self.local
        ]
        return [Finding(Tag.SHELL_VARIABLE, text) for text in restored + local]


def shells_of(old: Results, new: Results) -> Shells:
    set_by_cells = {name.removeprefix("env_") for name in (*old.settings, *new.settings)}
    shells = [
        driver_variables(shell, set_by_cells) for shell in (old.shell(), new.shell(), os.environ)
    ]
    names = sorted({name for shell in shells for name in shell})
    differing = [name for name in names if len({shell.get(name) for shell in shells}) > 1]
    local = [
        name
        for name in differing
        if any(belongs_to_its_host(name, shell.get(name, "")) for shell in shells)
    ]
    restored = [name for name in differing if name not in local]
    before, after = (
        {name: shell[name] for name in restored if name in shell} for shell in shells[:2]
    )
    return Shells(before, after, restored, local)
