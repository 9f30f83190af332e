"""The keys that do not belong to one protocol. cells/schema.py joins them with those that do."""

from dataclasses import dataclass

from runner.kernel_source.options import Build, read_build
from runner.settings.arguments.base import Argument
from runner.settings.arguments.buffer import BufferArgument
from runner.settings.arguments.scalar import ScalarArgument
from runner.settings.keys.fields import key
from runner.settings.keys.limits import MAX_STEPS, MAX_THREADS
from runner.settings.keys.numerals import define_number

SYNCS = ("finish", "flush", "event", "poll", "callback", "spin")
HINTS = ("low", "medium", "high")
PARTS = ("commands", "transfers", "round_trip")
HOLDOFF = 512


@dataclass(frozen=True)
class Device:
    """Which devices a cell is measured on."""

    name: str = key("auto", "`auto` prefers a GPU", choices=("auto", "gpu", "cpu", "all"))
    match: str | None = key(
        None, "Keep devices with this text in their platform or name, or else in vendor or API"
    )
    index: int | None = key(None, "Which of the remaining devices", low=0, high=4095)
    clock_mhz: int | None = key(None, "Pin an Intel GPU's clock through sysfs", low=1, high=10**4)


@dataclass(frozen=True)
class ProtocolChoice:
    """Names the file in protocols/ that says what is timed."""

    name: str = key("launch", "What is timed")


@dataclass(frozen=True)
class Sync:
    """How the host waits for the device."""

    name: str = key("finish", "How the host learns that the work is complete", choices=SYNCS)
    window: int = key(
        16, "For `flush`: the batches that are flushed before one wait", low=1, high=4096
    )
    sleep_us: float = key(0.0, "Timed sleep before the wait", low=0, high=10**7)
    wait: str | None = key(
        None, "CUDA: what a thread does in `finish`, `flush` or `event`", choices=("spin", "block")
    )


@dataclass(frozen=True)
class Resident:
    """How a kernel that stays polls for requests."""

    holdoff: int = key(
        HOLDOFF,
        "The most idle steps that the kernel waits after a reply before it polls",
        low=0,
        high=4096,
    )


@dataclass(frozen=True)
class Queue:
    """The command queues, which are all alike."""

    name: str = key("in_order", "The queues' order", choices=("in_order", "out_of_order"))
    count: int = key(1, "Queues, used in turn", low=1, high=256)
    profiling: bool = key(False, "Record device timestamps in `events/`; on for `graph`")
    priority: str | None = key(None, "A hint; in OpenCL, `cl_khr_priority_hints`", choices=HINTS)
    throttle: str | None = key(None, "`cl_khr_throttle_hints`", choices=HINTS)
    events: bool | None = key(
        None, "SYCL: `false` creates only the events that something waits for"
    )

    @property
    def skips_events(self) -> bool:
        return self.events is False


@dataclass(frozen=True)
class Kernel:
    """A kernel, with all that building, launching and checking it takes."""

    name: str = key("custom", "A file in `kernel/`; by default the protocol's own")
    file: str = key(
        "", "OpenCL C, `.cpp`, `.spv`, `.clbin`, `.cu` or `.ptx`, from the YAML file that names it"
    )
    source: str = key("", "The stored copy of `file`, named by its hash", internal=True)
    header: str | None = key(None, "A file to read first, as if it were pasted in above `file`")
    entry: str = key("", "The kernel function")
    options: str | None = key(None, "Build options")
    defines: dict[str, str] = key(dict, "Macros, whose values reach the compiler as typed")
    items: int | None = key(None, "Problem size: `items` in formulas", low=1, high=2**32)
    loops: int | None = key(None, "Work per item: `loops` in formulas", low=0, high=2**31 - 1)
    global_size: tuple[int, ...] = key((), "1 to 3 sizes, `[items]` by default", formula=True)
    local_size: tuple[int, ...] = key((), "Work-group size, else the driver's", formula=True)
    global_offset: tuple[int, ...] = key((), "What each global id starts from", formula=True)
    round_up: bool | None = key(None, "Round `global_size` up to a multiple of `local_size`")
    via: str = key("auto", "`spirv` builds from SPIR-V on any driver", choices=("auto", "spirv"))
    baseline: bool | None = key(
        None, "`false` keeps NumPy out, if `expect` does less work than the kernel"
    )
    args: tuple[Argument, ...] = key(
        (), "The arguments by name, in the kernel's order", by_name=True
    )

    @property
    def build(self) -> Build:
        return read_build(self.options, self.defines)

    @property
    def buffers(self) -> list[BufferArgument]:
        return [argument for argument in self.args if isinstance(argument, BufferArgument)]

    @property
    def scalars(self) -> list[ScalarArgument]:
        return [argument for argument in self.args if isinstance(argument, ScalarArgument)]

    def scalar_named(self, name: str) -> ScalarArgument:
        return next(argument for argument in self.scalars if argument.name == name)

    @property
    def numbers(self) -> dict[str, float]:
        """The names that each of its formulas may use."""
        numbers = {name: define_number(value) for name, value in self.defines.items()}
        numbers |= {"items": self.items, "loops": self.loops}
        return {name: number for name, number in numbers.items() if number is not None}


@dataclass(frozen=True)
class Launcher:
    """Where a sweep runs: here, on hosts that SSH reaches, or under Slurm."""

    name: str = key("local", "Where the sweep runs", choices=("local", "ssh", "slurm"))
    mode: str = key(
        "replicate",
        "Whether each host measures all rounds or a share; Slurm's default is `share`",
        choices=("replicate", "share"),
    )
    python: str | None = key(
        None, "The hosts' Python; `python3` for SSH, and launchlab's own for Slurm"
    )
    hosts: tuple[str, ...] = key((), "SSH: destinations, as `ssh` takes them")
    ssh_config: str | None = key(None, "SSH: a config file other than your own")
    partition: str | None = key(None, "Slurm: `--partition`")
    account: str | None = key(None, "Slurm: `--account`")
    gres: str | None = key(None, "Slurm: `--gres`")
    constraint: str | None = key(None, "Slurm: `--constraint`")
    nodelist: tuple[str, ...] = key((), "Slurm: the nodes to use")
    options: tuple[str, ...] = key((), "Slurm: further `sbatch` options, such as `--qos=short`")
    exclusive: bool = key(True, "Slurm: keep other jobs off the node")
    time_min: int = key(60, "Slurm: each job's time limit, in minutes", low=1, high=10**5)
    jobs: int | None = key(
        None, "Slurm: the number of jobs; by default one a round, or more to fit `time_min`", low=1
    )
    max_jobs: int = key(1000, "Slurm: the largest array that the cluster takes", low=1)
    retries: int = key(1, "Slurm: times that a lost job's work is submitted again", low=0, high=99)
    wait: bool = key(True, "Slurm: `false` submits and returns; `resume` collects")


@dataclass(frozen=True)
class Config:
    """The settings from which a protocol makes its script."""

    backend: str = key("opencl", "`numpy` is a host baseline")
    device: Device = key(Device, "Which device")
    protocol: ProtocolChoice = key(ProtocolChoice, "What is timed")
    kernel: Kernel = key(Kernel, "The kernel")
    kernels: tuple[Kernel, ...] = key(
        (), "Further kernels by name, for graphs and sequences", by_name=True
    )
    memory: str = key("device", "`coherent` by default for `direct` access")
    access: str = key(
        "copy",
        "How the host reaches the data; `direct` by default for `spin`, `gated` and `resident`",
        choices=("copy", "map", "direct"),
    )
    access_flags: bool = key(False, "Allocate with the kernels' `access` as flags", added=True)
    host_memory: str = key(
        "pageable", "The host's side of a copy", choices=("pageable", "pinned"), added=True
    )
    host_offset: int = key(
        0,
        "Bytes by which the host's array starts past a page boundary",
        low=0,
        high=4095,
        added=True,
    )
    sync: Sync = key(Sync, "How the host waits")
    dispatch: str = key("enqueue", "How work is started")
    resident: Resident = key(Resident, "For `dispatch=resident`")
    recording: str = key(
        "ahead",
        "For `dispatch=recorded`: when a sequence's launches whose arguments change are recorded",
        choices=("ahead", "again", "update"),
        added=True,
    )
    control: str = key(
        "host",
        "Where a sequence's `compute` and `until` are worked out",
        choices=("host", "device"),
        added=True,
    )
    look_every: int = key(
        16,
        "For `control=device`: the passes after which the host asks whether a loop has ended",
        low=1,
        high=4096,
        added=True,
    )
    waits: str = key(
        "all",
        "`needed` drops those of a sequence's waits that the host has no use for",
        choices=("all", "needed"),
        added=True,
    )
    allocate: str = key(
        "in_loop",
        "`once` makes the buffers of a sequence's `alloc` steps beforehand, and keeps them",
        choices=("in_loop", "once"),
        added=True,
    )
    early_launch: bool = key(
        False, "CUDA: each of a sequence's kernels is launched while the last runs", added=True
    )
    part: str = key(
        "whole",
        "Time only a part of the work, unchecked, as `launchlab advise` does",
        choices=("whole", *PARTS),
        added=True,
    )
    queue: Queue = key(Queue, "The queues")
    batch: int = key(1, "Launches between two sync calls", low=1, high=MAX_STEPS)
    threads: int = key(
        1, "Host threads that each submit those launches", low=1, high=MAX_THREADS, added=True
    )
    load: str = key(
        "none",
        "Work beside the cell, in a process of its own",
        choices=("none", "cpu", "memory", "device"),
        added=True,
    )
    reset: bool = key(False, "Restore each buffer's initial data before each sample", added=True)
    cache: str = key(
        "warm",
        "`cold` evicts the device's last-level cache before each sample",
        choices=("warm", "cold"),
        added=True,
    )
    idle_us: float = key(0.0, "Untimed pause before each sample", low=0, high=10**8)
    idle_mode: str = key("sleep", "What the host does in that pause", choices=("sleep", "spin"))
    engine: str = key("native", "A C loop, or the bindings' calls", choices=("native", "python"))
    affinity: int | None = key(None, "Pin the timing thread to this CPU", low=0, high=65_535)

    @property
    def may_overlap(self) -> bool:
        """Whether the device is free to run two of a sample's launches at once."""
        return self.queue.name == "out_of_order" or self.queue.count > 1

    @property
    def is_whole(self) -> bool:
        """Whether a sample does all of the user's work, and so leaves results to check."""
        return self.part == "whole"

    def kernel_named(self, name: str | None) -> Kernel:
        return next((kernel for kernel in self.kernels if kernel.name == name), self.kernel)
