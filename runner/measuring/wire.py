"""Dataclasses to JSON lines and back, by their type hints.

A key that a class does not have is passed over, and an absent one takes its default. So a field can
be added with no migration. A class that has a `kind` is told apart by it within a union.
"""

import base64
import dataclasses
import functools
import json
import types
import typing
import zlib
from enum import EnumType
from typing import Any, NewType, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Packed = NewType("Packed", str)  # an array of integers, compressed


def pack(values: NDArray[Any]) -> Packed:
    data = np.ascontiguousarray(values, "<i8").tobytes()
    return Packed(base64.b64encode(zlib.compress(data, 1)).decode())


def unpack(text: Packed) -> NDArray[np.int64]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")


def to_line(record: object) -> bytes:
    return json.dumps(encode(record), separators=(",", ":")).encode() + b"\n"


def encode(value: Any) -> Any:
    """What `json` can write."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [encode(item) for item in value]
    kind = {"kind": value.kind} if hasattr(value, "kind") else {}
    return kind | {name: encode(getattr(value, name)) for name in _hints(value.__class__)}


@functools.cache
def _hints(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


@functools.cache
def _taken_apart(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(hint), typing.get_args(hint)


def decode(kind: type[T], value: Any) -> T:
    """Raises TypeError, ValueError or KeyError for a value that is not of that kind."""
    return typing.cast(T, decode_as(kind, value))


def decode_as(hint: Any, value: Any) -> Any:
    """As `decode`, for any type hint."""
    if hint is Any or hint is type(value):
        return value
    origin, parts = _taken_apart(hint)
    if origin in (types.UnionType, typing.Union):
        return _one_of(parts, value)
    if origin is dict:  # JSON's keys are text
        items = _checked(value, dict).items()
        return {parts[0](key): decode_as(parts[1], item) for key, item in items}
    if origin is tuple:
        return tuple(decode_as(*pair) for pair in zip(parts, _checked(value, list), strict=True))
    if origin in (list, set, frozenset):
        return origin(decode_as(parts[0], item) for item in _checked(value, list))
    if dataclasses.is_dataclass(hint):
        return _record(hint, _checked(value, dict))
    if isinstance(hint, EnumType):
        return hint(value)
    if hint is bytes:
        return base64.b64decode(_checked(value, str))
    return _checked(value, int | float if hint is float else str if hint is Packed else hint)


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{str(value)[:40]!r} is of the wrong type")
    return value


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    present = [choice for choice in choices if choice is not types.NoneType]
    if value is None and len(present) < len(choices):
        return None
    if bytes in present:  # which travel as text
        present = [choice for choice in present if (choice is bytes) == isinstance(value, str)]
    if len(present) == 1:
        return decode_as(present[0], value)
    return decode_as({choice.kind: choice for choice in present}[value["kind"]], value)


def _record(record: Any, given: dict[str, Any]) -> Any:
    for field in dataclasses.fields(record):
        if (
            field.name not in given
            and field.default is field.default_factory is dataclasses.MISSING
        ):
            raise KeyError(field.name)
    hints = _hints(record).items()
    return record(**{name: decode_as(hint, given[name]) for name, hint in hints if name in given})
