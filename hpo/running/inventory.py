"""The files around a problem: listing them, and telling which have changed in a way that counts."""

import os
import re
import sys
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from hpo.experiment.problems import TrialProblem
from hpo.isolation.snapshot import MODELS, entries
from hpo.store.evidence import Evidence
from hpo.usercode import fingerprint

MAX_FILES = 20_000  # nearest first
_HASHED_BYTES = 64 * 2**20  # smallest files first
_PARSED_BYTES = 2**19
# What people write and programs leave behind. It counts only if a trial was seen to read it.
_DOCUMENTS = (".md", ".rst", ".tex", ".ipynb", ".pdf", ".html", ".svg", ".docx", ".pptx")
_BYPRODUCTS = (*_DOCUMENTS, ".log", ".out", ".err", ".bak", "~", *MODELS)
_CONFIGURATION = (".py", ".yaml", ".yml", ".json", ".toml", ".txt", ".sh", "")


def take(problem: TrialProblem, evidence: Evidence) -> None:
    """Mark the files in the problem's folders as they are now, and those that were read."""
    sizes = dict(_walk(problem))
    evidence.whole = len(sizes) < MAX_FILES
    room = _HASHED_BYTES
    for name in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[name]
        with suppress(OSError):
            path = problem.folder / name
            evidence.files[name] = fingerprint.of_data(path) if room >= 0 else stamp(path)
    room = _PARSED_BYTES
    for name in (name for name in sizes if name.endswith(".py")):
        if (room := room - sizes[name]) >= 0:
            evidence.logic[name] = fingerprint.of_logic(problem.folder / name)
    for name in evidence.read:
        add(problem.folder, name, evidence)


def add(folder: Path, name: str, evidence: Evidence) -> None:
    """Mark a file by its content, whatever its size."""
    with suppress(OSError):
        evidence.files[name] = fingerprint.of_data(folder / name)
        if name.endswith(".py"):
            evidence.logic[name] = fingerprint.of_logic(folder / name)


def stamp(path: Path) -> str:
    found = path.stat()
    return f"{found.st_size}:{found.st_mtime_ns}"


def changes(folder: Path, old: Evidence, now: Evidence, outputs: Collection[str]) -> dict[str, str]:
    """By name, what became of each file that trials may depend on. Those they read come first."""
    found = {}
    for name in sorted(old.files, key=lambda name: name not in old.read):
        is_output = name in old.written or (name in outputs and name not in old.read)
        if is_output or old.files[name] == now.files.get(name):
            continue
        if name in old.read or _may_be_read_unseen(folder, name, old.launches):
            if not (folder / name).is_file():
                found[name] = "is gone"
            elif not _is_same(folder / name, old.files[name], old.logic.get(name)):
                found[name] = "changed"
    if old.whole:
        # A new file acts where code takes all files of a kind.
        kinds = {_kind(name) for name in old.files if name in old.read or _is_data(name)}
        for name in sorted(now.files.keys() - old.files.keys() - old.written - set(outputs)):
            if (
                _kind(name) in kinds
                and not name.endswith(".py")
                and not _is_byproduct(folder, name)
            ):
                found[name] = "was added"
    return found


def _walk(problem: TrialProblem) -> Iterator[tuple[str, int]]:
    """The name and size of each file, without hidden ones, environments and results."""
    roots = [str(root) for root in problem.roots]
    waiting, listed = deque(roots), 0
    seen = {os.path.realpath(problem.folder / name) for name in problem.shared}
    while waiting and len(seen) < MAX_FILES:
        if (real := os.path.realpath(folder := waiting.popleft())) in seen:
            continue
        seen.add(real)
        found = sorted(entries(folder), key=lambda entry: entry.name)
        if folder not in roots and fingerprint.MARKERS & {entry.name for entry in found}:
            continue
        relative = os.path.relpath(folder, problem.folder)
        for entry in found:
            ours = entry.name.startswith(("mlflow.db", "mlartifacts")) or entry.path in seen
            if ours or entry.name.startswith(".") or entry.name in fingerprint.CLUTTER:
                continue
            with suppress(OSError):
                if entry.is_dir():
                    waiting.append(entry.path)
                elif entry.is_file():
                    yield os.path.normpath(f"{relative}/{entry.name}"), entry.stat().st_size
                    listed += 1
            if listed == MAX_FILES:
                return


def _is_same(path: Path, mark: str, logic: str | None) -> bool:
    now = stamp(path) if ":" in mark else fingerprint.of_data(path)
    return now == mark or (logic is not None and logic == fingerprint.of_logic(path))


def _may_be_read_unseen(folder: Path, name: str, launches: bool) -> bool:
    """Whether compiled code or another program may read a file. Python would be seen to."""
    return not _is_byproduct(folder, name) and (launches or not name.endswith(".py"))


def _is_byproduct(folder: Path, name: str) -> bool:
    """Whether it is a note, a log, a plot, a checkpoint, or what starts an experiment."""
    path = folder / name
    if name.endswith(_BYPRODUCTS) or fingerprint.is_note(path) or _kind(name) == ("", ".png"):
        return True
    if name.endswith((".yaml", ".yml")) and path.is_file():
        return bool(re.search(rb"\bproblems\W*:", path.read_bytes()))
    return path == Path(getattr(sys.modules["__main__"], "__file__", "")).resolve()


def _is_data(name: str) -> bool:
    top, suffix = _kind(name)
    return bool(top) or suffix not in _CONFIGURATION


def _kind(name: str) -> tuple[str, str]:
    """A file's topmost folder, if it is in one, and its suffix."""
    top, within, _ = name.partition(os.sep)
    return top if within else "", os.path.splitext(name)[1]
