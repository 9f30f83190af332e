"""What the planner hands on: a task for each cell, and the plan that holds them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from runner import backends, protocols
from runner.backends.spec import Spec
from runner.planning.cells.identity import canonical
from runner.planning.cells.schema import CellConfig
from runner.protocols.base import Protocol
from runner.settings.inputs.arrays import Content
from runner.settings.inputs.files import STORED_NAME, Original, Recipe
from runner.settings.keys.reading import read
from runner.settings.keys.trees import Tree
from runner.settings.schema import Device, Launcher


@dataclass(frozen=True)
class Task:
    """A cell, the devices to measure it on, and how much to measure."""

    cell_id: str
    settings: Tree  # the keys that apply to it, which `cell_id` is the hash of
    device: Tree  # the keys that choose its devices
    rounds: int
    samples: int | None
    budget_ms: float
    warmup_ms: float
    timeout_s: float
    experiment: str | None = None
    variables: Tree = field(default_factory=dict)  # the user's own keys
    is_optional: bool = False  # whether a host with no device for it leaves it out
    slice_ms: float = 0.0  # as in the runs that were begun before there was such a key
    limits: dict[str, float] = field(default_factory=dict)  # by the column that they bound
    pairing: str | None = None  # equal for the tasks that must take turns with each other
    described_in: str | None = None  # the user's file that has its loop, or else its kernel
    approved_run: str | None = None  # in words, the run that gave these outputs their `expect`
    approved_outputs: list[str] = field(default_factory=list)

    @property
    def config(self) -> CellConfig:
        return read(CellConfig, self.settings)

    @property
    def choice(self) -> Device:
        return read(Device, self.device)

    @property
    def inputs(self) -> set[str]:
        """The stored files that its kernels and buffers name."""
        return set(_stored_names(self.settings))

    @property
    def backend(self) -> Spec:
        return backends.SPECS[self.settings["backend"]]

    @property
    def protocol(self) -> Protocol:
        return protocols.named(self.settings["protocol"]["name"])

    @property
    def env(self) -> dict[str, str]:
        return dict(self.settings.get("env", {}))

    @property
    def selection(self) -> str:
        """Equal for tasks that get the same devices on any one host."""
        return canonical([self.backend.name, self.env, self.device])


@dataclass(frozen=True)
class Precision:
    """How tight the intervals should become, and how long one command may try."""

    share: float  # of a cell's median, to either side
    max_time_s: float


@dataclass(frozen=True)
class Comparison:
    """What `compare --rerun` asks of a run whose tasks come in pairs."""

    threshold: float  # the smallest change that matters, as a share
    max_time_s: float
    unset: list[str]  # the shell's variables that only a task may set


@dataclass(frozen=True)
class Advising:
    """What `advise` asks of a run, whose first task is the work as it is written."""

    max_time_s: float
    rounds: int  # for the finalists
    most_rounds: int  # for those whose gain is still in doubt


@dataclass(frozen=True)
class Plan:
    """All that a command asks for: its checked cells, their files, and where to run."""

    tasks: list[Task]
    axes: list[str]  # the keys that the command or its experiments set
    inputs: dict[str, Content]  # by stored name
    seed: int
    launcher: Launcher
    command: list[str]
    precision: Precision | None = None
    output: str | None = None
    dry_run: bool = False
    config_dir: str | None = None
    config_files: dict[str, str] = field(default_factory=dict)  # to their places in their folders
    notes: list[str] = field(default_factory=list)
    secret_keys: list[str] = field(default_factory=list)  # whose values reports must not show
    # Each list of files that some cell is composed of, lowest priority first.
    compositions: list[tuple[str, ...]] = field(default_factory=list)
    question: str | None = None
    tags: tuple[str, ...] = ()
    originals: list[Original] = field(default_factory=list)
    data_files: dict[str, str] = field(default_factory=dict)  # as written, by stored name
    comparison: Comparison | None = None
    advising: Advising | None = None
    max_time_s: float | None = None  # if the user has set it
    recipe: Recipe | None = None  # of a comparison, whose own command needs other runs' folders
    extensions: int = 0  # how often rounds were added after a look at the results


def _stored_names(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _stored_names(item, key if key == "expect" else str(name))
    elif key in ("source", "init", "expect", "data") and STORED_NAME.fullmatch(str(value)):
        yield value
