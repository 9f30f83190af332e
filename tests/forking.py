"""Forks the tests' workers from a process that has already done their imports.

A user's worker is a new program, so that rounds share no memory layout. The tests start it that
way too if its variables are not the usual ones, and whenever they run a command in a subprocess.
"""

import contextlib
import hashlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

from runner.importing import lasting_imports
from runner.measuring.host import process

ROOT = Path(__file__).parent.parent  # importing tests.support would put pandas into each worker
LONGEST_PATH = 4096
PATCH = "patch-"  # starts the name of a folder whose sitecustomize.py may run after the imports


def without_test_name(env):
    return {name: value for name, value in env.items() if name != "PYTEST_CURRENT_TEST"}


def split_patch(env):
    """The file that `support.patched` has put on the path, or "", and the variables without it."""
    first, _, rest = env.get("PYTHONPATH", "").partition(os.pathsep)
    if not Path(first).name.startswith(PATCH):
        return "", env
    others = {name: value for name, value in env.items() if name != "PYTHONPATH"}
    return f"{first}/sitecustomize.py", others | ({"PYTHONPATH": rest} if rest else {})


class ForkServer:
    """Its `start` stands in for `process.start_worker`. `folder` holds what workers share."""

    def __init__(self, folder):
        self._env = without_test_name(process.worker_variables({}))
        self._start_afresh = process.start_worker
        self._orders, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno()), folder]
            self._server = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env=self._env, cwd=ROOT, start_new_session=True
            )

    def start(self, reply_descriptor, env):
        patch, others = split_patch(env)
        if without_test_name(others) != self._env:
            return self._start_afresh(reply_descriptor, env)
        return ForkedWorker(self._orders, reply_descriptor, patch)

    def close(self):
        self._orders.close()
        self._server.wait()


class ForkedWorker:
    """As much of `subprocess.Popen` as a host uses. Its pid and status come as lines of news."""

    def __init__(self, orders, reply_descriptor, patch):
        their_input, stdin = os.pipe()
        stdout, their_output = os.pipe()
        news, their_news = os.pipe()
        theirs = [their_input, their_output, their_news]
        order = os.fsencode(f"{Path.cwd()}\0{patch}")
        socket.send_fds(orders, [order], [*theirs, reply_descriptor])
        for descriptor in theirs:
            os.close(descriptor)
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._news = os.fdopen(news, "rb", buffering=0)
        self.pid, self.returncode = int(self._news.readline()), None

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout):
        if self.returncode is None:
            if not select.select([self._news], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("a forked worker", timeout)
            with self._news:
                self.returncode = int(self._news.readline())
        return self.returncode


def _share_parameters(folder):
    """Asking a driver for a kernel's parameters takes a build, so only one worker does that."""
    from runner.backends.opencl.driver import OpenCL
    from runner.programs.options import program_key

    def remembered(self, kernel, ask=OpenCL._parameters):
        key = repr((self.info.device_slot, program_key(kernel), kernel.entry))
        file = folder / hashlib.sha256(key.encode()).hexdigest()
        if not file.exists():
            file.write_bytes(pickle.dumps(ask(self, kernel)))
        return pickle.loads(file.read_bytes())

    OpenCL._parameters = remembered


def _keep(stdin, stdout, news, replies):
    """Forks a worker, and tells how it ended. Returns only in the worker, with its parent's id."""
    keeper = os.getpid()
    if worker := os.fork():
        for descriptor in (stdin, stdout, replies):
            os.close(descriptor)
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        with contextlib.suppress(BrokenPipeError):
            os.write(news, b"%d\n" % status)
        os._exit(0)
    os.setsid()
    os.write(news, b"%d\n" % os.getpid())
    for standard, descriptor in enumerate((stdin, stdout, stdout)):
        os.dup2(descriptor, standard)
    for descriptor in (stdin, stdout, news):
        os.close(descriptor)
    return keeper


def _serve(orders, folder):
    with lasting_imports():
        from runner.measuring.worker import orphans, server

        _share_parameters(folder)
    own_id = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the OS clears the keepers away
    while True:
        order, descriptors, *_ = socket.recv_fds(orders, 2 * LONGEST_PATH, 4)
        if not descriptors:
            return
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    orders.close()
    orphans.die_with(own_id)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    directory, patch = os.fsdecode(order).split("\0")
    os.chdir(directory)
    keeper = _keep(*descriptors)
    if patch:
        exec(Path(patch).read_text(), {})
    server.main(descriptors[-1], keeper)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
