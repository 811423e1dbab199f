"""A disk cache for simulated signals and extracted features. Only the driver uses it."""

import hashlib
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpo.caches import folder
from hpo.usercode.imports import reach, source_file

from .data.dataset import Array

FORMAT = 1
LIMIT = 4 * 2**30  # bytes; the entries unused for longest go first


def digest(*parts: Any) -> str:
    """A hash of arrays, bytes, and other things by their `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(part if isinstance(part, bytes) else repr(part).encode())
        total.update(b"\0")
    return total.hexdigest()[:32]


def code(*things: Any) -> str:
    """A hash of the source behind functions or objects, and of their own imports.

    Libraries count by version. Code without a source file gets a hash that never recurs.
    """
    modules = {(t.func if isinstance(t, partial) else t).__module__ for t in things}
    starts = [getattr(sys.modules.get(name), "__file__", None) for name in sorted(modules)]
    if None in starts:
        return os.urandom(16).hex()

    def own(top: str) -> bool:
        beside = (Path(str(start)).with_name(top) for start in starts)
        named = top in {"hpo", *(name.partition(".")[0] for name in modules)}
        return named or any(p.is_dir() or p.with_suffix(".py").exists() for p in beside)

    files, others = reach(modules, own, source_file)
    texts = [Path(str(file)).read_bytes() for file in (*starts, *files.values())]
    libraries = others & {"numpy", "scipy", "numba"}
    return digest(*texts, [__import__(name).__version__ for name in sorted(libraries)])


def cached(key: str, compute: Callable[[], Mapping[str, Array]]) -> Mapping[str, Array]:
    """The arrays stored under `key`, computed if they are absent or damaged."""
    path = folder() / f"v{FORMAT}-{key}.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:
            found = dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        found = dict(compute())
        with suppress(OSError):  # a full or read-only disk costs time, not the run
            _store(path, found)
    with suppress(OSError):
        os.utime(path)
    return found


def _store(path: Path, arrays: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        np.savez(draft := Path(scratch) / path.name, allow_pickle=False, **arrays)
        draft.replace(path)  # atomic, and concurrent writers store the same arrays
    entries = [(p.stat(), p) for p in path.parent.glob(f"v[0-9]-{'[0-9a-f]' * 32}.npz")]
    used = 0
    for status, entry in sorted(entries, key=lambda e: -e[0].st_mtime):
        used += status.st_size
        if used > LIMIT and entry != path:
            entry.unlink(missing_ok=True)
