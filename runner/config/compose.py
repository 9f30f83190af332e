"""One assignment of values, over the files that it selects, to one typed config."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config import trees
from runner.config.checks import check_config
from runner.config.folders import GROUPS, Folders, Layer
from runner.config.inputs import Inputs
from runner.config.kernels import resolve_arguments, resolve_kernel
from runner.config.overrides import Axis
from runner.config.schema import Config, Kernel
from runner.config.steps import normalise_steps
from runner.config.sweep import Assignment
from runner.config.typed import Tree, fields_of, read, to_plain
from runner.errors import BadKey, UsageError, suggest

AS_TYPED = ("label", "env", "device.match")
OPEN_MAPPINGS = re.compile(r"(kernel\.(?:defines|args))\.([^.]+)")
ABSENT = object()


@dataclass(frozen=True)
class Composed:
    config: Config
    unused: set[str]  # keys that the kernel has no use for
    variables: Tree  # the user's own top-level keys, which interpolations refer to
    layers: list[Layer]


class Composer:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.inputs = Inputs()
        self.notes: list[str] = []
        self.select = functools.lru_cache(maxsize=4096)(self._select)
        self._kernels: dict[str, tuple[Tree, set[str]]] = {}
        setup_globals()  # Hydra's resolvers, such as ${now:...}

    def compose(self, experiment: str | None, assignment: Assignment) -> Composed:
        choices = {"experiment": experiment} if experiment else {}
        values, typed = [], []
        for axis, value in assignment:
            if not self.folders.is_group(axis.key) or isinstance(value, dict):
                values.append((axis, value))
            elif value is not None:
                choices[axis.key] = value
                typed += [axis.key] if axis.file is None else []
        layers: list[Layer] = []
        try:
            layers, tree = self.select(tuple(choices.items()), tuple(typed))
            for axis, value in values:
                _check_exists(axis, tree)
                tree = trees.put(tree, axis.key, value)
            origin = functools.partial(origin_of, layers=layers, assignment=assignment)
            tree, variables = _interpolate(tree)
            tree, unused = self._resolve(_with_dependent_defaults(tree), origin)
            config = read(Config, tree)
            check_config(config)
        except BadKey as error:
            raise error.found_in(origin_of(error.key, layers, assignment)) from None
        return Composed(config, unused, variables, layers)

    def _select(
        self, choices: tuple[tuple[str, str], ...], typed: tuple[str, ...]
    ) -> tuple[list[Layer], Tree]:
        chosen = dict(choices)
        layers = self.folders.layers(chosen)
        # `sync: flush` in a file chooses an option, as sync=flush does on the command line.
        implied = {}
        for layer in layers:
            for group in GROUPS:
                if isinstance(option := layer.tree.get(group), str):
                    try:
                        self.folders.check_option(group, option)
                    except BadKey as error:
                        raise error.found_in(layer.file) from None
                    implied[group] = option
        if implied.keys() - chosen.keys():
            layers = self.folders.layers(implied | chosen)
        layers = [self._settled(layer, typed) for layer in layers]
        # The command line wins, so the options that it chose are applied once more, last.
        layers += [
            Layer(layer.file, layer.group, {layer.group: layer.tree[layer.group]})
            for layer in layers
            if layer.group in typed and layer.group in layer.tree
        ]
        tree: Tree = functools.reduce(trees.merge, (layer.tree for layer in layers), {})
        return layers, tree

    def _settled(self, layer: Layer, typed: tuple[str, ...]) -> Layer:
        tree = {
            name: value
            for name, value in layer.tree.items()
            if name not in ("hydra", "sweep") and not (name in GROUPS and isinstance(value, str))
        }
        for name in [name for name in tree if "." in name]:
            tree = trees.put(tree, name, tree.pop(name))
        if layer.group != "kernel" and "kernel" in tree:
            if "kernel" in typed:
                self.notes.append(f"kernel= replaces the kernel settings in {layer.file}")
                del tree["kernel"]
            elif trees.get(tree, "kernel.file") and trees.get(tree, "kernel.args") is not None:
                problem = "describes a whole kernel. Move that to kernel/NAME.yaml, and write"
                raise UsageError(f"kernel (in {layer.file}): {problem} `kernel: NAME` here.")
        return Layer(layer.file, layer.group, tree)

    def _resolve(self, tree: Tree, origin: Any) -> tuple[Tree, set[str]]:
        def locate(key: str) -> Path:
            file: Path | None = origin(key)
            return file.parent if file else Path.cwd()

        protocol = trees.get(tree, "protocol.name")
        kernel, unused = self._kernel(tree.get("kernel") or {}, "kernel", locate)
        tree = tree | {"kernel": kernel}
        names: list[Any] = []
        if protocol == "sequence":
            steps = normalise_steps(trees.get(tree, "sequence.steps"))
            buffers = resolve_arguments(
                trees.get(tree, "sequence.buffers"),
                "sequence.buffers",
                Kernel(),
                1,
                locate,
                self.inputs,
            )
            tree["sequence"] = tree["sequence"] | {"steps": steps, "buffers": buffers}
            names = _launched(steps)
        else:
            tree.pop("sequence", None)
        if protocol == "graph" and isinstance(nodes := trees.get(tree, "graph.nodes"), list):
            names = [trees.get(node, "kernel") for node in nodes]
        if config_file := trees.get(tree, "launcher.ssh_config"):
            path = locate("launcher.ssh_config") / Path(str(config_file)).expanduser()
            tree = trees.put(tree, "launcher.ssh_config", str(path))
        others = sorted({str(name) for name in names if name} - {kernel.get("name")})
        for name in trees.get(tree, "kernels") or {}:
            if name not in others:
                raise BadKey(
                    f"kernels.{name}", f"no step or node uses it. {suggest(str(name), others)}"
                )
        tree["kernels"] = [self._other_kernel(name, tree, protocol, origin) for name in others]
        return tree, {f"kernel.{name}" for name in unused}

    def _other_kernel(self, name: str, tree: Tree, protocol: str, origin: Any) -> Tree:
        key, own = f"kernels.{name}", trees.get(tree, f"kernels.{name}") or {}
        layers: list[Layer] = []
        if not trees.get(own, "file"):
            try:
                self.folders.check_option("kernel", name)
            except BadKey as error:
                raise BadKey(protocol, f"names a kernel: {error.problem}") from None
            layers = [x for x in self.select((("kernel", name),), ())[0] if x.group == "kernel"]
        base: Tree = functools.reduce(trees.merge, (x.tree["kernel"] for x in layers), {})

        def locate(inner: str) -> Path:
            rest = inner.removeprefix(key + ".")
            is_own = trees.get(own, rest) is not None
            file = origin(inner) if is_own else origin_of(f"kernel.{rest}", layers, [])
            return file.parent if file else Path.cwd()

        return self._kernel(trees.merge(base, own) | {"name": name}, key, locate)[0]

    def _kernel(self, tree: Any, key: str, locate: Any) -> tuple[Tree, set[str]]:
        known = f"{locate(f'{key}.file')} {tree}"
        if known not in self._kernels:
            if len(self._kernels) > 1024:
                self._kernels.clear()
            self._kernels[known] = resolve_kernel(tree, key, locate, self.inputs)
        return self._kernels[known]


def origin_of(key: str, layers: list[Layer], assignment: Assignment) -> Path | None:
    """The file that set a key, or the nearest thing to it; None for the command line."""
    for axis, value in reversed(assignment):
        is_choice = axis.key in (*GROUPS, "experiment") and not isinstance(value, dict)
        if key == axis.key or (trees.within(key, axis.key) and not is_choice):
            return axis.file
    while key:
        for layer in reversed(layers):
            if trees.get(layer.tree, key, ABSENT) is not ABSENT:
                return layer.file
        for axis, _ in assignment:
            if trees.within(axis.key, key):
                return axis.file
        key = key.rpartition(".")[0]
    return None


def _check_exists(axis: Axis, tree: Tree) -> None:
    match = OPEN_MAPPINGS.match(axis.key)
    if match and not axis.adds and match[2] not in (known := trees.get(tree, match[1]) or {}):
        remedy = f"{suggest(match[2], known)} To add it, write +{axis.key}."
        raise BadKey(axis.key, f"this kernel has no {match[2]}. {remedy}")


def _launched(steps: list[Tree]) -> list[Any]:
    own = [step["what"] for step in steps if step["do"] == "launch"]
    return own + [name for step in steps for name in _launched(step.get("steps", []))]


def _with_dependent_defaults(tree: Tree) -> Tree:
    if trees.get(tree, "protocol.name") not in ("pingpong", "transfer"):
        return tree
    polled = trees.get(tree, "sync.name") == "spin" or tree.get("dispatch") in ("gated", "resident")
    if polled and tree.get("access") is None and tree["protocol"]["name"] == "pingpong":
        tree = tree | {"access": "direct"}
    if tree.get("access") == "direct" and tree.get("memory") is None:
        tree = tree | {"memory": "coherent"}
    return tree


def _interpolate(tree: Tree) -> tuple[Tree, Tree]:
    """Resolves `${...}` through OmegaConf, giving it only the sections that are involved."""
    if "${" not in str(tree):
        return tree, {}
    open_tree = functools.reduce(trees.without, AS_TYPED, tree)
    pending = {key: value for key, value in trees.leaves(open_tree) if "${" in str(value)}
    words = {word for value in pending.values() for word in re.findall(r"\w+", str(value))}
    words |= {key.partition(".")[0] for key in pending}
    whole = trees.merge(_defaults(), tree)
    context: Tree = {name: value for name, value in whole.items() if name in words}
    key = next(iter(pending), "")
    try:
        config = OmegaConf.create(context)
        for key in pending:
            value = OmegaConf.select(config, key, throw_on_missing=True)
            plain = (
                OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
            )
            tree = trees.put(tree, key, plain)
    except OmegaConfBaseException as error:
        raise BadKey(key, f"{str(error).splitlines()[0]}. Check the ${{...}} in it.") from None
    variables = {name: tree[name] for name in context if name not in fields_of(Config)}
    return {name: value for name, value in tree.items() if name not in variables}, variables


@functools.cache
def _defaults() -> Tree:
    defaults: Tree = to_plain(Config())
    return defaults
