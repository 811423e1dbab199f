"""The files that a trial made, on their way to and from its folder in the results."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

OUTPUT = "output.log"
MLFLOW = ".mlflow"  # the folder with what the objective logged to MLflow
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
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            shutil.move(content, folder / name)


def add_to_output(folder: Path, text: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / OUTPUT).open("a", encoding="utf-8", errors="backslashreplace") as output:
        print(text, file=output)


def keep_only_logs(folder: Path) -> None:
    """Delete a trial's files, except for its output and what it logged to MLflow."""
    for entry in os.scandir(folder) if folder.is_dir() else ():
        if entry.name not in (OUTPUT, MLFLOW):
            shutil.rmtree(entry.path) if entry.is_dir() else os.unlink(entry.path)
