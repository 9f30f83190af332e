"""Declares config keys as the fields of frozen dataclasses, and finds them by their dotted names.

A dataclass of keys is a section. The checks, the JSON Schema, the settings columns and the tables
of docs/config.md are all made from these declarations.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar


def key(default: Any, doc: str, **rules: Any) -> Any:
    """Declares a key. One that a release adds must default to None or have the rule `added`.

    The rules are:
    - `choices`, `low`, `high`: the values that it takes
    - `formula`: it may be written as a formula
    - `may_be_list`: it takes a number, or a list of them
    - `by_name`: it is a list, which users write as a mapping from each item's name
    - `internal`: the planner sets it, not the user
    - `added`: at its default it stays out of a cell's id, so that earlier ids hold
    """
    metadata = {"doc": doc, **rules}
    if isinstance(default, type):
        return dataclasses.field(default_factory=default, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class OneOf:
    """A section with several forms. Its key `kind` says which subclass holds it."""

    kinds: ClassVar[dict[str, Any]]
    # Keys that stored settings have for this kind although it has no use for them.
    padding: ClassVar[Mapping[str, Any]] = {}


@dataclasses.dataclass(frozen=True)
class Field:
    """What is known of one key."""

    kind: Any  # a scalar type or a section: of the value, or of a container's elements
    container: type | None
    default: Any
    rules: Mapping[str, Any]

    @functools.cached_property
    def is_section(self) -> bool:
        return dataclasses.is_dataclass(self.kind)


def has_kinds(section: type) -> bool:
    return "kinds" in vars(section)


@functools.cache
def fields_of(section: type) -> dict[str, Field]:
    """A section's keys. For one with several kinds, those that any of them has."""
    if not (issubclass(section, OneOf) and has_kinds(section)):
        hints = typing.get_type_hints(section)
        return {f.name: _described(f, hints[f.name]) for f in dataclasses.fields(section)}
    fields: dict[str, Field] = {}
    for kind in section.kinds.values():
        fields |= {name: field for name, field in fields_of(kind).items() if name not in fields}
    rules = {**fields["kind"].rules, "choices": tuple(section.kinds)}
    return fields | {"kind": dataclasses.replace(fields["kind"], rules=rules)}


def _described(field: dataclasses.Field[Any], hint: Any) -> Field:
    kind, container, parts = hint, typing.get_origin(hint), typing.get_args(hint)
    if container is types.UnionType:
        present = [part for part in parts if part is not types.NoneType]
        kind, container = (present[0] if len(present) == 1 else object), None
    elif container:
        kind = parts[0]
    default = field.default_factory() if callable(field.default_factory) else field.default
    return Field(kind, container, default, field.metadata)


def walk_fields(section: type, prefix: str = "") -> Iterator[tuple[str, Field]]:
    """Every dotted key, without entering containers."""
    for name, field in fields_of(section).items():
        if field.is_section and not field.container:
            yield from walk_fields(field.kind, f"{prefix}{name}.")
        elif not field.rules.get("internal"):
            yield prefix + name, field


def field_at(section: type, dotted: str) -> Field | None:
    field = Field(section, None, None, {})
    for part in dotted.split("."):
        if field.container:
            field = dataclasses.replace(field, container=None)
        elif field.is_section and part in fields_of(field.kind):
            field = fields_of(field.kind)[part]
        else:
            return None
    return field
