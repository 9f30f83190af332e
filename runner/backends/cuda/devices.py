"""Finds NVIDIA's cards, and names them as their OpenCL driver does."""

import ctypes
import functools
import uuid
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.cuda.calls import call
from runner.backends.devices import Listing, slots
from runner.backends.spec import DeviceInfo

PLATFORM = "NVIDIA CUDA"
OLDEST_VERSION = 13_000  # that runs what NVRTC 13 builds
OLDEST_CAPABILITY = (7, 5)  # that it builds for: Maxwell, Pascal and Volta are older
FIRST_WITH_EARLY_LAUNCH = (9, 0)
EVENT_RESOLUTION_NS = 500  # as cuEventElapsedTime is documented
NAME_BYTES = 256
FEATURES = (
    *("host", "host_ptr", "profiling", "images", "callback", "gated", "recorded"),
    *("double", "half", "priority", "host_tasks", "updated_recordings", "repeated_recordings"),
)


def attribute(device: Any, name: str) -> int:
    wanted = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cu.cuDeviceGetAttribute, wanted, device))


@functools.cache
def find_devices() -> Listing:
    listing = Listing()
    try:
        (status,) = cu.cuInit(0)
    except RuntimeError:  # how the bindings say that no driver is installed
        return listing
    if status == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        return listing
    if status:
        listing.skipped.append(f"cuInit failed: {status.name}")
    elif call(cu.cuDriverGetVersion) < OLDEST_VERSION:
        listing.skipped.append("the driver is older than version 580, which CUDA 13 needs")
    else:
        for number, slot in enumerate(slots([PLATFORM] * call(cu.cuDeviceGetCount))):
            with listing.trying(slot):
                device = call(cu.cuDeviceGet, number)
                _add(listing, device, _describe(device, slot))
    return listing


def capability(device: Any) -> tuple[int, int]:
    major, minor = (attribute(device, f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
    return major, minor


def _add(listing: Listing, device: Any, info: DeviceInfo) -> None:
    if (of_card := capability(device)) >= OLDEST_CAPABILITY:
        listing.usable.append((info, device))
        return
    has, needs = (".".join(map(str, version)) for version in (of_card, OLDEST_CAPABILITY))
    listing.skipped.append(
        f"{info.device_name} has compute capability {has}, and this NVRTC starts at compute "
        f"capability {needs}: use backend=opencl"
    )


def _describe(device: Any, slot: str) -> DeviceInfo:
    has = functools.partial(attribute, device)
    managed = {"shared": has("MANAGED_MEMORY"), "fine_grained": has("CONCURRENT_MANAGED_ACCESS")}
    optional = managed | {"pool": has("MEMORY_POOLS_SUPPORTED")}
    optional["early_launch"] = capability(device) >= FIRST_WITH_EARLY_LAUNCH
    return DeviceInfo(
        platform_name=PLATFORM,
        device_name=call(cu.cuDeviceGetName, NAME_BYTES, device).partition(b"\0")[0].decode(),
        driver_version=_driver_version(),
        device_type="gpu",
        device_slot=slot,
        device_id=str(uuid.UUID(bytes=bytes(call(cu.cuDeviceGetUuid, device).bytes))),
        pci_address="{:04x}:{:02x}:{:02x}.0".format(
            *(has(f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE"))
        ),
        compute_units=has("MULTIPROCESSOR_COUNT"),
        max_work_group_size=has("MAX_THREADS_PER_BLOCK"),
        max_buffer_bytes=call(cu.cuDeviceTotalMem, device),
        timer_resolution_ns=EVENT_RESOLUTION_NS,
        features=[*FEATURES, *filter(optional.get, optional)],
        vendor="NVIDIA Corporation",
    )


def _driver_version() -> str:
    """CUDA itself tells only the version of its API, which many drivers share."""
    text = ctypes.create_string_buffer(NAME_BYTES)
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
        if not (library.nvmlInit_v2() or library.nvmlSystemGetDriverVersion(text, NAME_BYTES)):
            return text.value.decode()
    except OSError:
        pass
    major, minor = divmod(call(cu.cuDriverGetVersion), 1000)
    return f"CUDA {major}.{minor // 10}"
