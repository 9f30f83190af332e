"""`key=value`, from the command line or from a file, to an axis of the sweep."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import BadKey, UsageError
from runner.planning.cells.schema import GROUPS, YIELDING, find_field
from runner.planning.folders import Folders
from runner.planning.hydra_keys import ENV_SET
from runner.planning.values import FUNCTION, QUOTED, read_values
from runner.settings.keys import trees

WHERE = "sweep.where"
NUMBERS = re.compile(rf"[-+.,\de\[\] ]+|{FUNCTION.pattern}")


@dataclass(frozen=True)
class Axis:
    """A key, and the values that a sweep gives it. There may be just one."""

    key: str
    values: Sequence[Any]
    file: Path | None = None  # None stands for the command line
    adds: bool = False  # whether it was written with +, and so may be a new define or argument

    @property
    def section(self) -> str:
        """The top-level key."""
        return self.key.partition(".")[0]

    @property
    def choice_key(self) -> str:
        """As Hydra is told of it, where it picks a group's option."""
        return f"+{self.key}" if self.adds and self.key not in GROUPS else self.key

    @property
    def keys(self) -> set[str]:
        """Its key, and those that a value such as {count: 2} sets beneath it."""
        mappings = (value for value in self.values if isinstance(value, dict))
        return {self.key, *(key for m in mappings for key, _ in trees.leaves(m, f"{self.key}."))}


Assignment = list[tuple[Axis, Any]]


def first_choices(experiment: str | None, axes: list[Axis], folders: Folders) -> dict[str, str]:
    """The options that the first cell of these axes has."""
    choices = {"experiment": experiment} if experiment else {}
    for axis in axes:
        if folders.is_group(axis.key) and isinstance(axis.values[0], str):
            choices[axis.choice_key] = axis.values[0]
    return choices


def parse_override(text: str, folders: Folders) -> Axis:
    key, equals, value = text.partition("=")
    trees.check_depth(key)
    if key.startswith("~"):
        return Axis(_usual_name(key[1:]), [None], adds=True)
    if not equals or not key.strip("+"):
        raise UsageError(f"{text!r} is not KEY=VALUE. Put no space around = or after a comma.")
    return make_axis(key, value, None, folders)


def make_axis(key: str, value: Any, file: Path | None, folders: Folders) -> Axis:
    """`value` is override text, or what a YAML file has for it."""
    adds, key = key.startswith("+"), _usual_name(key.lstrip("+"))
    if key.removesuffix(".name") in GROUPS:
        key = key.removesuffix(".name")
    if _is_one_text(key, value, adds):
        values = [_unquoted(value)]
    elif isinstance(value, str):
        may_be_variable = key in YIELDING and (adds or file is not None)
        values = _values_in_text(key, value, may_be_variable, folders)
    elif isinstance(value, list) and not _is_one_list(key, value):
        values = value
    else:
        values = [value]
    if not values:
        raise BadKey(key, f"{value} holds no value. Widen it.")
    return Axis(key, values, file, adds)


def _usual_name(key: str) -> str:
    return f"env{key.removeprefix(ENV_SET)}" if trees.within(key, ENV_SET) else key


def _is_one_text(key: str, value: Any, adds: bool) -> bool:
    """Whatever commas it has. With a + or with numbers, `question` is the user's variable."""
    if key == "question":
        return isinstance(value, str) and not adds and not NUMBERS.fullmatch(value)
    return key == WHERE


def _unquoted(text: str) -> Any:
    if quoted := QUOTED.fullmatch(text):
        return quoted[2]
    return None if text == "null" else text


def _values_in_text(key: str, text: str, may_be_variable: bool, folders: Folders) -> list[Any]:
    if may_be_variable:  # which has no type, so the key's type is only the second try
        with contextlib.suppress(BadKey):
            if values := read_values(key, text, None, folders):
                return values
    return read_values(key, text, find_field(key), folders)


def _is_one_list(key: str, items: list[Any]) -> bool:
    field = find_field(key)
    takes_list = field is not None and field.container is tuple
    return takes_list and not all(isinstance(item, list) for item in items)
