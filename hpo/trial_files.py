"""The files that a trial made, on their way to and from its folder in the results."""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hpo import passwords

OUTPUT = "output.log"
MLFLOW = ".mlflow"  # the folder with what the objective logged to MLflow
_LOGS = (OUTPUT, f"{MLFLOW}/run.json")
# By relative name, a file's content, or its path on a disk that the driver and the worker share.
Files = Mapping[str, bytes | Path]


def read(folder: Path, by_path: bool) -> Files:
    """The files of a trial's folder. There are none unless an earlier attempt left some."""
    if not folder.is_dir():
        return {}
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    files = {name: path for name, path in paths.items() if path.is_file()}
    return files if by_path else {name: path.read_bytes() for name, path in files.items()}


def write(folder: Path, files: Files) -> None:
    """Make these files the whole content of a trial's folder. Those given by path are moved."""
    if folder.is_dir():
        shutil.rmtree(folder)
    for name, content in files.items():
        _make_private(folder)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in _LOGS:
            (folder / name).write_bytes(_concealed(name, content))
        elif isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:  # some network disks refuse the times and modes that a full copy sets
            shutil.move(content, folder / name, copy_function=shutil.copyfile)


def add_to_output(folder: Path, text: str) -> None:
    _make_private(folder)
    with (folder / OUTPUT).open("a", encoding="utf-8", errors="backslashreplace") as output:
        print(passwords.conceal(text), file=output)


def keep_only_logs(folder: Path) -> None:
    """Delete a trial's files, except for its output and what it logged to MLflow."""
    for entry in os.scandir(folder) if folder.is_dir() else ():
        if entry.name not in (OUTPUT, MLFLOW):
            shutil.rmtree(entry.path) if entry.is_dir() else os.unlink(entry.path)


def _make_private(folder: Path) -> None:
    """A trial may print or save anything, so only the owner can enter its folder."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _concealed(name: str, content: bytes | Path) -> bytes:
    """A log without passwords. One that is given by path is deleted, as if it were moved."""
    if isinstance(content, Path):
        path, content = content, content.read_bytes()
        path.unlink()
    text = content.decode(errors="surrogateescape")
    if name != OUTPUT:
        with suppress(ValueError):  # a killed trial may have left half of the JSON
            return json.dumps(passwords.conceal(json.loads(text))).encode()
    return passwords.conceal(text).encode(errors="surrogateescape")
