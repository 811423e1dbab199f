"""Getting the user's code and files to workers that do not share the driver's disk."""

import io
import os
import sys
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock

from hpo.errors import InputError
from hpo.loading import Source
from hpo.running import fingerprint

MAX_BYTES = 512 * 2**20
MAX_FILES = 100_000
_PACKAGES = "packages"


@dataclass(frozen=True)
class Kit:
    """What a worker needs for one problem or optimizer. Ray moves its parts to each node once."""

    key: str
    payload: Any
    """A reference to the objects themselves, which can be unpickled once the code is in place."""
    source: Source | None
    code: dict[str, str]
    folder: Path | None
    """Where to run."""
    bundle: Any = None

    def open(self, scratch: Path) -> tuple[Source | None, Path | None]:
        """On a worker: put the code in place, and return its source and folder there."""
        source, folder = self.source, self.folder
        if self.bundle is not None:
            root = _unpack(self.bundle, scratch)
            sys.path.insert(0, str(root / _PACKAGES))
            folder = folder and root / _inside(folder)
            if source and source.file:
                file, base = root / _inside(source.file), root / _inside(source.base)
                base.mkdir(parents=True, exist_ok=True)
                source = replace(source, file=file, base=base)
        if folder:
            os.chdir(folder)
        if source and source.file and fingerprint.of_code(source) != self.code:
            raise InputError(f"the code of {source} was edited during the run")
        return source, folder


def files_to_ship(source: Source | None, extra: Iterable[Path]) -> dict[str, Path]:
    """By name in the bundle. Files keep their places relative to each other."""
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


def pack(files: dict[str, Path]) -> Any:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return ray.put(buffer.getvalue())


def _inside(path: Path) -> str:
    return f"files/{path.relative_to(path.anchor).as_posix()}"


def _unpack(bundle: Any, scratch: Path) -> Path:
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
