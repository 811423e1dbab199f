"""Noticing which of the user's files are an objective's data, without being told."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpo.errors import HpoError
from hpo.running import fingerprint
from hpo.running.manifest import Manifest

# Per file, relative to the experiment's folder: whether it is an output.
Touched = dict[str, bool]
_NOT_DATA = (".py", ".pyc", ".nbi", ".nbc")


class Watch:
    """On a worker: the files that Python code opens under some folders."""

    def __init__(self) -> None:
        self.roots: tuple[str, ...] = ()
        self._opened: dict[str, float | None] = {}  # its time when first opened; None if written
        self._reported: dict[tuple[str, str], float | None] = {}

    def follow(self, roots: list[Path]) -> None:
        if roots and not self.roots:
            sys.addaudithook(self._notice)
        self.roots = tuple(f"{root}{os.sep}" for root in roots) or self.roots

    def _notice(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(args[0], str | Path):
            return
        with suppress(OSError):
            path = os.path.abspath(args[0])
            root = next(filter(path.startswith, self.roots), None)
            # Hidden folders hold the caches and settings of libraries.
            if not root or path.endswith(_NOT_DATA) or f"{os.sep}." in path[len(root) - 1 :]:
                return
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self._opened[path] = None
            elif path not in self._opened and "site-packages" not in path:
                self._opened[path] = os.stat(path).st_mtime

    def take(self, problem: str, folder: Path, started: float, ended: float) -> Touched:
        """What is news since the last trial of this problem."""
        opened, self._opened, touched = self._opened, {}, {}
        for path, changed in opened.items():
            # Compiled code writes unseen, but then the file is no older than the trial.
            stamp = None if changed is None or started - 0.02 <= changed <= ended else changed
            if self._reported.get((problem, path), -1.0) != stamp:
                self._reported[problem, path] = stamp
                touched[os.path.relpath(path, folder)] = stamp is None
        return touched


def note(manifest: Manifest, problem: str, folder: Path, touched: Touched) -> bool:
    """On the driver: add to a problem's known files. Returns whether anything changed."""
    known, changed = manifest.reads.setdefault(problem, {}), False
    for name, output in touched.items():
        if known.get(name, "") is None or not (folder / name).is_file():
            continue
        mark = None if output else fingerprint.of_data(folder / name)
        if mark and known.get(name, mark) != mark:
            raise HpoError(
                f"{name} changed while {problem} was reading it, so the run stops. If that file "
                "is not data, list what is under `files`"
            )
        changed |= known.get(name, "") != mark
        known[name] = mark
    return changed


def current(folder: Path, known: dict[str, str | None]) -> dict[str, str | None]:
    """The same files as they are now."""
    return {
        name: mark and (fingerprint.of_data(folder / name) if (folder / name).is_file() else "gone")
        for name, mark in known.items()
    }
