"""The text after `key=` to its values.

Hydra's grammar would refuse or change much that is plain text to us, such as `Intel(R)`, `1.10` or
a formula. So the key's type decides whether the grammar gets to read it.
"""

import re
from typing import Any

from runner.errors import BadKey
from runner.planning import grammar
from runner.planning.cells.schema import YIELDING
from runner.planning.folders import Folders
from runner.settings.keys.fields import Field

FUNCTION = re.compile(r"(range|pow2|glob|sort|shuffle|tag|interval|int|float|str|bool)\(.*\)", re.S)
# Hydra's `sort` orders a sweep's numbers. With a name in it, it is the one that formulas have.
SORTS_DATA = re.compile(r"sort\(.*\b(?!true\b|false\b)[a-z_]\w*\b(?!\s*[(=]).*", re.S | re.I)
QUOTED = re.compile(r"""\s*(['"])((?:\\\1|(?!\1).)*)\1\s*(?=,|\Z)""", re.S)


def read_values(key: str, text: str, field: Field | None, folders: Folders) -> list[Any]:
    """`field` is None for a name that is no key."""
    if field and field.container is tuple and (lists := _read_lists(key, text, field)):
        return lists
    is_group = key == "experiment" or folders.is_group(key)
    if _is_plain_text(text, field, is_group):
        return _read_plain_text(key, text)
    if is_group:
        return grammar.parse_values(key, text, folders.options(key))
    return grammar.parse_values(key, text, field.rules.get("choices", ()) if field else ())


def _read_lists(key: str, text: str, field: Field) -> list[list[str]] | None:
    """Lists of text or of formulas, as in [a,b],[c]. None leaves it to the grammar."""
    is_text = field.kind is str
    if not is_text and "formula" not in field.rules:
        return None
    parts = _split(text)
    bracketed = [part[1:-1] for part in parts if part.startswith("[") and part.endswith("]")]
    if len(bracketed) == len(parts):
        return [_split(items) if items else [] for items in bracketed]
    if not is_text:
        return None
    if bracketed:
        raise BadKey(key, f"cannot read {text!r}. Put all of a list in one pair of brackets.")
    return None if key in YIELDING else [parts]  # a variable of that name would be swept


def _is_plain_text(text: str, field: Field | None, is_group: bool) -> bool:
    """Whether it is names, text or formulas between commas, and nothing else."""
    takes_text = field is not None and field.kind is str
    takes_several = field is not None and field.container is not None
    takes_formula = field is not None and "formula" in field.rules and not takes_several
    if not (takes_text or takes_formula or is_group):
        return False
    if FUNCTION.fullmatch(text):
        return takes_formula and SORTS_DATA.match(text) is not None
    is_mapping = text.startswith("{") and (is_group or takes_several)
    is_list = text.startswith("[") and takes_formula
    return not (is_mapping or is_list)


def _read_plain_text(key: str, text: str) -> list[Any]:
    choice = re.fullmatch(r"choice\((.*)\)", text, re.S)
    values = _split(choice[1] if choice else text)
    if key == "label" or key.startswith("env."):
        return values
    return [None if value == "null" else value for value in values]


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
        if text[place] in "([{":
            depth += 1
        elif text[place] in ")]}":
            depth -= 1
        elif text[place] == "," and depth <= 0 and text[place - 1] != "\\":
            return place
    return len(text)
