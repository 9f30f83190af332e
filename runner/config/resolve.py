"""A draft to a typed, checked config, with its kernels' files read."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config import data_files, trees
from runner.config.checks import check_config
from runner.config.compose import Composer, Draft, origin_of
from runner.config.folders import Layer
from runner.config.inputs import Inputs, Located
from runner.config.kernels import Locate, resolve_arguments, resolve_kernel
from runner.config.schema import Config, Kernel
from runner.config.steps import normalise_steps
from runner.config.typed import Tree, read
from runner.errors import BadKey, suggest

MOST_CACHED_KERNELS = 1024


@dataclass(frozen=True)
class Resolved:
    """A cell that has passed every check."""

    config: Config
    unused: set[str]  # keys that its kernel has no use for
    variables: Tree  # the user's own keys


def _locator(origin: Callable[[str], Path | None]) -> Locate:
    def locate(key: str, name: str) -> Located:
        file = origin(key)
        return Located((file.parent if file else Path.cwd()) / os.path.expanduser(name), file)

    return locate


class Resolver:
    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.inputs = Inputs(composer.notes)
        self._kernels: dict[str, tuple[Tree, set[str]]] = {}

    def resolve(self, draft: Draft) -> Resolved:
        try:
            if draft.unknown:
                raise draft.unknown
            tree, unused = self._resolved(draft)
            # The files of a graph's kernels, which were read only now, may refer to more of them.
            tree, variables = self.composer.split_variables(tree)
            config = read(Config, tree)
            check_config(config)
        except BadKey as error:
            raise error.found_in(draft.origin(error.key)) from None
        return Resolved(config, {f"kernel.{name}" for name in unused}, draft.variables | variables)

    def _resolved(self, draft: Draft) -> tuple[Tree, set[str]]:
        locate, protocol = _locator(draft.origin), trees.get(draft.tree, "protocol.name")
        kernel, unused = self._kernel(
            draft.tree.get("kernel") or {}, "kernel", locate, draft.layers
        )
        tree = trees.without(draft.tree, "sequence") | {"kernel": kernel}
        names: list[Any] = []
        if protocol == "sequence":
            steps = normalise_steps(trees.get(draft.tree, "sequence.steps"))
            given = trees.get(draft.tree, "sequence.buffers")
            buffers = resolve_arguments(
                given, "sequence.buffers", Kernel(), None, locate, self.inputs
            )
            tree["sequence"] = draft.tree["sequence"] | {"steps": steps, "buffers": buffers}
            names = _launched(steps)
        elif protocol == "graph" and isinstance(nodes := trees.get(tree, "graph.nodes"), list):
            names = [trees.get(node, "kernel") for node in nodes]
        if file := trees.get(tree, "launcher.ssh_config"):
            path = locate("launcher.ssh_config", str(file)).path
            tree = trees.put(tree, "launcher.ssh_config", str(path))
        others = sorted({str(name) for name in names if name} - {kernel.get("name")})
        if names and all(name in others for name in names):
            self._note_unlaunched(draft, protocol)
        given = tree.get("kernels") or {}
        if not isinstance(given, dict) or not all(isinstance(own, dict) for own in given.values()):
            raise BadKey("kernels", "takes a kernel's keys by name. Write kernels.NAME.items=8.")
        for name in given.keys() - set(others):
            raise BadKey(f"kernels.{name}", f"no step or node uses it. {suggest(name, others)}")
        user = "sequence.steps" if protocol == "sequence" else "graph.nodes"
        tree["kernels"] = [self._other_kernel(n, given.get(n, {}), user, draft) for n in others]
        return tree, unused

    def _note_unlaunched(self, draft: Draft, protocol: str) -> None:
        for axis, _ in draft.assignment:
            if trees.within(axis.key, "kernel"):
                self.composer.notes.add(
                    f"{axis.key} has no effect on the launches: the {protocol} names other kernels."
                    " Set their keys as in kernels.NAME.items=8"
                )

    def _other_kernel(self, name: str, own: Tree, user: str, draft: Draft) -> Tree:
        key = f"kernels.{name}"
        layers: list[Layer] = []
        if not own.get("file"):
            try:
                self.composer.folders.check_option("kernel", name)
            except BadKey as error:
                raise BadKey(user, f"launches a kernel: {error.problem}") from None
            selection = self.composer.select((("kernel", name),), ())
            layers = [layer for layer in selection.layers if layer.group == "kernel"]
        base: Tree = functools.reduce(trees.merge, (layer.tree["kernel"] for layer in layers), {})

        def origin(inner: str) -> Path | None:
            rest = inner.removeprefix(key + ".")
            is_own = trees.get(own, rest) is not None
            return draft.origin(inner) if is_own else origin_of(f"kernel.{rest}", layers, [])

        alone = draft.variables | draft.tree | {"kernel": trees.merge(base, own) | {"name": name}}
        try:
            tree = self._interpolated(alone, key) if "${" in str(base) else alone["kernel"]
            return self._kernel(tree, key, _locator(origin), layers)[0]
        except BadKey as error:
            raise error.found_in(origin(error.key)) from None

    def _interpolated(self, alone: Tree, key: str) -> Any:
        """Only the kernel's values: the rest are finished, whatever text they hold."""
        finished = [key for key, _ in trees.leaves(trees.without(alone, "kernel"))]
        try:
            return self.composer.interpolator.resolve(alone, finished)["kernel"]
        except BadKey as error:
            raise BadKey(key + error.key.removeprefix("kernel"), error.problem) from None

    def _kernel(
        self, tree: Any, key: str, locate: Locate, layers: list[Layer]
    ) -> tuple[Tree, set[str]]:
        files = [str(f) for layer in layers[::-1] if (f := trees.get(layer.tree, "kernel.file"))]
        known = f"{locate(f'{key}.file', '')} {files} {tree}"
        # Where data and headers are depends on who named them, which the tree does not show.
        names_more = any(sign in known.lower() for sign in (*data_files.SUFFIXES, "-i"))
        if known not in self._kernels or names_more:
            if len(self._kernels) > MOST_CACHED_KERNELS:
                self._kernels.clear()
            self._kernels[known] = resolve_kernel(tree, key, locate, self.inputs, files)
            self._note_defines(tree, self._kernels[known][0], key)
        return self._kernels[known]

    def _note_defines(self, given: Tree, kernel: Tree, key: str) -> None:
        for name in given.get("defines") or {}:
            if re.search(rf"(?<!\S)-D\s*{name}\b", str(given.get("options"))):
                self.composer.notes.add(
                    f"{name} is set in {key}.options too, which gives way to {key}.defines.{name}"
                )
            elsewhere = self.inputs.contents[kernel["source"]] + str(given.get("args")).encode()
            if not re.search(rb"\b%s\b" % name.encode(), elsewhere):
                self.composer.notes.add(f"{key}.defines.{name} does not occur in {kernel['file']}")


def _launched(steps: list[Tree]) -> list[Any]:
    own = [step["what"] for step in steps if step["do"] == "launch"]
    return own + [name for step in steps for name in _launched(step.get("steps", []))]
