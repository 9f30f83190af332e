"""Runs the program with the layer beneath it, and stays out of its way."""

import contextlib
import ctypes
import importlib.util
import os
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.capture.trace import Store
from runner.errors import RunError, UsageError

CONTROL = struct.Struct("4q")  # as `struct control` in layer/layer.h
FOR_EVER_NS = 2**62
LOADER = "libOpenCL.so.1"
PASSED_ON = [
    signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2")
]
WITNESS_S = 0.2


@dataclass(frozen=True)
class Limits:
    """Which part of the program's life to record, and how much to save."""

    after_s: float
    for_s: float | None
    most_bytes: int


def layer_path() -> Path:
    spec = importlib.util.find_spec("runner.capture.layer._native")
    if not (spec and spec.origin):
        raise RunError(
            "launchlab's OpenCL layer is not built. Install it again, with a C compiler."
        )
    return Path(spec.origin)


def loader_with_layers() -> Path | None:
    """The one that pyopencl's wheel brings."""
    spec = importlib.util.find_spec("pyopencl")
    return next(Path(spec.origin or "").parent.glob(".libs/libOpenCL*"), None) if spec else None


def _systems_loader() -> Path | None:
    """The one that a program gets, unless it brings its own. To load it loads no driver."""
    try:
        loader = ctypes.CDLL(LOADER)
    except OSError:
        return None
    facts = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the file's name
    ctypes.CDLL(None).dladdr(loader.clGetPlatformIDs, facts)
    return Path(os.fsdecode(facts[0] or b""))


@contextlib.contextmanager
def _environment(folder: Path, say: Callable[[str], None]) -> Iterator[dict[str, str]]:
    def before(name: str, first: object) -> dict[str, str]:
        return {name: os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))}

    env = {**os.environ, **before("OPENCL_LAYERS", layer_path())}
    if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
        env.pop("LC_CTYPE", None)  # which Python has set for itself
    # From its cache, pyopencl would load binaries in the place of the sources.
    env |= {"LAUNCHLAB_CAPTURE": str(folder.absolute()), "PYOPENCL_NO_CACHE": "1"}
    loader, other = _systems_loader(), loader_with_layers()
    if not (loader and other) or b"OPENCL_LAYERS" in loader.read_bytes():
        yield env
        return
    say(f"note: {loader} takes no layers, so the program gets pyopencl's loader in its place.")
    with tempfile.TemporaryDirectory(prefix="launchlab-") as links:
        for name in (LOADER, LOADER.removesuffix(".1")):
            Path(links, name).symlink_to(other)
        # Unlike others, this loader would sort the platforms, and the program might pick another.
        yield {"OCL_ICD_PLATFORM_SORT": "none"} | env | before("LD_LIBRARY_PATH", links)


class _Relay:
    """Passes on the signals that only this process has got, as from `kill`.

    Ctrl-C goes to the whole group, and the program must not get it twice. A child that does
    nothing tells the two apart, since it dies of a signal to the group.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._witness = folder, self._new_witness(folder)
        self.program: subprocess.Popen[bytes] | None = None

    @staticmethod
    def _new_witness(folder: Path) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["/bin/sh", "-c", "ulimit -c 0; read _"], stdin=subprocess.PIPE, cwd=folder
        )

    def __call__(self, number: int, _frame: object) -> None:
        try:
            self._witness.wait(WITNESS_S)
        except subprocess.TimeoutExpired:
            if self.program:
                os.kill(self.program.pid, number)
        else:
            self.close()
            self._witness = self._new_witness(self._folder)

    def close(self) -> None:
        self._witness.communicate()


def _run(command: list[str], env: dict[str, str], folder: Path) -> int:
    heard = [number for number in PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN]
    with contextlib.closing(_Relay(folder)) as relay:
        previous = {number: signal.signal(number, relay) for number in heard}
        try:
            relay.program = subprocess.Popen(command, env=env, close_fds=False)
            return relay.program.wait()
        except OSError as error:
            raise UsageError(f"cannot run {command[0]} ({error.strerror}). Check it.") from None
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def record(command: list[str], folder: Path, limits: Limits, say: Callable[[str], None]) -> int:
    """Returns its exit status, or the negative number of the signal that ended it."""
    Store(folder).folder.mkdir(parents=True)
    from_ns = time.monotonic_ns() + round(limits.after_s * 1e9)
    until_ns = FOR_EVER_NS if limits.for_s is None else from_ns + round(limits.for_s * 1e9)
    most_bytes = min(limits.most_bytes, shutil.disk_usage(folder).free // 2)
    control = folder / "control"
    control.write_bytes(CONTROL.pack(from_ns, until_ns, most_bytes, 0))
    try:
        with _environment(folder, say) as env:
            return _run(command, env, folder)
    finally:
        with control.open("r+b") as stream:  # for children that outlive it
            stream.write(CONTROL.pack(0, 0, 0, 0))
        control.unlink()
        for draft in folder.glob("*.draft"):
            draft.unlink(missing_ok=True)
