"""Collects a sweep's cells, each once, and what there is to say about the rest."""

import dataclasses
from collections import Counter
from pathlib import Path

from runner.planning.cells.identity import canonical, cell_id, ignored_keys, settings_of
from runner.planning.cells.schema import EFFORT_KEYS
from runner.planning.cells.tasks import Task
from runner.planning.compose import Draft
from runner.planning.resolve import Resolved
from runner.settings.keys import trees
from runner.settings.keys.reading import to_plain


class TaskList:
    """Cells that turn out to be the same become one task, with the greater effort."""

    def __init__(self) -> None:
        self.tasks: dict[tuple[str, str], Task] = {}
        self.compositions: dict[tuple[str, ...], None] = {}  # as a set that keeps its order
        self._merged: Counter[str] = Counter()
        self._applied: dict[str, bool] = {}

    def add(self, draft: Draft, resolved: Resolved, is_optional: bool) -> None:
        config = resolved.config
        plain, ignored = to_plain(config), [*ignored_keys(config), *resolved.unused]
        self._note_use(draft, ignored)
        self.compositions[tuple(str(layer.file) for layer in draft.layers)] = None
        settings = settings_of(plain, ignored)
        device = {} if "device" in ignored else trees.without(plain["device"], "clock_mhz")
        identity = cell_id(settings), canonical(device)
        effort = {key: getattr(config, key) for key in EFFORT_KEYS}
        limits = plain.get("limit", {})
        if earlier := self.tasks.get(identity):
            swept = (axis.key for axis, _ in draft.assignment if len(axis.values) > 1)
            if not is_optional:
                self._merged[" and ".join(key for key in swept if _is_ignored(key, ignored))] += 1
            most = {k: max(v, getattr(earlier, k), key=lambda n: n or 0) for k, v in effort.items()}
            most["is_optional"] = is_optional and earlier.is_optional
            tighter = {name: min(us, limits.get(name, us)) for name, us in earlier.limits.items()}
            most["limits"] = limits | tighter
            self.tasks[identity] = dataclasses.replace(earlier, **most)
        else:
            effort["experiment"] = _short(draft.choices.get("experiment"))
            effort["is_optional"] = is_optional
            effort["variables"] = resolved.variables
            effort |= vars(resolved.standing)
            self.tasks[identity] = Task(identity[0], settings, device, limits=limits, **effort)

    def _note_use(self, draft: Draft, ignored: list[str]) -> None:
        keys = [axis.key for axis, _ in draft.assignment]
        for layer in draft.layers:
            if layer.group == "experiment":
                keys += [key for key, _ in trees.leaves(layer.tree)]
        for key in keys:
            self._applied[key] = self._applied.get(key) or not _is_ignored(key, ignored)

    def notes(self, referenced: set[str]) -> list[str]:
        idle = (key for key, used in self._applied.items() if not used and key not in referenced)
        notes = [f"{key} applies to none of these cells" for key in idle]
        for keys, count in self._merged.items():
            cause = f"{keys} does not apply to them" if keys else "they repeat others"
            notes.append(f"{count} of the cells dropped: {cause}")
        return notes


def _is_ignored(key: str, ignored: list[str]) -> bool:
    return any(trees.within(key, other) or other == f"{key}.name" for other in ignored)


def _short(option: str | None) -> str | None:
    return Path(option).stem if option and "/" in option and option.endswith(".yaml") else option
