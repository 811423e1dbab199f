"""Functions that have no file to import them from, as in a script or a notebook.

They go to workers by value, with all that they refer to. So all of that is their identity.
"""

import dis
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from hpo.usercode import fingerprint
from hpo.usercode.loading import Source


def name_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def names_used(function: Any) -> set[str]:
    """The global and attribute names in its code, and in the live code that it refers to."""
    return {
        name
        for part in _parts(function, {})
        if isinstance(part, CodeType)
        for name in part.co_names
    }


def hashes(function: Any, folder: Path) -> dict[str, str]:
    """One hash of its code and the values that it uses, and one for each file of the user's."""
    import joblib  # whose hash of an array or a table is the same in every process

    found: list[str] = []
    own: dict[str, str] = {}
    for part in _parts(function, {}):
        if isinstance(part, CodeType):
            plain = [c for c in part.co_consts if not isinstance(c, CodeType)]
            found.append(joblib.hash((part.co_code, part.co_names, plain)))
        elif isinstance(part, ModuleType):
            found.append(part.__name__)
            own |= fingerprint.of_code(_source(part, folder))
        else:
            found.append(joblib.hash(part))
    return {name_of(function): fingerprint.digest(found), **own}


def files(function: Any, folder: Path) -> tuple[Path, ...]:
    """The user's files that it imports, also within its own body."""
    sources: list[Source | None] = []
    for part in _parts(function, {}):
        if isinstance(part, ModuleType):
            sources.append(_source(part, folder))
        for name in _imported_by(part) if isinstance(part, CodeType) else ():
            stem = folder / name.replace(".", "/")
            places = filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py")))
            sources += [Source(name, "", file, folder) for file in places]
    return tuple(file for source in sources for file in fingerprint.code_files(source))


def _imported_by(code: CodeType) -> Iterator[str]:
    """The names in its import statements that may be modules."""
    module = ""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME" and (module := step.argval):
            yield module
        elif step.opname == "IMPORT_FROM" and module:
            yield f"{module}.{step.argval}"


def publish(function: Any) -> None:
    """Put the live functions and classes that it uses into `__main__`, where pickle looks."""
    seen: dict[int, Any] = {}
    list(_parts(function, seen))
    for thing in seen.values():
        if isinstance(thing, type | FunctionType) and thing.__module__ == "__main__":
            setattr(sys.modules["__main__"], thing.__name__, thing)


def _source(module: ModuleType, folder: Path) -> Source | None:
    file = Path(getattr(module, "__file__", None) or "/")
    own = file.suffix == ".py" and file.is_relative_to(folder) and "site-packages" not in file.parts
    return Source(module.__name__, "", file, folder) if own and module.__name__ != "hpo" else None


def _parts(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The code objects, modules and values that make up a live function, in a fixed order."""
    if callable(thing) or isinstance(thing, dict | list):
        if id(thing) in seen:
            return
        seen[id(thing)] = thing
    if (inner := _inner(thing)) is None:
        if isinstance(thing, type | FunctionType):  # it is imported, so its module says it all
            yield from (sys.modules.get(thing.__module__), thing.__qualname__)
        else:
            yield thing
        return
    if isinstance(thing, CodeType):
        yield thing
    for each in inner:
        yield from _parts(each, seen)


def _inner(thing: Any) -> list[Any] | None:
    """What a live thing consists of. None for what is imported, and for plain data."""
    if isinstance(thing, CodeType):
        return [constant for constant in thing.co_consts if isinstance(constant, CodeType)]
    if isinstance(thing, partial):
        return [thing.func, *thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, staticmethod | classmethod | property):
        return [getattr(thing, "__func__", None) or getattr(thing, "fget", None)]
    if type(thing) in (dict, list, tuple):
        items = (
            [part for item in thing.items() for part in item] if isinstance(thing, dict) else thing
        )
        plain = all(isinstance(item, str | int | float | None) for item in items)
        return None if plain else list(items)
    if isinstance(thing, FunctionType) and _is_live(thing):
        codes = [thing.__code__]
        for code in codes:
            codes += _inner(code) or []
        names = dict.fromkeys(name for code in codes for name in code.co_names)
        used = [thing.__globals__[name] for name in names if name in thing.__globals__]
        cells = inspect.getclosurevars(thing).nonlocals
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells.values(), *used]
    if isinstance(thing, type) and _is_live(thing):
        own = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("_")}
        return [*thing.__bases__, own]
    if not isinstance(thing, type) and _is_live(type(thing)):
        return [type(thing), getattr(thing, "__dict__", None)]
    return None


def _is_live(thing: Any) -> bool:
    module = thing.__module__ or "__main__"
    return module == "__main__" or "<" in thing.__qualname__
