"""`key=value` text to axes, through Hydra's override grammar, with a limit on ranges."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from hydra._internal.grammar.functions import Functions
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, Override
from hydra.errors import HydraException

from runner.cells.schema import GROUPS, YIELDING, find_field
from runner.errors import BadKey, UsageError, causes
from runner.keys import trees
from runner.keys.fields import Field
from runner.keys.limits import MAX_CELLS
from runner.planning.folders import Folders

WHERE = "sweep.where"
FUNCTION = re.compile(r"(range|pow2|glob|sort|shuffle|tag|interval|int|float|str|bool)\(.*\)", re.S)
# Hydra's `sort` orders a sweep's numbers. With a name in it, it is the one that formulas have.
SORTS_DATA = re.compile(r"sort\(.*\b(?!true\b|false\b)[a-z_]\w*\b(?!\s*[(=]).*", re.S | re.I)
NUMBERS = re.compile(rf"[-+.,\de\[\] ]+|{FUNCTION.pattern}")
QUOTED = re.compile(r"""\s*(['"])((?:\\\1|(?!\1).)*)\1\s*(?=,|\Z)""", re.S)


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
    def keys(self) -> set[str]:
        """Its key, and those that a value such as {count: 2} sets beneath it."""
        mappings = (value for value in self.values if isinstance(value, dict))
        return {self.key, *(key for m in mappings for key, _ in trees.leaves(m, f"{self.key}."))}


Assignment = list[tuple[Axis, Any]]


def pow2(first: int | float, last: int | float, step: int = 1) -> ChoiceSweep:
    """Every `step`-th power of two from `first` to `last`, both included."""
    powers = [2**exponent for exponent in range(64) if first <= 2**exponent <= last]
    return ChoiceSweep(list=list(powers[::step]))


def listed_range(
    start: int | float, stop: int | float | None = None, step: int | float = 1
) -> ChoiceSweep:
    """Hydra's `range`, as a list and in decimal steps.

    Hydra keeps a range's ends, which its `sort` and casts then move to other values, and its sum
    of floats can reach the end that should be left out.
    """
    ends = (0, start) if stop is None else (start, stop)
    first, end, stride = (Fraction(str(number)) for number in (*ends, step))
    if not stride or (count := math.ceil((end - first) / stride)) > MAX_CELLS:
        raise UsageError(f"the range is past the limit of {MAX_CELLS:,} cells. Try pow2().")
    if all(isinstance(number, int) for number in (*ends, step)):
        return ChoiceSweep(list=list(range(int(first), int(end), int(stride))))
    return ChoiceSweep(list=[float(first + place * stride) for place in range(count)])


@functools.cache
def _parser() -> OverridesParser:
    functions = Functions()
    for name, function in (create_functions().functions | OWN_FUNCTIONS).items():
        functions.register(name, function)
    return OverridesParser(functions)


OWN_FUNCTIONS: dict[str, Callable[..., Any]] = {"pow2": pow2, "range": listed_range}


def parse_override(text: str, folders: Folders) -> Axis:
    key, equals, value = text.partition("=")
    trees.check_depth(key)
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
    # These are one text, whatever commas it has. But `question` may be the user's variable.
    is_question = key == "question" and not adds and not NUMBERS.fullmatch(str(value))
    if key == WHERE or (is_question and isinstance(value, str)):
        quoted = QUOTED.fullmatch(value)
        values = [quoted[2] if quoted else None if value == "null" else value]
    elif isinstance(value, str):
        values = _as_variable(key, value, folders) if adds or file else []
        values = values or _parse(key, value, field, folders)
    elif isinstance(value, list) and not _is_one_list(value, field):
        values = value
    else:
        values = [value]
    if not values:
        raise BadKey(key, f"{value} holds no value. Widen it.")
    return Axis(key, values, file, adds)


def _as_variable(key: str, text: str, folders: Folders) -> Sequence[Any]:
    """A name that may be the user's own has no type yet. Empty where only the key makes sense."""
    with contextlib.suppress(BadKey):
        return _parse(key, text, None, folders) if key in YIELDING else []
    return []


def _is_one_list(value: list[Any], field: Field | None) -> bool:
    takes_list = field is not None and field.container is tuple
    return takes_list and not all(isinstance(item, list) for item in value)


def _parse(key: str, text: str, field: Field | None, folders: Folders) -> Sequence[Any]:
    is_group = key == "experiment" or folders.is_group(key)
    is_formula = field is not None and not field.container and "formula" in field.rules
    is_text = field is not None and field.kind is str
    if field and field.container is tuple and (is_text or "formula" in field.rules):
        parts = _split(text)
        lists = [part[1:-1] for part in parts if part[:1] + part[-1:] == "[]"]
        if len(lists) == len(parts):
            return [_split(items) if items else [] for items in lists]
        if is_text and lists:
            raise BadKey(key, f"cannot read {text!r}. Put all of a list in one pair of brackets.")
        if is_text:
            return [parts]
    is_sweep_function = FUNCTION.fullmatch(text) and not (is_formula and SORTS_DATA.match(text))
    if (is_text or is_formula or is_group) and not is_sweep_function:
        is_structure = text.startswith("{") and (is_group or bool(field and field.container))
        if not (is_structure or (is_formula and text.startswith("["))):
            choice = re.fullmatch(r"choice\((.*)\)", text, re.S)
            values: list[Any] = _split(choice[1] if choice else text)
            is_verbatim = key == "label" or key.startswith("env.")
            return [None if value == "null" and not is_verbatim else value for value in values]
    try:
        override = _parser().parse_override(f"key={text}")
    except (HydraException, ArithmeticError, RecursionError) as error:
        for cause in causes(error):
            if isinstance(cause, UsageError):
                raise BadKey(key, str(cause)) from None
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
    def values_of(value: Any) -> Iterator[Any]:
        if isinstance(value, Glob):
            yield from value.filter(options)
        elif isinstance(value, ChoiceSweep):
            for item in value.list:
                yield from values_of(item)
        elif isinstance(value, IntervalSweep):
            raise BadKey(key, "interval() has no steps to sweep. Use range().")
        else:
            yield Override._convert_value(value)

    return list(values_of(override.value()))
