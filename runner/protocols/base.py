"""What a protocol tells the planner, the worker, the store and the analysis."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, Generic, TypeVar, cast

from runner.errors import Unsupported
from runner.script.script import Script
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config
from runner.strategies.base import Target

T = TypeVar("T")
ResolveBuffers = Callable[
    [Any, str], list[Tree]
]  # takes buffers as they are written, and their key

LAUNCH_S = 10e-6  # for estimates
USUAL_COMMANDS = 3  # a write, a launch and a read
HOST_COPY_KEYS = ("host_memory", "host_offset")
START_UP_PHASES = {
    "driver": "importing the bindings and listing devices",
    "context": "creating the context",
    "build": "building the program",
    "objects": "creating and filling the queue, buffers and kernel object",
    "first_launch": "the first launch and wait",
}


@dataclass(frozen=True)
class Section(Generic[T]):
    """A protocol's own keys, such as `transfer.bytes`. They count only in its own cells."""

    key: str
    kind: type[T]  # a frozen dataclass of keys
    doc: str
    is_group: bool = False  # whether `KEY=NAME` picks the file KEY/NAME.yaml
    is_shorthand: bool = False  # whether it can be read only after `Protocol.resolve_section`

    def of(self, config: Config) -> T:
        return cast(T, getattr(config, self.key))


class View(Enum):
    """A family of tables, findings and charts, for the protocols that it suits."""

    BATCHES = auto()  # like launches and a wait: their timeline, batching, and problem sizes
    ROUND_TRIPS = auto()  # fastest first, and against a plain launch
    ADVICE = auto()  # one request or loop, driven in several ways: which of them to use
    BYTES = auto()  # by the number of bytes moved
    OVERLAP = auto()  # whether kernels ran at once
    COMMANDS = auto()  # each command on its queue
    START_UP = auto()  # the phases of START_UP_PHASES


@dataclass(frozen=True)
class Presentation:
    """How a protocol's results are shown."""

    unit: str | None = None  # as in "µs per launch"; by default a sample
    is_per_launch: bool = False  # whether `median_us` is a sample's time over its launches
    # Beside the median: each heading, and its column of the summary.
    columns: Mapping[str, str] = field(default_factory=lambda: {"p99 µs": "p99_us"})
    views: Collection[View] = ()


class Protocol:
    """One kind of measurement. It turns a cell into a script, and never calls a driver or a clock.

    A subclass needs only `script`. Methods that take `settings` get a cell as it is stored.
    """

    position: ClassVar[int] = 100  # among the protocols, in tables and lists
    section: ClassVar[Section[Any] | None] = None
    presentation: ClassVar[Presentation] = Presentation()
    unused_keys: ClassVar[tuple[str, ...]] = ()  # shared keys that never apply to its cells
    # Keys that apply to it only since a later release, and stay out of its ids at their defaults.
    added_keys: ClassVar[tuple[str, ...]] = ()
    kernels_key: ClassVar[str | None] = None  # the key under which users name further kernels
    has_host_loop: ClassVar[bool] = False  # whether the keys `strategies.LOOP_KEYS` apply to it
    has_host_baseline: ClassVar[bool] = False  # whether a backend without kernels may run it
    rebuilds_programs: ClassVar[bool] = False  # so that each round's first sample is a first pass
    times_start_up: ClassVar[bool] = False  # whether each round is the start of a fresh process

    def __init__(self, name: str) -> None:
        self.name = name

    def script(self, config: Config, target: Target) -> Script:
        """One sample's steps. Raises Unsupported for settings that make no sense together."""
        raise Unsupported(f"this launchlab has no protocol {self.name}")

    def host_loop(self, config: Config) -> Script | None:
        """With `has_host_loop`: the user's steps as they are written, which need no device."""
        return None

    def with_defaults(self, tree: Tree) -> Tree:
        """A composed cell, with the defaults that depend on its other keys."""
        return tree

    def resolve_section(self, given: Tree, resolve_buffers: ResolveBuffers) -> Tree:
        """Its section, from the shorthand that users write to what its dataclass takes."""
        return given

    def numbers_named(self, given: Tree) -> set[str]:
        """The words in its section's formulas. They keep a kernel's `items` and `loops` in use."""
        return set()

    def kernels_named(self, section: Tree) -> list[str | None]:
        """The kernel of each launch in its resolved section. None stands for the cell's own."""
        return []

    def launches_own_kernel(self, settings: Tree) -> bool:
        """False where each launch names another kernel, although the cell still has its own."""
        section = settings.get(self.section.key) if self.section else None
        names = self.kernels_named(section) if section else []
        return not names or any(name in (None, settings["kernel"].get("name")) for name in names)

    def check(self, config: Config) -> int:
        """Raises BadKey for a cell that cannot run. Returns the commands in a sample."""
        return USUAL_COMMANDS

    def keys_without_effect(self, config: Config) -> list[str]:
        """The keys that stay out of this cell's id, and so do not multiply a sweep."""
        return list(self.unused_keys)

    def promised_launches(self, config: Config) -> int | None:
        """The launches in a sample, where the keys say so. The script is then held to that."""
        return None

    def starts_warm(self, settings: Tree) -> bool:
        """With `times_start_up`: whether the process finds its program in the build caches."""
        return False

    def needs_own_process(self, settings: Tree) -> bool:
        """Whether what other cells leave in a driver would change its figures."""
        return self.times_start_up

    def sample_seconds(self, settings: Tree) -> float:
        """Roughly a sample's length, with kernels that take no time and no pauses."""
        return LAUNCH_S

    def timed_parts(self, settings: Tree) -> dict[str, str]:
        """Durations that its samples have beyond the usual ones, each with its meaning."""
        return {}

    def problem_size(self, settings: Tree) -> object:
        """Beside its kernel's. `compare` does not pair cells that differ here."""
        return None

    def amount_of_work(self, settings: Tree) -> object:
        """What a sample does beside its kernels' work. Cells that differ here are not ranked."""
        return self.problem_size(settings)

    def bytes_moved(self, settings: Tree) -> int | None:
        """In a sample, where a bandwidth makes sense."""
        return None


def with_coherent_default(tree: Tree) -> Tree:
    """The host can reach only some memory in place."""
    if tree.get("access") == "direct" and tree.get("memory") is None:
        return tree | {"memory": "coherent"}
    return tree
