"""A worker, as its host sees it."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from typing import Self

from runner.measuring import wire
from runner.measuring.host.caches import with_usable_cache
from runner.measuring.records.phases import phase_of
from runner.measuring.records.requests import Reply, Request

START_LIMIT_S, EXIT_LIMIT_S, KILL_LIMIT_S = 120, 30, 10
REST_OF_REPLY_S = 5  # once a reply has begun
EXIT_POLL_S = 0.002
OUTPUT_TAIL, CHUNK = 2000, 2**20  # bytes
# BLAS threads would spin beside the timed loop, and the NumPy baseline is single-threaded.
QUIET = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


class WorkerLost(Exception):
    """A worker has crashed, hung or harmed its own memory."""

    def __init__(self, status: str, reason: str, is_from_outside: bool = False) -> None:
        super().__init__(reason)
        self.is_from_outside = is_from_outside  # whether another process may have ended it
        self.reply = Reply(status, reason)  # in the place of the one that it owed


def worker_variables(of_cell: dict[str, str]) -> dict[str, str]:
    return with_usable_cache(os.environ | QUIET | of_cell)


def start_worker(reply_descriptor: int, env: dict[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-m", "runner.measuring.worker", str(reply_descriptor), str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[reply_descriptor],
        env=env,
        start_new_session=True,  # Ctrl-C must not look like a crash
    )


class Worker:
    """A fresh process that loads a driver. Leaving its `with` block ends it, come what may."""

    def __init__(self, env: dict[str, str]) -> None:
        self._replies, write_end = os.pipe()
        self._process = start_worker(write_end, worker_variables(env))
        os.close(write_end)
        assert self._process.stdin and self._process.stdout
        self._requests, self._printed = self._process.stdin, self._process.stdout
        self._tail = b""
        self._selector = selectors.DefaultSelector()
        for descriptor in (self._replies, self._printed.fileno()):
            self._selector.register(descriptor, selectors.EVENT_READ)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # a hung driver may hold it for good
            self._process.wait(KILL_LIMIT_S)
        self._selector.close()
        os.close(self._replies)
        self._printed.close()
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def ask(self, request: Request, timeout_s: float = START_LIMIT_S) -> Reply:
        with contextlib.suppress(BrokenPipeError):  # its exit status says more
            self._requests.write(wire.to_line(request))
            self._requests.flush()
        line = self._read_line(timeout_s)
        if not line.endswith(b"\n"):
            raise self._crash(self._exit_status(timeout_s))
        return wire.decode(Reply, json.loads(line))

    def close(self) -> None:
        """Raises unless it exits cleanly: damaged memory often shows only now."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._read_line(EXIT_LIMIT_S)
        if status := self._exit_status(EXIT_LIMIT_S):
            raise self._crash(status)

    def _read_line(self, timeout_s: float) -> bytes:
        """What it replies, up to a newline or the end. Meanwhile, keeps the end of its printing."""
        deadline, chunks = time.monotonic() + timeout_s, []
        while True:
            left = deadline - time.monotonic()
            ready = [key.fd for key, _ in self._selector.select(max(left, 0))]
            # A reply counts even if we see it late, as after Ctrl-Z.
            if self._replies in ready:
                chunks.append(chunk := os.read(self._replies, CHUNK))
                if not chunk or chunk.endswith(b"\n"):
                    return b"".join(chunks)
                deadline = max(deadline, time.monotonic() + REST_OF_REPLY_S)
            elif left <= 0:
                raise self._timeout(timeout_s)
            elif ready:
                self._keep(ready[0], os.read(ready[0], CHUNK))

    def _keep(self, descriptor: int, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-OUTPUT_TAIL:]
        if not chunk:
            self._selector.unregister(descriptor)

    def _exit_status(self, timeout_s: float) -> int:
        with contextlib.suppress(KeyError):
            self._selector.unregister(self._replies)
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            status = self._process.poll()
            ready = self._selector.select(EXIT_POLL_S if status is None else 0)
            for key, _ in ready:
                self._keep(key.fd, os.read(key.fd, CHUNK))
            if status is not None and not ready:
                return status
        raise self._timeout(timeout_s)

    def _timeout(self, timeout_s: float) -> WorkerLost:
        remedy = "raise timeout_s if the work, with its set-up and checks, may take that long"
        phase = phase_of(self._process.pid)
        when = f", {phase.value}" if phase else ""
        return self._lost("timeout", f"no answer within {timeout_s:g} s{when}: {remedy}")

    def _crash(self, status: int) -> WorkerLost:
        if status >= 0:
            return self._lost("crashed", f"the worker exited with status {status}")
        if -status in (signal.SIGTERM, signal.SIGKILL):
            # A scheduler or a shutdown signals us too, a moment later: then no cell is at fault.
            time.sleep(1)
        name = signal.Signals(-status).name if -status < signal.SIGRTMIN else f"signal {-status}"
        hint = ", as the OS does when memory runs out" if name == "SIGKILL" else ""
        return self._lost(
            "crashed", f"the worker was killed by {name}{hint}", -status in SENT_FROM_OUTSIDE
        )

    def _lost(self, status: str, reason: str, is_from_outside: bool = False) -> WorkerLost:
        if printed := self._tail.decode(errors="replace").strip():
            reason += f". Its last output:\n{printed}"
        return WorkerLost(status, reason, is_from_outside)
