"""Noticing which of the user's files are an objective's data, without being told."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from hpo.errors import HpoError
from hpo.usercode import fingerprint

# Per file, relative to the experiment's folder: whether it is an output.
Touched = dict[str, bool]
_NOT_DATA = (".py", ".pyc", ".nbi", ".nbc")


class Watch:
    """Notes the files that Python code in this process opens under some folders."""

    def __init__(self) -> None:
        self._roots: tuple[str, ...] = ()
        self._hooked = False
        self._opened: dict[str, float | None] = {}  # its time when first opened; None if written
        self._reported: dict[tuple[str, str], float | None] = {}

    @contextmanager
    def following(self, roots: list[Path]) -> Iterator[None]:
        if roots and not self._hooked:
            sys.addaudithook(self._notice)
            self._hooked = True
        self._roots = tuple(f"{root}{os.sep}" for root in roots)
        try:
            yield
        finally:
            self._roots = ()

    def _notice(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or not self._roots or not isinstance(args[0], str | Path):
            return
        with suppress(OSError):
            path = os.path.abspath(args[0])
            root = next(filter(path.startswith, self._roots), None)
            # Hidden folders hold the caches and settings of libraries.
            if not root or path.endswith(_NOT_DATA) or f"{os.sep}." in path[len(root) - 1 :]:
                return
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self._opened[path] = None
            elif path not in self._opened and "site-packages" not in path:
                self._opened[path] = os.stat(path).st_mtime

    def take(self, problem: str, folder: Path | None, started: float, ended: float) -> Touched:
        """The files opened since the last call, unless an earlier trial has reported them."""
        opened, self._opened, touched = self._opened, {}, {}
        for path, changed in opened.items():
            # Compiled code writes unseen, but then the file is no older than the trial.
            stamp = None if changed is None or started - 0.02 <= changed <= ended else changed
            if self._reported.get((problem, path), -1.0) != stamp:
                self._reported[problem, path] = stamp
                touched[os.path.relpath(path, folder)] = stamp is None
        return touched


WATCH = Watch()  # one for the process, since an audit hook cannot be removed


def note(known: dict[str, str | None], problem: str, folder: Path, touched: Touched) -> bool:
    """Add to the hashes of a problem's known files. Returns whether any of them changed."""
    changed = False
    for name, output in touched.items():
        if known.get(name, "") is None or not (folder / name).is_file():
            continue
        mark = None if output else _hash(folder / name)
        if mark and known.get(name, mark) != mark:
            raise HpoError(
                f"{name} changed while {problem} was reading it, so the run stops. If that file "
                "is not data, list what is under `files`"
            )
        changed |= known.get(name, "") != mark
        known[name] = mark
    return changed


def _hash(path: Path) -> str:
    """A file's hash. Every isolated trial reports its files, so it is computed once."""
    found = path.stat()
    return _hash_of_version(path, found.st_mtime_ns, found.st_ctime_ns, found.st_size)


@lru_cache(maxsize=100_000)
def _hash_of_version(path: Path, *version: int) -> str:
    return fingerprint.of_data(path)


def current(folder: Path, known: dict[str, str | None]) -> dict[str, str | None]:
    """The hashes of the same files as they are now."""
    return {
        name: mark and (fingerprint.of_data(folder / name) if (folder / name).is_file() else "gone")
        for name, mark in known.items()
    }
