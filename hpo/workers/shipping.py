"""Getting the user's code and files to workers that do not share the driver's disk."""

import io
import os
import shutil
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock

from hpo.errors import InputError
from hpo.payload import Payload
from hpo.usercode import fingerprint
from hpo.usercode.loading import Source

MAX_BYTES = 512 * 2**20
MAX_FILES = 100_000
_PACKAGES = "packages"


def pack(source: Source | None, extra: Iterable[Path]) -> Any:
    """A reference to a zip file of the code and the `extra` files, or None if there are none."""
    if not (files := _files_to_ship(source, extra)):
        return None
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return ray.put(buffer.getvalue())


def unpack(payload: Payload, scratch: Path) -> Payload:
    """Put a payload's files in place on a worker's node, and give it their paths there."""
    if payload.bundle is None:
        return payload
    root = _extract(payload.bundle, scratch)
    sys.path.insert(0, str(root / _PACKAGES))
    moved = payload.moved(lambda path: root / _inside(path))
    for folder in filter(None, [moved.folder, moved.source.base if moved.source else None]):
        folder.mkdir(parents=True, exist_ok=True)
    if payload.folder and moved.folder:
        with FileLock(root.with_suffix(".lock")):
            for name in payload.shared:
                _share(payload.folder / name, moved.folder / name, name.endswith("/"))
    return moved


def _share(original: Path, copy: Path, is_folder: bool) -> None:
    """Have a node's copy of a shared path lead to the original, if this node can reach that."""
    reachable = original.exists() or (not is_folder and original.parent.is_dir())
    if reachable and not copy.is_symlink():
        shutil.rmtree(copy) if copy.is_dir() else copy.unlink(missing_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(original)
    elif not copy.exists():
        (copy if is_folder else copy.parent).mkdir(parents=True, exist_ok=True)


def _files_to_ship(source: Source | None, extra: Iterable[Path]) -> dict[str, Path]:
    """The files by their names in the bundle, where they keep their places to each other."""
    package = fingerprint.package_of(source)
    files = {}
    if package:
        # Compiled code need not suit another node, so such a package must be installed there.
        own = list(fingerprint.files_under(package))
        if not any(file.suffix in (".so", ".pyd") for file in own):
            files = {f"{_PACKAGES}/{file.relative_to(package.parent)}": file for file in own}
    size = 0
    for place in [*([] if package else fingerprint.code_files(source)), *extra]:
        for file in fingerprint.files_under(place):
            if files.setdefault(_inside(file), file) is file:
                size += file.stat().st_size
            if size > MAX_BYTES or len(files) > MAX_FILES:
                raise InputError(
                    f"{place} is past the limit of {MAX_BYTES >> 20} MiB and {MAX_FILES:,} files "
                    "that can be sent to workers. List what the code needs under `files`"
                )
    return files


def _inside(path: Path) -> str:
    return f"files/{path.relative_to(path.anchor).as_posix()}"


def _extract(bundle: Any, scratch: Path) -> Path:
    root = scratch / bundle.hex()
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            partial = root.with_suffix(".partial")
            partial.mkdir(exist_ok=True)
            with zipfile.ZipFile(io.BytesIO(ray.get(bundle))) as archive:
                for member in archive.infolist():
                    file = archive.extract(member, partial)
                    os.chmod(file, member.external_attr >> 16 | 0o600)
                    os.utime(file, (1e9, 1e9))  # a fresh file would pass for a trial's output
            partial.rename(root)
    return root
