"""Which settings apply to a cell, and the identity that follows from them."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from runner.config import trees
from runner.config.schema import EFFORT_KEYS, RUN_KEYS, Config, Device, Launcher
from runner.config.secrets import is_worth_hiding, looks_secret
from runner.config.typed import Tree, read

DEVICE_CHOICE = ("device.name", "device.match", "device.index")
UNUSED_BY_PROTOCOL = {
    "launch": ("access",),
    "pingpong": ("batch", "queue.count"),
    "transfer": ("kernel", "batch", "sync", "dispatch", "queue.count"),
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


def secret_keys(tasks: Iterable[Task], keys: Collection[str]) -> list[str]:
    return sorted({key for task in tasks for key in secret_values(task.settings, keys)})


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
        ignored += ["kernel", "sync.name", "sync.window"]
    if not config.idle_us:
        ignored.append("idle_mode")
    if protocol not in ("graph", "sequence"):
        ignored.append("kernels")
    if protocol == "launch" and not any(a.kind == "buffer" for a in config.kernel.args):
        ignored.append("memory")
    return ignored


def settings_of(plain: Tree, ignored: list[str]) -> Tree:
    for key in (*EFFORT_KEYS, *RUN_KEYS, *DEVICE_CHOICE, *ignored):
        plain = trees.without(plain, key)
    return {name: value for name, value in plain.items() if value != {}}


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def cell_id(settings: Tree) -> str:
    return hashlib.sha256(canonical(settings).encode()).hexdigest()[:16]
