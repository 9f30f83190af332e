"""Every key of a cell: the shared ones, those that protocols add, and how much to measure."""

from dataclasses import dataclass, make_dataclass
from typing import TYPE_CHECKING, Any

from runner import backends
from runner.protocols import PROTOCOLS
from runner.settings.keys.fields import Field, field_at, fields_of, key, walk_fields
from runner.settings.keys.limits import MAX_ROUNDS, MAX_SAMPLES
from runner.settings.keys.trees import Tree
from runner.settings.schema import Config, Launcher, ProtocolChoice
from runner.strategies import STRATEGIES

SECTIONS = [protocol.section for protocol in PROTOCOLS.values() if protocol.section]
# Keys that take the name of a file in the folder of their own name.
GROUPS = (
    *("device", "protocol", "kernel", "sync", "queue"),
    *(section.key for section in SECTIONS if section.is_group),
    "launcher",
)
# Keys that say how much or where to measure, not what.
EFFORT_KEYS = ("rounds", "samples", "budget_ms", "warmup_ms", "slice_ms", "timeout_s")
RUN_KEYS = ("seed", "precision", "max_time_s", "dry_run", "launcher", "output", "question", "tags")
OUTSIDE_SETTINGS = (*EFFORT_KEYS, *RUN_KEYS, "limit")


def _with_choices(section: type, name: str, choices: Any) -> tuple[str, type, Any]:
    """A key whose values the backends, protocols or strategies supply."""
    field = fields_of(section)[name]
    return name, str, key(field.default, **field.rules, choices=tuple(dict.fromkeys(choices)))


def _extended_config() -> type:
    names = _with_choices(ProtocolChoice, "name", PROTOCOLS)
    protocol = make_dataclass("KnownProtocol", [names], bases=(ProtocolChoice,), frozen=True)
    memories = (memory for spec in backends.SPECS.values() for memory in spec.memories)
    fields = [
        _with_choices(Config, "backend", backends.SPECS),
        _with_choices(Config, "memory", memories),
        _with_choices(Config, "dispatch", STRATEGIES),
        ("protocol", protocol, key(protocol, "What is timed")),
        *((section.key, section.kind, key(section.kind, section.doc)) for section in SECTIONS),
    ]
    return make_dataclass("ExtendedConfig", fields, bases=(Config,), frozen=True)


if TYPE_CHECKING:
    ExtendedConfig = Config
else:
    ExtendedConfig = _extended_config()


@dataclass(frozen=True)
class Limit:
    """A cell's budget. A run fails if one of these columns is above its limit."""

    median_us: float | None = key(None, "Fail if `median_us` is above this", low=0)
    p99_us: float | None = key(None, "Fail if `p99_us` is above this", low=0)


@dataclass(frozen=True)
class CellConfig(ExtendedConfig):
    """All that a command and its files say about one cell."""

    env: dict[str, str] = key(dict, "Variables for the worker, set before the driver loads")
    label: str | None = key(None, "Free text, part of the cell's identity")
    rounds: int = key(10, "Passes over the cells; an interval needs 6", low=1, high=MAX_ROUNDS)
    samples: int | None = key(
        None,
        "Samples of a cell in a round; by default as many as fit `budget_ms`",
        low=1,
        high=MAX_SAMPLES,
    )
    budget_ms: float = key(25.0, "Sampling time if `samples` is unset", low=0, high=10**7)
    warmup_ms: float = key(10.0, "Warm-up per cell and round", low=0, high=10**6)
    slice_ms: float = key(1.0, "How long a cell's turn lasts; 0 measures it apart", low=0, high=100)
    timeout_s: float = key(60.0, "The time limit for one round of one cell", low=0.01, high=10**6)
    precision: str | None = key(None, "Add rounds until each interval is this tight, as in `2%`")
    max_time_s: float = key(
        300.0, "The time for `precision`; for `advise` it is 60 by default", low=0
    )
    limit: Limit = key(Limit, "Each cell's budget")
    seed: int = key(0, "Decides the cells' order in each round", low=0)
    dry_run: bool = key(False, "List and check the cells, and touch no device")
    launcher: Launcher = key(Launcher, "Where the sweep runs")
    output: str | None = key(None, "The run's folder; by default a new one under `results/`")
    question: str | None = key(None, "What the run should answer: the title of its report")
    tags: tuple[str, ...] = key((), "Words that are stored with the run, such as `nightly`")


FIELDS = dict(walk_fields(CellConfig))  # by dotted key
# This never grows. Any other top-level key gives way to a user's variable of its name.
FIRST_KEYS = {
    *("backend", "device", "protocol", "kernel", "kernels", "memory", "access", "sync", "dispatch"),
    *("resident", "queue", "batch", "idle_us", "idle_mode", "engine", "affinity", "transfer"),
    *("graph", "sequence", "coldstart", "env", "label", "rounds", "samples", "budget_ms"),
    *("warmup_ms", "timeout_s", "seed", "dry_run", "launcher", "output"),
}
YIELDING = fields_of(CellConfig).keys() - FIRST_KEYS


def by_name(settings: Tree, section: type = CellConfig) -> Tree:
    """With lists of kernels, arguments and buffers indexed as overrides index them."""
    tree, fields = dict(settings), fields_of(section)
    for name in settings.keys() & fields.keys():
        field = fields[name]
        if field.rules.get("by_name"):
            tree[name] = {item["name"]: by_name(item, field.kind) for item in settings[name]}
        elif field.is_section and not field.container:
            tree[name] = by_name(settings[name], field.kind)
    return tree


def find_field(dotted: str) -> Field | None:
    """Also of a key inside a list or mapping, such as kernel.args.a.type."""
    return field_at(CellConfig, dotted)
