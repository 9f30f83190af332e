"""Which settings apply to a cell, and the identity that follows from them."""

import functools
import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from runner.config import trees
from runner.config.inputs import STORED_NAME, stored_name
from runner.config.schema import EFFORT_KEYS, RUN_KEYS, Config, Device, Kernel, Launcher
from runner.config.secrets import has_secret_name, is_worth_hiding, looks_secret
from runner.config.typed import Tree, read, walk_fields

DEVICE_CHOICE = ("device.name", "device.match", "device.index")
# Keys that count in an id only where they differ from these defaults.
ADDED = {key: found.default for key, found in walk_fields() if found.rules.get("added")}
UNUSED_BY_PROTOCOL = {
    "launch": ("access",),
    "pingpong": ("batch", "queue.count"),
    "transfer": ("kernel", "batch", "sync", "dispatch", "queue.count", "reset"),
    "graph": ("access", "batch", "sync", "dispatch"),
    "sequence": ("access", "batch", "sync", "dispatch", "queue.count"),
    "coldstart": (
        *("access", "batch", "sync", "dispatch", "queue"),
        *("idle_us", "idle_mode", "engine", "affinity"),
    ),
}
UNUSED_BY_NUMPY = (
    *("device", "memory", "access", "sync", "dispatch", "queue", "batch", "engine"),
    *("kernel.via", "kernel.options"),
)


@dataclass(frozen=True)
class Task:
    """A cell, the devices to measure it on, and how much to measure."""

    cell_id: str
    settings: Tree
    device: Tree
    rounds: int
    samples: int | None
    budget_ms: float
    warmup_ms: float
    timeout_s: float
    experiment: str | None = None
    variables: Tree = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return read(Config, self.settings)

    @property
    def choice(self) -> Device:
        return read(Device, self.device)

    @property
    def inputs(self) -> set[str]:
        """The stored files that its kernels and buffers name."""
        kernels = [self.settings.get("kernel", {}), *self.settings.get("kernels", [])]
        buffers = [argument for kernel in kernels for argument in kernel.get("args", [])]
        buffers += trees.get(self.settings, "sequence.buffers", [])
        named = [kernel.get("source") for kernel in kernels]
        named += [buffer.get(key) for buffer in buffers for key in ("init", "expect")]
        return {name for name in named if name and STORED_NAME.fullmatch(name)}

    @property
    def selection(self) -> str:
        """Equal for tasks that get the same devices on any one host."""
        return canonical([self.settings["backend"], self.settings.get("env", {}), self.device])


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]
    axes: list[str]
    inputs: dict[str, bytes]
    seed: int
    launcher: Launcher
    command: list[str]
    output: str | None = None
    dry_run: bool = False
    config_dir: str | None = None
    config_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    secret_keys: list[str] = field(default_factory=list)  # whose values reports must not show


def secret_values(settings: Tree, keys: Iterable[str]) -> dict[str, str]:
    """A cell's variables that look like credentials, and its values of these further keys."""
    env = settings.get("env", {})
    found = {f"env.{name}": value for name, value in env.items() if looks_secret(name, value)}
    found |= {key: str(value) for key in keys if (value := trees.get(settings, key))}
    return {key: value for key, value in found.items() if is_worth_hiding(value)}


def secret_keys(tasks: Collection[Task], secrets: Iterable[str]) -> list[str]:
    """The keys that look like credentials, or that any way of `${...}` has put one into."""
    named = (v for task in tasks for name, v in task.variables.items() if has_secret_name(name))
    known = [secret for secret in {*secrets, *map(str, named)} if is_worth_hiding(secret)]
    keys: set[str] = set()
    for task in tasks:
        keys.update(secret_values(task.settings, ()))
        for key, value in trees.leaves(task.settings | task.variables) if known else ():
            if any(secret in str(value) for secret in known):
                keys.add(key)
    return sorted(keys)


def ignored_keys(config: Config) -> list[str]:
    protocol = config.protocol.name
    ignored = [*UNUSED_BY_PROTOCOL[protocol]]
    ignored += [name for name in ("transfer", "graph", "sequence", "coldstart") if name != protocol]
    if config.backend == "numpy":
        ignored += UNUSED_BY_NUMPY
    if config.sync.name != "flush":
        ignored.append("sync.window")
    if config.dispatch != "resident" or protocol != "pingpong":
        ignored.append("resident")
    elif config.backend != "numpy":
        ignored += ["sync.name", "sync.window"]
        ignored += ["kernel", "reset"] if _is_what_resident_serves(config.kernel) else []
    if not config.idle_us:
        ignored.append("idle_mode")
    if protocol not in ("graph", "sequence"):
        ignored.append("kernels")
    if protocol == "launch" and not any(a.kind == "buffer" for a in config.kernel.args):
        ignored += ["memory", "reset"]
    return ignored


@functools.cache
def _increment_source() -> str:
    text = resources.files("runner.kernels").joinpath("increment.cl").read_text("utf-8")
    return stored_name(text.encode(), ".cl")


def _is_what_resident_serves(kernel: Kernel) -> bool:
    """The resident kernel adds 1 to one word, so it stands for that kernel and no other."""
    return not kernel.source or (kernel.source, kernel.global_size) == (_increment_source(), (1,))


def settings_of(plain: Tree, ignored: list[str]) -> Tree:
    unchanged = (key for key, default in ADDED.items() if trees.get(plain, key) == default)
    for key in (*EFFORT_KEYS, *RUN_KEYS, *DEVICE_CHOICE, *ignored, *unchanged):
        plain = trees.without(plain, key)
    return {name: value for name, value in plain.items() if value != {}}


def with_added_defaults(settings: Tree) -> Tree:
    """With the keys that `settings_of` left out for being at their defaults."""
    for key in ADDED.keys() - ignored_keys(read(Config, settings)):
        settings = trees.merge(trees.nest(key, ADDED[key]), settings)
    return settings


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def cell_id(settings: Tree) -> str:
    return id_of_text(canonical(settings))


def id_of_text(canonical_settings: str) -> str:
    return hashlib.sha256(canonical_settings.encode()).hexdigest()[:16]
