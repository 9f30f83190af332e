"""What OpenCL can do."""

import os
import sys
from pathlib import Path

from runner.backends.spec import Spec
from runner.script.steps import HostTask, Replay
from runner.settings.inputs.files import BINARYS_SUFFIX

USM_KINDS = ("usm_device", "usm_host", "usm_shared")


def _prepare() -> None:
    # The Intel runtime's wheel registers a path that does not exist.
    embedded = Path(sys.prefix, "lib", "libintelocl.so")
    drivers = [*filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(":"))]
    if embedded.exists() and str(embedded) not in drivers:
        os.environ["OCL_ICD_FILENAMES"] = ":".join([*drivers, str(embedded)])
    # pyopencl reads this whenever a driver refuses a build's options, and raises KeyError if unset.
    os.environ.setdefault("PYOPENCL_CACHE_FAILURE_FATAL", "")


SPEC = Spec(
    name="opencl",
    title="OpenCL",
    install="pyopencl",
    no_device=(
        'no driver was found. For a CPU device, install the cpu extra (pip install ".[cpu]") or '
        "your system's PoCL (pocl-opencl-icd); for a GPU, its vendor's OpenCL driver"
    ),
    languages=(".cl", ".spv", BINARYS_SUFFIX),
    memories=("device", "host", "shared", "host_ptr", "coherent", *USM_KINDS),
    out_of_reach=("device", "usm_device"),
    recordable=("device", "host", "host_ptr"),
    needs={
        Replay: ("recorded", "cl_khr_command_buffer of version 0.9 to 1.x"),
        HostTask: ("host_tasks", "native kernels, which are OpenCL's host tasks"),
    },
    packages=("pyopencl", "intel-opencl-rt"),
    variable_prefixes=("OCL_", "CL_", "OPENCL_", "POCL_", "PYOPENCL_", "RUSTICL_", "OCLGRIND_"),
    cache_variables=(
        *("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "NEO_CACHE_DIR"),
        "cl_cache_dir",  # of Intel's GPU driver before 2023
    ),
    caches_off={
        "PYOPENCL_NO_CACHE": "1",
        "POCL_KERNEL_CACHE": "0",
        "CUDA_CACHE_DISABLE": "1",
        "NEO_CACHE_PERSISTENT": "0",
    },
    caches_on={"POCL_KERNEL_CACHE": "1", "CUDA_CACHE_DISABLE": "0", "NEO_CACHE_PERSISTENT": "1"},
    prepare=_prepare,
    # PoCL gives all work-groups the same ones, in 3.1 and in 7.1.
    mixes_up_inner_locals=lambda device: device.platform_name == "Portable Computing Language",
)
