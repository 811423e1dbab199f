"""Getting the user's code and files to workers that do not share the driver's disk."""

import io
import os
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock

from hpo.payload import Payload
from hpo.usercode import fingerprint
from hpo.workers.selection import select

_PACKAGES = "packages"
_INSTALLED = {"site-packages", "dist-packages"}
_REASONS_KEPT = 1000  # they travel with the payload


def pack(payload: Payload, named: Sequence[Path], say: Callable[[str], None]) -> Payload:
    """The payload with a bundle of its code and files. `named` is what `files` lists."""
    source, package = payload.source, fingerprint.package_of(payload.source)
    folders = source.roots if source else payload.watched
    code = [*payload.scripts, *fingerprint.code_files(source)]
    own = list(fingerprint.files_under(package)) if package else []
    # Compiled code need not suit another node, so such a package must be installed there.
    if any(file.suffix in (".so", ".pyd") for file in own):
        code, package = [], None
    installed = package is not None and bool(_INSTALLED & set(package.parts))
    if installed:  # all of it is code, and git ignores the environment that it lies in
        code = own
    chosen = select(code, folders if payload.folder else [], named, None if installed else package)
    if not chosen.sent and not chosen.held_back:
        return payload
    seen_from = payload.folder or (package.parent if package else folders[-1])
    say(chosen.describe(seen_from))
    nearest = sorted(chosen.held_back, key=lambda path: len(path.parts))[:_REASONS_KEPT]
    reasons = {os.path.relpath(path, seen_from): chosen.held_back[path] for path in nearest}
    return replace(payload, bundle=ray.put(_zipped(chosen.sent, package, named)), held_back=reasons)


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


def _zipped(files: Iterable[Path], package: Path | None, named: Sequence[Path]) -> bytes:
    """The files in their places to each other. Those of the package go where imports find them."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for file in files:
            if package and file.is_relative_to(package):
                archive.write(file, f"{_PACKAGES}/{file.relative_to(package.parent)}")
                if not any(map(file.is_relative_to, named)):
                    continue
            archive.write(file, _inside(file))
    return buffer.getvalue()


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
