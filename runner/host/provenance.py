"""What a result depends on, beside its settings."""

import functools
import hashlib
import os
import platform
import re
from importlib import metadata, resources
from pathlib import Path

from runner.worker.records import Record

PACKAGES = ("numpy", "pyopencl", "dpctl", "intel-opencl-rt", "hydra-core", "pyarrow", "pandas")
PREFIXES = (
    *("OCL_", "CL_", "POCL_", "PYOPENCL_", "RUSTICL_", "SYCL_", "DPCPP_", "ONEAPI_", "UR_", "ZE_"),
    *("NEO", "IGC_", "TBB_", "CUDA_", "GPU_", "HSA_", "ROCR_", "AMD_"),
)
SECRET = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|_URI|_URL")
MEASURING_CODE = ("backends", "config", "engines", "host", "protocols", "script", "worker")


@functools.cache
def version() -> str:
    """The release, and a hash of the code that measures, since two checkouts can differ."""
    root = Path(str(resources.files("runner")))
    files = [file for folder in MEASURING_CODE for file in sorted((root / folder).glob("*.py"))]
    files += sorted(Path(str(resources.files("runner.kernels"))).glob("*.cl"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{metadata.version('launchlab')}+{digest[:8]}"


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def describe_host() -> Record:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    governors = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cpufreq/scaling_governor")
    return {
        "os_kernel": platform.release(),
        "cpu": model[1] if model else platform.machine(),
        "cpu_count": len(os.sched_getaffinity(0)),
        "cpu_governor": ",".join(sorted({file.read_text().strip() for file in governors})) or None,
        "versions": {"launchlab": version(), "python": platform.python_version()}
        | {package: _installed(package) for package in PACKAGES},
        "env": {
            name: value
            for name, value in sorted(os.environ.items())
            if name.startswith(PREFIXES) and not SECRET.search(name)
        },
    }
