"""Code that lists the files in a folder or a zip archive, within limits on their size."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from hpo.errors import InputError

MAX_FILES = 100_000
MAX_FILE_BYTES = 2**30
MAX_BYTES = 4 * 2**30

_CLUTTER = re.compile(r"\..*|~\$.*|__macosx|__pycache__|thumbs\.db|desktop\.ini|icon\r", re.I)


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    size: int
    read: Callable[[], bytes]

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    def content(self) -> bytes:
        check_size(self.size, MAX_FILE_BYTES)
        if not self.size:
            raise InputError("is empty")
        return self.read()


def single(path: Path) -> File:
    return File((path.name,), path.stat().st_size, path.read_bytes)


@contextmanager
def listed(path: Path) -> Iterator[list[File]]:
    """List the files of a folder or zip archive, or else the one file at `path`.

    Hidden files and those that operating systems add are left out.
    """
    if path.is_dir():
        yield _within_limits(_walk(path, ()))
    elif path.suffix.lower() == ".zip":
        with archive(path) as opened:
            yield _within_limits(_members(opened))
    else:
        yield [single(path)]


def archive(source: Path | IO[bytes], limit: int = MAX_BYTES) -> zipfile.ZipFile:
    """Open a zip archive, and refuse it if its contents exceed `limit` bytes.

    NPZ and Excel files are zip archives too. Nothing is ever unpacked to disk.
    """
    try:
        opened = zipfile.ZipFile(source, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        raise InputError("its file names are not UTF-8. Unpack it and give the folder") from None
    check_size(sum(member.file_size for member in opened.infolist()), limit)
    return opened


def check_size(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(f"holds {size / 2**20:,.0f} MiB, and the limit is {limit >> 20:,} MiB")


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn any failure to read inside the block into an InputError that names `place`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except (OSError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{place}: cannot be read: {cause}") from None


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[File]:
    with os.scandir(folder) as found:
        entries = [entry for entry in found if not _CLUTTER.fullmatch(entry.name)]
    if not entries and above:
        yield File((*above, ""), 0, bytes)  # a class without recordings must not go unnoticed
    for entry in entries:
        path, parts = Path(entry.path), (*above, entry.name)
        if not entry.is_dir():
            with reading("/".join(parts)):
                size = entry.stat().st_size
            if entry.is_file():
                yield File(parts, size, path.read_bytes)
        elif not (entry.is_symlink() and any(map(path.samefile, path.parents))):
            yield from _walk(path, parts)


def _members(opened: zipfile.ZipFile) -> Iterator[File]:
    for member in opened.infolist():
        parts = PurePosixPath(member.filename.replace("\\", "/").lstrip("/")).parts
        if parts and not any(map(_CLUTTER.fullmatch, parts)):
            ending = ("",) if member.filename.endswith(("/", "\\")) else ()
            yield File(parts + ending, member.file_size, partial(opened.read, member))


def _within_limits(files: Iterator[File]) -> list[File]:
    kept = []
    for file in files:
        kept.append(file)
        if len(kept) > MAX_FILES:
            raise InputError(f"holds more than the limit of {MAX_FILES:,} files")
    return kept
