"""Settings are frozen dataclasses. This builds one from what the user wrote, and back."""

import dataclasses
import inspect
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from hpo.errors import InputError, at, unknown

T = TypeVar("T")


def fields(cls: Any) -> list[dataclasses.Field[Any]]:
    """The settings that a class, or an instance of it, takes."""
    return [f for f in dataclasses.fields(cls) if f.init] if dataclasses.is_dataclass(cls) else []


def values(instance: object) -> dict[str, Any]:
    return {f.name: getattr(instance, f.name) for f in fields(instance)}


def default_settings(cls: Any) -> dict[str, Any]:
    """Each setting's default, or None for a setting that must be given."""
    found = {}
    for f in fields(cls):
        default = f.default if f.default_factory is dataclasses.MISSING else f.default_factory()
        found[f.name] = None if default is dataclasses.MISSING else default
    return found


def summary(found: Any) -> str:
    """The first line of its docstring or, where @dataclass generated that, of its module's."""
    text = found.__doc__ or ""
    if not text or text.startswith(f"{getattr(found, '__name__', '')}("):
        text = getattr(inspect.getmodule(found), "__doc__", None) or ""
    return text.strip().partition("\n")[0]


def spelled(word: Any, known: Collection[Any]) -> Any:
    """The known word that differs from this one in letter case alone, or else this one."""
    same = [other for other in known if str(other).lower() == str(word).lower()]
    return same[0] if len(same) == 1 else word


def respelled(given: Mapping[Any, Any], known: Collection[str]) -> dict[Any, Any]:
    found = {spelled(key, known): value for key, value in given.items()}
    if len(found) < len(given):
        raise InputError("a key is there twice, in different letter case")
    return found


def build(cls: type[T], given: Mapping[str, Any], base: Path = Path()) -> T:
    """Make a `cls` from checked settings. A `Path` setting must exist, relative to `base`."""
    known = {f.name: f for f in fields(cls)}
    hints = get_type_hints(cls)
    checked = {}
    given = respelled(given, known)
    for name, value in given.items():
        if name not in known:
            raise unknown("key", name, known)
        with at(name):
            checked[name] = convert(value, hints[name], base)
    for name, f in known.items():
        if name not in given and f.default is f.default_factory is dataclasses.MISSING:
            raise InputError(f"{name!r} is missing")
    try:
        return cls(**checked)
    except ValueError as error:
        raise InputError(str(error)) from None


def convert(value: Any, hint: Any, base: Path = Path()) -> Any:
    """`value` as the type `hint`."""
    if isinstance(value, str):
        kinds = [kind for kind in (hint, *get_args(hint)) if get_origin(kind) is Literal]
        value = spelled(value, [word for kind in kinds for word in get_args(kind)])
    if get_origin(hint) is Literal and value not in get_args(hint):
        raise unknown("value", value, map(str, get_args(hint)))
    if isinstance(value, bool) and {hint, *get_args(hint)} & {int, float, bool} in _NUMBERS:
        raise InputError(f"expected a number, got {str(value).lower()}")
    try:
        config = None if dataclasses.is_dataclass(hint) else _LENIENT
        value = TypeAdapter(hint, config=config).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in error.errors())
        raise InputError(f"expected {' or '.join(reasons)}; got {value!r}") from None
    return existing(value, base) if isinstance(value, Path) else value


def existing(path: Path, base: Path) -> Path:
    """`path` made absolute from `base`, or an error that suggests a file beside it."""
    path = (base / path.expanduser()).resolve()
    if path.exists():
        return path
    beside = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
    near = get_close_matches(path.name, beside, n=1)
    raise InputError(f"{path} does not exist" + (f". Did you mean {near[0]!r}?" if near else ""))


_NUMBERS = ({int}, {float}, {int, float})
_LENIENT = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
