"""What CUDA can do."""

from runner.backends.spec import Spec
from runner.script.steps import Map

SPEC = Spec(
    name="cuda",
    title="CUDA",
    install='the cuda extra, pip install ".[cuda]"',
    no_device="no card was found. CUDA needs an NVIDIA GPU, and its driver of version 580 or later",
    languages=(".cl", ".cu", ".ptx"),
    memories=("device", "host", "shared", "host_ptr", "coherent", "pool"),
    out_of_reach=("device", "pool"),
    recordable=("device", "host", "shared", "host_ptr", "coherent", "pool"),
    lacks={Map: "CUDA maps nothing: use access=copy or access=direct, or a read and a write"},
    # A stream holds about a thousand entries, and then blocks the thread that would open the gate.
    most_behind_gate=256,
    copied_by_the_host=("host", "host_ptr", "coherent"),
    stamps=("started", "ended"),
    # What streams are made with.
    worker_keys=("queue.count", "queue.priority", "sync.wait", "sequence.queues"),
    packages=("cuda-bindings", "nvidia-cuda-nvrtc"),
    variable_prefixes=("CUDA_",),
    cache_variables=("CUDA_CACHE_PATH",),
    caches_off={"CUDA_CACHE_DISABLE": "1"},
    caches_on={"CUDA_CACHE_DISABLE": "0"},
)
