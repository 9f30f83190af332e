"""A pointer to global memory."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from runner.errors import BadKey
from runner.settings import formulas
from runner.settings.arguments.base import Argument, ByReference, Passing, Scope
from runner.settings.arguments.data_types import Member, Part
from runner.settings.arguments.numeric import ArrayArgument
from runner.settings.formulas.c_types import TYPES
from runner.settings.inputs import data_files
from runner.settings.inputs.files import STORED_NAME
from runner.settings.keys.fields import fields_of, key
from runner.settings.keys.reading import read_value
from runner.settings.keys.trees import Tree

HALF_RTOL = 2e-3  # two of a half's last places


@dataclass(frozen=True)
class BufferArgument(ArrayArgument):
    """Global memory: what it starts with, and what a launch should leave in it."""

    access: str = key(
        "read_write",
        "Whether the kernel reads it, writes it or both",
        choices=("read", "write", "read_write"),
    )
    init: str | None = key(None, "A formula, list or data file; zeros by default", formula=True)
    expect: str | None = key(None, "The contents after a launch, in the same forms", formula=True)
    rtol: float = key(1e-5, "Relative tolerance; 0.002 for `half`", low=0, formula=True)
    atol: float = key(0.0, "Absolute tolerance", low=0, formula=True)
    period: float | None = key(None, "Compare modulo this, as for angles", low=1e-9, formula=True)
    spot_checks: int | None = key(None, "Check only this many, evenly spread elements", low=1)

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        tree = super().resolve(given, where, scope)
        data = _Data(tree, where, scope)
        return data.resolved(tree, where, ()) | ({"length": data.length} if data.length else {})

    def init_of(self, part: Part) -> str | None:
        return (part.member or self).init

    def expect_of(self, part: Part) -> str | None:
        return (part.member or self).expect

    def expecting(self, expects: Mapping[str, str | None]) -> Self:
        """With these in the place of its own, for those of its parts that they name."""
        return _expecting(self, self.name, expects)

    def tolerances(self, part: Part) -> tuple[float, float]:
        """Relative and absolute."""
        rtol, atol = (part.member or self).rtol, (part.member or self).atol
        return self.rtol if rtol is None else rtol, self.atol if atol is None else atol

    def formulas(self) -> Mapping[str, str]:
        expects = {f"{self.key_of(part, '')}.expect": self.expect_of(part) for part in self.parts}
        return {k: text for k, text in expects.items() if text and not STORED_NAME.fullmatch(text)}

    def check(self, where: str) -> None:
        super().check(where)
        for part in self.parts:
            if self.expect_of(part) and self.access == "read":
                problem = "is set on a buffer that is only read. Change its access."
                raise BadKey(f"{self.key_of(part, where)}.expect", problem)

    def passing(self) -> Passing:
        return ByReference()


Described = TypeVar("Described", bound=BufferArgument | Member)


def _expecting(described: Described, name: str, expects: Mapping[str, str | None]) -> Described:
    fields = tuple(_expecting(m, f"{name}.{m.name}", expects) for m in described.fields)
    return replace(described, fields=fields, expect=expects.get(name, described.expect))


def all_expecting(
    arguments: Iterable[Argument], expects: Mapping[str, str | None]
) -> tuple[Argument, ...]:
    return tuple(a.expecting(expects) if isinstance(a, BufferArgument) else a for a in arguments)


class _Data:
    """Checks the formulas of one buffer and its fields, and stores their lists and files."""

    def __init__(self, buffer: Tree, where: str, scope: Scope) -> None:
        self.scope = scope
        self.names = {
            "init": ["i", "random"],
            "expect": ["i", "random", buffer["name"], *scope.readable],
        }
        self.length: int | None = None  # unless it is given, the first data's
        if "length" in buffer:
            field = fields_of(BufferArgument)["length"]
            self.length = read_value(field, buffer["length"], f"{where}.length")
        self.has_rtol = "rtol" in buffer

    def resolved(self, tree: Tree, where: str, lengths: tuple[int, ...]) -> Tree:
        """`lengths` are those of the arrays among the fields that lead to it."""
        if "fields" in tree:
            return tree | {"fields": [self._member(m, where, lengths) for m in tree["fields"]]}
        tree, part = dict(tree), Part(tree["type"], lengths=lengths)
        if TYPES[tree["type"]][0] == "half" and not self.has_rtol:
            tree.setdefault("rtol", HALF_RTOL)
        for field in filter(tree.__contains__, self.names):
            value, key = tree[field], f"{where}.{field}"
            if isinstance(value, list) or self._is_file(value):
                tree[field] = self._stored(value, part, key)
            else:
                formulas.check_formula(str(value), self.scope.numbers, key, self.names[field])
        return tree

    def _member(self, member: Tree, where: str, lengths: tuple[int, ...]) -> Tree:
        if isinstance(member.get("length"), int):
            lengths = (*lengths, member["length"])
        return self.resolved(member, f"{where}.fields.{member['name']}", lengths)

    def _is_file(self, value: object) -> bool:
        """`atoms.mass` and `2 * atoms.mass` are formulas, and `atoms.csv` is a file."""
        text = str(value)
        has_field = not set(re.findall(r"(\w+)\.[A-Za-z]", text)).isdisjoint(self.names["expect"])
        is_known = text.lower().endswith(data_files.SUFFIXES)
        return is_known or (not has_field and data_files.names_a_file(text))

    def _stored(self, value: str | list[object], part: Part, key: str) -> str:
        files, dtype = self.scope.files, part.dtype.name
        if isinstance(value, list):
            file, data = None, files.add_data(data_files.read_list(value, dtype, key), dtype, key)
        else:
            file = self.scope.locate(key, value)
            data = files.add_data_file(file, dtype, key)
        count = math.prod(data.shape)
        self.length = self.length or max(count // part.count, 1)
        if count == self.length * part.count:
            return data.name
        problem = f"has {count} elements, but the length is {self.length}"
        if part.count > 1:
            problem = f"has {count} numbers, but {self.length} elements hold {part.count} each"
        if not file:
            raise BadKey(key, f"{problem}. Set length.")
        remedy = data_files.explain_length(file.path, data.shape, self.length * part.count)
        raise BadKey(key, f"{file.path} {problem}. {remedy}")


KIND = BufferArgument
