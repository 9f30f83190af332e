"""From a summary's columns and values back to the words that a command takes."""

import functools
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from runner.planning.cells.schema import GROUPS, find_field
from runner.runs.store.settings import built_in_keys

BARE = re.compile(r"[\w.+/:-]+")  # text that Hydra's grammar takes without quotes
SIZES = re.compile(r"-?\d+(x-?\d+)*")  # a list of whole numbers, as a column has it
# What the planner would split, trim or evaluate in a key that takes text.
SPECIAL = re.compile(r""",|^[\s'"{\[]|\s$|^\w+\(.*\)$""")


class Setting(str):
    """A column's name that also knows its key, since `a_b_c` does not say where the dots were."""

    key: str
    written: str  # as a command has it, with a + where the key may be new
    may_be_null: bool = False  # whether a cell lacks it because it was told to
    typed: Mapping[str, str] = {}  # as the command had them, where the column does not show that


def _setting(column: str, key: str) -> Setting:
    setting = Setting(column)
    setting.key = key
    setting.written = key.removesuffix(".name") if key.removesuffix(".name") in GROUPS else key
    return setting


@functools.cache
def _built_in() -> dict[str, Setting]:
    return {field.name: _setting(field.name, key) for key, field in built_in_keys().items()}


def setting_of(column: str) -> Setting:
    if isinstance(column, Setting):
        return column
    return _built_in().get(column) or _setting(column, column)


def settings_in(fields: Iterable[pa.Field], command: Iterable[str]) -> list[Setting]:
    """The settings among a table's columns, spelt for the run that `command` started."""
    given = dict(word.partition("=")[::2] for word in command)
    return [_spelt(field, given) for field in fields if field.metadata[b"role"] == b"setting"]


def _spelt(field: pa.Field, given: Mapping[str, str]) -> Setting:
    swept = re.fullmatch(r"The setting `(.*)`", field.metadata[b"description"].decode())
    setting = _setting(field.name, swept[1] if swept else setting_of(field.name).key)
    key = setting.written
    values = given.get(key, given.get(f"+{key}", "")).split(",")
    setting.may_be_null = "null" in values and not key.startswith("env.")
    if key in (*GROUPS, "experiment"):
        setting.typed = {Path(path).stem: path for path in values if path.endswith(".yaml")}
    else:
        setting.typed = {text: text for text in values if SIZES.fullmatch(text) and "x" in text}
    # A + does no harm, and only the command can show that a kernel had a define already.
    is_open = key.startswith(("env.", "kernel.defines.")) or find_field(key) is None
    if swept and (key.startswith("env.") or f"+{key}" in given or (is_open and key not in given)):
        setting.written = f"+{key}"
    return setting


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'


def _in_grammar(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_in_grammar, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_in_grammar(item)}" for name, item in value.items()) + "}"
    if isinstance(value, str) and not BARE.fullmatch(value):
        return _quoted(value)
    return "null" if value is None else shown(value)


def _structure(text: str, is_list: bool) -> Any:
    """A column has whole numbers as 8x8, and other lists and mappings as JSON."""
    if SIZES.fullmatch(text) and (is_list or "x" in text):
        return [int(size) for size in text.split("x")]
    if is_list and not text:
        return None
    try:
        return json.loads(text) if text.startswith(("[", "{")) else text
    except ValueError:
        return text


@functools.lru_cache(maxsize=4096)
def _text_for(key: str, text: str) -> str:
    field = find_field(key)
    if field is None or field.container or field.is_section or field.kind is not str:
        value = _structure(text, is_list=bool(field and field.container))
        if field is None or not isinstance(value, str):
            return _in_grammar(value)
    return _quoted(text) if SPECIAL.search(text) else text


def value_text(column: str, value: Any) -> str:
    """As it stands after the = of an override, before a shell's quoting."""
    setting = setting_of(column)
    if not isinstance(value, str):
        return "null" if value is None else shown(value)
    return shown(setting.typed.get(value) or _text_for(setting.key, value))


def override(column: str, value: Any) -> str:
    """One word for a shell."""
    return f"{setting_of(column).written}={shlex.quote(value_text(column, value))}"
