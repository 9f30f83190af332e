"""Gives workers a folder for their build caches where the user's cannot be written."""

import functools
import os
import tempfile
from pathlib import Path

# Each of these fails or hides its device without its folder under the cache home.
CACHE_USERS = ("pocl", "pyopencl", "pytools")


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


@functools.cache
def _spare_folder() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as this process, so that only a run's first worker builds from scratch."""
    return tempfile.TemporaryDirectory(prefix="launchlab-cache-", ignore_cleanup_errors=True)


def with_usable_cache(env: dict[str, str]) -> dict[str, str]:
    home = env.get("XDG_CACHE_HOME") or f"{env.get('HOME') or os.path.expanduser('~')}/.cache"
    if all(_can_write(Path(home, name).absolute()) for name in CACHE_USERS):
        return env
    spare = _spare_folder().name
    return {"CUDA_CACHE_PATH": f"{spare}/cuda"} | env | {"XDG_CACHE_HOME": spare}
