"""What can be known of a backend and its devices without loading a driver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from runner.errors import Unsupported
from runner.script.steps import STAMPS

OWN_CACHE = "LAUNCHLAB_CACHE"  # names the folder for what backends build of their own code


@dataclass(frozen=True)
class DeviceInfo:
    """A device, as its driver describes it."""

    platform_name: str
    device_name: str
    driver_version: str
    device_type: str  # gpu, cpu or other
    device_slot: str  # the platform and the index in it: the same on like hosts
    device_id: str  # the same for one card under any backend, where the driver tells
    pci_address: str | None = None
    compute_units: int | None = None
    max_work_group_size: int | None = None
    max_buffer_bytes: int | None = None
    timer_resolution_ns: int | None = None
    features: list[str] = field(default_factory=list)  # what `require` asks for
    vendor: str = ""  # of the platform
    through: str = ""  # the API beneath the backend, where there is a choice

    @property
    def is_gpu(self) -> bool:
        return self.device_type == "gpu"

    def require(self, feature: str, what: str) -> None:
        if feature not in self.features:
            raise Unsupported(f"this device has no {what}")


@dataclass(frozen=True)
class Spec:
    """What a backend can do, and what it needs."""

    name: str  # its folder's, and its value of the key `backend`
    title: str  # its name in a sentence
    install: str  # ends "install ...", for when its bindings are missing
    no_device: str  # the advice for when it finds none
    languages: tuple[str, ...] = (".cl", ".spv")  # the endings of the kernel files that it builds
    memories: tuple[str, ...] = ("device",)  # its values of the key `memory`
    out_of_reach: tuple[str, ...] = ("device",)  # those of them that `access=direct` cannot use
    # The kinds of step, and the ways of passing an argument, that it has not; each with the reason.
    lacks: Mapping[type, str] = field(default_factory=dict)
    # Those that only some of its devices have; each with the feature, and what that is called.
    needs: Mapping[type, tuple[str, str]] = field(default_factory=dict)
    recordable: tuple[str, ...] = ()  # the memories whose fills and copies a recording can hold
    most_behind_gate: int | None = None  # launches that a shut gate can hold back
    copied_by_the_host: tuple[str, ...] = ()  # the memories between which a copy blocks its caller
    stamps: tuple[str, ...] = STAMPS  # the timestamps that it has: the last so many of STAMPS
    has_eventless_commands: bool = False  # whether `queue.events` means anything to it
    engines: tuple[str, ...] = ("native", "python")
    unused_keys: tuple[str, ...] = ()  # keys that mean nothing to it, and stay out of cells' ids
    worker_keys: tuple[str, ...] = ()  # cells that differ in one of these never share a worker
    runs_kernels: bool = True  # if not, it is a baseline that gets the same results another way
    packages: tuple[str, ...] = ()  # whose versions go into the provenance
    variable_prefixes: tuple[str, ...] = ()  # of environment variables that go there too
    cache_variables: tuple[str, ...] = ()  # each names the folder of a build cache
    caches_off: Mapping[str, str] = field(default_factory=dict)  # variables that disable those
    caches_on: Mapping[str, str] = field(default_factory=dict)  # and that enable them
    prepare: Callable[[], None] = lambda: None  # runs before its driver is imported
    # OpenCL leaves open what the `local` variables are of a kernel that another one calls.
    mixes_up_inner_locals: Callable[[DeviceInfo], bool] = lambda _: False
    why_unusable: Callable[[DeviceInfo], str | None] = lambda _: None

    def require(self, kind: type, device: DeviceInfo) -> None:
        """Raises Unsupported if the device lacks this kind of step, or this way of passing."""
        if reason := self.lacks.get(kind):
            raise Unsupported(reason)
        if kind in self.needs:
            device.require(*self.needs[kind])
