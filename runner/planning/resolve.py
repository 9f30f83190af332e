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
from runner.kernel_source.device_code import CUDA, filled_by_the_host
from runner.kernel_source.options import characters_in, read_build
from runner.kernel_source.words import names_in
from runner.planning.cells.checks import check_config
from runner.planning.cells.schema import SECTIONS, CellConfig
from runner.planning.compose import Composer, Draft, origin_of
from runner.planning.defaults_lists import Layer
from runner.planning.interpolation import references
from runner.planning.loop_keys import LoopKeys, as_option, by_kernel, said_of_own_kernel
from runner.planning.references import References, Standing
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
from runner.settings.sharing import SharedKeys

MOST_CACHED_KERNELS = 1024


@dataclass(frozen=True)
class Resolved:
    """A cell that has passed every check."""

    config: CellConfig
    unused: set[str]  # keys that its kernel has no use for
    variables: Tree  # the user's own keys
    standing: Standing


@dataclass(frozen=True)
class _Cell:
    """What each kernel of one draft is resolved with."""

    draft: Draft
    protocol: Protocol
    loop: LoopKeys
    used: set[str]  # those of `items` and `loops` that its section's formulas have
    mentioned: set[str]  # all the words in its section
    idle_defines: set[str]  # the shared ones that no kernel so far has a use for


def _words_in(tree: Tree) -> set[str]:
    return set(re.findall(r"\w+", str([value for _, value in trees.leaves(tree)])))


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
        self._references = References(composer, self.inputs)
        self._kernels: dict[str, tuple[Tree, set[str]]] = {}

    def resolve(self, draft: Draft) -> Resolved:
        try:
            if draft.unknown:
                raise draft.unknown
            tree, unused = self._resolved(draft)
            # The files of a graph's kernels, which were read only now, may refer to more of them.
            tree, variables = self.composer.split_variables(tree, draft.keys)
            config = read(CellConfig, tree)
            config, standing = self._references.given_to(config, draft, _locator(draft.origin))
            check_config(config)
        except BadKey as error:
            raise error.found_in(draft.origin(error.key)) from None
        unused_keys = {f"kernel.{name}" for name in unused}
        return Resolved(config, unused_keys, draft.variables | variables, standing)

    def _resolved(self, draft: Draft) -> tuple[Tree, set[str]]:
        locate = _locator(draft.origin)
        protocol = protocols.named(str(trees.get(draft.tree, "protocol.name")))
        loop, tree = LoopKeys.of(draft.tree), draft.tree
        loop.check(draft.assignment)
        section = _section_of(tree, protocol)
        used = protocol.numbers_named(section) & {"items", "loops"}
        mentioned = _words_in(section)
        idle = loop.shared.get("defines", {}).keys() - mentioned
        cell = _Cell(draft, protocol, loop, used, mentioned, idle)
        kernel, unused = self._own_kernel(cell)
        tree = self._with_sections(tree | {"kernel": kernel}, protocol, locate)
        if file := trees.get(tree, "launcher.ssh_config"):
            path = locate("launcher.ssh_config", str(file)).path
            tree = trees.put(tree, "launcher.ssh_config", str(path))
        tree["kernels"] = self._other_kernels(tree, cell)
        for name in cell.idle_defines:
            self.composer.notes.add(f"{loop.section}.defines.{name} occurs in none of its kernels")
        return tree, unused

    def _own_kernel(self, cell: _Cell) -> tuple[Tree, set[str]]:
        """The draft has given it the shared keys."""
        draft, loop = cell.draft, cell.loop
        tree = draft.tree.get("kernel") or {}
        if (name := str(trees.get(tree, "name"))) not in loop.variants:
            return self._kernel(tree, "kernel", _locator(draft.origin), draft.layers, cell)
        self._check_own_variant(name, cell)
        said = said_of_own_kernel(draft.tree, draft.layers, draft.assignment)

        def source(key: str) -> str:
            rest = key.removeprefix("kernel.")
            return key if trees.get(said, rest) is not None else loop.source_of(name, rest) or key

        tree = trees.merge(loop.with_variant(tree, name), said)
        try:
            locate = _locator(lambda key: draft.origin(source(key)))
            return self._kernel(tree, "kernel", locate, draft.layers, cell)
        except BadKey as error:
            raise BadKey(source(error.key), error.problem) from None

    def _check_own_variant(self, name: str, cell: _Cell) -> None:
        draft, variant, key = cell.draft, cell.loop.variants[name], cell.loop.key_of(name)
        if like := variant.get("like"):
            layers = self._layers_of(as_option(str(like), draft.origin(f"{key}.like")), key)
            if layers[-1].file not in (layer.file for layer in draft.layers):
                problem = "has the name of the cell's own kernel, which is another. Rename it."
                raise BadKey(key, problem)
        referenced = references(str([layer.tree for layer in draft.layers]))
        for rest, _ in trees.leaves(variant):
            if f"kernel.{rest}" in referenced:
                problem = f"comes too late for ${{kernel.{rest}}}. Set kernel.{rest} instead."
                raise BadKey(f"{key}.{rest}", problem)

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
            if issubclass(section.kind, SharedKeys):  # they end up in the kernels themselves
                tree = trees.without(tree, f"{section.key}.kernels")
            given = tree.get(section.key) or {}
            if section is protocol.section and isinstance(given, dict):
                tree = tree | {section.key: protocol.resolve_section(given, resolve_buffers)}
            elif section is not protocol.section and section.is_shorthand:
                tree = trees.without(tree, section.key)
        return tree

    def _other_kernels(self, tree: Tree, cell: _Cell) -> list[Tree]:
        """Those that the protocol's section names, beside the cell's own."""
        protocol, own_name = cell.protocol, tree["kernel"].get("name")
        section = _section_of(tree, protocol)
        names = protocol.kernels_named(section) if section else []
        others = sorted({str(name) for name in names if name} - {own_name})
        if not protocol.launches_own_kernel(tree):
            self._note_unlaunched(cell)
        cell.loop.check_names([*others, str(own_name)])
        given = by_kernel(tree.get("kernels") or {}, "kernels")
        if strays := given.keys() - set(others):
            name = min(strays)
            if name == own_name:
                raise BadKey(f"kernels.{name}", "is the cell's own kernel. Write kernel.KEY=VALUE.")
            raise BadKey(f"kernels.{name}", f"no step or node uses it. {suggest(name, others)}")
        return [self._other_kernel(name, given.get(name, {}), cell) for name in others]

    def _note_unlaunched(self, cell: _Cell) -> None:
        used, loop = cell.used, cell.loop.section
        for axis, _ in cell.draft.assignment:
            if trees.within(axis.key, "kernel") and axis.key.removeprefix("kernel.") not in used:
                self.composer.notes.add(
                    f"{axis.key} has no effect on the launches: the {cell.protocol.name} names "
                    "other kernels. Set their keys as in kernels.NAME.items=8"
                    + (f", or for all of them as in {loop}.items=8" if loop else "")
                )

    def _layers_of(self, option: str, user: str) -> list[Layer]:
        """A kernel's files. `user` is the key that names it."""
        try:
            self.composer.folders.check_option("kernel", option)
        except BadKey as error:
            raise BadKey(user, f"launches a kernel: {error.problem}") from None
        return self.composer.kernel_layers(option)

    def _other_kernel(self, name: str, given: Tree, cell: _Cell) -> Tree:
        key, draft, loop = f"kernels.{name}", cell.draft, cell.loop
        layers: list[Layer] = []
        stated = loop.variants.get(name, {}) | given
        if like := stated.get("like"):
            user = f"{key if 'like' in given else loop.key_of(name)}.like"
            layers = self._layers_of(as_option(str(like), draft.origin(user)), user)
        elif not stated.get("file"):
            layers = self._layers_of(name, cell.protocol.kernels_key or "kernels")
        base: Tree = functools.reduce(trees.merge, (layer.tree["kernel"] for layer in layers), {})

        def source(inner: str) -> str | None:
            """The key that beats the kernel's files."""
            rest = inner.removeprefix(key + ".")
            return inner if trees.get(given, rest) is not None else loop.source_of(name, rest)

        def origin(inner: str) -> Path | None:
            if set_by := source(inner) or (None if layers else source(f"{key}.file")):
                return draft.origin(set_by)
            return origin_of(f"kernel.{inner.removeprefix(key + '.')}", layers, [])

        whole, tree = draft.variables | draft.tree, trees.merge(base, loop.shared)
        try:
            if name in loop.variants and "${" in str(base):  # its formula needs plain numbers
                plain = self._interpolated(whole | {"kernel": tree}, key, draft)
                tree |= {number: plain.get(number) for number in ("items", "loops", "defines")}
            tree = trees.merge(loop.with_variant(tree, name), trees.without(given, "like"))
            tree |= {"name": name}
            if "${" in str(base):
                tree = self._interpolated(whole | {"kernel": tree}, key, draft)
            return self._kernel(tree, key, _locator(origin), layers, cell)[0]
        except BadKey as error:
            if not trees.within(error.key, key):
                raise
            renamed = BadKey(source(error.key) or error.key, error.problem)
            raise renamed.found_in(origin(error.key)) from None

    def _interpolated(self, alone: Tree, key: str, draft: Draft) -> Any:
        """Only the kernel's values: the rest are finished, whatever text they hold."""
        finished = [key for key, _ in trees.leaves(trees.without(alone, "kernel"))]
        with_hydra = alone | draft.hydra_values()
        try:
            return self.composer.interpolator.resolve(with_hydra, finished)["kernel"]
        except BadKey as error:
            raise BadKey(key + error.key.removeprefix("kernel"), error.problem) from None

    def _kernel(
        self, tree: Any, key: str, locate: Locate, layers: list[Layer], cell: _Cell
    ) -> tuple[Tree, set[str]]:
        files = [str(f) for layer in layers[::-1] if (f := trees.get(layer.tree, "kernel.file"))]
        known = f"{locate(f'{key}.file', '')} {files} {sorted(cell.used)} {tree}"
        # Where data and headers are depends on who named them, which the tree does not show.
        names_more = any(sign in known.lower() for sign in (*data_files.SUFFIXES, "-i", "'header'"))
        if known not in self._kernels or names_more:
            if len(self._kernels) > MOST_CACHED_KERNELS:
                self._kernels.clear()
            self._kernels[known] = resolve_kernel(tree, key, locate, self.inputs, files, cell.used)
            self._note_build(tree, self._kernels[known][0], key)
        self._note_idle_defines(tree, self._kernels[known][0], key, cell)
        return self._kernels[known]

    def _note_build(self, given: Tree, kernel: Tree, key: str) -> None:
        options, notes = str(given.get("options") or ""), self.composer.notes
        if kernel["source"].endswith(CUDA):
            for name in filled_by_the_host(self.inputs.contents[kernel["source"]].decode()):
                notes.add(
                    f"{kernel['file']} fills {name} with cudaMemcpyToSymbol, but its host code "
                    f"does not run. If a kernel reads {name}, give it an initialiser"
                )
        for character in characters_in(options):
            notes.add(
                f"{character} in {key}.options is a character, as a driver would read it. For "
                f"{character[1:-1]} itself, leave out the quotes"
            )
        for name in read_build(options, {}).macros.keys() & (given.get("defines") or {}):
            notes.add(
                f"{name} is set in {key}.options too, which gives way to {key}.defines.{name}"
            )

    def _note_idle_defines(self, given: Tree, kernel: Tree, key: str, cell: _Cell) -> None:
        if not (defines := given.get("defines")):
            return
        in_source = names_in(self.inputs.contents[kernel["source"]].decode())
        unused = defines.keys() - in_source - _words_in(given)
        cell.idle_defines.intersection_update(unused)
        for name in unused - cell.mentioned - cell.loop.shared.get("defines", {}).keys():
            self.composer.notes.add(f"{key}.defines.{name} does not occur in {kernel['file']}")
