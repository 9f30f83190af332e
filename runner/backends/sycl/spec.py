"""What SYCL can do through dpctl. Most of its devices are OpenCL's underneath."""

from runner.arguments.base import AsImage, AsSampler
from runner.backends.opencl.spec import SPEC as OPENCL
from runner.backends.spec import Spec
from runner.script.steps import Callback, Gate, Map, Replay

SPEC = Spec(
    name="sycl",
    title="SYCL",
    install='the sycl extra, pip install ".[sycl]"',
    no_device=(
        'no driver was found. For a CPU device, install the cpu extra (pip install ".[cpu]"); for '
        "an Intel GPU, its Level Zero or OpenCL driver"
    ),
    memories=("device", "host", "shared", "coherent"),
    lacks={
        Map: "SYCL's USM is not mapped: use access=copy or access=direct, or a read and a write",
        Callback: "dpctl has no event callbacks",
        Gate: "SYCL has no user events to gate a launch with",
        Replay: "dpctl has no command graphs",
        AsImage: "dpctl has no images",
        AsSampler: "dpctl has no samplers",
    },
    stamps=("submitted", "started", "ended"),
    packages=("dpctl",),
    variable_prefixes=("SYCL_", "DPCPP_", "ONEAPI_", "UR_", "ZE_", "ZES_", "ZET_"),
    cache_variables=(*OPENCL.cache_variables, "SYCL_CACHE_DIR"),
    caches_off={**OPENCL.caches_off, "SYCL_CACHE_PERSISTENT": "0"},
    caches_on={**OPENCL.caches_on, "SYCL_CACHE_PERSISTENT": "1"},
    prepare=OPENCL.prepare,
    why_unusable=lambda device: None if "device" in device.features else "it has no USM",
)
