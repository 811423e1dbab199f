"""Places for caches that work also where the home folder and the installation are read-only."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def folder() -> Path:
    """HPO_CACHE, or the user's cache folder, or a temporary one if that cannot be written."""
    if chosen := os.environ.get("HPO_CACHE"):
        return Path(chosen).expanduser()
    usual = _in_home("XDG_CACHE_HOME", ".cache") / "swarm-hpo"
    return usual if _can_be_written(usual) else _temporary()


def place_matplotlib() -> None:
    """Give Matplotlib a folder if it has none. It would warn, and list the fonts at every start."""
    usual = _in_home("XDG_CACHE_HOME", ".cache"), _in_home("XDG_CONFIG_HOME", ".config")
    if not all(_can_be_written(place / "matplotlib") for place in usual):
        with suppress(OSError):
            os.environ.setdefault("MPLCONFIGDIR", str(folder() / "matplotlib"))


def njit(**options: Any) -> Callable[[Any], Any]:
    """numba's `njit` with a cache on disk. That alone raises where it cannot write one."""
    import numba

    def compile_later(function: Any) -> Any:
        # Without a home, numba would make a folder named ~ in the working directory.
        if numba.config.CACHE_DIR or _in_home("XDG_CACHE_HOME", ".cache").is_absolute():
            with suppress(RuntimeError):
                return numba.njit(function, cache=True, **options)
        with suppress(RuntimeError, OSError):
            os.environ["NUMBA_CACHE_DIR"] = str(folder() / "numba")
            numba.config.reload_config()
            return numba.njit(function, cache=True, **options)
        return numba.njit(function, **options)

    return compile_later


def _in_home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(f"~/{default}"))


def _can_be_written(path: Path) -> bool:
    """Whether this is a folder to write in, or could be made one."""
    if not path.is_absolute():  # a user without a name, as in some containers, has no ~
        return False
    nearest = next(filter(os.path.exists, (path, *path.parents)))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _temporary() -> Path:
    """A folder that later runs find again. It must be ours alone, since code is loaded from it."""
    lasting = Path(tempfile.gettempdir(), f"swarm-hpo-{os.getuid()}")
    lasting.mkdir(mode=0o700, exist_ok=True)
    found = lasting.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
        return lasting
    return Path(tempfile.mkdtemp(prefix=f"{lasting.name}-"))
