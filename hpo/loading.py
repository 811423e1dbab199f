"""Finding the user's code: `file.py:name`, `package.module:name` or an entry point."""

import importlib
import importlib.util
import sys
import traceback
from dataclasses import dataclass
from functools import reduce
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from hpo.errors import InputError, unknown
from hpo.settings import existing

# The user's modules, with the text they had when they were imported.
_imported: dict[str, tuple[Path, bytes]] = {}


@dataclass(frozen=True)
class Source:
    """Where a class or function lives. `file` is None for an importable module."""

    module: str
    attribute: str
    file: Path | None = None

    @classmethod
    def parse(cls, text: str, base: Path = Path()) -> "Source":
        place, _, attribute = text.rpartition(":" if ":" in text else ".")
        if not place or not attribute or text.endswith(".py"):
            raise InputError(f"{text!r} should look like file.py:name or package.module:name")
        if place.endswith(".py"):
            file = existing(Path(place), base)
            return cls(file.stem, attribute, file)
        beside = (base / f"{place}.py").resolve()
        return cls(place, attribute, beside if beside.is_file() else None)

    def load(self) -> Any:
        """Import it. A file may import the files beside it."""
        try:
            module = _import_file(self.file) if self.file else importlib.import_module(self.module)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self} does not import: {_cause(error, self.file)}") from error
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            names = [name for name, value in vars(module).items() if callable(value)]
            raise unknown(f"name in {self.module}:", self.attribute, names) from None

    def __str__(self) -> str:
        return f"{self.file.name if self.file else self.module}:{self.attribute}"


def installed(group: str) -> dict[str, Source]:
    """What installed packages offer under an entry-point group, by name."""
    return {point.name: Source(point.module, point.attr) for point in entry_points(group=group)}


def _import_file(file: Path) -> ModuleType:
    folder = file.parent
    _forget_stale(folder)
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()

    name = file.stem.replace(".", "_")
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(file):
        name = f"_hpo_{name}"  # the user's code.py or random.py must not replace Python's
    if name in sys.modules and sys.modules[name].__file__ == str(file):
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    before = set(sys.modules)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Compiled afresh: cached bytecode misses an edit of equal length within one second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        for new in sys.modules.keys() - before:
            path = Path(vars(sys.modules[new]).get("__file__") or "")
            if (
                path.is_relative_to(folder)
                and "site-packages" not in path.relative_to(folder).parts
            ):
                _imported[new] = (path, path.read_bytes())
    return module


def _forget_stale(folder: Path) -> None:
    """Drop the user's modules if one was edited, or has a namesake in `folder`."""
    for name, (path, text) in _imported.items():
        top = name.partition(".")[0]
        namesake = (folder / f"{top}.py").exists() or (folder / top).is_dir()
        shadowed = namesake and not path.is_relative_to(folder)
        if shadowed or not path.exists() or path.read_bytes() != text:
            for stale in _imported:
                sys.modules.pop(stale, None)
            _imported.clear()
            return


def _cause(error: BaseException, file: Path | None) -> str:
    """The error in one line, with the last line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if file and Path(f.filename).parent == file.parent]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
