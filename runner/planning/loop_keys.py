"""Lays what a sequence or a graph says about its kernels over those kernels' own files."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner import protocols
from runner.errors import BadKey, suggest
from runner.planning.defaults_lists import Layer
from runner.planning.overrides import Assignment
from runner.settings import formulas
from runner.settings.kernels import check_defines
from runner.settings.keys import trees
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.settings.schema import Kernel
from runner.settings.sharing import SharedKeys


@dataclass(frozen=True)
class LoopKeys:
    """From the weakest: a kernel's file, `shared`, its variant, and what names that one kernel."""

    section: str = ""
    shared: Tree = field(default_factory=dict)
    variants: dict[str, Tree] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree) -> "LoopKeys":
        section = protocols.named(str(trees.get(tree, "protocol.name"))).section
        if not (section and issubclass(section.kind, SharedKeys)):
            return cls()
        given = {name: trees.get(tree, f"{section.key}.{name}") for name in ("items", "defines")}
        shared = {name: value for name, value in given.items() if value is not None}
        key = f"{section.key}.kernels"
        return cls(section.key, shared, by_kernel(trees.get(tree, key) or {}, key))

    def key_of(self, name: str) -> str:
        return f"{self.section}.kernels.{name}"

    def check(self, assignment: Assignment) -> None:
        if self.shared:
            check_defines(read(Kernel, self.shared, f"{self.section}."), self.section)
        for axis, _ in assignment:  # no column could show what is merged away
            if self.section and trees.within(axis.key, f"{self.section}.kernels"):
                remedy = f"Write {axis.key.removeprefix(f'{self.section}.')}."
                raise BadKey(axis.key, f"belongs in the {self.section}'s file. {remedy}")

    def check_names(self, launched: Collection[str]) -> None:
        """Keys for a misspelt name would change nothing. A second name may go unused."""
        for name, variant in self.variants.items():
            if name not in launched and not variant.keys() & {"like", "file"}:
                problem = f"no step or node uses it. {suggest(name, launched)}"
                raise BadKey(self.key_of(name), problem)

    def with_variant(self, kernel: Tree, name: str) -> Tree:
        """For a kernel that has the shared keys."""
        variant = {k: v for k, v in self.variants.get(name, {}).items() if k != "like"}
        merged: Tree = trees.merge(kernel, variant)
        if variant.get("items") is None:
            return merged
        prefix = f"{self.key_of(name)}."
        named = {"defines": merged.get("defines"), "loops": merged.get("loops")}
        numbers = read(Kernel, named | {"items": kernel.get("items")}, prefix).numbers
        items = formulas.number_or_formula(variant["items"], numbers, f"{prefix}items")
        return merged | {"items": read(Kernel, {"items": items}, prefix).items}

    def source_of(self, name: str, rest: str) -> str | None:
        """The loop's own key that sets the key `rest` of a kernel, if there is one."""
        if trees.get(self.variants.get(name), rest) is not None:
            return f"{self.key_of(name)}.{rest}"
        return f"{self.section}.{rest}" if trees.get(self.shared, rest) is not None else None


def by_kernel(given: Any, key: str) -> dict[str, Tree]:
    if not isinstance(given, dict) or not all(isinstance(keys, dict) for keys in given.values()):
        raise BadKey(key, f"takes a kernel's keys by name, as in {key}.NAME.items=8.")
    return given


def with_shared_keys(tree: Tree, layers: list[Layer], values: Assignment) -> Tree:
    """The cell's own kernel gets them early, so that ${kernel.items} and conditions see them."""
    if not (shared := LoopKeys.of(tree).shared) or not isinstance(tree.get("kernel"), dict):
        return tree
    parts = tree["kernel"], shared, said_of_own_kernel(tree, layers, values)
    return tree | {"kernel": functools.reduce(trees.merge, parts)}


def said_of_own_kernel(tree: Tree, layers: list[Layer], values: Assignment) -> Tree:
    """The keys under `kernel` that do not come from the kernel's own files."""
    in_files = (layer.tree for layer in layers if layer.group != "kernel")
    said: Tree = {}
    for part in (*in_files, *(trees.nest(axis.key, value) for axis, value in values)):
        keys = part.get("kernel")
        for key, _ in trees.leaves(keys if isinstance(keys, dict) else {}):
            if (value := trees.get(tree["kernel"], key)) is not None:  # or it has given way
                said = trees.merge(said, trees.nest(key, value))
    return said


def as_option(like: str, named_in: Path | None) -> str:
    """A path in a file starts from that file."""
    folder = named_in.parent if named_in else Path.cwd()
    return str(folder / like) if like.endswith(".yaml") else like
