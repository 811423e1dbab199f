"""Finding the user's code: `file.py:name`, `package.module:name` or an entry point."""

import importlib
import importlib.util
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from functools import reduce
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from hpo.errors import InputError, unknown
from hpo.settings import existing
from hpo.usercode import own_mlflow

_SANDBOX = re.compile(r'/[^"\s]*/sandbox-\d+-\w+/root(?=/)')
# The user's modules, with the text they had when they were imported.
_imported: dict[str, tuple[Path, bytes]] = {}


@dataclass(frozen=True)
class Source:
    """Where a class or function lives. `file` is None for an installed module."""

    module: str
    attribute: str
    file: Path | None = None
    base: Path = Path()
    """The experiment's folder. A file is imported from within it."""

    @classmethod
    def parse(cls, text: str, base: Path = Path()) -> "Source":
        place, _, attribute = text.rpartition(":" if ":" in text else ".")
        if not place or not attribute or text.endswith(".py"):
            raise InputError(f"{text!r} should look like file.py:name or package.module:name")
        base = base.resolve()
        if not place.endswith(".py"):
            local = base / f"{place.replace('.', '/')}.py"
            return cls(place, attribute, local, base) if local.is_file() else cls(place, attribute)
        file = existing(Path(place), base)
        module = file.stem.replace(".", "_")
        if file.is_relative_to(base) and re.search(rb"(?m)^\s*from \.", file.read_bytes()):
            module = ".".join([*file.parent.relative_to(base).parts, module])
        return cls(module, attribute, file, base)

    @property
    def roots(self) -> list[Path]:
        """The folders from which a file may import."""
        return list(dict.fromkeys([self.file.parent, self.base])) if self.file else []

    def load(self) -> Any:
        try:
            module = self._import(self.file) if self.file else importlib.import_module(self.module)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self} does not import: {self._cause(error)}") from error
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            names = [name for name, value in vars(module).items() if callable(value)]
            raise unknown(f"name in {self.module}:", self.attribute, names) from None

    def __str__(self) -> str:
        return f"{self.file.name if self.file else self.module}:{self.attribute}"

    def _import(self, file: Path) -> ModuleType:
        roots = [str(root) for root in self.roots]
        _forget_stale(self.roots)
        sys.path[:] = [*roots, *(path for path in sys.path if path not in roots)]
        importlib.invalidate_caches()

        name = self.module
        if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(file):
            name = f"_hpo_{name}"  # the user's code.py or random.py must not replace Python's
        if name in sys.modules and sys.modules[name].__file__ == str(file):
            return sys.modules[name]
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with chdir(self.base), _as_a_script(file):
                # Compiled afresh: cached bytecode misses an edit of equal length within a second.
                exec(compile(file.read_bytes(), original(str(file)), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            for new, path in modules_under(self.roots).items():
                _imported.setdefault(new, (path, path.read_bytes()))
        return module

    def _cause(self, error: BaseException) -> str:
        """The error in one line, with the last line of the user's code that led to it."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent in self.roots]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        return f"{type(error).__name__}: {error}{place}"


def original(text: str) -> str:
    """A text in which the paths of a sandbox's copies are those of the user's own files."""
    return _SANDBOX.sub("", text)


def installed(group: str) -> dict[str, Source]:
    """What installed packages offer under an entry-point group, by name."""
    return {point.name: Source(point.module, point.attr) for point in entry_points(group=group)}


@contextmanager
def _as_a_script(file: Path) -> Iterator[None]:
    """Hide our own arguments from a file that is imported, and keep its MLflow calls at home."""
    with ExitStack() as stack:
        stack.callback(setattr, sys, "argv", sys.argv)
        sys.argv = [str(file)]
        if not own_mlflow.is_redirected():
            discarded = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(own_mlflow.redirected(discarded))
        yield


def forget() -> None:
    """Drop the user's modules, so that they are imported afresh."""
    for name in {*_imported, *(name.partition(".")[0] for name in _imported)}:
        sys.modules.pop(name, None)
    _imported.clear()


def modules_under(roots: list[Path]) -> dict[str, Path]:
    """The loaded modules that were found by their name in one of these folders."""
    found = {}
    for name, module in list(sys.modules.items()):
        top = name.removeprefix("_hpo_").partition(".")[0]
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if top == "hpo" or not isinstance(file, str) or not file.endswith(".py"):
            continue
        starts = tuple(f"{root}{os.sep}{top}{end}" for root in roots for end in (".", os.sep))
        if file.startswith(starts) and top != "__main__" and os.path.exists(file):
            found[name] = Path(file)
    return found


def _forget_stale(roots: list[Path]) -> None:
    """Drop the user's modules if one was edited, or has a namesake in `roots`."""
    # What the user imported, or a function imported later, may be older than its file.
    for name in modules_under(roots).keys() - _imported.keys():
        del sys.modules[name]
    for name, (path, text) in _imported.items():
        top = name.partition(".")[0]
        places = (place for root in roots for place in (root / f"{top}.py", root / top))
        first = next(filter(Path.exists, places), path)
        if not (path.is_relative_to(first) and path.exists() and path.read_bytes() == text):
            forget()
            return
