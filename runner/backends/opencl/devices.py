"""Finds OpenCL devices, and names them."""

import ctypes
import functools
import sys
import uuid
from typing import Any

import pyopencl as cl

from runner.backends.devices import Listing, slots
from runner.backends.spec import DeviceInfo

# The entry points of the very loader that pyopencl uses.
LOADER = ctypes.CDLL(cl._cl.__file__)
DEVICE_UUID, DEVICE_PCI_BUS_INFO = 0x106A, 0x410F
VERSION_0_9, VERSION_2_0 = 9 << 12, 2 << 22  # as CL_MAKE_VERSION packs them
USM = "cl_intel_unified_shared_memory"
USM_CAPABILITIES = {"usm_host": 0x4190, "usm_device": 0x4191, "usm_shared": 0x4192}
USM_ACCESS, USM_ATOMICS, USM_CONCURRENT = 1, 2, 4
SYSTEM_ATOMICS = {"__opencl_c_atomic_scope_all_devices", "__opencl_c_atomic_order_acq_rel"}
EXTENSIONS = {
    "double": "cl_khr_fp64",
    "half": "cl_khr_fp16",
    "priority": "cl_khr_priority_hints",
    "throttle": "cl_khr_throttle_hints",
    "spirv": "cl_khr_il_program",
}


@functools.cache
def find_devices() -> Listing:
    listing = Listing()
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that no driver is installed
        return listing
    distinct = {}
    for number, platform in enumerate(platforms):
        with listing.trying(f"OpenCL platform {number}"):
            distinct[platform.name, platform.version] = _devices_of(platform)
    devices = [(name, device) for (name, _), listed in distinct.items() for device in listed]
    for (_, device), slot in zip(devices, slots([name for name, _ in devices]), strict=True):
        with listing.trying(slot):
            taken = {info.device_id for info, _ in listing.usable}
            listing.usable.append((_describe(device, slot, taken), device))
    return listing


def _devices_of(platform: Any) -> list[Any]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a driver without its hardware
        return []


def _describe(device: Any, slot: str, taken: set[str]) -> DeviceInfo:
    address, unique = _pci_address(device), query(device, "cl_khr_device_uuid", DEVICE_UUID)
    # Two drivers for one card report the same identity.
    names = [str(uuid.UUID(bytes=unique)) if unique and any(unique) else None, address, slot]
    kinds = {cl.device_type.GPU: "gpu", cl.device_type.CPU: "cpu"}
    return DeviceInfo(
        platform_name=device.platform.name,
        device_name=device.name.strip(),
        driver_version=device.driver_version,
        device_type=next((name for bit, name in kinds.items() if device.type & bit), "other"),
        device_slot=slot,
        device_id=next(name for name in names if name and name not in taken),
        pci_address=address,
        compute_units=device.max_compute_units,
        max_work_group_size=device.max_work_group_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        timer_resolution_ns=device.profiling_timer_resolution,
        features=_features(device),
        vendor=device.platform.vendor,
    )


def query(device: Any, extension: str, name: int, size: int = 16) -> bytes | None:
    """A property that pyopencl does not know."""
    value = ctypes.create_string_buffer(size)
    arguments = ctypes.c_void_p(device.int_ptr), name, ctypes.c_size_t(size), value, None
    if extension not in device.extensions.split() or LOADER.clGetDeviceInfo(*arguments):
        return None
    return value.raw


def _pci_address(device: Any) -> str | None:
    if raw := query(device, "cl_khr_pci_bus_info", DEVICE_PCI_BUS_INFO):
        return "{:04x}:{:02x}:{:02x}.{:x}".format(*memoryview(raw).cast("I"))
    if "cl_amd_device_attribute_query" in device.extensions and device.type & cl.device_type.GPU:
        place = device.topology_amd
        return f"0000:{place.bus & 0xFF:02x}:{place.device:02x}.{place.function:x}"
    return None


def _features(device: Any) -> list[str]:
    try:
        svm = device.svm_capabilities
    except cl.Error:  # OpenCL 1.2
        svm = 0
    properties = cl.command_queue_properties
    usm = {
        kind: int.from_bytes(query(device, USM, name, 8) or b"", sys.byteorder)
        for kind, name in USM_CAPABILITIES.items()
    }
    svm_atomics = svm & cl.device_svm_capabilities.ATOMICS
    shares_atomics = svm_atomics or usm["usm_host"] & USM_ATOMICS
    present = {
        "host": True,
        "host_ptr": True,
        "shared": svm & cl.device_svm_capabilities.COARSE_GRAIN_BUFFER,
        "fine_grained": svm & cl.device_svm_capabilities.FINE_GRAIN_BUFFER,
        "svm_atomics": svm_atomics,
        **{kind: capabilities & USM_ACCESS for kind, capabilities in usm.items()},
        "concurrent_usm": usm["usm_shared"] & USM_CONCURRENT,
        "system_atomics": shares_atomics and _compiles_system_atomics(device),
        "out_of_order": device.queue_properties & properties.OUT_OF_ORDER_EXEC_MODE_ENABLE,
        "profiling": device.queue_properties & properties.PROFILING_ENABLE,
        "images": device.image_support,
        "callback": True,
        "gated": True,
        "host_tasks": device.execution_capabilities & cl.device_exec_capabilities.NATIVE_KERNEL,
        "recorded": _has_known_command_buffers(device),
    } | {name: extension in device.extensions.split() for name, extension in EXTENSIONS.items()}
    return [name for name, has in present.items() if has]


def major_version(device: Any) -> int:
    return int(device.version.removeprefix("OpenCL ").partition(".")[0])


def _compiles_system_atomics(device: Any) -> bool:
    """OpenCL C 2.0 always does. In 3.0 they are optional."""
    if major_version(device) < 3:
        return bool(device.opencl_c_version.startswith("OpenCL C 2."))
    return SYSTEM_ATOMICS.issubset(feature.name for feature in device.opencl_c_features)


def _has_known_command_buffers(device: Any) -> bool:
    return VERSION_0_9 <= command_buffers_version(device) < VERSION_2_0


def command_buffers_version(device: Any) -> int:
    if "cl_khr_command_buffer" not in device.extensions.split():
        return 0
    versions = {extension.name: extension.version for extension in device.extensions_with_version}
    return int(versions["cl_khr_command_buffer"])
