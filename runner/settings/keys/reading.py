"""Plain trees to the schema's frozen dataclasses, and back.

Scalars arrive as text and take their type from the schema. So `1e3` and `off` mean what their
author meant, and a label `1.10` stays `1.10`.
"""

import dataclasses
import difflib
import typing
from typing import Any, TypeVar

from runner.errors import BadKey, suggest
from runner.settings.keys.fields import Field, OneOf, fields_of, has_kinds, walk_fields
from runner.settings.keys.numerals import COMMA_HINT, LEADING_ZERO, to_number

T = TypeVar("T")

BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


def read(section: type[T], tree: Any, prefix: str = "") -> T:
    if not isinstance(tree, dict):
        raise BadKey(prefix[:-1], f"{tree!r} stands where `key: value` pairs belong.")
    form: Any = section
    if has_kinds(form):
        kind = fields_of(form)["kind"]
        form = form.kinds[read_value(kind, tree.get("kind", kind.default), f"{prefix}kind")]
        tree = {name: value for name, value in tree.items() if name not in form.padding}
    fields = fields_of(form)
    values = {}
    for name, value in tree.items():
        if name not in fields:
            raise unknown_key(section, prefix, name)
        if value is not None:
            values[name] = read_value(fields[name], value, prefix + name)
    for name, field in fields.items():
        if field.default is dataclasses.MISSING and name not in values:
            raise BadKey(prefix + name, f"is missing. Add it: {field.rules['doc']}.")
    return typing.cast(T, form(**values))


def unknown_key(section: type, prefix: str, name: str) -> BadKey:
    fields = fields_of(section)
    known = [other for other, field in fields.items() if not field.rules.get("internal")]
    if not prefix:
        nested = [key for key, _ in walk_fields(section)]
        known = [key for key in nested if key.endswith(f".{name}")] or known + nested
        if len(known) == 1:
            return BadKey(name, f"unknown key. Did you mean {known[0]}?")
        if not difflib.get_close_matches(name.lower(), known):
            return BadKey(name, "unknown key. See --help for the keys, or start a comment with #.")
    return BadKey(prefix + name, f"unknown key. {suggest(name, known)}")


def read_value(field: Field, value: Any, key: str) -> Any:
    if field.container is dict:
        if not isinstance(value, dict):
            raise BadKey(key, f"{value!r} stands where `NAME: value` pairs belong.")
        for name, item in value.items():
            if item is None:
                raise BadKey(f"{key}.{name}", "has no value. Write 1, or '' for an empty one.")
        return {name: _read_element(field, item, f"{key}.{name}") for name, item in value.items()}
    if field.container is tuple or (isinstance(value, list) and field.rules.get("may_be_list")):
        items = value if isinstance(value, list) else [value]
        places = (_place(item, index) for index, item in enumerate(items))
        return tuple(
            _read_element(field, item, f"{key}.{place}")
            for place, item in zip(places, items, strict=True)
        )
    return _read_element(field, value, key)


def _place(item: Any, index: int) -> str:
    return str(item.get("name", index) if isinstance(item, dict) else index)


def _read_element(field: Field, value: Any, key: str) -> Any:
    if field.is_section:
        return read(field.kind, value, key + ".")
    if value is None or isinstance(value, dict | list):
        remedy = "To sweep it, write a,b on the command line or list it under sweep.cases."
        raise BadKey(key, f"takes one value, not {value!r}. {remedy}")
    if field.kind is bool:
        if str(value).lower() not in BOOLEANS:
            raise BadKey(key, f"{value!r} is neither true nor false. Write one of those.")
        return BOOLEANS[str(value).lower()]
    if field.kind is not str:
        return _read_number(field, value, key)
    text = str(value)
    choices = field.rules.get("choices")
    if choices and text not in choices:
        raise BadKey(key, f"unknown value {text!r}. {suggest(text, choices)}")
    if "\0" in text or any("\ud800" <= letter <= "\udfff" for letter in text):
        raise BadKey(key, "holds bytes that are not text. Type it again, in UTF-8.")
    return text


def _read_number(field: Field, value: Any, key: str) -> int | float:
    number = to_number(value)
    if number is None:
        remedy = "Write digits with no unit or comma, as in 8, 0.5 or 1e3."
        raise BadKey(key, f"{value!r} is not a number. {remedy}")
    low, high = field.rules.get("low", -1e308), field.rules.get("high", 1e308)
    if number < low:
        remedy = COMMA_HINT if LEADING_ZERO.fullmatch(str(value)) else f"Use {low} or more"
        raise BadKey(key, f"{value} is too small. {remedy}.")
    if number > high:
        raise BadKey(key, f"{value} is past the limit. Use {high:,} or less.")
    if field.kind is int and number != int(number):
        raise BadKey(key, f"{value} is not a whole number. Use {int(number)} or {int(number) + 1}.")
    return field.kind(number) if field.kind in (int, float) else number


def to_plain(value: Any) -> Any:
    """The inverse of `read`. What is unset or empty is left out."""
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    items = value if isinstance(value, dict) else vars(value)
    if isinstance(value, OneOf):
        items = {**items, **value.padding}
    return {name: to_plain(item) for name, item in items.items() if item not in (None, (), {})}
