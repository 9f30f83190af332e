"""The sizes of caches that drivers do not tell, or tell wrongly."""

import subprocess
import sys
from pathlib import Path

from runner.errors import Unsupported

CPUS = Path("/sys/devices/system/cpu")
KIB = 1024
L2_CACHE_SIZE = 38  # among CUDA's device attributes
ASK_CUDA = f"""
import ctypes, sys
cuda, device, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
assert not cuda.cuInit(0)
assert not cuda.cuDeviceGetByPCIBusId(ctypes.byref(device), sys.argv[1].encode())
assert not cuda.cuDeviceGetAttribute(ctypes.byref(size), {L2_CACHE_SIZE}, device)
print(size.value)
"""


def hosts_cache_bytes(cpus: Path = CPUS) -> int:
    """Of all levels and cores, since a level need not hold what the one above it does.

    Intel's CPU runtime tells only one core's second level.
    """
    sizes = {}
    for file in cpus.glob("cpu[0-9]*/cache/index*/size"):
        sharers = file.with_name("shared_cpu_list").read_text()
        sizes[file.parent.name, sharers] = int(file.read_text().strip().removesuffix("K")) * KIB
    if not sizes:
        raise Unsupported(f"{cpus} does not tell the sizes of this host's caches")
    return sum(sizes.values())


def nvidias_cache_bytes(pci_address: str) -> int:
    """NVIDIA's OpenCL tells only the first level. CUDA is asked in a process that times nothing."""
    command = [sys.executable, "-I", "-S", "-c", ASK_CUDA, pci_address]
    asked = subprocess.run(command, capture_output=True, text=True)
    if asked.returncode:
        raise Unsupported("only libcuda tells the size of this card's cache, and it did not answer")
    return int(asked.stdout)
