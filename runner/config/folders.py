"""The config folders, as Hydra sees them, with each file read once.

Hydra decides which files apply, in which order and under which key. Merging them as plain
dictionaries, not as OmegaConf nodes, is what makes a cell take a millisecond to plan.
"""

import functools
import warnings
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config import trees
from runner.config.typed import Tree, find_field
from runner.config.yaml_files import read_yaml
from runner.errors import BadKey, UsageError, suggest

GROUPS = ("device", "protocol", "kernel", "sync", "queue", "graph", "sequence", "launcher")


@functools.cache
def built_in_folder() -> Path:
    return Path(str(resources.files("runner.conf")))


@dataclass(frozen=True)
class Layer:
    file: Path
    group: str
    tree: Tree


class _Source(FileConfigSource):
    def __init__(self, folder: Path, loaded: dict[str, tuple[Path, Tree]]) -> None:
        super().__init__("launchlab", f"file://{folder}")
        self.loaded = loaded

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
        defaults = OmegaConf.create({"defaults": tree.pop("defaults", None) or []})
        self.loaded[config_path] = file, tree
        return ConfigResult(self.provider, self.full_path(), defaults, header)


class _Repository(ConfigRepository):
    def __init__(self, sources: list[Any]) -> None:
        self.sources = sources
        for name in ("load_config", "group_exists", "config_exists", "get_group_options"):
            setattr(self, name, functools.cache(getattr(self, name)))


class Folders:
    """The user's folder, if any, in front of the built-in one."""

    def __init__(self, user: Path | None) -> None:
        version.setbase("1.3")
        self.built_in = built_in_folder()
        self.user = user.expanduser().resolve() if user else None
        if self.user == self.built_in.resolve():
            self.user = None
        if self.user and not self.user.is_dir():
            raise UsageError(f"--config-dir {user}: no such folder. Check the path.")
        if self.user and (self.user / "config.yaml").exists():
            raise UsageError(
                f"{self.user / 'config.yaml'} has the name of {self.built_in / 'config.yaml'}, "
                "which cannot be replaced. Move it to experiment/NAME.yaml and run experiment=NAME."
            )
        self.loaded: dict[str, tuple[Path, Tree]] = {}
        folders = filter(None, [self.user, self.built_in])
        self.repository = _Repository([_Source(folder, self.loaded) for folder in folders])

    def is_group(self, key: str) -> bool:
        name = key.partition("@")[0]
        return name in GROUPS or ("@" in key and self.repository.group_exists(name))

    def options(self, group: str) -> list[str]:
        return self.repository.get_group_options(group.partition("@")[0], ObjectType.CONFIG)

    def check_option(self, key: str, option: Any) -> None:
        path = f"{key.partition('@')[0]}/{option}"
        if isinstance(option, str) and "\0" not in option and self.repository.config_exists(path):
            return
        remedy = suggest(str(option), self.options(key))
        if self.user and (self.user / f"{path}.yml").exists():
            remedy = f"Rename {self.user / path}.yml to end in .yaml."
        elif key in ("experiment", "kernel", "graph", "sequence"):
            remedy += f" Your own goes in DIR/{path}.yaml, with --config-dir DIR."
        raise BadKey(key, f"unknown value {option!r}. {remedy}")

    def layers(self, choices: dict[str, str], root: str = "config") -> list[Layer]:
        """The files that these group choices select, lowest priority first."""
        overrides = []
        for key, option in choices.items():
            self.check_option(key, option)
            group, _, package = key.partition("@")
            kind = OverrideType.ADD if package else OverrideType.CHANGE
            overrides.append(Override(kind, group, ValueType.ELEMENT, option, package or None))
        try:
            with warnings.catch_warnings(action="ignore"):  # _self_ last is what users expect
                found = create_defaults_list(self.repository, root, overrides, False, False)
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
            file, tree = self.loaded[default.config_path]
            group, _, option = default.config_path.partition("/")
            package = default.package or ""
            if package == group and group in GROUPS:
                tree = self._named(group, option, tree)
            layers.append(Layer(file, group, trees.nest(package, tree)))
        return layers

    @staticmethod
    def _named(group: str, option: str, tree: Tree) -> Tree:
        # In the other groups the name selects a behaviour, which a new option states or inherits.
        is_free = group in ("kernel", "graph", "sequence")
        is_known = option in (
            field.rules.get("choices", ()) if (field := find_field(f"{group}.name")) else ()
        )
        return {"name": option} | tree if is_free or is_known else tree

    def _bad_defaults(self, problem: str) -> UsageError:
        files = ", ".join(map(str, self.user_files())) or "the built-in configs"
        return UsageError(f"defaults (in {files}): {problem}")

    def user_files(self) -> list[Path]:
        files = {file for file, _ in self.loaded.values()}
        return sorted(file for file in files if self.user and file.is_relative_to(self.user))

    def notes(self) -> list[str]:
        """Says which of the user's files took the place of a built-in one."""
        twins = {f: self.built_in / f.relative_to(self.user or "") for f in self.user_files()}
        return [
            f"{file} is used in place of {twin}" for file, twin in twins.items() if twin.exists()
        ]
