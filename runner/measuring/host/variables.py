"""The environment's variables that can change a result, and which of them can travel."""

import re
from collections.abc import Collection, Mapping

from runner import backends
from runner.settings.keys.secrets import looks_secret

# Of the variables that backends, the vendors' drivers beneath them and the system read.
PREFIXES = (
    *(prefix for spec in backends.SPECS.values() for prefix in spec.variable_prefixes),
    *("NEO_", "NEOReadDebugKeys", "IGC_", "MESA_", "LP_"),
    *("__NV_", "__GL_", "GPU_", "HSA_", "ROC_", "ROCR_", "HIP_", "AMD_"),
    *("TBB_", "OMP_", "KMP_", "MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD", "LD_LIBRARY_PATH"),
)
# With NEOReadDebugKeys, Intel's GPU driver also reads names such as EnableDirectSubmission.
DEBUG_SWITCH = "NEOReadDebugKeys"
DEBUG_KEY = re.compile(r"[A-Z][A-Za-z0-9]*[a-z][A-Za-z0-9]*")
ALLOTTED = re.compile("VISIBLE_DEVICES|AFFINITY_MASK|DEVICE_ORDINAL")  # a scheduler sets these
INSTALLATION = re.compile(r"^(LD|OCL_ICD)_|_VERSION$")
PATH = re.compile(r"(^|:)(~|\.{0,2})/")


def driver_variables(shell: Mapping[str, str], set_by_cells: Collection[str]) -> dict[str, str]:
    """Those of a shell that a driver may read, less any that looks like a secret."""
    reads_debug_keys = DEBUG_SWITCH in {*shell, *set_by_cells}
    return {
        name: value
        for name, value in sorted(shell.items())
        if name.startswith(PREFIXES) or (reads_debug_keys and DEBUG_KEY.fullmatch(name))
        if not looks_secret(name, value)
    }


def needs_debug_keys(name: str) -> bool:
    """Whether it is read, and so recorded, only beside NEOReadDebugKeys."""
    return bool(DEBUG_KEY.fullmatch(name)) and not name.startswith(PREFIXES)


def belongs_to_its_host(name: str, value: str) -> bool:
    """Whether it says where things are, and so would be wrong on another machine."""
    return any((ALLOTTED.search(name), INSTALLATION.search(name), PATH.search(value)))
