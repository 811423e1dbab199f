"""Noting the files that a trial's Python code opens, wherever they lie.

Evaluating a stored trial again shows most changes. These notes serve where that cannot decide,
and they stop a run whose data changes under it.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, Literal

from hpo.usercode.loading import original

# How each file was used, by its path. Within the experiment's folder the path is relative.
Touched = dict[str, Literal["copy", "original", "written", "copy, then written"]]
LAUNCHED = ""  # stands for the files of another process, which are not seen
MAX_FILES = 2000
_LAUNCHES = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"}
_HOME = Path(__file__).parents[1]
_OURS = tuple(f"{path}/" for path in (_HOME, _HOME.with_name("workloads")))
_SYSTEM = tuple(f"{top}/" for top in (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", "/etc"))


class Watch:
    """Follows one process. There is only one, since an audit hook cannot be removed."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._hooked = False
        self._touched: Touched = {}

    @contextmanager
    def following(self, folder: Path | None) -> Iterator[None]:
        """Follow the user's code, which runs in `folder`. With None it is not the user's."""
        if folder and not self._hooked:
            sys.addaudithook(self._notice)
            self._hooked = True
        self._folder = f"{folder}{os.sep}" if folder else None
        try:
            yield
        finally:
            self._folder = None

    def take(self) -> Touched:
        """The files that were opened since the last call."""
        touched, self._touched = self._touched, {}
        return touched

    def _notice(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _LAUNCHES and self._folder:
            self._touched[LAUNCHED] = "copy"
        elif event == "open" and self._folder and isinstance(args[0], str | Path):
            with suppress(OSError, ValueError):
                self._opened(os.path.abspath(args[0]), args[2], self._folder)

    def _opened(self, path: str, flags: int, folder: str) -> None:
        if path.endswith(".pyc"):
            path = source_from_cache(path)
        near = path.startswith(folder) or original(path) != path
        if "-packages/" in path or path.startswith(_OURS if near else _OURS + _SYSTEM):
            return
        name = os.path.relpath(path, folder) if near else path
        # Hidden folders hold the caches and settings of libraries.
        hidden = any(part[:1] == "." and part != os.pardir for part in name.split(os.sep))
        if hidden or "__pycache__" in name or len(self._touched) >= MAX_FILES:
            return
        if flags & (os.O_WRONLY | os.O_CREAT):  # a memory map opens for writing, and only reads
            read_first = self._touched.get(name, "").startswith("copy")
            self._touched[name] = "copy, then written" if read_first else "written"
        elif name not in self._touched and os.path.isfile(path):
            real = os.path.realpath(path)
            self._touched[name] = "original" if original(real) == real else "copy"


WATCH = Watch()
