"""Tab completion. Hydra's scripts install it, and ask here what a word could become."""

import contextlib
import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from runner.cli import hydra_app
from runner.cli.arguments import COMMANDS, FLAGS
from runner.errors import UsageError
from runner.planning.cells.schema import FIELDS, GROUPS, find_field
from runner.planning.folders import Folders
from runner.planning.hydra_keys import MODE, MULTIRUN, RUN_DIR, SINGLE_RUN, SWEEP_DIR
from runner.planning.primary import Primary, primary_names
from runner.settings.keys import trees

SEPARATORS = {"bash": " ", "zsh": " ", "fish": "\n"}
ACTIONS = ("install", "uninstall", "query")
DIR_FLAGS, PATH_FLAGS = ("--config-dir", "-cd"), ("--config-path", "-cp")
NAME_FLAGS = ("--config-name", "-cn")


def main(words: list[str]) -> int:
    action, _, shell = words[0].partition("=") if len(words) == 1 else ("", "", "")
    if action not in ACTIONS or shell not in SEPARATORS:
        raise UsageError(
            "--shell-completion takes install=SHELL or uninstall=SHELL, for bash, zsh or fish, as "
            'in: eval "$(launchlab -sc install=bash)"'
        )
    if action == "query":
        line = os.environ.get("COMP_LINE", "")
        point = os.environ.get("COMP_POINT", "")
        print(SEPARATORS[shell].join(complete(line[: int(point)] if point.isdecimal() else line)))
    else:
        hydra_app.run_flags("--shell-completion", *words)
    return 0


def complete(line: str) -> list[str]:
    """What the last word of a command line could become. For none, the shell offers files."""
    try:
        _, *earlier, word = [*shlex.split(line), *([""] if line.endswith(" ") else [])]
        if set(earlier[-1:]) & {*DIR_FLAGS, *PATH_FLAGS} or set(earlier[:1]) & set(COMMANDS):
            return []
        candidates = list(_candidates(word, earlier))
    except ValueError:  # an open quote, or a config folder that is not there
        return []
    return sorted({candidate for candidate in candidates if candidate.startswith(word)})


def _candidates(word: str, earlier: list[str]) -> Iterator[str]:
    key, equals, values = word.partition("=")
    if word.startswith("-"):
        yield from FLAGS
    elif earlier and earlier[-1] in NAME_FLAGS:
        given = (_folder_after(flags, earlier) for flags in (PATH_FLAGS, DIR_FLAGS))
        yield from primary_names([folder for folder in given if folder])
    elif not equals:
        yield from () if earlier else COMMANDS
        signs = word.removesuffix(word.lstrip("+~"))
        keys = "experiment", *FIELDS, MODE, RUN_DIR, SWEEP_DIR, *_keys_in_files(earlier)
        yield from (f"{signs}{name.removesuffix('.name')}=" for name in keys)
    else:
        start = word.removesuffix(values.rpartition(",")[2])  # a sweep's earlier values stay
        yield from (start + value for value in _values(key.lstrip("+"), _folders(earlier)))


def _keys_in_files(words: list[str]) -> Iterator[str]:
    """Such as the arguments and defines of the kernel that the line has picked."""
    folders = _folders(words)
    pairs = (word.partition("=") for word in words)
    choices = {key: option for key, _, option in pairs if key in ("experiment", *GROUPS)}
    with contextlib.suppress(UsageError):  # such as for a sweep of options
        for layer in folders.layers(choices):
            yield from (key for key, _ in trees.leaves(layer.tree) if find_field(key))


def _after(flags: tuple[str, str], words: list[str]) -> str | None:
    words = [part for word in words for part in word.split("=", word.startswith("-"))]
    return next((value for flag, value in itertools.pairwise(words) if flag in flags), None)


def _folder_after(flags: tuple[str, str], words: list[str]) -> Path | None:
    folder = _after(flags, words)
    return Path(os.path.expanduser(folder)) if folder else None


def _folders(words: list[str]) -> Folders:
    primary = Primary(_folder_after(PATH_FLAGS, words), _after(NAME_FLAGS, words))
    return Folders(_folder_after(DIR_FLAGS, words), primary)


def _values(key: str, folders: Folders) -> list[str]:
    field = FIELDS.get(key)
    if key == MODE:
        return [MULTIRUN, SINGLE_RUN]
    if key == "experiment" or folders.is_group(key):
        return folders.options(key)
    if field and field.kind is bool:
        return ["false", "true"]
    return list(field.rules.get("choices", ())) if field else []
