"""Every config key, with its type, default, limits and description.

The checks, the JSON Schema, the settings columns and docs/config.md are all made from this file.
A key that a release adds must default to None or have the rule `added`, either of which keeps it
out of the ids of existing cells.
"""

from dataclasses import MISSING, dataclass, field
from typing import Any

MAX_CELLS = 100_000
MAX_SAMPLES = 2_000_000
MAX_STEPS = 65_536
MAX_LAUNCHES = 2**20
MAX_BYTES = 2**34

DTYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
    "float": "float32",
    "double": "float64",
}
GROUPS = ("device", "protocol", "kernel", "sync", "queue", "graph", "sequence", "launcher")
PROTOCOLS = ("launch", "pingpong", "transfer", "graph", "coldstart", "sequence")
SYNCS = ("finish", "flush", "event", "poll", "callback", "spin")
MEMORIES = ("device", "host", "shared", "host_ptr", "coherent")
HINTS = ("low", "medium", "high")
VERBS = (
    *("write", "read", "map", "unmap", "launch", "flush", "finish"),
    *("wait", "poll", "idle", "mark", "repeat"),
)


def key(default: Any, doc: str, **rules: Any) -> Any:
    """Rules are `choices`, `low`, `high`, `formula` (may be an expression), `internal`, `added`."""
    metadata = {"doc": doc, **rules}
    if isinstance(default, type):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Device:
    name: str = key("auto", "`auto` prefers a GPU", choices=("auto", "gpu", "cpu", "all"))
    match: str | None = key(
        None, "Keep devices whose platform or name, or else vendor, has this text"
    )
    index: int | None = key(None, "Which of the remaining devices", low=0, high=4095)
    clock_mhz: int | None = key(None, "Pin an Intel GPU's clock through sysfs", low=1, high=10**4)


@dataclass(frozen=True)
class Protocol:
    name: str = key("launch", "What is timed", choices=PROTOCOLS)


@dataclass(frozen=True)
class Sync:
    name: str = key("finish", "How the host learns that the work is complete", choices=SYNCS)
    window: int = key(16, "Flushed batches before the drain, for `flush`", low=1, high=4096)
    sleep_us: float = key(0.0, "Timed sleep before the wait", low=0, high=10**7)


@dataclass(frozen=True)
class Queue:
    name: str = key("in_order", "The queues' order", choices=("in_order", "out_of_order"))
    count: int = key(1, "Queues, used in turn", low=1, high=256)
    profiling: bool = key(False, "Record device timestamps in `events/`; on for `graph`")
    priority: str | None = key(None, "`cl_khr_priority_hints`", choices=HINTS)
    throttle: str | None = key(None, "`cl_khr_throttle_hints`", choices=HINTS)


@dataclass(frozen=True)
class Argument:
    name: str = key(MISSING, "For formulas, and the name of its buffer", internal=True)
    type: str = key(MISSING, "An OpenCL C type, or a define", choices=tuple(DTYPES), formula=True)
    kind: str = key("buffer", "`scalar` if it has a `value`", choices=("buffer", "scalar", "local"))
    value: int | float | None = key(None, "A scalar's value", formula=True)
    length: int = key(1, "Elements; by default one per work-item", low=1, formula=True)
    access: str = key("read_write", "The kernel's use", choices=("read", "write", "read_write"))
    init: str | None = key(None, "A formula, list or data file; zeros by default", formula=True)
    expect: str | None = key(None, "The contents after a launch, in the same forms", formula=True)
    rtol: float = key(1e-5, "Relative tolerance, for floating point", low=0, formula=True)
    atol: float = key(0.0, "Absolute tolerance", low=0, formula=True)
    period: float | None = key(None, "Compare modulo this, as for angles", low=1e-9, formula=True)
    spot_checks: int | None = key(None, "Check only this many, evenly spread elements", low=1)


@dataclass(frozen=True)
class Kernel:
    name: str = key("custom", "A file in `kernel/`; by default the protocol's own")
    file: str = key("", "OpenCL C or `.spv`, relative to the YAML file that names it")
    source: str = key("", "The stored copy of `file`, named by its hash", internal=True)
    entry: str = key("", "The kernel function")
    options: str | None = key(None, "Build options")
    defines: dict[str, str] = key(dict, "Macros, each passed as `-D NAME=VALUE`")
    items: int | None = key(None, "Problem size: `items` in formulas", low=1, high=2**32)
    loops: int | None = key(None, "Work per item: `loops` in formulas", low=0, high=2**31 - 1)
    global_size: tuple[int, ...] = key((), "1 to 3 sizes, `[items]` by default", formula=True)
    local_size: tuple[int, ...] = key((), "Work-group size, else the driver's", formula=True)
    via: str = key("auto", "`spirv` builds from SPIR-V on any driver", choices=("auto", "spirv"))
    baseline: bool | None = key(None, "`false` if `expect` does less work than the kernel")
    args: tuple[Argument, ...] = key((), "The arguments by name, in the kernel's order")


@dataclass(frozen=True)
class Transfer:
    bytes: int = key(4096, "Size, a multiple of 4", low=4, high=MAX_BYTES // 2)
    direction: str = key("to_device", "Which way", choices=("to_device", "to_host"))


@dataclass(frozen=True)
class Node:
    name: str = key(MISSING, "Shown in `events/`")
    kernel: str | None = key(None, "A file in `kernel/`; by default the cell's kernel")
    bind: dict[str, str] = key(dict, "Argument to buffer; by default the argument's own name")
    after: tuple[str, ...] = key((), "Earlier nodes to wait for, beyond what buffers imply")
    queue: int | None = key(None, "Modulo `queue.count`; by default its position", low=0)


@dataclass(frozen=True)
class Graph:
    name: str = key("custom", "A file in `graph/`")
    iterations: int = key(1, "Passes over the nodes in one sample", low=1, high=MAX_STEPS)
    nodes: tuple[Node, ...] = key((), "The kernels, in submission order")


@dataclass(frozen=True)
class Step:
    do: str = key(MISSING, "The verb", choices=VERBS, internal=True)
    what: str | None = key(None, "The verb's value", internal=True)
    queue: str = key("main", "Any name; each name is a queue")
    blocking: bool | None = key(None, "By default `read` and `map` block, and `write` does not")
    event: str | None = key(None, "A name for this command, for `wait`, `poll` and `after`")
    after: tuple[str, ...] = key((), "Events that this command waits for")
    bind: dict[str, str] = key(dict, "For `launch`: argument to buffer")
    steps: tuple["Step", ...] = key((), "For `repeat`")


@dataclass(frozen=True)
class Sequence:
    name: str = key("custom", "A file in `sequence/`")
    buffers: tuple[Argument, ...] = key((), "Buffers that no kernel takes, by name")
    steps: tuple[Step, ...] = key((), "One sample's steps")


@dataclass(frozen=True)
class Coldstart:
    cache: str = key("cold", "The state of the build caches", choices=("cold", "warm"))


@dataclass(frozen=True)
class Resident:
    holdoff: int = key(512, "Most idle steps between a reply and the next poll", low=0, high=4096)


@dataclass(frozen=True)
class Launcher:
    name: str = key("local", "Where the sweep runs", choices=("local", "ssh", "slurm"))
    mode: str = key("replicate", "Slurm's default is `share`", choices=("replicate", "share"))
    python: str | None = key(None, "The hosts' interpreter: `python3` for SSH, this one for Slurm")
    hosts: tuple[str, ...] = key((), "SSH: destinations, as `ssh` takes them")
    ssh_config: str | None = key(None, "SSH: a config file other than your own")
    partition: str | None = key(None, "Slurm: `--partition`")
    account: str | None = key(None, "Slurm: `--account`")
    gres: str | None = key(None, "Slurm: `--gres`")
    constraint: str | None = key(None, "Slurm: `--constraint`")
    nodelist: tuple[str, ...] = key((), "Slurm: the nodes to use")
    options: tuple[str, ...] = key((), "Slurm: further `sbatch` options, such as `--qos=short`")
    exclusive: bool = key(True, "Slurm: keep other jobs off the node")
    time_min: int = key(60, "Slurm: each job's time limit", low=1, high=10**5)
    jobs: int | None = key(None, "Slurm: array size; by default set by the time limit", low=1)
    max_jobs: int = key(1000, "Slurm: the largest array that the cluster takes", low=1)
    retries: int = key(1, "Slurm: times that a lost job's work is submitted again", low=0, high=99)
    wait: bool = key(True, "Slurm: `false` submits and returns; `resume` collects")


@dataclass(frozen=True)
class Config:
    backend: str = key("opencl", "`numpy` is a host baseline", choices=("opencl", "sycl", "numpy"))
    device: Device = key(Device, "Which device")
    protocol: Protocol = key(Protocol, "What is timed")
    kernel: Kernel = key(Kernel, "The kernel")
    kernels: tuple[Kernel, ...] = key((), "Further kernels by name, for graphs and sequences")
    memory: str = key("device", "`coherent` by default for `direct` access", choices=MEMORIES)
    access: str = key(
        "copy",
        "How the host reaches the data; `direct` by default for `spin`, `gated` and `resident`",
        choices=("copy", "map", "direct"),
    )
    sync: Sync = key(Sync, "How the host waits")
    dispatch: str = key(
        "enqueue", "How work is started", choices=("enqueue", "gated", "recorded", "resident")
    )
    queue: Queue = key(Queue, "The queues")
    batch: int = key(1, "Launches between two sync calls", low=1, high=MAX_STEPS)
    reset: bool = key(False, "Restore each buffer's initial data before each sample", added=True)
    idle_us: float = key(0.0, "Untimed pause before each sample", low=0, high=10**8)
    idle_mode: str = key("sleep", "What the host does in that pause", choices=("sleep", "spin"))
    engine: str = key("native", "A C loop, or the bindings' calls", choices=("native", "python"))
    affinity: int | None = key(None, "Pin the timing thread to this CPU", low=0, high=65_535)
    transfer: Transfer = key(Transfer, "For `protocol=transfer`")
    graph: Graph = key(Graph, "For `protocol=graph`")
    sequence: Sequence = key(Sequence, "For `protocol=sequence`")
    coldstart: Coldstart = key(Coldstart, "For `protocol=coldstart`")
    resident: Resident = key(Resident, "For `dispatch=resident`")
    env: dict[str, str] = key(dict, "Variables for the worker, set before the driver loads")
    label: str | None = key(None, "Free text, part of the cell's identity")
    rounds: int = key(10, "Passes over the cells; an interval needs 6", low=1, high=10_000)
    samples: int | None = key(None, "Per cell and round", low=1, high=MAX_SAMPLES)
    budget_ms: float = key(25.0, "Sampling time if `samples` is unset", low=0, high=10**7)
    warmup_ms: float = key(10.0, "Warm-up per cell and round", low=0, high=10**6)
    timeout_s: float = key(60.0, "Per cell and round", low=0.01, high=10**6)
    seed: int = key(0, "Decides the cells' order in each round", low=0)
    dry_run: bool = key(False, "List and check the cells, and touch no device")
    launcher: Launcher = key(Launcher, "Where the sweep runs")
    output: str | None = key(None, "The run's folder; by default a new one under `results/`")


# Keys that say how much or where to measure, not what.
EFFORT_KEYS = ("rounds", "samples", "budget_ms", "warmup_ms", "timeout_s")
RUN_KEYS = ("seed", "dry_run", "launcher", "output")
