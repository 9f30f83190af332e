"""A draft to a checked config, with its kernels' files read."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import protocols
from runner.errors import BadKey, suggest
from runner.kernel_source.options import characters_in, read_build
from runner.kernel_source.words import names_in
from runner.planning.cells.checks import check_config
from runner.planning.cells.schema import SECTIONS, CellConfig
from runner.planning.compose import Composer, Draft, origin_of
from runner.planning.defaults_lists import Layer
from runner.protocols.base import Protocol
from runner.settings.arguments.base import Scope
from runner.settings.arguments.resolving import resolve_arguments
from runner.settings.inputs import data_files
from runner.settings.inputs.files import InputFiles, Locate, Located
from runner.settings.kernels import resolve_kernel
from runner.settings.keys import trees
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.settings.schema import Kernel

MOST_CACHED_KERNELS = 1024


@dataclass(frozen=True)
class Resolved:
    """A cell that has passed every check."""

    config: CellConfig
    unused: set[str]  # keys that its kernel has no use for
    variables: Tree  # the user's own keys


def _locator(origin: Callable[[str], Path | None]) -> Locate:
    def locate(key: str, name: str) -> Located:
        file = origin(key)
        start = file.parent if file else Path.cwd()
        return Located(start / os.path.expanduser(name), file, name)

    return locate


def _section_of(tree: Tree, protocol: Protocol) -> Tree:
    section = tree.get(protocol.section.key) if protocol.section else None
    return section if isinstance(section, dict) else {}


class Resolver:
    """Works out each draft's formulas, stores its files, and checks it."""

    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.inputs = InputFiles(composer.notes)
        self._kernels: dict[str, tuple[Tree, set[str]]] = {}

    def resolve(self, draft: Draft) -> Resolved:
        try:
            if draft.unknown:
                raise draft.unknown
            tree, unused = self._resolved(draft)
            # The files of a graph's kernels, which were read only now, may refer to more of them.
            tree, variables = self.composer.split_variables(tree, draft.keys)
            config = read(CellConfig, tree)
            check_config(config)
        except BadKey as error:
            raise error.found_in(draft.origin(error.key)) from None
        return Resolved(config, {f"kernel.{name}" for name in unused}, draft.variables | variables)

    def _resolved(self, draft: Draft) -> tuple[Tree, set[str]]:
        locate = _locator(draft.origin)
        protocol = protocols.named(str(trees.get(draft.tree, "protocol.name")))
        given, section = draft.tree.get("kernel") or {}, _section_of(draft.tree, protocol)
        used = protocol.numbers_named(section) & {"items", "loops"}
        kernel, unused = self._kernel(given, "kernel", locate, draft.layers, used)
        tree = self._with_sections(draft.tree | {"kernel": kernel}, protocol, locate)
        if file := trees.get(tree, "launcher.ssh_config"):
            path = locate("launcher.ssh_config", str(file)).path
            tree = trees.put(tree, "launcher.ssh_config", str(path))
        tree["kernels"] = self._other_kernels(tree, protocol, draft, used)
        return tree, unused

    def _with_sections(self, tree: Tree, protocol: Protocol, locate: Locate) -> Tree:
        """With the protocol's own section resolved, and without others that would need it."""

        def resolve_buffers(buffers: Any, key: str) -> list[Tree]:
            if not buffers:
                return []
            kernel = read(Kernel, tree["kernel"], "kernel.")
            readable = [argument.name for argument in kernel.buffers]
            scope = Scope(locate, self.inputs, kernel.defines, kernel.numbers, None, readable)
            return resolve_arguments(buffers, key, scope)

        for section in SECTIONS:
            given = tree.get(section.key) or {}
            if section is protocol.section and isinstance(given, dict):
                tree = tree | {section.key: protocol.resolve_section(given, resolve_buffers)}
            elif section is not protocol.section and section.is_shorthand:
                tree = trees.without(tree, section.key)
        return tree

    def _other_kernels(
        self, tree: Tree, protocol: Protocol, draft: Draft, used: set[str]
    ) -> list[Tree]:
        """Those that the protocol's section names, beside the cell's own."""
        section = _section_of(tree, protocol)
        names = protocol.kernels_named(section) if section else []
        others = sorted({str(name) for name in names if name} - {tree["kernel"].get("name")})
        if not protocol.launches_own_kernel(tree):
            self._note_unlaunched(draft, protocol.name, used)
        given = tree.get("kernels") or {}
        if not isinstance(given, dict) or not all(
            isinstance(keys, dict) for keys in given.values()
        ):
            raise BadKey("kernels", "takes a kernel's keys by name. Write kernels.NAME.items=8.")
        if strays := given.keys() - set(others):
            name = min(strays)
            if name == tree["kernel"].get("name"):
                raise BadKey(f"kernels.{name}", "is the cell's own kernel. Write kernel.KEY=VALUE.")
            raise BadKey(f"kernels.{name}", f"no step or node uses it. {suggest(name, others)}")
        user = protocol.kernels_key or "kernels"
        return [self._other_kernel(name, given.get(name, {}), user, draft, used) for name in others]

    def _note_unlaunched(self, draft: Draft, protocol: str, used: set[str]) -> None:
        for axis, _ in draft.assignment:
            if trees.within(axis.key, "kernel") and axis.key.removeprefix("kernel.") not in used:
                self.composer.notes.add(
                    f"{axis.key} has no effect on the launches: the {protocol} names other kernels."
                    " Set their keys as in kernels.NAME.items=8"
                )

    def _other_kernel(
        self, name: str, given: Tree, user: str, draft: Draft, used: set[str]
    ) -> Tree:
        key = f"kernels.{name}"
        layers: list[Layer] = []
        if not given.get("file"):
            try:
                self.composer.folders.check_option("kernel", name)
            except BadKey as error:
                raise BadKey(user, f"launches a kernel: {error.problem}") from None
            layers = self.composer.kernel_layers(name)
        base: Tree = functools.reduce(trees.merge, (layer.tree["kernel"] for layer in layers), {})

        def origin(inner: str) -> Path | None:
            rest = inner.removeprefix(key + ".")
            is_given = trees.get(given, rest) is not None
            return draft.origin(inner) if is_given else origin_of(f"kernel.{rest}", layers, [])

        alone = draft.variables | draft.tree | {"kernel": trees.merge(base, given) | {"name": name}}
        try:
            tree = self._interpolated(alone, key, draft) if "${" in str(base) else alone["kernel"]
            return self._kernel(tree, key, _locator(origin), layers, used)[0]
        except BadKey as error:
            raise error.found_in(origin(error.key)) from None

    def _interpolated(self, alone: Tree, key: str, draft: Draft) -> Any:
        """Only the kernel's values: the rest are finished, whatever text they hold."""
        finished = [key for key, _ in trees.leaves(trees.without(alone, "kernel"))]
        with_hydra = alone | draft.hydra_values()
        try:
            return self.composer.interpolator.resolve(with_hydra, finished)["kernel"]
        except BadKey as error:
            raise BadKey(key + error.key.removeprefix("kernel"), error.problem) from None

    def _kernel(
        self, tree: Any, key: str, locate: Locate, layers: list[Layer], used: set[str]
    ) -> tuple[Tree, set[str]]:
        files = [str(f) for layer in layers[::-1] if (f := trees.get(layer.tree, "kernel.file"))]
        known = f"{locate(f'{key}.file', '')} {files} {sorted(used)} {tree}"
        # Where data and headers are depends on who named them, which the tree does not show.
        names_more = any(sign in known.lower() for sign in (*data_files.SUFFIXES, "-i"))
        if known not in self._kernels or names_more:
            if len(self._kernels) > MOST_CACHED_KERNELS:
                self._kernels.clear()
            self._kernels[known] = resolve_kernel(tree, key, locate, self.inputs, files, used)
            self._note_defines(tree, self._kernels[known][0], key)
        return self._kernels[known]

    def _note_defines(self, given: Tree, kernel: Tree, key: str) -> None:
        options, notes = str(given.get("options") or ""), self.composer.notes
        for character in characters_in(options):
            notes.add(
                f"{character} in {key}.options is a character, as a driver would read it. For "
                f"{character[1:-1]} itself, leave out the quotes"
            )
        if not (defines := given.get("defines")):
            return
        in_options = read_build(options, {}).macros
        in_source = names_in(self.inputs.contents[kernel["source"]].decode())
        described = re.findall(r"\w+", str([value for _, value in trees.leaves(given)]))
        for name in defines:
            if name in in_options:
                notes.add(
                    f"{name} is set in {key}.options too, which gives way to {key}.defines.{name}"
                )
            if name not in in_source and name not in described:
                notes.add(f"{key}.defines.{name} does not occur in {kernel['file']}")
