"""The config folders, as Hydra sees them, with each file read once.

Hydra decides which files apply, in which order and under which key. Merging them as plain
dictionaries, not as OmegaConf nodes, is what makes a cell take a millisecond to plan.
"""

import functools
import os
import zlib
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from hydra import version
from hydra.core.object_type import ObjectType
from hydra.errors import MissingConfigException

from runner.errors import BadKey, UsageError, suggest
from runner.planning.cells.schema import GROUPS, YIELDING, find_field
from runner.planning.defaults_lists import HYDRA_ERRORS, Layer, Repository
from runner.settings.keys import trees
from runner.settings.keys.trees import Tree

OUTSIDE = "launchlab-file-"


@functools.cache
def built_in_folder() -> Path:
    return Path(str(resources.files("runner.conf")))


def _known_names(group: str) -> tuple[str, ...] | None:
    """Where a group's name selects a behaviour. None where any file gives its own name."""
    field = find_field(f"{group}.name")
    return field.rules.get("choices") if field else None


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
        self.search_path = [folder for folder in (self.user, self.built_in) if folder]
        self.repository = Repository(self.search_path)
        self.named_by_path: dict[str, Path] = {}  # by what was written

    def is_built_in(self, file: Path) -> bool:
        return file.is_relative_to(self.built_in)

    def is_group(self, key: str) -> bool:
        name = key.partition("@")[0]
        if name in YIELDING:  # which gives way to a group of the user's, as it does to a variable
            return bool(self.options(name))
        may_be_users = name != "experiment" and "\0" not in name and find_field(name) is None
        return name in GROUPS or (may_be_users and self.repository.group_exists(name))

    def options(self, group: str) -> list[str]:
        return self.repository.get_group_options(group.partition("@")[0], ObjectType.CONFIG)

    def _option(self, key: str, option: Any) -> Any:
        """A file's path, as in kernel=./mine.yaml, becomes an option of its group."""
        is_path = isinstance(option, str) and "/" in option and option.endswith(".yaml")
        if not is_path or not os.path.isfile(file := os.path.expanduser(option)):  # noqa: PTH113
            return option
        resolved = self.named_by_path[option] = Path(file).resolve()
        name = f"{OUTSIDE}{zlib.crc32(bytes(resolved)):08x}"
        self.repository.outside[f"{key.lstrip('+').partition('@')[0]}/{name}"] = resolved
        return name

    def check_option(self, key: str, option: Any) -> None:
        path = f"{key.partition('@')[0]}/{self._option(key, option)}"
        # Path.exists would raise on a name that is too long.
        if self.user and os.path.exists(stray := f"{self.user / path}.yml"):
            raise BadKey(key, f"{stray} is not read. Rename it to end in .yaml.")
        if isinstance(option, str) and self.repository.has(path):
            return
        if isinstance(option, str) and (problem := self._misnamed_file(key, option)):
            raise BadKey(key, problem)
        remedy = suggest(str(option), self.options(key))
        if key == "experiment" or (key in GROUPS and _known_names(key) is None):
            remedy += f" Your own goes in DIR/{path}.yaml, with --config-dir DIR."
        raise BadKey(key, f"unknown value {option!r}. {remedy}")

    def _misnamed_file(self, key: str, option: str) -> str | None:
        """For a value that looks like a path, and is none that can be read."""
        stem, suffix = os.path.splitext(option)  # noqa: PTH122  (Path would drop a ./)
        is_path = option.startswith((".", "/", "~"))
        if not (is_path or suffix in (".yaml", ".yml", ".cl")):
            return None
        path = f"{stem}.yaml" if is_path or "/" in stem else f"./{stem}.yaml"
        if os.path.exists(os.path.expanduser(path)) and path != option:
            return f"there is no option {option}. For the file, write {key}={path}."
        if stem in self.options(key):
            return f"an option has no ending. Write {key}={stem}."
        if suffix and os.path.exists(os.path.expanduser(option)) and suffix != ".yaml":
            remedy = f"Draft one with `launchlab new {option}`" if suffix == ".cl" else "Rename it"
            return f"takes a file that ends in .yaml, and not {option}. {remedy}."
        return f"there is no file {option}. Give its path from the working folder."

    def layers(self, choices: dict[str, str]) -> list[Layer]:
        """The files that these group choices select, lowest priority first."""
        for key, option in choices.items():
            self.check_option(key.lstrip("+"), option)
        try:
            defaults = self.repository.defaults({k: self._option(k, o) for k, o in choices.items()})
        except UsageError:
            raise
        except MissingConfigException as error:
            remedy = suggest(Path(error.missing_cfg_file or "").name, error.options or [])
            raise self._bad_defaults(f"{str(error).splitlines()[0]}. {remedy}") from None
        except HYDRA_ERRORS as error:
            remedy = "To choose an option, write `- override /GROUP: OPTION` after other entries."
            raise self._bad_defaults(f"{error}\n{remedy}") from None
        layers = []
        for default in defaults:
            loaded, package = self.repository.loaded[default.path], default.package
            group, _, option = default.path.partition("/")
            option = loaded.file.stem if default.path in self.repository.outside else option
            tree = trees.nest(package, loaded.tree)
            if group in GROUPS and package in ("", group):
                tree = trees.merge({group: self._name(group, option)}, tree)
            layers.append(replace(loaded, tree=tree))
        return layers

    @staticmethod
    def _name(group: str, option: str) -> Tree:
        """An option of another name than the known ones states its own, or inherits it."""
        known = _known_names(group)
        return {"name": option} if known is None or option in known else {}

    def _bad_defaults(self, problem: str) -> UsageError:
        files = ", ".join(map(str, self.user_files())) or "the built-in configs"
        return UsageError(f"defaults (in {files}): {problem}")

    def user_files(self) -> list[Path]:
        files = {
            layer.file
            for path, layer in self.repository.loaded.items()
            if self.repository.has(path)
        }
        return sorted(file for file in files if self.user and file.is_relative_to(self.user))

    def notes(self) -> list[str]:
        """Says which of the user's files took the place of a built-in one."""
        twins = {f: self.built_in / f.relative_to(self.user or "") for f in self.user_files()}
        return [
            f"{file} is used in place of {twin}" for file, twin in twins.items() if twin.exists()
        ]
