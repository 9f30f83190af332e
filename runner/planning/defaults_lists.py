"""Asks Hydra which files some choices of options select, and asks it as seldom as it can.

Hydra takes several milliseconds for each list, and a sweep of groups needs one for each cell. But
most options are plain: they choose nothing in any other group. Hydra is asked once for each plain
option, and once for an outline that has a blank in the place of each. The cells' lists are put
together from those.
"""

import functools
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.errors import BadKey, UsageError
from runner.planning.cells.schema import GROUPS
from runner.planning.primary import CONFIG, ROOT, PrimaryConfig, group_entry
from runner.planning.yaml_files import read_yaml
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

SWEEP_ELSEWHERE = "takes one option. To sweep it, list it under hydra.sweeper.params."
HYDRA_ERRORS = (HydraException, OmegaConfBaseException, ValueError, RecursionError)
BLANK = "launchlab-blank"  # an option that every group has, with nothing in it
# The file that tells stock Hydra of every key. The planner has them from the schema.
ALL_KEYS = "all_keys"
MANDATORY = "???"


@dataclass(frozen=True)
class Layer:
    """One YAML file's part in a cell."""

    file: Path
    group: str  # empty for a primary config
    tree: Tree
    chooses: Collection[str] = ()  # the groups whose option it picks
    hydra_choices: Mapping[str, Any] = field(default_factory=dict)  # such as hydra/launcher


@dataclass(frozen=True)
class Default:
    """A file that applies, and the key under which it does."""

    path: str  # as in kernel/busy
    package: str


class _Source(FileConfigSource):
    """Shows Hydra only a file's defaults list, and leaves the rest with the repository."""

    def __init__(self, folder: Path, repository: "Repository") -> None:
        super().__init__("launchlab", f"file://{folder}")
        self.repository = repository

    def is_config(self, config_path: str) -> bool:
        is_outside = config_path in self.repository.outside
        return is_outside or _is_empty(config_path) or super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        file = self.repository.outside.get(config_path, file)
        tree, text = ({}, "") if _is_empty(config_path) else read_yaml(file)
        header, group = self._header(file, text), config_path.partition("/")[0]
        primary, name = self.repository.primary, config_path.removesuffix(".yaml")
        is_primary = primary is not None and primary.is_at_top(name)
        group = "" if is_primary else group
        if is_primary or config_path.startswith("experiment/"):
            header["package"] = header["package"] or "_global_"
        defaults = tree.pop("defaults", None) or []
        if not isinstance(defaults, list):
            raise BadKey("defaults", "takes a list. Start each entry with `- `.").found_in(file)
        defaults, hydra_choices = _less_hydras_groups(defaults, name)
        defaults = primary.adapted(name, defaults) if primary else defaults
        if header["package"] == "_global_" and group not in GROUPS:
            defaults += [{f"override /{name}": option} for name, option in self._choices(tree)]
        layer = Layer(file, group, _undotted(tree), _groups_chosen(defaults, file), hydra_choices)
        self.repository.loaded[config_path] = layer
        self.repository.interpolates |= "${" in str(defaults)
        self.repository.has_mandatory |= MANDATORY in str(defaults)
        config = OmegaConf.create({"defaults": defaults})
        return ConfigResult(self.provider, self.full_path(), config, header)

    def _header(self, file: Path, text: str) -> dict[str, str | None]:
        packages = [line for line in text.splitlines() if line.strip("# \t").startswith("@package")]
        try:
            return self._get_header_dict("\n".join(packages))
        except ValueError:
            raise UsageError(f"{file}: bad header. Write `# @package _global_`.") from None

    def _choices(self, tree: Tree) -> list[tuple[str, Any]]:
        """`sync: flush` picks an option, as sync=flush does. So does naming one that exists."""
        choices = [(g, tree.pop(g)) for g in GROUPS if isinstance(tree.get(g), str | list)]
        named = ((g, tree.get(f"{g}.name", trees.get(tree, f"{g}.name"))) for g in GROUPS)
        return choices + [(g, n) for g, n in named if n and self.repository.has(f"{g}/{n}")]


def _is_empty(config_path: str) -> bool:
    return config_path == ALL_KEYS or config_path.endswith(f"/{BLANK}")


def _less_hydras_groups(defaults: list[Any], config_path: str) -> tuple[list[Any], dict[str, Any]]:
    """The other entries, and the options of groups such as hydra/job_logging."""
    others, choices = [], {}
    for entry in defaults:
        picked = group_entry(entry, config_path)
        if picked and picked.group.startswith("hydra/"):
            choices[picked.group] = picked.option
        else:
            others.append(entry)
    return others, choices


def _undotted(tree: Tree) -> Tree:
    plain: Tree = {}
    # An empty `queue:` comes first, so that it does not undo a `queue.count` above it.
    for key, value in sorted(tree.items(), key=lambda pair: pair[1] is not None):
        plain = trees.merge(plain, trees.nest(key, value))
    return plain


def _groups_chosen(defaults: list[Any], file: Path) -> list[str]:
    entries = [pair for entry in defaults if isinstance(entry, dict) for pair in entry.items()]
    chosen = [(key.split()[-1].lstrip("/"), option) for key, option in entries if key.strip()]
    for name, option in chosen:
        if len({str(other) for key, other in entries if key == f"override /{name}"}) > 1:
            raise BadKey(name, "is set twice, to different options. Keep one.").found_in(file)
        if name in GROUPS and isinstance(option, list):
            raise BadKey(name, SWEEP_ELSEWHERE).found_in(file)
    return [name for name, _ in chosen]


class Repository(ConfigRepository):
    """The config folders, the one that counts most first, with each file read once."""

    def __init__(self, folders: list[Path], primary: PrimaryConfig | None) -> None:
        self.sources = [_Source(folder, self) for folder in folders]
        self.loaded: dict[str, Layer] = {}
        self.outside: dict[str, Path] = {}  # options that are named by their files' paths
        self.primary = primary
        self._root = ROOT if primary else CONFIG
        if primary:
            self.outside[ROOT] = primary.built_in_file
        self.has_mandatory = False  # whether some defaults list leaves an option to the user
        self.interpolates = False  # whether some defaults list depends on the options' names
        for name in ("load_config", "group_exists", "config_exists", "get_group_options"):
            setattr(self, name, functools.cache(getattr(self, name)))
        self._attempt = functools.cache(self._ask_or_none)
        self._answer = functools.cache(self._create_list)

    def has(self, path: str) -> bool:
        return "\0" not in path and not _is_empty(path) and self.config_exists(path)

    def defaults(self, choices: Mapping[str, str]) -> list[Default]:
        """Lowest priority first. Raises one of HYDRA_ERRORS for a bad list."""
        plain = {
            f"{group}/{BLANK}": defaults
            for group, option in choices.items()
            if group in GROUPS and (defaults := self._if_plain(group, option))
        }
        blanked = ((g, BLANK if f"{g}/{BLANK}" in plain else o) for g, o in choices.items())
        outline = self._attempt(self._root, tuple(blanked))
        if outline is None or self.interpolates:
            outline = self._ask(self._root, tuple(choices.items()))
        return [default for entry in outline for default in plain.get(entry.path, [entry])]

    def chosen(self, choices: Mapping[str, str]) -> dict[str, str | None]:
        """The option of each group, whoever picked it."""
        return self._answer(self._root, tuple(choices.items())).overrides.known_choices

    def _if_plain(self, group: str, option: str) -> list[Default] | None:
        defaults = self._attempt(f"{group}/{option}", ()) or []
        is_plain = all(d.package == group and not self.loaded[d.path].chooses for d in defaults)
        return defaults if is_plain else None

    def _ask_or_none(self, root: str, choices: tuple[tuple[str, str], ...]) -> list[Default] | None:
        try:
            return self._ask(root, choices)
        except HYDRA_ERRORS:  # asking for the whole list gives the right message
            return None

    def _ask(self, root: str, choices: tuple[tuple[str, str], ...]) -> list[Default]:
        entries = self._create_list(root, choices).defaults
        listed = [Default(entry.config_path or "", entry.package or "") for entry in entries]
        return [default for default in listed if default.path != ALL_KEYS]

    def _create_list(self, root: str, choices: tuple[tuple[str, str], ...]) -> DefaultsList:
        """Without the groups whose option is still MANDATORY, since a sweep may give it."""
        overrides = []
        for key, option in choices:
            group, _, package = key.lstrip("+").partition("@")
            kind = OverrideType.ADD if package or key.startswith("+") else OverrideType.CHANGE
            overrides.append(Override(kind, group, ValueType.ELEMENT, option, package or None))
        with warnings.catch_warnings(action="ignore"):  # _self_ last is what users expect
            return create_defaults_list(self, root, overrides, False, skip_missing=True)
