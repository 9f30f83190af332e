"""Finds SYCL devices, and names them as OpenCL does where it sees them too."""

import functools
from typing import Any

import dpctl

from runner.backends.devices import Listing, slots
from runner.backends.opencl import devices as opencl
from runner.backends.spec import DeviceInfo

ASPECTS = {
    "device": "usm_device_allocations",
    "host": "usm_host_allocations",
    "shared": "usm_shared_allocations",
    "concurrent_usm": "usm_atomic_shared_allocations",
    "double": "fp64",
    "half": "fp16",
    "profiling": "queue_profiling",
}


@functools.cache
def find_devices() -> Listing:
    listing, distinct = Listing(), {}
    for number, platform in enumerate(dpctl.get_platforms()):
        with listing.trying(f"SYCL platform {number}"):
            distinct[platform.name, platform.version, platform.backend] = platform.get_devices()
    devices = [(name, device) for (name, *_), listed in distinct.items() for device in listed]
    for (_, device), slot in zip(devices, slots([name for name, _ in devices]), strict=True):
        with listing.trying(slot):
            listing.usable.append((_describe(device, slot), device))
    return listing


def _describe(device: Any, slot: str) -> DeviceInfo:
    # dpctl reports no UUID and no PCI address. OpenCL's view of the same device has them.
    known = [info for info, _ in opencl.find_devices().usable]
    twin = next((info for info in known if info.device_slot == slot), None)
    alike = [info for info in known if info.device_name == device.name.strip()]
    located = twin or (alike[0] if len(alike) == 1 else None)
    features = [name for name, aspect in ASPECTS.items() if getattr(device, f"has_aspect_{aspect}")]
    features += ["out_of_order", *(["spirv"] if not twin or "spirv" in twin.features else [])]
    has_atomics = device.has_aspect_usm_atomic_host_allocations
    if "system_atomics" in located.features if located else has_atomics:
        features.append("system_atomics")
    return DeviceInfo(
        platform_name=device.sycl_platform.name,
        device_name=device.name.strip(),
        driver_version=device.driver_version,
        device_type="gpu" if device.is_gpu else "cpu" if device.is_cpu else "other",
        device_slot=slot,
        device_id=twin.device_id if twin else slot,
        pci_address=located.pci_address if located else None,
        compute_units=device.max_compute_units,
        max_work_group_size=device.max_work_group_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        timer_resolution_ns=device.profiling_timer_resolution,
        features=features,
        vendor=device.sycl_platform.vendor,
        through=device.backend.name,
    )


def opencl_version(info: DeviceInfo) -> int:
    """The major one, of a device that is OpenCL's underneath."""
    return opencl.major_version(opencl.find_devices().at(info.device_slot)[1])
