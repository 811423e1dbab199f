"""The user's folder as it was when a run began, so that later edits reach none of its trials."""

import os
import pickle
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from hpo import atomic

COPIED_BYTES = 256 * 2**20  # smallest files first; the others are linked
MAX_ENTRIES = 100_000  # beyond these, the deeper folders are linked whole
# Files of these kinds are copied whatever their size, since compiled code tends to overwrite them.
MODELS = (".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".weights.h5", ".model", ".ubj")
_LINKED = {".git", "node_modules", "mlartifacts"}
# A folder that holds all names of one of these sets is an environment, or our own results.
_MARKERS = ({"pyvenv.cfg"}, {"conda-meta"}, {"experiment.json", ".lock"})


class Snapshot:
    """What a sandbox is built from. Each entry is listed by its path in the user's folder."""

    def __init__(self, origin: Path, home: Path, shared: Sequence[Path]) -> None:
        self.origin, self.shared = origin, list(shared)
        self.folders: list[str] = []
        """Those that a sandbox has of its own, each after the one that holds it."""
        self.copies: dict[str, str] = {}
        """Where in `home` the content of each copied file is."""
        self.too_large: list[str] = []
        """The files and folders that are linked for their size. Trials must not change them."""
        self.common: list[str] = []
        """What is linked because trials share it, or because it is no part of the project."""
        self.links: dict[str, str] = {}
        """The target of each of the user's own links."""
        home.mkdir(parents=True, exist_ok=True)
        room = COPIED_BYTES
        for number, (size, path) in enumerate(sorted(self._walk(skipped=str(home.parent)))):
            if (room := room - size) < 0 and not path.endswith(MODELS):
                self.too_large.append(path)
                continue
            with suppress(FileNotFoundError, PermissionError):
                self.copies[path] = shutil.copy2(path, str(home / str(number)))

    @classmethod
    def once(cls, origin: Path, home: Path, shared: Sequence[Path]) -> "Snapshot":
        """The snapshot in `home`, which the first of a node's workers to ask for it takes."""
        index = home / "index"
        with FileLock(home.with_suffix(".lock")):
            if not index.exists():
                atomic.write(index, pickle.dumps(cls(origin, home, shared)))
        return pickle.loads(index.read_bytes())

    def _walk(self, skipped: str) -> list[tuple[int, str]]:
        """List the folders and links, and give the size and path of each file."""
        files: list[tuple[int, str]] = []
        waiting, room, shared = deque([str(self.origin)]), MAX_ENTRIES, set(map(str, self.shared))
        while waiting:
            found = entries(folder := waiting.popleft())
            names = {entry.name for entry in found}
            if folder != str(self.origin):
                if any(markers <= names for markers in _MARKERS) or not os.access(folder, os.R_OK):
                    self.common.append(folder)
                    continue
                if len(found) > room:
                    self.too_large.append(folder)
                    continue
            self.folders.append(folder)
            room -= len(found)
            for entry in found:
                if entry.name == "__pycache__" or entry.path == skipped:
                    continue
                if entry.path in shared or _is_no_part_of_the_project(entry):
                    self.common.append(entry.path)
                elif entry.is_symlink():
                    self.links[entry.path] = os.path.realpath(entry.path)
                elif entry.is_dir():
                    waiting.append(entry.path)
                elif entry.is_file():
                    with suppress(FileNotFoundError):
                        files.append((entry.stat().st_size, entry.path))
        return files


def entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries, or none if it cannot be read."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_no_part_of_the_project(entry: os.DirEntry[str]) -> bool:
    """Whether it belongs to another program, as the hidden entries of a home folder do."""
    if entry.name.startswith(".") and os.path.dirname(entry.path) == os.path.expanduser("~"):
        return True
    return entry.name in _LINKED or entry.name.startswith("mlflow.db")
