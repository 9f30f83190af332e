"""What SYCL can do. Its devices are OpenCL's or Level Zero's underneath."""

import os

from runner.backends.opencl.spec import SPEC as OPENCL
from runner.backends.opencl.spec import USM_KINDS
from runner.backends.spec import Spec
from runner.script.buffers import ACCESSOR
from runner.script.steps import Gate
from runner.settings.arguments.base import AsImage, AsSampler
from runner.settings.inputs.files import SYCLS_SUFFIX


def _prepare() -> None:
    OPENCL.prepare()
    # Or else each round would spend seconds on a kernel in SYCL C++.
    os.environ.setdefault("SYCL_CACHE_PERSISTENT", "1")


SPEC = Spec(
    name="sycl",
    title="SYCL",
    install='the sycl extra, pip install ".[sycl]"',
    no_device=(
        'no driver was found. For a CPU device, install the cpu extra (pip install ".[cpu]"); for '
        "an Intel GPU, its Level Zero or OpenCL driver"
    ),
    languages=(".cl", ".spv", SYCLS_SUFFIX),
    memories=("device", "host", "shared", "coherent", *USM_KINDS, ACCESSOR),
    recordable=("device", "host", "shared", "coherent", *USM_KINDS),
    out_of_reach=(*OPENCL.out_of_reach, ACCESSOR),
    lacks={
        Gate: "SYCL has no user events to gate a launch with",
        AsImage: "backend=sycl has no images",
        AsSampler: "backend=sycl has no samplers",
    },
    stamps=("submitted", "started", "ended"),
    packages=("dpctl",),
    has_eventless_commands=True,
    variable_prefixes=("SYCL_", "DPCPP_", "ONEAPI_", "UR_", "ZE_", "ZES_", "ZET_"),
    cache_variables=(*OPENCL.cache_variables, "SYCL_CACHE_DIR"),
    caches_off={**OPENCL.caches_off, "SYCL_CACHE_PERSISTENT": "0"},
    caches_on={**OPENCL.caches_on, "SYCL_CACHE_PERSISTENT": "1"},
    prepare=_prepare,
    mixes_up_inner_locals=OPENCL.mixes_up_inner_locals,
    why_unusable=lambda device: None if "device" in device.features else "it has no USM",
)
