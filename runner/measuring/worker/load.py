"""Work beside a cell. It has a process of its own, so it counts in none of the cell's figures."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator

import numpy as np

from runner import backends
from runner.backends.workspace import Workspace
from runner.errors import LoadError, Unsupported
from runner.measuring.engines import ENGINES
from runner.measuring.worker.orphans import die_with
from runner.script.buffers import Buffer, Call
from runner.script.helpers import Role, helper_kernel, scalar, words
from runner.script.layout import lay_out
from runner.script.script import Lane, Script
from runner.script.steps import Finish, Launch
from runner.settings.schema import Queue

READY = b"launchlab load: running\n"
STREAM_BYTES = 2**27  # on each side of the copy, which is more than most caches hold
ITEMS_PER_UNIT, KERNEL_STEPS, KERNELS_PER_WAIT = 32, 5000, 4  # under a millisecond each


@contextlib.contextmanager
def running(kind: str, backend: str, slot: str) -> Iterator[None]:
    """Has the load run from before the block to its end. Raises LoadError if it did not."""
    if kind == "none":
        yield
        return
    if kind == "device" and not backends.SPECS[backend].runs_kernels:
        raise Unsupported(f"backend={backend} has no device to load")
    command = [sys.executable, "-m", __name__, kind, backend, slot, str(os.getpid())]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        printed: list[bytes] = []
        try:
            while (line := process.stdout.readline()) and not line.endswith(READY):
                printed.append(line)
            if line:
                yield
            has_died = not line or process.poll() is not None
        finally:
            process.kill()
        if has_died:
            last = (printed + process.stdout.readlines())[-1:]
            detail = "".join(f": {line.decode(errors='replace').strip()}" for line in last)
            raise LoadError(f"load={kind} ended early, with status {process.wait()}{detail}")


def _cpu() -> Callable[[], object]:
    return lambda: None  # the loop that calls it keeps one core busy


def _memory() -> Callable[[], object]:
    source, target = np.ones(STREAM_BYTES, np.uint8), np.ones(STREAM_BYTES, np.uint8)
    return lambda: np.copyto(target, source)


def _device(backend_name: str, slot: str) -> Callable[[], object]:
    backend, counter = backends.load(backend_name).open(slot, {}), words("counter", 2)
    items = ITEMS_PER_UNIT * (backend.info.compute_units or 1)
    kernel = helper_kernel(Role.COUNT, counter, scalar("delay", KERNEL_STEPS), items=items)
    steps = [Launch(Call(kernel, {"counter": "counter"}), KERNELS_PER_WAIT), Finish()]
    script = Script({"counter": Buffer(counter, "device")}, [Lane(steps)])
    workspace = Workspace(backend, script, Queue(), check_signatures=False)
    engine = ENGINES[backend.spec.engines[0]](workspace, lay_out(script))
    return lambda: engine.run(10)


def main(kind: str, backend: str, slot: str, parent: str) -> None:
    die_with(int(parent))
    work = _device(backend, slot) if kind == "device" else _memory() if kind == "memory" else _cpu()
    work()
    os.write(sys.stdout.fileno(), READY)
    while True:
        work()


if __name__ == "__main__":
    main(*sys.argv[1:])
