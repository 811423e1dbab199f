"""A worker's private copy of the user's folder, which is put back as it was after every job."""

import os
import pickle
import shutil
import stat
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hpo.errors import HpoError
from hpo.trial_files import MLFLOW, OUTPUT, Files

COPIED_BYTES = 256 * 2**20  # smallest files first; the others are linked
MAX_ENTRIES = 100_000  # beyond these, the deeper folders are linked whole
# Files of these kinds are copied whatever their size, since compiled code tends to overwrite them.
_MODELS = (".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".weights.h5", ".model", ".ubj")
_MOVED_FROM = 2**20  # bytes, from which a file is handed over by path if the disk is shared
_LINKED = {".git", "node_modules", "mlartifacts"}
# A folder that holds all names of one of these sets is an environment, or our own results.
_MARKERS = ({"pyvenv.cfg"}, {"conda-meta"}, {"experiment.json", ".lock"})
_OLD = 1_000_000_000  # a time for folders, from which any change differs whatever the clock's step
Stamp = tuple[int, int, int]
_guarded: dict[str, str] = {}
_hooked = False  # an audit hook cannot be removed, so the process gets one


class Sandbox:
    """`origin`, mirrored at its absolute path under `home`. What lies beside it is linked.

    Reads work as in the original. Writes land in the copy, where `collect` finds them, except in
    the `shared` folders, which are links.
    """

    def __init__(self, origin: Path, home: Path, shared: Sequence[Path]) -> None:
        self.origin, self.home, self.root = origin, home, home / "root"
        self.folder, self.output = self.inside(origin), home / OUTPUT
        self.shared = [self.inside(folder) for folder in shared]
        self._sources: dict[str, str] = {}  # of each copied file
        self._links: dict[str, str] = {}  # the target of each link within the folder
        self._stamps: dict[str, Stamp | None] = {}
        self._names: dict[str, set[str]] = {}  # the entries of each real folder
        self._link_surroundings()
        self._mirror()
        for path in shared:  # a shared file may not exist yet
            if not os.path.lexists(self.inside(path)) and self.inside(path).parent.is_dir():
                self.inside(path).symlink_to(path)
        self.settle()

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)

    def settle(self) -> None:
        """Take the present state, with what importing the user's code wrote, as clean."""
        kept = self.home / "imported"
        kept.mkdir(exist_ok=True)
        for path in list(self._changes()):
            if os.path.islink(path):
                self._links[path] = os.readlink(path)
            elif os.path.isfile(path):
                self._links.pop(path, None)
                self._sources[path] = shutil.copy2(path, str(kept / os.urandom(8).hex()))
                os.utime(path, (_OLD, _OLD))
            elif os.path.isdir(path):
                self._names[path] = set()
            else:
                for known in (self._sources, self._links, self._names):
                    known.pop(path, None)
        self._names = {folder: set(os.listdir(folder)) for folder in self._names}
        for folder in self._names:
            os.utime(folder, (_OLD, _OLD))
        self._stamps = {path: _stamp(path) for path in (*self._names, *self._sources, *self._links)}
        (self.home / "state").write_bytes(pickle.dumps(self))

    def begin(self, destination: str, earlier: Files) -> None:
        """Start a job whose files belong in `destination`, with those of an earlier attempt."""
        (self.home / "job").write_text(destination)
        self.output.write_bytes(b"")
        for name, content in earlier.items():
            if not name.startswith(f"{MLFLOW}/"):
                path = self.output if name == OUTPUT else self._path(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.read_bytes())

    def collect(self, by_path: bool) -> Files:
        """Take what the job wrote, and undo it. With `by_path`, large files stay on disk."""
        changed, files = list(self._changes()), {OUTPUT: self._take(str(self.output), by_path)}
        for path in sorted(changed, key=os.path.islink, reverse=True):  # links before their targets
            if (
                path in self._links
                and os.path.islink(path)
                and os.readlink(path) == self._links[path]
            ):
                raise HpoError(
                    f"{self._links[path]} was written to during a trial. It is too large to copy "
                    "for each worker, so trials share it. Move it, or list it under `shared`"
                )
            # A link between the job's own files is kept as a copy.
            if os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(self.root):
                files[self._name(path)] = self._take(path, by_path)
        for path in changed:
            self._restore(path)
        for folder in self._names.keys() & {*changed, *map(os.path.dirname, changed)}:
            os.utime(folder, (_OLD, _OLD))
            self._stamps[folder] = _stamp(folder)
        (self.home / "job").unlink()
        return files

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Give Python code its own copy of a linked file before it writes to that."""
        global _hooked
        if self._links and not _hooked:
            sys.addaudithook(_copy_before_writing)
            _hooked = True
        _guarded.update(self._links)
        try:
            yield
        finally:
            _guarded.clear()

    def _link_surroundings(self) -> None:
        """Make the folders above the copy, with links to their other entries, for `../data`."""
        for above in reversed(self.origin.parents):
            self.inside(above).mkdir(parents=True)
            self._names[str(self.inside(above))] = set()
            with suppress(OSError):
                for entry in above.iterdir():
                    if not self.origin.is_relative_to(entry):
                        self.inside(entry).symlink_to(entry)

    def _mirror(self) -> None:
        files: list[tuple[int, str, str]] = []
        waiting, room = deque([(str(self.origin), str(self.folder))]), MAX_ENTRIES
        shared = set(map(str, self.shared))
        while waiting:
            source, copy = waiting.popleft()
            entries = _entries(source)
            names = {entry.name for entry in entries}
            foreign = any(markers <= names for markers in _MARKERS) or len(entries) > room
            if source != str(self.origin) and (foreign or not os.access(source, os.R_OK)):
                os.symlink(source, copy)
                continue
            os.mkdir(copy)
            self._names[copy], room = set(), room - len(entries)
            for entry in entries:
                target = os.path.join(copy, entry.name)
                if entry.name == "__pycache__" or entry.path == str(self.home.parent):
                    continue
                if target in shared or _is_no_part_of_the_project(entry):
                    os.symlink(entry.path, target)
                elif entry.is_symlink():
                    self._copy_link(entry.path, target)
                elif entry.is_dir():
                    waiting.append((entry.path, target))
                elif entry.is_file():
                    files.append((entry.stat().st_size, entry.path, target))
        room = COPIED_BYTES
        for size, source, target in sorted(files):
            with suppress(FileNotFoundError, PermissionError):
                if (room := room - size) >= 0 or source.endswith(_MODELS):
                    self._sources[target] = source
                    self._restore(target)
                else:
                    self._links[target] = source
                    os.symlink(source, target)

    def _copy_link(self, link: str, copy: str) -> None:
        """One of the user's own links. Within the folder it leads to the copy."""
        target = Path(os.path.realpath(link))
        within = target.is_relative_to(self.origin)
        os.symlink(self.inside(target) if within else target, copy)
        if not within and target.is_file():
            self._links[copy] = str(target)

    def _changes(self) -> Iterator[str]:
        """The known paths that differ, and all that is new. A folder comes before its content."""
        for path, stamp in self._stamps.items():
            if _stamp(path) == stamp:
                continue
            yield path
            if path in self._names and os.path.isdir(path):
                for name in sorted(set(os.listdir(path)) - self._names[path]):
                    yield from _tree(os.path.join(path, name))

    def _take(self, path: str, by_path: bool) -> bytes | Path:
        if not by_path or os.path.getsize(path) < _MOVED_FROM:
            return Path(path).read_bytes()
        taken = self.home.parent / f"{os.urandom(8).hex()}.file"
        # A known file keeps its place, since the imported code may hold it open.
        in_place = path in self._sources or os.path.islink(path)
        return Path((shutil.copy if in_place else shutil.move)(path, str(taken)))

    def _restore(self, path: str) -> None:
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if is_folder and path not in self._names:
            shutil.rmtree(path)
        elif not is_folder and (path not in self._sources or os.path.islink(path)):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(path)
        if path in self._names:
            os.makedirs(path, exist_ok=True)
        elif path in self._sources:
            shutil.copy2(self._sources[path], path)
            os.chmod(path, os.stat(path).st_mode | stat.S_IWUSR)
        elif path in self._links:
            os.symlink(self._links[path], path)
        if path in self._stamps:
            self._stamps[path] = _stamp(path)

    def _name(self, path: str) -> str:
        """A file's name in the trial's folder, where `_up` stands for the folder above."""
        parts = Path(os.path.relpath(path, self.folder)).parts
        return "/".join("_up" if part == os.pardir else part for part in parts)

    def _path(self, name: str) -> Path:
        parts = (os.pardir if part == "_up" else part for part in name.split("/"))
        return Path(os.path.normpath(self.folder.joinpath(*parts)))


def salvage(scratch: Path, pattern: str, by_path: bool) -> list[tuple[str, Files]]:
    """What unfinished jobs had written in the sandboxes of ended workers, by destination."""
    found = []
    for home in scratch.glob(f"sandbox-{pattern}"):
        with suppress(OSError, EOFError, HpoError):  # the worker ended between jobs, or on its way
            sandbox: Sandbox = pickle.loads((home / "state").read_bytes())
            found.append(((home / "job").read_text(), sandbox.collect(by_path)))
        shutil.rmtree(home, ignore_errors=True)
    return found


def _copy_before_writing(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(args[0], int) or not args[2] & (os.O_WRONLY | os.O_RDWR):
        return
    path = os.path.abspath(os.fsdecode(args[0]))
    if path in _guarded and os.path.islink(path):
        os.unlink(path)
        if not args[2] & os.O_TRUNC:
            shutil.copy(_guarded[path], path)


def _is_no_part_of_the_project(entry: os.DirEntry[str]) -> bool:
    """Whether it belongs to another program, as the hidden entries of a home folder do."""
    if entry.name.startswith(".") and os.path.dirname(entry.path) == os.path.expanduser("~"):
        return True
    return entry.name in _LINKED or entry.name.startswith("mlflow.db")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _stamp(path: str) -> Stamp | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


def _tree(path: str) -> Iterator[str]:
    if os.path.basename(path) != "__pycache__":
        yield path
        if not os.path.islink(path):
            for entry in _entries(path):
                yield from _tree(entry.path)
