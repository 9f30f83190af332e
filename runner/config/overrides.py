"""`key=value` text to axes, through Hydra's override grammar, without expanding any range."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, RangeSweep
from hydra.errors import HydraException

from runner.config.folders import GROUPS, Folders
from runner.config.schema import MAX_CELLS
from runner.config.typed import Field, find_field
from runner.errors import BadKey, UsageError

FUNCTION = re.compile(r"(range|pow2|glob|sort|shuffle|tag|interval|int|float|str|bool)\(.*\)", re.S)
QUOTED = re.compile(r"""\s*(['"])((?:\\\1|(?!\1).)*)\1\s*(?=,|\Z)""", re.S)


@dataclass(frozen=True)
class Axis:
    key: str
    values: Sequence[Any]
    file: Path | None = None  # None stands for the command line
    adds: bool = False


Assignment = list[tuple[Axis, Any]]


def pow2(first: int, last: int, step: int = 1) -> ChoiceSweep:
    """Every `step`-th power of two from `first` to `last`, both included."""
    powers = [2**exponent for exponent in range(64) if first <= 2**exponent <= last]
    return ChoiceSweep(list=list(powers[::step]))


@functools.cache
def _parser() -> OverridesParser:
    functions = create_functions()
    functions.register(name="pow2", func=pow2)
    return OverridesParser(functions)


def parse_override(text: str, folders: Folders) -> Axis:
    key, equals, value = text.partition("=")
    if key.startswith("~"):
        return Axis(key[1:], [None], adds=True)
    if not equals or not key.strip("+"):
        raise UsageError(f"{text!r} is not KEY=VALUE. Put no space around = or after a comma.")
    return make_axis(key, value, None, folders)


def make_axis(key: str, value: Any, file: Path | None, folders: Folders) -> Axis:
    """`value` is override text, or what a YAML file has for it."""
    adds, key = key.startswith("+"), key.lstrip("+")
    key = key.removesuffix(".name") if key.removesuffix(".name") in GROUPS else key
    field = find_field(key)
    values: Sequence[Any]
    if isinstance(value, str):
        values = _parse(key, value, field, folders)
    elif isinstance(value, list) and not _is_one_list(value, field):
        values = value
    else:
        values = [value]
    if not values:
        raise BadKey(key, f"{value} holds no value. Widen it.")
    return Axis(key, values, file, adds)


def _is_one_list(value: list[Any], field: Field | None) -> bool:
    takes_list = field is not None and field.container is tuple
    return takes_list and not all(isinstance(item, list) for item in value)


def _parse(key: str, text: str, field: Field | None, folders: Folders) -> Sequence[Any]:
    is_group = key == "experiment" or folders.is_group(key)
    is_formula = field is not None and not field.container and "formula" in field.rules
    is_text = field is not None and field.kind is str
    if field and is_text and field.container is tuple:
        parts = _split(text)
        lists = [part[1:-1] for part in parts if part[:1] + part[-1:] == "[]"]
        return [_split(items) if items else [] for items in lists] if lists else [parts]
    if (is_text or is_formula or is_group) and not FUNCTION.fullmatch(text):
        is_structure = text.startswith("{") and (is_group or bool(field and field.container))
        if not (is_structure or (is_formula and text.startswith("["))):
            choice = re.fullmatch(r"choice\((.*)\)", text, re.S)
            values: list[Any] = _split(choice[1] if choice else text)
            as_typed = key == "label" or key.startswith("env.")
            return [None if value == "null" and not as_typed else value for value in values]
    try:
        override = _parser().parse_override(f"key={text}")
    except (HydraException, ArithmeticError, RecursionError) as error:
        detail = str(error).splitlines()[0] if str(error) else "unexpected character"
        raise BadKey(
            key, f"cannot read {text!r} ({detail}). Write 8, or 1,8,64, range(1,9) or pow2(1,64)."
        ) from None
    options = folders.options(key) if is_group else field.rules.get("choices", ()) if field else ()
    return _expand(key, override, list(options))


def _split(text: str) -> list[str]:
    """At the commas outside quotes and brackets."""
    values, start = [], 0
    while start <= len(text):
        if quoted := QUOTED.match(text, start):
            values.append(quoted[2].replace("\\" + quoted[1], quoted[1]))
            end = quoted.end()
        else:
            end = _next_comma(text, start)
            values.append(text[start:end].strip().replace("\\,", ","))
        start = end + 1
    return values


def _next_comma(text: str, start: int) -> int:
    depth = 0
    for place in range(start, len(text)):
        depth += (text[place] in "([{") - (text[place] in ")]}")
        if text[place] == "," and depth <= 0 and text[place - 1] != "\\":
            return place
    return len(text)


def _expand(key: str, override: Override, options: list[str]) -> Sequence[Any]:
    value: Any = override.value()
    if isinstance(value, Glob):
        return value.filter(options)
    if isinstance(value, ChoiceSweep):
        parts = (item.list if isinstance(item, ChoiceSweep) else [item] for item in value.list)
        return [Override._convert_value(item) for part in parts for item in part]
    if isinstance(value, RangeSweep):
        assert value.start is not None and value.stop is not None
        count = (value.stop - value.start) / value.step if value.step else math.inf
        if not count <= MAX_CELLS:
            raise BadKey(key, f"the range is past the limit of {MAX_CELLS:,} cells. Try pow2().")
        numbers = value.range()
        return numbers if isinstance(numbers, range) else list(numbers)
    if override.is_interval_sweep():
        raise BadKey(key, "interval() has no steps to sweep. Use range().")
    return [value]
