"""What a result depends on, beside its settings."""

import functools
import hashlib
import os
import platform
import re
from collections.abc import Collection
from importlib import metadata, resources
from pathlib import Path

from runner import backends
from runner.keys.secrets import looks_secret
from runner.records.jobs import HostFacts

PACKAGES = (
    *(package for spec in backends.SPECS.values() for package in spec.packages),
    *("hydra-core", "pyarrow", "pandas"),
)
# Of the variables that backends, the vendors' drivers beneath them and the system read.
PREFIXES = (
    *(prefix for spec in backends.SPECS.values() for prefix in spec.variable_prefixes),
    *("NEO_", "NEOReadDebugKeys", "IGC_", "MESA_", "LP_"),
    *("__NV_", "__GL_", "GPU_", "HSA_", "ROC_", "ROCR_", "HIP_", "AMD_"),
    *("TBB_", "OMP_", "KMP_", "MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD", "LD_LIBRARY_PATH"),
)
# With NEOReadDebugKeys, Intel's GPU driver also reads names such as EnableDirectSubmission.
DEBUG_KEY = re.compile(r"[A-Z][A-Za-z0-9]*[a-z][A-Za-z0-9]*")
NOT_MEASURING = ("analysis", "cli", "conf", "kernels", "report", "schedule", "store")
CODE_SUFFIXES = (".py", ".c", ".h", ".cl", ".cuh", ".cpp", ".hpp", ".spv")


@functools.cache
def version() -> str:
    """The release, and a hash of the code that measures, since two checkouts can differ."""
    root, kernels = (Path(str(resources.files(name))) for name in ("runner", "runner.kernels"))
    own = (f for f in root.rglob("[!.]*") if f.relative_to(root).parts[0] not in NOT_MEASURING)
    digest = hashlib.sha256()
    for file in (*sorted(own), *sorted(kernels.rglob("[!.]*"))):
        if file.suffix in CODE_SUFFIXES:
            digest.update(file.read_bytes())
    return f"{metadata.version('launchlab')}+{digest.hexdigest()[:8]}"


def driver_variables(set_by_cells: Collection[str]) -> dict[str, str]:
    """The variables of this process that a driver may read, less any that looks like a secret."""
    reads_debug_keys = "NEOReadDebugKeys" in {*os.environ, *set_by_cells}
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith(PREFIXES) or (reads_debug_keys and DEBUG_KEY.fullmatch(name))
        if not looks_secret(name, value)
    }


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def describe_host(set_by_cells: Collection[str]) -> HostFacts:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    governors = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cpufreq/scaling_governor")
    versions = {"launchlab": version(), "python": platform.python_version()}
    return HostFacts(
        os_kernel=platform.release(),
        cpu=model[1] if model else platform.machine(),
        cpu_count=len(os.sched_getaffinity(0)),
        cpu_governor=",".join(sorted({file.read_text().strip() for file in governors})) or None,
        versions={**versions, **{package: _installed(package) for package in PACKAGES}},
        env=driver_variables(set_by_cells),
    )
