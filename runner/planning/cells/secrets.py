"""Finds the credentials among a cell's settings."""

from collections.abc import Collection, Iterable

from runner.planning.cells.tasks import Task
from runner.settings.keys import trees
from runner.settings.keys.secrets import has_secret_name, is_worth_hiding, looks_secret
from runner.settings.keys.trees import Tree


def secret_values(settings: Tree, keys: Iterable[str]) -> dict[str, str]:
    """A cell's variables that look like credentials, and its values of these further keys."""
    env = settings.get("env", {})
    values = {f"env.{name}": value for name, value in env.items() if looks_secret(name, value)}
    values |= {key: str(value) for key in keys if (value := trees.get(settings, key))}
    return {key: value for key, value in values.items() if is_worth_hiding(value)}


def secret_keys(tasks: Collection[Task], secrets: Iterable[str]) -> list[str]:
    """The keys that look like credentials, or that any way of `${...}` has put one into."""
    named = (v for task in tasks for name, v in task.variables.items() if has_secret_name(name))
    known = [secret for secret in {*secrets, *map(str, named)} if is_worth_hiding(secret)]
    keys: set[str] = set()
    for task in tasks:
        keys.update(secret_values(task.settings, ()))
        if not known:
            continue
        for key, value in trees.leaves(task.settings | task.variables):
            if any(secret in str(value) for secret in known):
                keys.add(key)
    return sorted(keys)
