"""Places for caches that work also where the home folder and the installation are read-only."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., object])


def folder() -> Path:
    """HPO_CACHE, or the user's cache folder, or a temporary one if that cannot be written."""
    if chosen := os.environ.get("HPO_CACHE"):
        return Path(chosen).expanduser()
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "swarm-hpo")
    # A user without a name, as in some containers, has no home for ~ to stand for.
    if usual.is_absolute():
        with suppress(OSError):
            usual.mkdir(parents=True, exist_ok=True)
        if os.access(usual, os.W_OK):
            return usual
    return _temporary()


def njit(**options: Any) -> Callable[[F], F]:
    """numba's `njit` with a cache on disk. That alone raises where it cannot write one."""
    import numba

    def compile_later(function: F) -> F:
        with suppress(RuntimeError):
            return numba.njit(function, cache=True, **options)
        with suppress(RuntimeError, OSError):
            os.environ["NUMBA_CACHE_DIR"] = str(folder() / "numba")
            numba.config.reload_config()
            return numba.njit(function, cache=True, **options)
        return numba.njit(function, **options)

    return compile_later


def _temporary() -> Path:
    """A folder that later runs find again. It must be ours alone, since code is loaded from it."""
    lasting = Path(tempfile.gettempdir(), f"swarm-hpo-{os.getuid()}")
    lasting.mkdir(mode=0o700, exist_ok=True)
    found = lasting.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
        return lasting
    return Path(tempfile.mkdtemp(prefix=f"{lasting.name}-"))
