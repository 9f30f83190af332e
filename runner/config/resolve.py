"""A draft to a typed, checked config, with its kernels' files read."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.config import trees
from runner.config.checks import check_config
from runner.config.compose import Composer, Draft, origin_of
from runner.config.folders import Layer
from runner.config.inputs import DATA_SUFFIXES, Inputs
from runner.config.kernels import Locate, resolve_arguments, resolve_kernel
from runner.config.schema import Config, Kernel
from runner.config.steps import normalise_steps
from runner.config.typed import Tree, read
from runner.errors import BadKey, suggest


def _locator(origin: Callable[[str], Path | None]) -> Locate:
    def locate(key: str, name: str) -> Path:
        file = origin(key)
        return (file.parent if file else Path.cwd()) / os.path.expanduser(name)

    return locate


class Resolver:
    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.inputs = Inputs()
        self._kernels: dict[str, tuple[Tree, set[str]]] = {}

    def resolve(self, draft: Draft) -> tuple[Config, set[str]]:
        """The config, and the keys that its kernel has no use for."""
        try:
            if draft.unknown:
                raise draft.unknown
            tree, unused = self._resolved(draft)
            config = read(Config, tree)
            check_config(config)
        except BadKey as error:
            raise error.found_in(draft.origin(error.key)) from None
        return config, {f"kernel.{name}" for name in unused}

    def _resolved(self, draft: Draft) -> tuple[Tree, set[str]]:
        locate, protocol = _locator(draft.origin), trees.get(draft.tree, "protocol.name")
        kernel, unused = self._kernel(draft.tree.get("kernel") or {}, "kernel", locate)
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
            tree = trees.put(
                tree, "launcher.ssh_config", str(locate("launcher.ssh_config", str(file)))
            )
        others = sorted({str(name) for name in names if name} - {kernel.get("name")})
        given = tree.get("kernels") or {}
        if not isinstance(given, dict) or not all(isinstance(own, dict) for own in given.values()):
            raise BadKey("kernels", "takes a kernel's keys by name. Write kernels.NAME.items=8.")
        for name in given.keys() - set(others):
            raise BadKey(f"kernels.{name}", f"no step or node uses it. {suggest(name, others)}")
        user = "sequence.steps" if protocol == "sequence" else "graph.nodes"
        tree["kernels"] = [self._other_kernel(n, given.get(n, {}), user, draft) for n in others]
        return tree, unused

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

        return self._kernel(trees.merge(base, own) | {"name": name}, key, _locator(origin))[0]

    def _kernel(self, tree: Any, key: str, locate: Locate) -> tuple[Tree, set[str]]:
        known = f"{locate(f'{key}.file', '')} {tree}"
        # A data file's place depends on who named it, which the tree does not show.
        if known not in self._kernels or any(suffix in known for suffix in DATA_SUFFIXES):
            if len(self._kernels) > 1024:
                self._kernels.clear()
            self._kernels[known] = resolve_kernel(tree, key, locate, self.inputs)
            self._note_idle_defines(tree, self._kernels[known][0], key)
        return self._kernels[known]

    def _note_idle_defines(self, given: Tree, kernel: Tree, key: str) -> None:
        for name in given.get("defines") or {}:
            elsewhere = self.inputs.contents[kernel["source"]] + str(given.get("args")).encode()
            if not re.search(rb"\b%s\b" % name.encode(), elsewhere):
                self.composer.notes.add(f"{key}.defines.{name} does not occur in {kernel['file']}")


def _launched(steps: list[Tree]) -> list[Any]:
    own = [step["what"] for step in steps if step["do"] == "launch"]
    return own + [name for step in steps for name in _launched(step.get("steps", []))]
