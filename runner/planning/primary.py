"""A primary config of the user's, and how it is joined to the built-in one.

In Hydra, --config-name replaces the application's config. Here a cell needs an option of each
group, so the built-in config stays beneath the user's, less the groups that the user's lists.
"""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from runner.errors import UsageError, suggest
from runner.planning.hydra_keys import check_no_search_path
from runner.planning.yaml_files import read_yaml

CONFIG = "config"
ROOT = "launchlab-root"  # the built-in config, whose name the user's may have taken


@dataclass(frozen=True)
class Primary:
    """What --config-path and --config-name say."""

    path: Path | None = None
    name: str | None = None


@dataclass(frozen=True)
class GroupEntry:
    """An entry of a defaults list that picks an option, such as `override /sync: poll`."""

    group: str  # from the config folder's top
    option: Any
    is_override: bool


def group_entry(entry: Any, config_path: str) -> GroupEntry | None:
    """None for `_self_`, a file's name, or what Hydra will refuse."""
    if not isinstance(entry, dict) or len(entry) != 1:
        return None
    ((key, option),) = entry.items()
    *keywords, group = key.split() or [""]
    # Whoever leaves out the slash before hydra/ still means Hydra's groups.
    start = "" if group.startswith("hydra/") else config_path
    return GroupEntry(_from_top(group, start), option, "override" in keywords)


def _from_top(name: str, config_path: str) -> str:
    return str(PurePosixPath(config_path).parent / name).lstrip("/").removesuffix(".yaml")


class PrimaryConfig:
    """The file, and those that its defaults list includes by name."""

    def __init__(self, name: str, user_folders: list[Path], built_in: Path) -> None:
        self.name = name
        self.files: dict[str, Path] = {}
        self.built_in_file = built_in / f"{CONFIG}.yaml"
        self._user_folders = user_folders
        self._names_built_in = False
        self._built_in_defaults = read_yaml(self.built_in_file)[0]["defaults"]
        self._entries = list(self._group_entries(name))
        self._listed = {e.group: e.option for e in self._entries if not e.is_override}

    @property
    def experiment(self) -> Any:
        """The one that runs if the command names none."""
        options = [entry.option for entry in self._entries if entry.group == "experiment"]
        return options[-1] if options else None

    def is_at_top(self, config_path: str) -> bool:
        """Whether the keys of this file are top-level keys, with or without a header."""
        return config_path == self.name or (config_path in self.files and "/" not in config_path)

    def adapted(self, config_path: str, defaults: list[Any]) -> list[Any]:
        """A file's defaults list, as Hydra is to see it."""
        if config_path == ROOT:
            return self._root_defaults()
        if config_path in self.files:
            return list(self._without_built_in(config_path, defaults))
        if config_path.startswith("protocol/"):
            return [e for e in defaults if not self._is_settled(group_entry(e, config_path))]
        return defaults

    def _group_entries(self, config_path: str) -> Iterator[GroupEntry]:
        file = self._users_file(config_path)
        if file is None or config_path in self.files:
            return
        self.files[config_path] = file
        tree = read_yaml(file)[0]
        check_no_search_path(tree, file)
        defaults = tree.get("defaults")
        for entry in defaults if isinstance(defaults, list) else []:
            if picked := group_entry(entry, config_path):
                yield picked
            elif self._is_built_in_config(entry, config_path):
                self._names_built_in = True
            elif isinstance(entry, str):
                yield from self._group_entries(_from_top(entry, config_path))

    def _users_file(self, config_path: str) -> Path | None:
        files = (folder / f"{config_path}.yaml" for folder in self._user_folders)
        return next(filter(os.path.isfile, files), None)  # Path would raise on too long a name

    def _is_built_in_config(self, entry: Any, config_path: str) -> bool:
        is_config = isinstance(entry, str) and _from_top(entry, config_path) == CONFIG
        return is_config and (config_path == CONFIG or not self._users_file(CONFIG))

    def _root_defaults(self) -> list[Any]:
        unlisted = [
            {group: option} for group, option in self._starts().items() if group not in self._listed
        ]
        if self._names_built_in or "experiment" in self._listed:
            return [*unlisted, self.name]
        *groups, experiment = unlisted
        return [*groups, self.name, experiment]  # last, where Hydra's +experiment= puts it

    def _starts(self) -> dict[str, Any]:
        """The option that each group starts from. The built-in list ends with the experiment."""
        entries = (group_entry(entry, CONFIG) for entry in self._built_in_defaults)
        return {entry.group: entry.option for entry in entries if entry}

    def _without_built_in(self, config_path: str, defaults: list[Any]) -> Iterator[Any]:
        """The experiment only keeps its place, since the command picks it."""
        for entry in defaults:
            picked = group_entry(entry, config_path)
            if picked and picked.group == "experiment":
                yield from [] if picked.is_override else [{"/experiment": None}]
            elif not self._is_built_in_config(entry, config_path):
                yield entry

    def _is_settled(self, wish: GroupEntry | None) -> bool:
        """Whether the user's list has picked what a protocol would, such as the kernel."""
        if wish is None or not wish.is_override or wish.group not in self._listed:
            return False
        order = list(self._listed)
        is_above_protocol = "protocol" in order[order.index(wish.group) :]
        is_as_built_in = self._listed[wish.group] == self._starts().get(wish.group)
        return not (is_above_protocol and is_as_built_in)


def find_primary(
    name: str | None, config_path: Path | None, user_folders: list[Path], built_in: Path
) -> PrimaryConfig | None:
    """None where the built-in config is the primary one."""
    if name is None and config_path is None:
        _check_no_config(user_folders, built_in)
        return None
    stem = os.path.normpath((name or CONFIG).removesuffix(".yaml"))
    if not stem.startswith(("/", "../")):
        primary = PrimaryConfig(stem, user_folders, built_in)
        if primary.files:
            return primary
    if stem == CONFIG and config_path is None:
        return None
    flag = f"--config-name {name}" if name else f"--config-path {config_path}"
    raise UsageError(f"{flag}: {_why_missing(stem, user_folders)}")


def _check_no_config(user_folders: list[Path], built_in: Path) -> None:
    if file := next(filter(Path.exists, (f / f"{CONFIG}.yaml" for f in user_folders)), None):
        raise UsageError(
            f"{file} has the name of {built_in / file.name}, which --config-dir alone does not "
            f"replace. To make it the primary config, add --config-name {CONFIG}."
        )


def _why_missing(stem: str, user_folders: list[Path]) -> str:
    misnamed = (f"{folder / stem.removesuffix('.yml')}.yml" for folder in user_folders)
    if stray := next(filter(os.path.isfile, misnamed), None):
        return f"{stray} is not read. Rename it to end in .yaml."
    if os.path.isfile(file := Path(f"{stem}.yaml")):  # noqa: PTH113
        flags = shlex.join(["--config-path", str(file.parent), "--config-name", file.stem])
        return f"the name is looked up in the config folders. For {file}, write {flags}."
    if not user_folders:
        return f"there is no {file}. Give its folder with --config-path."
    problem = f"there is no {file} in {' or '.join(map(str, user_folders))}."
    if names := primary_names(user_folders):
        return f"{problem} Name the primary config with --config-name. {suggest(stem, names)}"
    return f"{problem} For a folder without a primary config, give only --config-dir."


def primary_names(user_folders: list[Path]) -> list[str]:
    return [file.stem for folder in user_folders for file in folder.glob("*.yaml")]
