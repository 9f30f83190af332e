"""A pointer to global memory."""

import math
from dataclasses import dataclass

from runner import formulas
from runner.arguments.base import ArrayArgument, ByReference, Passing, Scope
from runner.errors import BadKey
from runner.formulas.c_types import DTYPES
from runner.inputs import data_files
from runner.keys.fields import fields_of, key
from runner.keys.reading import read_value
from runner.keys.trees import Tree


@dataclass(frozen=True)
class BufferArgument(ArrayArgument):
    """Global memory: what it starts with, and what a launch should leave in it."""

    access: str = key("read_write", "The kernel's use", choices=("read", "write", "read_write"))
    init: str | None = key(None, "A formula, list or data file; zeros by default", formula=True)
    expect: str | None = key(None, "The contents after a launch, in the same forms", formula=True)
    rtol: float = key(1e-5, "Relative tolerance, for floating point", low=0, formula=True)
    atol: float = key(0.0, "Absolute tolerance", low=0, formula=True)
    period: float | None = key(None, "Compare modulo this, as for angles", low=1e-9, formula=True)
    spot_checks: int | None = key(None, "Check only this many, evenly spread elements", low=1)

    @classmethod
    def resolve(cls, given: Tree, where: str, scope: Scope) -> Tree:
        tree = super().resolve(given, where, scope)
        names = {"init": ["i", "random"], "expect": ["i", "random", tree["name"], *scope.readable]}
        for field in filter(tree.__contains__, names):
            value = tree[field]
            if isinstance(value, list) or data_files.names_a_file(value):
                tree |= _stored(tree, field, where, scope)
            else:
                formulas.check_formula(str(value), scope.numbers, f"{where}.{field}", names[field])
        return tree

    def check(self, where: str) -> None:
        super().check(where)
        if self.expect and self.access == "read":
            problem = "is set on a buffer that is only read. Change its access."
            raise BadKey(f"{where}.expect", problem)

    def passing(self) -> Passing:
        return ByReference()


def _stored(tree: Tree, field: str, where: str, scope: Scope) -> Tree:
    """Stores a list or a file, and gives its name and the length that it has."""
    value, key, dtype = tree[field], f"{where}.{field}", DTYPES[tree["type"]]
    file = None if isinstance(value, list) else scope.locate(key, value)
    if file:
        data = scope.files.add_data_file(file, dtype, key)
    else:
        data = scope.files.add_data(data_files.read_list(value, dtype, key), dtype, key)
    count = math.prod(data.shape)
    written = tree.get("length", count)
    length = read_value(fields_of(BufferArgument)["length"], written, f"{where}.length")
    if length != count:
        problem = f"has {count} elements, but the length is {length}"
        if not file:
            raise BadKey(key, f"{problem}. Set length.")
        remedy = data_files.explain_length(file.path, data.shape, length)
        raise BadKey(key, f"{file.path} {problem}. {remedy}")
    return {field: data.name, "length": length}


KIND = BufferArgument
