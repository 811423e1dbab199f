"""Hashes of the user's code and data, by which a change between two runs is noticed."""

import ast
import hashlib
import importlib.util
import json
import os
import re
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from hpo.errors import InputError
from hpo.usercode.imports import reach
from hpo.usercode.loading import Source

CLUTTER = {"__pycache__", "__MACOSX", "node_modules", "mlruns", "Thumbs.db", "desktop.ini"}
# A folder holding one of these is an environment or a results folder.
MARKERS = {"pyvenv.cfg", "conda-meta", "mlflow.db", "experiment.json"}
_NOTE = re.compile(r"(readme|notes?|todo|changelog|licen[cs]e)(\.(md|rst|txt))?", re.IGNORECASE)
_OURS = {"hpo", "optuna"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:16]


def of_data(path: Path, notes: bool = True) -> str:
    """A file's content, or the names and contents of a folder's files, perhaps without notes."""
    if path.is_dir():
        files = (file for file in files_under(path) if notes or not is_note(file))
        return digest([(file.relative_to(path).as_posix(), of_data(file)) for file in files])
    found = path.stat()
    return _of_content(str(path), found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino)


@lru_cache(maxsize=100_000)
def _of_content(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@cache
def of_this_package() -> str:
    """The source of hpo and its workloads, which two installations of one version may differ in."""
    homes = (importlib.util.find_spec(name) for name in ("hpo", "hpo.workloads"))
    folders = [Path(spec.origin).parent for spec in homes if spec and spec.origin]
    return digest(sorted({of_data(file) for folder in folders for file in folder.rglob("*.py")}))


def is_note(path: Path) -> bool:
    return bool(_NOTE.fullmatch(path.name))


def of_logic(path: Path) -> str:
    """What a Python file does. Comments, docstrings, layout and Python's version do not count."""
    try:
        return _of_logic(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):  # it is not Python
        return of_data(path)


@lru_cache(maxsize=1024)
def _of_logic(source: bytes) -> str:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    # A script may parse its docstring, as docopt does.
    return digest(_plain(tree, docstrings=b"__doc__" in source))


def _plain(node: Any, docstrings: bool) -> Any:
    """A syntax tree as lists. Empty fields are left out, since newer versions add such."""
    if isinstance(node, list):
        return [_plain(each, docstrings) for each in node if docstrings or not _is_text(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _plain(value, docstrings) for name, value in ast.iter_fields(node)}
    return [type(node).__name__, {n: v for n, v in fields.items() if v not in ("None", [])}]


def _is_text(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def of_code(source: Source | None) -> dict[str, str]:
    """A hash per file that `source` imports. Comments and layout do not count."""
    root, files = _imported(source)
    return {
        os.path.relpath(file, root): digest(ast.unparse(ast.parse(file.read_bytes())))
        for file in files
    }


def code_files(source: Source | None) -> list[Path]:
    return _imported(source)[1]


def package_of(source: Source | None) -> Path | None:
    """The folder or file of an importable source's top-level package, unless every node has it."""
    top = source.module.partition(".")[0] if source and not source.file else None
    spec = importlib.util.find_spec(top) if top and top not in _OURS else None
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def files_under(path: Path) -> Iterator[Path]:
    """The user's own files, in a fixed order."""
    if path.is_file():
        yield path
    for folder, folders, files in os.walk(path, followlinks=True):
        here = Path(folder)
        loops = any(here.samefile(above) for above in here.parents if above.is_relative_to(path))
        if loops or (here != path and MARKERS & {*folders, *files}):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if _wanted(name))
        yield from (here / n for n in sorted(files) if _wanted(n) and (here / n).is_file())


def _wanted(name: str) -> bool:
    return not name.startswith(".") and name not in CLUTTER


def _imported(source: Source | None) -> tuple[Path, list[Path]]:
    """The files that `source` imports, also inside functions, from its own folder or package."""
    package = package_of(source)
    if not source or not (home := source.file or package):
        return Path(), []

    def locate(module: str) -> Path | None:
        paths = [root.joinpath(*module.split(".")) for root in source.roots or [home.parent]]
        files = (f for p in paths for f in (p / "__init__.py", p.with_name(f"{p.name}.py")))
        if source.file and module == source.module:
            return source.file
        return next(filter(Path.is_file, files), None)

    def own(top: str) -> bool:
        return top == package.stem if package else top != "hpo"

    try:
        files, _ = reach([source.module], own, locate)
    except (SyntaxError, ImportError) as error:
        raise InputError(f"a file that {source} imports is broken: {error}") from None
    return home.parent, sorted(set(files.values()))
