"""Keeps two runs on one machine, of any users, from timing at once."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from runner.errors import RunError


@contextlib.contextmanager
def host_lock() -> Iterator[int]:
    path = os.environ.get("LAUNCHLAB_LOCK", "/tmp/launchlab.lock")
    try:
        # Linux refuses O_CREAT on another user's file in /tmp, so creating is a step of its own.
        with contextlib.suppress(FileExistsError):
            created = os.open(path, os.O_CREAT | os.O_EXCL)
            os.fchmod(created, 0o444)
            os.close(created)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise RunError(f"cannot open {path}: {error.strerror}. Set LAUNCHLAB_LOCK.") from None
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
