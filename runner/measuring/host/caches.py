"""Gives workers a folder for their build caches where the user's cannot be written."""

import functools
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from runner.backends.spec import OWN_CACHE

# Each of these fails or hides its device without its folder under the cache home.
CACHE_USERS = ("pocl", "pyopencl", "pytools", "libsycl_cache")


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


@functools.cache
def _spare_folder() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as this process, so that only a run's first worker builds from scratch."""
    return tempfile.TemporaryDirectory(prefix="launchlab-cache-", ignore_cleanup_errors=True)


def _cache_home(env: Mapping[str, str]) -> Path:
    home = env.get("XDG_CACHE_HOME") or f"{env.get('HOME') or os.path.expanduser('~')}/.cache"
    return Path(home).absolute()


def _launchlab_cache() -> str:
    """By this process's variables, since those of a cold start hide every cache."""
    folder = Path(os.environ.get(OWN_CACHE) or _cache_home(os.environ) / "launchlab").absolute()
    return str(folder) if _can_write(folder) else _spare_folder().name


def with_usable_cache(env: dict[str, str]) -> dict[str, str]:
    env = env | {OWN_CACHE: _launchlab_cache()}
    if all(_can_write(_cache_home(env) / name) for name in CACHE_USERS):
        return env
    spare = _spare_folder().name
    return {"CUDA_CACHE_PATH": f"{spare}/cuda"} | env | {"XDG_CACHE_HOME": spare}
