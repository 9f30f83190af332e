"""What the NumPy baseline can do."""

from runner.backends.spec import Spec

SPEC = Spec(
    name="numpy",
    title="NumPy",
    install="numpy",
    no_device="NumPy has no device",
    stamps=(),
    engines=("python",),
    unused_keys=(
        *("device", "memory", "access", "sync", "dispatch", "queue", "batch", "engine"),
        *("kernel.via", "kernel.options", "threads", "access_flags"),
    ),
    runs_kernels=False,
    packages=("numpy",),
)
