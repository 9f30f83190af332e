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
from runner.measuring.host.variables import driver_variables
from runner.measuring.records.jobs import HostFacts

PACKAGES = (
    *(package for spec in backends.SPECS.values() for package in spec.packages),
    *("hydra-core", "pyarrow", "pandas"),
)
NOT_MEASURING = ("analysis", "cli", "conf", "kernels", "report", "runs")
CODE_SUFFIXES = (".py", ".c", ".h", ".cl", ".cuh", ".cpp", ".hpp", ".spv")


@functools.cache
def version() -> str:
    """The release, and a hash of the code that measures, since two checkouts can differ."""
    root, kernels = (Path(str(resources.files(name))) for name in ("runner", "runner.kernels"))
    code = (f for f in root.rglob("[!.]*") if f.relative_to(root).parts[0] not in NOT_MEASURING)
    digest = hashlib.sha256()
    for file in (*sorted(code), *sorted(kernels.rglob("[!.]*"))):
        if file.suffix in CODE_SUFFIXES:
            digest.update(file.read_bytes())
    return f"{metadata.version('launchlab')}+{digest.hexdigest()[:8]}"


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
        env=driver_variables(os.environ, set_by_cells),
    )
