"""The config folders, as Hydra sees them, with each file read once.

Hydra decides which files apply, in which order and under which key. Merging them as plain
dictionaries, not as OmegaConf nodes, is what makes a cell take a millisecond to plan.
"""

import functools
import os
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal import defaults_list
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config import trees
from runner.config.schema import GROUPS
from runner.config.typed import Tree, find_field
from runner.config.yaml_files import read_yaml
from runner.errors import BadKey, UsageError, suggest

SWEEP_ELSEWHERE = "takes one option. To sweep it, list it under hydra.sweeper.params."


@functools.cache
def built_in_folder() -> Path:
    return Path(str(resources.files("runner.conf")))


@dataclass(frozen=True)
class Layer:
    file: Path
    group: str
    tree: Tree
    chooses: Collection[str] = ()  # the groups whose option it picks


class _Source(FileConfigSource):
    def __init__(
        self, folder: Path, loaded: dict[str, Layer], is_option: Callable[[str], bool]
    ) -> None:
        super().__init__("launchlab", f"file://{folder}")
        self.loaded = loaded
        self.is_option = is_option

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        tree, text = read_yaml(file)
        packages = [line for line in text.splitlines() if line.strip("# \t").startswith("@package")]
        try:
            header = self._get_header_dict("\n".join(packages))
        except ValueError:
            raise UsageError(f"{file}: bad header. Write `# @package _global_`.") from None
        if config_path.startswith("experiment/"):
            header["package"] = header["package"] or "_global_"
        defaults, group = tree.pop("defaults", None) or [], config_path.partition("/")[0]
        if not isinstance(defaults, list):
            raise BadKey("defaults", "takes a list. Start each entry with `- `.").found_in(file)
        if header["package"] == "_global_" and group not in GROUPS:
            defaults += [{f"override /{name}": option} for name, option in self._choices(tree)]
        entries = [pair for entry in defaults if isinstance(entry, dict) for pair in entry.items()]
        chooses = [key.split()[-1].lstrip("/") for key, _ in entries if key.strip()]
        for name, (_, option) in zip(chooses, entries, strict=False):
            if len({str(other) for key, other in entries if key == f"override /{name}"}) > 1:
                raise BadKey(name, "is set twice, to different options. Keep one.").found_in(file)
            if name in GROUPS and isinstance(option, list):
                raise BadKey(name, SWEEP_ELSEWHERE).found_in(file)
        plain: Tree = {}
        # An empty `queue:` comes first, so that it does not undo a `queue.count` above it.
        for key, value in sorted(tree.items(), key=lambda pair: pair[1] is not None):
            plain = trees.merge(plain, trees.nest(key, value))
        self.loaded[config_path] = Layer(file, group, plain, chooses)
        config = OmegaConf.create({"defaults": defaults})
        return ConfigResult(self.provider, self.full_path(), config, header)

    def _choices(self, tree: Tree) -> list[tuple[str, Any]]:
        """`sync: flush` picks an option, as sync=flush does. So does naming one that exists."""
        choices = [(g, tree.pop(g)) for g in GROUPS if isinstance(tree.get(g), str | list)]
        named = ((g, tree.get(f"{g}.name", trees.get(tree, f"{g}.name"))) for g in GROUPS)
        return choices + [(g, name) for g, name in named if name and self.is_option(f"{g}/{name}")]


class _Repository(ConfigRepository):
    def __init__(self, sources: list[Any]) -> None:
        self.sources = sources
        for name in ("load_config", "group_exists", "config_exists", "get_group_options"):
            setattr(self, name, functools.cache(getattr(self, name)))


def _defaults_list(repository: _Repository, overrides: list[Override]) -> Any:
    # For each file Hydra builds a map for `${...}` in its defaults. That takes four fifths of its
    # time, so it is left out where there is none.
    build_map = defaults_list._create_interpolation_map

    def if_needed(overrides: Any, defaults_list: list[Any], self_added: bool) -> Any:
        is_needed = any(entry.is_interpolation() for entry in defaults_list)
        return build_map(overrides, defaults_list, self_added) if is_needed else None

    defaults_list._create_interpolation_map = if_needed
    try:
        with warnings.catch_warnings(action="ignore"):  # _self_ last is what users expect
            return defaults_list.create_defaults_list(repository, "config", overrides, False, False)
    finally:
        defaults_list._create_interpolation_map = build_map


class Folders:
    """The user's folder, if any, in front of the built-in one."""

    def __init__(self, user: Path | None) -> None:
        version.setbase("1.3")
        self.built_in = built_in_folder()
        self.user = Path(os.path.expanduser(user)).resolve() if user else None
        if self.user == self.built_in.resolve():
            self.user = None
        if self.user and not self.user.is_dir():
            raise UsageError(f"--config-dir {user}: no such folder. Check the path.")
        if self.user and (self.user / "config.yaml").exists():
            raise UsageError(
                f"{self.user / 'config.yaml'} has the name of {self.built_in / 'config.yaml'}, "
                "which cannot be replaced. Move it to experiment/NAME.yaml and run experiment=NAME."
            )
        self.loaded: dict[str, Layer] = {}
        folders = filter(None, [self.user, self.built_in])
        self.repository = _Repository([_Source(f, self.loaded, self._exists) for f in folders])

    def _exists(self, path: str) -> bool:
        return "\0" not in path and self.repository.config_exists(path)

    def is_built_in(self, file: Path) -> bool:
        return file.is_relative_to(self.built_in)

    def is_group(self, key: str) -> bool:
        name = key.partition("@")[0]
        is_own = name != "experiment" and "\0" not in name and find_field(name) is None
        return name in GROUPS or (is_own and self.repository.group_exists(name))

    def options(self, group: str) -> list[str]:
        return self.repository.get_group_options(group.partition("@")[0], ObjectType.CONFIG)

    def check_option(self, key: str, option: Any) -> None:
        path = f"{key.partition('@')[0]}/{option}"
        # Path.exists would raise on a name that is too long.
        if self.user and os.path.exists(stray := f"{self.user / path}.yml"):
            raise BadKey(key, f"{stray} is not read. Rename it to end in .yaml.")
        if isinstance(option, str) and self._exists(path):
            return
        remedy = suggest(str(option), self.options(key))
        if key in ("experiment", "kernel", "graph", "sequence"):
            remedy += f" Your own goes in DIR/{path}.yaml, with --config-dir DIR."
        raise BadKey(key, f"unknown value {option!r}. {remedy}")

    def layers(self, choices: dict[str, str]) -> list[Layer]:
        """The files that these group choices select, lowest priority first."""
        overrides = []
        for key, option in choices.items():
            self.check_option(key.lstrip("+"), option)
            group, _, package = key.lstrip("+").partition("@")
            kind = OverrideType.ADD if package or key.startswith("+") else OverrideType.CHANGE
            overrides.append(Override(kind, group, ValueType.ELEMENT, option, package or None))
        try:
            found = _defaults_list(self.repository, overrides)
        except UsageError:
            raise
        except MissingConfigException as error:
            remedy = suggest(Path(error.missing_cfg_file or "").name, error.options or [])
            raise self._bad_defaults(f"{str(error).splitlines()[0]}. {remedy}") from None
        except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
            remedy = "To choose an option, write `- override /GROUP: OPTION` after other entries."
            raise self._bad_defaults(f"{error}\n{remedy}") from None
        layers = []
        for default in found.defaults:
            assert default.config_path is not None
            loaded = self.loaded[default.config_path]
            group, _, option = default.config_path.partition("/")
            package = default.package or ""
            tree = trees.nest(package, loaded.tree)
            if group in GROUPS and package in ("", group):
                tree = trees.merge({group: self._name(group, option)}, tree)
            layers.append(replace(loaded, tree=tree))
        return layers

    @staticmethod
    def _name(group: str, option: str) -> Tree:
        # In the other groups the name selects a behaviour, which a new option states or inherits.
        is_free = group in ("kernel", "graph", "sequence")
        is_known = option in (
            field.rules.get("choices", ()) if (field := find_field(f"{group}.name")) else ()
        )
        return {"name": option} if is_free or is_known else {}

    def _bad_defaults(self, problem: str) -> UsageError:
        files = ", ".join(map(str, self.user_files())) or "the built-in configs"
        return UsageError(f"defaults (in {files}): {problem}")

    def user_files(self) -> list[Path]:
        files = {layer.file for layer in self.loaded.values()}
        return sorted(file for file in files if self.user and file.is_relative_to(self.user))

    def notes(self) -> list[str]:
        """Says which of the user's files took the place of a built-in one."""
        twins = {f: self.built_in / f.relative_to(self.user or "") for f in self.user_files()}
        return [
            f"{file} is used in place of {twin}" for file, twin in twins.items() if twin.exists()
        ]
