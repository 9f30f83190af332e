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
from runner.planning.defaults_lists import HYDRA_ERRORS, MANDATORY, Layer, Repository
from runner.planning.hydra_keys import with_env_set_as_env
from runner.planning.primary import ROOT, Primary, find_primary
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


def _users_folder(flag: str, given: Path | None) -> Path | None:
    folder = Path(os.path.expanduser(given)).resolve() if given else None
    if folder and not os.path.isdir(folder):  # noqa: PTH112  (Path would raise on too long a name)
        raise UsageError(f"{flag} {given}: no such folder. Give its path from the working folder.")
    return None if folder == built_in_folder().resolve() else folder


class Folders:
    """The user's folders, if any, in front of the built-in one."""

    def __init__(self, config_dir: Path | None, primary: Primary | None = None) -> None:
        version.setbase("1.3")
        primary = primary or Primary()
        self.built_in = built_in_folder()
        self.config_path = _users_folder("--config-path", primary.path)
        self.config_dir = _users_folder("--config-dir", config_dir)
        self.users = list(dict.fromkeys(filter(None, (self.config_path, self.config_dir))))
        self.search_path = [*self.users, self.built_in]
        self.primary = find_primary(primary.name, self.config_path, self.users, self.built_in)
        self.repository = Repository(self.search_path, self.primary)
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
        if stray := next(filter(os.path.exists, (f"{f / path}.yml" for f in self.users)), None):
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
            remedy = (
                f"Draft one with `launchlab new {option}`"
                if suffix in (".cl", ".cu")
                else "Rename it"
            )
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
            missing = error.missing_cfg_file or ""
            remedy = suggest(Path(missing).name, error.options or [])
            if missing.endswith(".yaml") and "./" in missing:
                remedy = "In a file, write an option's name, and keep it in its group's folder."
            problem = str(error).splitlines()[0].removeprefix(f"In '{ROOT}': ")
            raise self._bad_defaults(f"{problem}. {remedy}") from None
        except HYDRA_ERRORS as error:
            remedy = "To choose an option, write `- override /GROUP: OPTION` after other entries."
            raise self._bad_defaults(f"{error}\n{remedy}") from None
        layers = []
        for default in defaults:
            loaded, package = self.repository.loaded[default.path], default.package
            group, option = loaded.group, default.path.partition("/")[2]
            option = loaded.file.stem if default.path in self.repository.outside else option
            tree = trees.nest(package, loaded.tree)
            if group in GROUPS and package in ("", group):
                tree = trees.merge({group: self._name(group, option)}, tree)
            layers.append(replace(loaded, tree=with_env_set_as_env(tree)))
        return layers

    def chosen(self, choices: dict[str, str]) -> dict[str, str | None]:
        """The option of each group, for choices that `layers` has accepted."""
        options = {key: self._option(key, option) for key, option in choices.items()}
        stems = {options[k]: Path(o).stem for k, o in choices.items() if options[k] != o}
        return {key: stems.get(o, o) for key, o in self.repository.chosen(options).items()}

    def check_mandatory(self, choices: dict[str, str], layers: list[Layer]) -> None:
        chosen = self.chosen(choices) if self.repository.has_mandatory else {}
        if group := next((group for group, option in chosen.items() if option == MANDATORY), None):
            file = next((layer.file for layer in layers[::-1] if group in layer.chooses), None)
            problem = f"needs an option. Write {group}=NAME. {suggest('', self.options(group))}"
            raise BadKey(group, problem).found_in(file)

    @staticmethod
    def _name(group: str, option: str) -> Tree:
        """An option of another name than the known ones states its own, or inherits it."""
        known = _known_names(group)
        return {"name": option} if known is None or option in known else {}

    def _bad_defaults(self, problem: str) -> UsageError:
        files = ", ".join(map(str, self.user_files())) or "the built-in configs"
        return UsageError(f"defaults (in {files}): {problem}")

    def user_files(self) -> dict[Path, Path]:
        """Those that were read, each with its place in its config folder."""
        loaded = self.repository.loaded.items()
        files = {layer.file for path, layer in loaded if self.repository.has(path)}
        outer_first = sorted(self.users)  # so that the inner of two nested folders counts
        return {
            file: file.relative_to(folder)
            for file in sorted(files)
            for folder in outer_first
            if file.is_relative_to(folder) and not self.is_built_in(file)
        }

    def notes(self) -> list[str]:
        """Says which of the user's files took the place of one in a later folder."""
        primary_files = self.primary.files.values() if self.primary else ()
        return [
            f"{file} is used in place of {twin}"
            for file, place in self.user_files().items()
            for twin in (folder / place for folder in self.search_path)
            if twin != file and twin.exists() and file not in primary_files
        ]
