"""`${...}`, resolved by OmegaConf, which gets only the sections that are involved.

OmegaConf resolves a value anew for each reference to it, so a few lines that each refer to the last
can take minutes. Here each value is resolved once, after those that it refers to, within a limit.
"""

import functools
import operator
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.errors import BadKey, causes
from runner.planning.cells.schema import CellConfig
from runner.settings.keys import trees
from runner.settings.keys.reading import to_plain
from runner.settings.keys.secrets import has_secret_name
from runner.settings.keys.trees import Tree

DEFAULTS: Tree = to_plain(CellConfig())
MAX_INTERPOLATIONS, MAX_CHARACTERS = 2000, 65_536  # in one cell
UNRESOLVED = "launchlab.unresolved"
HYDRA_RESOLVER = re.compile(r"(?<!\\)((?:\\\\)*\$\{)\s*hydra\s*:\s*")
HYDRA_VALUES = (
    "job.name, job.config_name, job.override_dirname, mode, overrides.task, runtime.cwd, "
    "runtime.output_dir or runtime.choices.GROUP"
)

Place = tuple[str | int, ...]  # the way through a tree's dictionaries and lists to one value


def references(text: str) -> set[str]:
    """The keys that the interpolations in a text refer to."""
    return set(re.findall(r"\$\{\s*(?:oc\.select:)?\.*([\w.]+)", _hydra_as_key(text)))


def _hydra_as_key(text: str) -> str:
    """${hydra:job.name} as ${hydra.job.name}. The resolver may be serving the caller's own app."""
    return HYDRA_RESOLVER.sub(r"\1hydra.", text)


def _key(place: Place) -> str:
    return ".".join(map(str, place))


def _interpolated(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if "${" in str(item):
                yield from _interpolated(item, (*place, name))
    else:
        yield place, value


def _replaced(tree: Any, place: Place, value: Any) -> Any:
    if not place:
        return value
    changed = tree.copy()
    changed[place[0]] = _replaced(tree[place[0]], place[1:], value)
    return changed


def escaped(value: Any) -> Any:
    """So that OmegaConf takes a finished value as it is."""
    for place, text in _interpolated([value]):
        value = _replaced([value], place, re.sub(r"(\\*)\$\{", r"\1\1\\${", text))[0]
    return value


def _put(config: DictConfig, place: Place, value: Any) -> Any:
    """Sets a value, and returns the node that holds it."""
    parent = functools.reduce(operator.getitem, place[:-1], config)
    parent[place[-1]] = value
    return parent


class _Unresolved(Exception):
    """Stops a resolution at a value that must be resolved first."""

    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int) -> None:
    raise _Unresolved(number)


class Interpolator:
    """Resolves the interpolations of one cell after another."""

    def __init__(self) -> None:
        setup_globals()  # Hydra's resolvers
        OmegaConf.register_new_resolver(UNRESOLVED, _stop, replace=True)
        self._cache: dict[str, Any] = {}  # so that ${now:...} is one moment for all cells
        self.secrets: set[str] = set()  # what was read from variables such as $API_TOKEN

    def resolve(self, tree: Tree, literal: Collection[str] = (), only: str | None = None) -> Tree:
        """The keys in `literal` keep their text, whatever it holds.

        Values under `hydra`, or with `only` all but that key, are resolved where they are needed.
        """
        pending = [pair for pair in _interpolated(tree) if _key(pair[0]) not in literal]
        wanted = [
            number
            for number, (place, _) in enumerate(pending)
            if (_key(place) == only if only else place[0] != "hydra")
        ]
        if not wanted:
            return tree
        if sum(text.count("${") for _, text in pending) > MAX_INTERPOLATIONS:
            problem = f"the cell is past the limit of {MAX_INTERPOLATIONS:,} interpolations"
            raise BadKey(_key(pending[-1][0]), f"{problem}. Use fewer.")
        variables = re.findall(r"oc\.env:\s*(\w+)", str(pending))
        self.secrets.update(os.environ.get(name, "") for name in variables if has_secret_name(name))
        config, size = self._context(tree, pending), 0
        for place, value in _in_order(config, pending, wanted):
            if (size := size + len(str(value))) > MAX_CHARACTERS:
                problem = f"interpolations grow past the limit of {MAX_CHARACTERS:,} characters"
                raise BadKey(_key(place), f"{problem}. Repeat less in its ${{...}}.")
            _put(config, place, escaped(value))
            tree = _replaced(tree, place, value)
        self._cache = OmegaConf.get_cache(config)
        return tree

    def _context(self, tree: Tree, pending: list[tuple[Place, str]]) -> DictConfig:
        involved = {place[0] for place, _ in pending}
        involved |= {key.partition(".")[0] for key in references(str(pending))}
        context = escaped({k: v for k, v in trees.merge(DEFAULTS, tree).items() if k in involved})
        for number, (place, _) in enumerate(pending):
            context = _replaced(context, place, _placeholder(number))
        config: DictConfig = OmegaConf.create(context)
        OmegaConf.set_cache(config, OmegaConf.get_cache(config) | self._cache)
        return config


def _placeholder(number: int) -> str:
    return f"${{{UNRESOLVED}:{number}}}"


def _in_order(
    config: DictConfig, pending: list[tuple[Place, str]], wanted: Iterable[int]
) -> Iterator[tuple[Place, Any]]:
    """Each value, resolved. The caller puts it into `config` before it asks for the next."""
    done: set[int] = set()
    for first in wanted:
        waiting = [] if first in done else [first]
        while waiting:
            place, text = pending[waiting[-1]]
            try:
                value = _resolve_one(config, place, text)
            except _Unresolved as other:
                if other.number in waiting:
                    raise BadKey(_key(place), "refers to itself. Check its ${...}.") from None
                _put(config, place, _placeholder(waiting[-1]))
                waiting.append(other.number)
            else:
                done.add(waiting.pop())
                yield place, value


def _resolve_one(config: DictConfig, place: Place, text: str) -> Any:
    try:
        value = _put(config, place, _hydra_as_key(text))[place[-1]]
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
    except (OmegaConfBaseException, RecursionError) as error:
        for cause in causes(error):
            if isinstance(cause, _Unresolved):
                raise _Unresolved(cause.number) from None
        problem = str(error).splitlines()[0]
        if missing := re.search(r"key 'hydra\.(.*)' not found", problem):
            raise BadKey(_key(place), _why_no_hydra_value(missing[1])) from None
        raise BadKey(_key(place), f"{problem}. Check the ${{...}} in it.") from None


def _why_no_hydra_value(name: str) -> str:
    problem = f"${{hydra:{name}}} has no value here"
    if name in ("job.num", "job.id", "sweep.subdir"):
        return f"{problem}, since all cells are one job. Remove it, or refer to a swept key."
    if name.startswith("runtime.choices."):
        return f"{problem}, since no defaults list has that group. Check its name."
    if name in ("runtime.output_dir", "run.dir", "sweep.dir"):
        return f"{problem}, since the folder is not yet chosen. Remove it."
    return f"{problem}. Use {HYDRA_VALUES}."
